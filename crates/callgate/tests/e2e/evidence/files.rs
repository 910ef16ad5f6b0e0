//! Evidence as people save it, and as a spreadsheet opens it.

use super::*;

#[test]
fn files_verify_however_they_were_saved() {
    let ledger = Ledger::new(None);
    let id = text(&ledger.deny(3).records()[1]["id"]);
    let commands: [&[&str]; 4] = [&["export"], &["checkpoint"], &["key"], &["prove", &id]];
    let mut texts = commands.map(|command| ledger.audit(command).out);
    texts[3] = format!("{:#}\n", parse(&texts[3]));
    let verify = |save: fn(&str) -> Vec<u8>| {
        let [export, checkpoint, key, receipt] =
            [0, 1, 2, 3].map(|at| ledger.world.write(&at.to_string(), save(&texts[at])));
        [&["--file", &export, "--checkpoint", &checkpoint][..], &["--file", &receipt]]
            .map(|flags| ledger.audit(&[&["verify", "--json", "--key", &key], flags].concat()))
    };
    let savers: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| text.trim_end().into(),
        |text| format!("\n{}\n\n", text.replace('\n', " \n")).into(),
    ];
    for ran in savers.into_iter().flat_map(verify) {
        assert_eq!((fault(&ran), &parse(&ran.out)["checkpoint"]), ("ok".into(), &json!(4)));
    }
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for ran in verify(utf16) {
        assert!(ran.code == 2 && ran.err.contains("UTF-16"), "{ran:?}");
    }
    let empty = ledger.world.write("empty", "");
    assert_says(&ledger.audit(&["verify", "--file", &empty]).err, &["the file is empty"]);
    let checkpoint = ledger.save("checkpoint", &["checkpoint"]);
    assert_says(&ledger.audit(&["verify", "--file", &checkpoint]).err, &["with --checkpoint"]);
    let table = ledger.save("table", &["export", "--format", "csv"]);
    assert_says(&ledger.audit(&["verify", "--file", &table]).err, &["CSV does not verify"]);
    assert_says(&ledger.audit(&["verify", "--checkpoint", "../0"]).err, &["UTF-16"]);
    assert_says(&ledger.audit(&["verify", "--key", "nonsense"]).err, &["callgate audit key"]);
}

#[test]
fn no_text_in_a_table_can_become_a_formula() {
    let ledger = Ledger::new(None);
    let names = [
        ("plain, \"quoted\"", "plain, \"quoted\""),
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("@A1", "'@A1"),
        ("＝1", "'＝1"),
        (" =1", "' =1"),
        ("\t=1", "\\u0009=1"),
        ("a\r\n=1", "a\\u000d\\n=1"),
        ("a;=1;b", "a;'=1;b"),
    ];
    let proxy = ledger.world.recording(&["--run", "r;=1"]);
    names.iter().for_each(|(name, _)| drop(proxy.outcome(name, json!({}))));
    proxy.finish();
    let table = ledger.audit(&["export", "--format", "csv"]).out;
    let rows = csv::Reader::from_reader(table.as_bytes()).into_deserialize();
    let rows: Vec<std::collections::HashMap<String, String>> = rows.map(Result::unwrap).collect();
    assert_eq!(rows.len(), ledger.records().len());
    let decisions: Vec<_> = rows.iter().filter(|row| row["type"] == "decision").collect();
    assert_eq!(decisions.iter().map(|row| &*row["tool"]).collect::<Vec<_>>(), names.map(|it| it.1));
    assert_eq!(parse(&decisions[0]["details"])["run"], "r;=1");
    assert!(!table.contains(";="));
}
