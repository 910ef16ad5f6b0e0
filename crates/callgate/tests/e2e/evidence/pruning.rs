//! What is pruned is archived, and what is left still verifies.

use super::*;

impl Ledger<'_> {
    /// Prunes all that there is so far but for a last proxy's two calls, and returns the archive's path.
    fn prune(&self, name: &str) -> String {
        let (pruned, archive) = (self.records().len(), self.world.path(name).display().to_string());
        let before = text(&self.deny(2).records()[pruned]["ts"]);
        let said =
            self.save("said", &["prune", "--before", &before, "--archive", &archive, "--json"]);
        assert_eq!(parse(read(&said))["records"], pruned);
        archive
    }
}

#[test]
fn the_rest_verifies_alone_and_joined_to_its_archives() {
    on_both_stores(|ledger| {
        let oldest = ledger.deny(4).save("oldest", &["checkpoint"]);
        let (records, old) = (ledger.deny(296).records(), ledger.save("old", &["checkpoint"]));
        let first = ledger.prune("first");
        assert_eq!(read(&first).lines().map(parse).collect::<Vec<_>>(), records);
        assert_eq!(ledger.verify(&["--checkpoint", &old]), "ok");
        assert_eq!(ledger.verify(&["--checkpoint", &oldest]), "pruned");
        assert_eq!(ledger.verify_twice(&first, Some(&oldest)), "ok");
        ledger.sql("CREATE TABLE none_left (n BIGINT CHECK (n = 3)); INSERT INTO none_left SELECT count(*) FROM ledger; DROP TABLE none_left");

        let id = text(&ledger.records()[0]["id"]);
        assert_eq!(ledger.verify_twice(&ledger.save("receipt", &["prove", &id]), None), "ok");
        let run = |arguments: &[&str]| {
            ledger.world.run(&[arguments, &["--store", &ledger.store]].concat())
        };
        assert_says(&run(&["log"]).out, &[&id, "records up to 301"]);
        assert_eq!(run(&["why", &id]).code, 0);
        assert_says(&run(&["why", &text(&records[5]["id"])]).err, &["pruned"]);

        let second = ledger.deny(300).prune("second");
        let (export, new) =
            (ledger.save("export", &["export"]), ledger.save("new", &["checkpoint"]));
        assert_eq!([ledger.verify(&[]), ledger.verify_twice(&export, Some(&new))], ["ok"; 2]);
        let joined = |files: &[&String], checkpoint: &str| {
            let text: String = files.iter().map(|path| read(path)).collect();
            ledger.verify_twice(&ledger.world.write("joined", text), Some(checkpoint))
        };
        assert_eq!(joined(&[&first, &second, &export], &oldest), "ok");
        assert_eq!(joined(&[&second, &export], &old), "ok");
        assert_eq!(joined(&[&first, &export], &new), "gap");
    });
}

#[test]
fn a_cut_head_does_not_pass_as_a_prune() {
    on_both_stores(|ledger| {
        let ordinary = read(&ledger.deny(4).save("ordinary", &["checkpoint"]));
        let before = ledger.deny(2).save("before", &["checkpoint"]);
        let archive = ledger.world.path("archive").display().to_string();
        ledger.save(
            "said",
            &["prune", "--before", &text(&ledger.records()[5]["ts"]), "--archive", &archive],
        );
        let records = ledger.records();
        let sealed =
            |seal: String| changed(&records, |it| (it[2]["seal"] = json!(seal), rechain(it)).1);
        for (expected, forged) in [
            ("ok", records.clone()),
            ("gap", records[1..].to_vec()),
            ("gap", records[..2].to_vec()),
            ("gap", sealed(ordinary.clone())),
            ("bad_signature", sealed(ordinary.replacen("\n\n", "\npruned\n\n", 1))),
        ] {
            assert_eq!(ledger.verify_twice(&ledger.file(&forged), Some(&before)), expected);
            ledger.plant(&forged);
            assert_eq!(ledger.verify(&["--checkpoint", &before]), expected);
        }
        ledger.plant(&records);
        for (pruned_to, expected) in [(6, "gap"), (1000, "cut"), (5, "ok")] {
            ledger.sql(&format!("UPDATE evidence SET pruned_to = {pruned_to}"));
            assert_eq!(ledger.verify(&[]), expected);
        }
    });
}

