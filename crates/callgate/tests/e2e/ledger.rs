//! The record: its format, its verification, and the commands that read it.

use sha2::{Digest, Sha256};

use crate::support::*;

/// Records 1 to 7: the policy, an allowed call and its result, a denial, an ask and its request,
/// and another agent's denial.
fn history() -> World {
    let world = World::new(MIXED);
    for (flags, tools) in [
        (["--agent", "één", "--session", "s1"], &["echo", "wipe", "pay"][..]),
        (["--agent", "two", "--session", "s2"], &["wipe"]),
    ] {
        let proxy = world.recording(&flags);
        tools.iter().for_each(|tool| drop(proxy.client.ask(call(1, tool, json!({"n": 1.5})))));
        proxy.finish();
    }
    world
}

fn hash(record: &Value) -> String {
    let mut body = record.clone();
    body.as_object_mut().unwrap().remove("hash");
    format!(
        "sha256:{}",
        hex::encode(Sha256::digest(serde_json_canonicalizer::to_vec(&body).unwrap()))
    )
}

/// `ok`, or the fault and the record that it names.
fn verify(world: &World, arguments: &[&str]) -> String {
    let ran = world.run(&[&["audit", "verify", "--json"], arguments].concat());
    let verdict = parse(&ran.out);
    assert_eq!(ran.code, i32::from(verdict["ok"] != true));
    if ran.code == 0 {
        "ok".to_owned()
    } else {
        format!("{} {}", text(&verdict["fault"]), verdict["seq"])
    }
}

#[test]
fn an_export_verifies_with_other_libraries_and_has_the_promised_fields() {
    let records = history().json(&["audit", "export"]);
    let mut previous = format!("sha256:{}", "0".repeat(64));
    for (record, seq) in records.iter().zip(1..) {
        assert_eq!(
            (&record["seq"], &record["prev_hash"], &record["hash"]),
            (&json!(seq), &json!(previous), &json!(hash(record)))
        );
        assert!(
            text(&record["ts"]).ends_with('Z')
                && text(&record["ts"]).parse::<jiff::Timestamp>().is_ok()
        );
        previous = hash(record);
    }
    let types: Vec<String> = records.iter().map(|record| text(&record["type"])).collect();
    assert_eq!(types.join(" "), "policy decision result decision decision approval decision");
    for field in "id agent role tenant project session server tool target risk outcome rule reason policy args_digest correlation_id".split(' ') {
        assert!(records[1].get(field).is_some(), "{field}");
    }
}

#[test]
fn verification_names_the_first_broken_record_of_an_export() {
    let world = history();
    let export = world.run(&["audit", "export"]).out;
    let check = |content: String| verify(&world, &["--file", &world.write("export", content)]);
    let edited = |edit: &dyn Fn(&mut Vec<Value>)| {
        let mut records: Vec<Value> = export.lines().map(parse).collect();
        edit(&mut records);
        check(records.iter().map(|record| format!("{record}\n")).collect())
    };
    assert_eq!(edited(&|_| {}), "ok");
    assert_eq!(
        check(format!(
            "\u{feff}{}\r\n",
            export.replace("\":", "\" : ").replace('é', "\\u00e9").replace('\n', "\r\n")
        )),
        "ok"
    );
    assert_eq!(check(export.trim_end().to_owned()), "ok");

    assert_eq!(edited(&|records| records[3]["outcome"] = json!("allowed")), "edited 4");
    assert_eq!(edited(&|records| drop(records.remove(0))), "gap 1");
    assert_eq!(edited(&|records| records.swap(4, 5)), "gap 5");
    let rehashed = |records: &mut Vec<Value>| {
        records[3]["outcome"] = json!("allowed");
        records[3]["hash"] = json!(hash(&records[3]));
    };
    assert_eq!(edited(&rehashed), "relinked 5");
    assert_eq!(
        check(export.replacen(
            r#""outcome":"denied""#,
            r#""outcome":"allowed","outcome":"denied""#,
            1
        )),
        "unreadable 4"
    );
    assert_eq!(check(export.chars().take(export.len() - 300).collect()), "torn 7");
}

