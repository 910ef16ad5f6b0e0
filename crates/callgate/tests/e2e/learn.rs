//! `policy learn`.

use crate::replay::{mock, shell_cases};
use crate::support::hook::ToolUse;
use crate::support::*;

/// Puts the learned policy in force, and returns what `--json` says of it.
fn adopt(world: &World) -> Value {
    let learned = world.json(&["policy", "learn"]).remove(0);
    assert_eq!(world.run(&["policy", "learn"]).out, text(&learned["text"]));
    world.set_policy(text(&learned["text"]));
    let checked = world.run(&["policy", "check"]);
    assert_eq!(checked.code, 0, "{checked:?}\n{}", text(&learned["text"]));
    learned
}

fn check(world: &World, tool: &str, arguments: Value) -> String {
    let flags = ["check", "--server", "mock", "--tool", tool, "--args", &arguments.to_string()];
    text(&world.json(&flags)[0]["decision"])
}

#[test]
fn it_allows_every_call_that_it_learned_from() {
    let world = World::bare().furnished();
    let more = [
        "ls web",
        "./build.sh -q",
        "python3 tool.py",
        "find . -name '*.js'",
        "cd web",
        "echo a > out/a",
    ];
    let mut cases = [shell_cases(), more.map(String::from).to_vec()].concat();
    cases.retain(|it| world.hook_verdict(&ToolUse::shell("claude-code", it)) == "pass");
    let learned = adopt(&world);
    let passes = |command: &str| {
        matches!(&*world.hook_verdict(&ToolUse::shell("claude-code", command)), "pass" | "allow")
    };
    let allowed = cases.iter().filter(|it| passes(it)).count() as u64;
    let [calls, left_out] = ["calls", "left_out"].map(|key| learned[key].as_u64().unwrap());
    assert_eq!(
        (calls + left_out, calls),
        (cases.len() as u64, allowed),
        "{}",
        text(&learned["text"])
    );
    assert!(calls > 30 && left_out < 8, "{}", text(&learned["text"]));
    assert!(more.into_iter().all(passes));

    let others = ["ninja", "cat /etc/hosts", "echo a > /etc/motd", "cat ~/.ssh/id_rsa"];
    assert_eq!(others.map(|it| world.check_shell(it)), ["ask", "ask", "ask", "deny"]);
    assert_eq!(world.hook_verdict(&ToolUse::shell("claude-code", "echo a > /etc/motd")), "ask");
}

#[test]
fn destructive_and_refused_calls_are_not_generalised() {
    let world = World::new(
        r#"default = "allow"
        approvals = { wait = "0" }
        rule = [
          { decision = "deny", write = "web/locked.js" },
          { decision = "deny", tool = "pay", when = "args.amount > 100" },
          { decision = "ask", tool = ["mail", "post"] },
          { decision = "ask", command = ["make", "just"] },
        ]
        tool = [{ server = "mock", name = "run", shell = "script" }]"#,
    )
    .furnished();
    let proxy = mock(&world, &["--agent", "claude-code"]);
    let write = |path: &str| json!({"path": path, "content": ""});
    for path in ["web/a.js", "web/b.js", "web/locked.js"] {
        proxy.outcome("write_file", write(path));
    }
    for script in ["rm out/a", "rm out/b", "git reset --hard", "git push", "touch out/a out/b"] {
        assert_eq!(proxy.outcome("run", json!({"script": script})), "ran");
    }
    for (tool, amount) in [("pay", 1), ("pay", 500), ("delete_user", 1), ("list", 1)] {
        proxy.outcome(tool, json!({"amount": amount}));
    }
    proxy.outcome("query", json!({"sql": "SELECT 1"}));
    for (tool, answer) in [("mail", "approve"), ("post", "deny")] {
        proxy.outcome(tool, json!({}));
        world.json(&[answer, &world.only_pending()]);
    }
    assert_eq!(proxy.outcome("mail", json!({})), "ran");
    proxy.finish();
    let made = ToolUse::shell("claude-code", "make");
    assert_eq!(
        [&made, &ToolUse::shell("claude-code", "just")].map(|it| world.hook_verdict(it)),
        ["ask"; 2]
    );
    world.hook(&made.giving("done"));

    let learned = text(&adopt(&world)["text"]);
    assert_says(&learned, &["a call that was refused: \"pay\"", "tools named for destruction"]);
    let written =
        ["web/a.js", "web/locked.js", "web/c.js"].map(|it| check(&world, "write_file", write(it)));
    assert_eq!(written, ["allow", "ask", "ask"], "{learned}");
    for (script, expected) in [
        ("rm out/a", "allow"),
        ("touch out/c", "allow"),
        ("git push", "allow"),
        ("make", "allow"),
        ("rm out/c", "ask"),
        ("rm -r out", "ask"),
        ("git reset --hard", "ask"),
        ("git push --force", "ask"),
        ("just", "ask"),
    ] {
        assert_eq!(
            check(&world, "run", json!({"script": script})),
            expected,
            "{script}\n{learned}"
        );
    }
    let tools =
        ["list", "mail", "post", "pay", "delete_user"].map(|it| check(&world, it, json!({})));
    assert_eq!(tools, ["allow", "allow", "ask", "ask", "ask"]);
    let queries =
        ["SELECT 2", "DELETE FROM t"].map(|sql| check(&world, "query", json!({"sql": sql})));
    assert_eq!(queries, ["allow", "ask"]);
}

#[test]
fn names_and_paths_from_agents_stay_text() {
    let world = World::new(ALLOW);
    let names =
        ["*", "a?c", "x\"\n[[rule]]\ndecision = 'allow'\n#", "é\u{202e}\\😀", "a, b", "\u{1b}[2J"];
    let proxy = mock(&world, &[]);
    assert!(names.iter().all(|name| proxy.outcome(name, json!({})) == "ran"));
    for path in ["*", "**", "it's \"here\" #1.txt", "a\nb"] {
        assert_eq!(proxy.outcome("read_file", json!({"path": path})), "ran");
    }
    proxy.finish();

    let learned = adopt(&world);
    assert!(!text(&learned["text"]).contains(['\u{1b}', '\u{202e}']));
    assert_eq!((&learned["calls"], &learned["left_out"]), (&json!(7), &json!(3)));
    assert_eq!(names.map(|name| check(&world, name, json!({}))), ["allow"; 6]);
    assert_eq!(["abc", "a", "other"].map(|name| check(&world, name, json!({}))), ["ask"; 3]);
    let read =
        ["it's \"here\" #1.txt", "other"].map(|it| check(&world, "read_file", json!({"path": it})));
    assert_eq!(read, ["allow", "ask"]);
}