#[test]
fn a_later_prune_does_not_launder_a_cut_head() {
    let ledger = Ledger::new(None);
    let records = ledger.deny(300).records();
    // The subtree of the first 256 records is stored, so signing can go on without them.
    ledger.plant(&records[256..]);
    ledger.sql("UPDATE evidence SET pruned_to = 256");
    let refused = ledger.audit(&["prune", "--before", "1ms", "--archive", "first"]);
    assert_says(&refused.err, &["the records before 257 are missing"]);
    assert!(!ledger.world.path("project/first").exists());
    assert_eq!(ledger.verify(&[]), "gap");

    ledger.plant(&records);
    ledger.sql("UPDATE evidence SET pruned_to = 0");
    assert_eq!(ledger.audit(&["prune", "--before", "1ms", "--archive", "second"]).code, 0);
    assert_eq!(ledger.verify(&[]), "ok");
}

#[test]
fn a_record_planted_among_the_pruned_is_shown_nowhere() {
    let ledger = Ledger::new(None);
    let mut planted = ledger.deny(3).records().remove(2);
    ledger.prune("archive");
    let (left, id) = (ledger.records(), text(&planted["id"]));
    planted["outcome"] = json!("allowed");
    ledger.plant(&[&[planted], &left[..]].concat());
    assert_eq!(ledger.world.json(&["log"]), left);
    assert_says(&ledger.world.run(&["why", &id]).err, &["pruned"]);
    let learned = ledger.world.json(&["policy", "learn"]).remove(0);
    assert_eq!([&learned["calls"], &learned["left_out"]], [0, 0]);
}

#[test]
fn nothing_is_deleted_unless_it_is_intact_and_archived() {
    let ledger = Ledger::new(None);
    let records = ledger.deny(300).records();
    let prune =
        |before, archive| ledger.audit(&["prune", "--before", before, "--archive", archive]);
    ledger.world.write("project/taken", "mine");
    assert_says(&prune("1ms", "taken").err, &["nothing was pruned", "it exists"]);
    assert_says(&prune("1ms", "no/folder").err, &["nothing was pruned"]);
    assert_says(&prune("1d", "new").out, &["No record is that old"]);
    assert_eq!(ledger.records(), records);

    ledger.plant(&changed(&records, |it| it[3]["outcome"] = json!("allowed")));
    assert_says(&prune("1ms", "new").err, &["nothing was pruned", "record 4 was edited"]);
    assert!(ledger.records().len() == 301 && !ledger.world.path("project/new").exists());
    ledger.plant(&records);
    assert_says(&prune("1ms", "new").out, &["Moved 301 records"]);

    // As if it had been killed half-way through the deletion.
    let left = ledger.records();
    ledger.plant(&[&records[200..], &left].concat());
    assert!(ledger.verify(&[]) == "ok" && ledger.records() == left);
    assert_eq!(prune("1d", "next").code, 0);
    let count = |row: &rusqlite::Row| row.get::<_, i64>(0);
    assert_eq!(ledger.world.database().query_row("SELECT count(*) FROM ledger", [], count), Ok(1));
}

#[test]
fn a_pruned_store_moves_to_postgres_and_outlives_its_key() {
    let (ledger, server) = (Ledger::new(None), Postgres::start());
    ledger.deny(5).prune("archive");
    ledger.world.write("gate/key", [7; 32]);
    assert_eq!(ledger.verify(&[]), "foreign_signature");
    ledger.save("restarted", &["restart"]);
    ledger.world.json(&["store", "migrate", "--to", &server.url()]);
    let moved = Ledger { world: ledger.world, server: Some(&server), store: server.url() };
    let checkpoint = moved.deny(2).save("checkpoint", &["checkpoint"]);
    let export = moved.save("export", &["export"]);
    assert_eq!([moved.verify(&[]), moved.verify_twice(&export, Some(&checkpoint))], ["ok"; 2]);
}