#[test]
fn verification_names_the_first_broken_record_of_the_store() {
    let world = history();
    assert_eq!(verify(&world, &[]), "ok");
    world.database().execute("DELETE FROM ledger WHERE body ->> 'seq' = 6", []).unwrap();
    assert_eq!(verify(&world, &[]), "gap 6");
    world
        .database()
        .execute("UPDATE ledger SET body = replace(body, 'denied', 'allowed')", [])
        .unwrap();
    assert_eq!(verify(&world, &[]), "edited 4");
    assert_eq!(World::bare().run(&["audit", "verify"]).code, 1);
}

#[test]
fn the_ledger_keeps_no_payload() {
    let world = World::new(
        "default = 'allow'\n[[rule]]\ndecision = 'deny'\ntool = 'sum'\nwhen = 'int(args.text) > 1'",
    );
    let (proxy, server) = world.puppet(&[]);
    let refusal = proxy.client.ask(call(1, "sum", json!({"text": "canary"})));
    proxy.client.ask(r#"{"id":1,"canary":1,"canary":2}"#);
    proxy.passes_up(&server, call(2, "echo", json!({"text": "canary"})));
    proxy.passes_down(&server, result(2, json!({"content": [{"type": "text", "text": "canary"}]})));
    proxy.finish();
    let command = "canary=canary frob canary -pcanary --key=canary 'https://h.example/canary'; git commit -m canary; curl -u me:canary h.example/canary";
    world.recording(&[]).client.ask(call(1, "bash", json!({"command": command})));
    let steps = &world.records("decision")[2]["steps"];
    assert_eq!(
        [&steps[0]["flags"], &steps[1]["subcommands"], &steps[2]["host"]],
        [&json!(["--key"]), &json!(["commit"]), &json!(["h.example"])]
    );
    assert!(
        world.store_holds("echo")
            && !world.store_holds("canary")
            && !words(&refusal).contains("canary")
    );

    let elsewhere = World::new(ALLOW);
    elsewhere.recording(&[]).client.ask(call(1, "echo", json!({"text": "canary"})));
    let digests = world.records("decision");
    assert_eq!(digests[0]["args_digest"], digests[1]["args_digest"]);
    assert_ne!(digests[0]["args_digest"], elsewhere.records("decision")[0]["args_digest"]);
}

#[test]
fn log_filters() {
    let world = history();
    let shown = |filter: &[&str]| {
        world
            .json(&[&["log"], filter].concat())
            .iter()
            .map(|record| text(&record["seq"]))
            .collect::<String>()
    };
    let last = text(&world.json(&["log"])[6]["ts"]);
    for (filter, expected) in [
        (&[][..], "1234567"),
        (&["--session", "s1"], "23456"),
        (&["--agent", "two"], "7"),
        (&["--tool", "w*"], "47"),
        (&["--outcome", "denied,allowed"], "247"),
        (&["--outcome", "denied", "-n", "1"], "7"),
        (&["--since", "1h"], "1234567"),
        (&["--since", &last], "7"),
        (&["--until", "2001-01-01"], ""),
        (&["--tenant", "other"], ""),
    ] {
        assert_eq!(shown(filter), expected, "{filter:?}");
    }
    assert_eq!(world.run(&["log", "--since", "lately"]).code, 2);
}

#[test]
fn log_follows_from_before_the_store_exists() {
    let world = World::new(MIXED);
    let follower = Proxy::start(world.command(&["log", "--follow", "--outcome", "denied"]));
    let proxy = world.recording(&["--server", "a\nb\u{1b}"]);
    for _ in 0..2 {
        let id = text(&decision(&proxy.client.ask(call(1, "wipe", json!({}))))["id"]);
        assert_says(&follower.client.line(), &[&id, "a\\nb\\u001b wipe"]);
    }
}

#[test]
fn why_gives_the_rule_its_place_and_its_reason() {
    let world = history();
    let id = text(&world.records("decision")[1]["id"]);
    assert_says(
        &world.run(&["why", &id]).out,
        &["denied", "no wiping", "policy.toml:3", "It cannot be undone."],
    );
    assert_eq!(world.run(&["why", "d4-nosuch"]).code, 1);
}
