//! `why`, `trace` and searches: what the record says of a call, long after it.

use crate::support::hook::ToolUse;
use crate::support::*;

const PUSHES: &str = r#"default = "allow"

[[rule]]
name = "no pushes"
decision = "deny"
command = [
  "git push",
]
[rule.except]
agent = "release"

# About the next rule.
[[rule]]
name = "payments"
decision = "ask"
tool = "pay"
"#;

fn events(records: &[Value]) -> String {
    let word = |it: &Value| {
        ["outcome", "state", "status"].map(|key| it[key].as_str().unwrap_or_default()).concat()
    };
    records.iter().map(word).collect::<Vec<_>>().join(" ")
}

#[test]
fn why_quotes_the_rule_as_it_was_then_and_only_if_its_text_is_the_one_on_record() {
    let world = World::new(&format!("\u{feff}{}", PUSHES.replace('\n', "\r\n")));
    world.hook(&ToolUse::shell("claude-code", "cat notes.txt && git push --force"));
    world.set_policy(PUSHES.replace("git push", "git"));
    world.hook(&ToolUse::shell("claude-code", "git status"));
    let [first, second] = [0, 1].map(|at| text(&world.records("decision")[at]["id"]));

    let then = PUSHES.split("\n\n").nth(1).unwrap();
    assert_eq!(world.json(&["why", &first])[0]["rule_text"], then);
    assert_eq!(world.json(&["why", &second])[0]["rule_text"], then.replace("git push", "git"));
    let steps = ["allow  cat  [default", "/notes.txt", "deny   git push -f  [no pushes"];
    assert_says(
        &world.run(&["why", &first]).out,
        &[&steps[..], &["policy.toml:3", "\"git push\","]].concat(),
    );

    world.json(&["audit", "prune", "--before", "0s", "--archive", "archive.jsonl"]);
    world.hook(&ToolUse::shell("claude-code", "git log"));
    let third = text(&world.records("decision").pop().unwrap()["id"]);
    assert_eq!(world.json(&["why", &third])[0]["rule_text"], then.replace("git push", "git"));

    let forge = r#"UPDATE policy_texts SET text = replace(text, '"git"', '"svn"')"#;
    world.database().execute(forge, []).unwrap();
    assert_eq!(world.json(&["why", &third])[0]["rule_text"], Value::Null);
}

#[test]
fn a_trace_joins_request_approval_run_and_result_from_any_of_their_ids() {
    let world = World::new(MIXED);
    let proxy = world.recording(&[]);
    let pay = || proxy.outcome("pay", json!({"amount": 5}));
    pay();
    // Enough to leave whole blocks of the index between the request and its answer.
    (0..600).for_each(|n| drop(proxy.outcome("echo", json!({"n": n}))));
    pay();
    let request = world.only_pending();
    world.json(&["approve", &request, "--by", "approver"]);
    assert_eq!([pay(), pay()], ["ran", "approval_required"]);
    proxy.finish();

    let traced = world.json(&["trace", &request]);
    assert_eq!(
        events(&traced),
        "approval_required pending approval_required approved allowed consumed ok"
    );
    for id in [&traced[0]["id"], &traced[4]["id"], &traced[4]["correlation_id"]] {
        assert_eq!(world.json(&["trace", &text(id).to_uppercase()]), traced, "{id}");
    }
    let story = &world.json(&["why", &request])[0];
    assert_eq!(events(story["history"].as_array().unwrap()), "pending approved consumed ok");
    assert_says(&world.run(&["trace", &request]).out, &["by approver"]);
    for unknown in ["d2-000000", "0123456789abcdef0123456789abcdef", "x"] {
        assert_eq!(world.run(&["trace", unknown]).code, 1, "{unknown}");
    }
}

#[test]
fn the_log_is_searched_by_parts_of_paths_and_by_ids() {
    let world = World::new(PUSHES);
    for command in ["cat a.txt 'Plan 100%.md'", "cat a.txt", "git push"] {
        world.hook(&ToolUse::shell("claude-code", command));
    }
    let found = |words: &[&str]| {
        let records = world.json(&[&["log"], words].concat());
        records.iter().map(|it| it["seq"].to_string()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        [found(&["A.TXT"]), found(&["a.txt", "plan 100%"]), found(&["a_txt"])],
        ["2 3", "2", ""]
    );
    assert_eq!([found(&["a.txt", "-n", "1"]), found(&["--rule", "no *"])], ["3", "4"]);
    assert_eq!(found(&[&text(&world.records("decision")[1]["correlation_id"])]), "3");
}
