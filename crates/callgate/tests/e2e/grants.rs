//! Who may say yes, and the yeses that are given ahead of a call.

use crate::support::*;

const ASK_UNLESS_READING: &str = "default = 'ask'\nrule = [{ decision = 'allow', class = 'read' }, { name = 'hosts', decision = 'ask', write = '/etc/**' }]";

fn shell(proxy: &Proxy, command: &str) -> Value {
    proxy.client.ask(call(1, "bash", json!({"command": command})))
}

fn approve(world: &World, refusal: &Value, flags: &[&str]) -> Value {
    world.json(&[&["approve", &text(&decision(refusal)["approval"])], flags].concat()).remove(0)
}

fn issue(world: &World, flags: &[&str]) -> String {
    text(&world.json(&[&["token", "issue", "pay"], flags].concat())[0]["token"])
}

#[test]
fn only_an_approver_who_is_not_the_requester_can_say_yes() {
    let world =
        World::new(&format!("{MIXED}approvers = ['Lead', 'bot', 'role:finance']\ntimeout = '5m'"));
    let proxy = world.recording(&["--agent", "bot"]);
    for by in [&["--by", "lead"][..], &["--by", "other", "--role", "finance"]] {
        let refusal = proxy.client.ask(call(1, "pay", json!({})));
        assert_says(&words(&refusal), &["Lead or bot or role:finance can decide"]);
        let request = &world.json(&["approvals"])[0];
        let time = |key: &str| text(&request[key]).parse::<jiff::Timestamp>().unwrap();
        assert_eq!(time("expires").duration_since(time("created")).as_secs(), 300);
        for (by, cause) in [
            ("other", "only Lead"),
            ("role:finance", "only Lead"),
            (" BOT", "never approves its own"),
        ] {
            let ran = world.run(&["approve", &text(&request["id"]), "--by", by]);
            assert_eq!(ran.code, 1);
            assert_says(&ran.err, &[cause]);
        }
        approve(&world, &refusal, by);
        assert_eq!(proxy.outcome("pay", json!({})), "ran");
    }
    let yes = &world.records("approval")[1];
    assert!(yes["by"] == "lead" && yes["os_user"].is_string());
}

#[test]
fn every_rule_that_asks_must_accept_the_approver_when_the_yes_is_spent() {
    let world = World::new(MIXED);
    let proxy = world.recording(&[]);
    approve(
        &world,
        &proxy.client.ask(call(1, "pay", json!({}))),
        &["--by", "other", "--for", "always"],
    );
    world.set_policy(format!(
        "{MIXED}risk = 'critical'\n[[rule]]\ndecision = 'ask'\ntool = 'p*'\napprovers = 'lead'"
    ));
    assert_eq!(proxy.outcome("pay", json!({})), "approval_required");
    assert_eq!(world.run(&["approve", &world.only_pending(), "--by", "other"]).code, 1);
    world.json(&["approve", &world.only_pending(), "--by", "lead"]);
    assert_eq!(proxy.outcome("pay", json!({})), "ran");
}

#[test]
fn a_standing_grant_covers_a_command_family_and_no_more() {
    let world = World::new(ASK_UNLESS_READING);
    let proxy = world.recording(&["--server", "mock"]);
    let refusal = shell(&proxy, "cargo test parser");
    assert_says(
        &world.run(&["approvals"]).out,
        &[r#"covers the command "cargo test""#, "/project"],
    );
    let grant = text(&approve(&world, &refusal, &["--for", "always"])["grant"]);
    approve(&world, &shell(&proxy, "tee a.txt"), &["--for", "1h"]);

    for command in ["cargo test lexer 2>&1 | tail -20", "cd web && cargo test | tee b.txt"] {
        assert_eq!(outcome(&shell(&proxy, command)), "ran", "{command}");
    }
    assert_eq!(world.records("decision").last().unwrap()["grants"].as_array().unwrap().len(), 2);
    for command in [
        "cargo publish",
        "cargo test && make",
        "cargo test > out.txt",
        "cargo test $(make)",
        "cd / && cargo test",
        "PATH=out cargo test",
        "./cargo test",
        "sudo cargo test",
        "tee /etc/hosts",
        "tee $ANY",
    ] {
        assert_eq!(outcome(&shell(&proxy, command)), "approval_required", "{command}");
    }
    let other = world.path("other");
    std::fs::create_dir(&other).unwrap();
    let others = [
        ["--agent", "b"],
        ["--role", "coder"],
        ["--tenant", "b"],
        ["--root", other.to_str().unwrap()],
    ];
    for flags in others
        .map(|flags| [&["--server", "mock"], &flags[..]].concat())
        .iter()
        .chain([&vec!["--server", "b"]])
    {
        assert_eq!(
            outcome(&shell(&world.recording(flags), "cargo test")),
            "approval_required",
            "{flags:?}"
        );
    }
    assert_eq!(
        outcome(&shell(&world.recording(&["--server", "mock", "--session", "b"]), "cargo test")),
        "ran"
    );

    assert_says(&world.run(&["grants"]).out, &[&grant, "cargo test", "until revoked"]);
    assert_eq!([world.run(&["revoke", &grant]).code, world.run(&["revoke", &grant]).code], [0, 1]);
    assert_eq!(outcome(&shell(&proxy, "cargo test parser")), "approval_required");
    assert_eq!(world.column("grant", "state"), "issued issued revoked");
}

#[test]
fn a_standing_grant_for_a_destructive_call_covers_only_that_call() {
    let world = World::new(ASK_UNLESS_READING);
    let proxy = world.recording(&[]);
    let granted = approve(&world, &shell(&proxy, "rm -r out"), &["--for", "session"]);
    assert_says(&text(&granted["scope"]), &["only this exact call"]);
    approve(&world, &shell(&proxy, "git push"), &["--for", "session"]);
    let outcomes = ["rm -r out", "rm -r out", "git push origin", "rm -r web", "git push --force"]
        .map(|it| outcome(&shell(&proxy, it)));
    assert_eq!(outcomes, ["ran", "ran", "ran", "approval_required", "approval_required"]);
    assert_eq!(
        outcome(&shell(&world.recording(&["--session", "b"]), "rm -r out")),
        "approval_required"
    );
}

#[test]
fn a_standing_grant_stays_with_the_script_host_path_and_rule_that_were_shown() {
    let world = World::new(&format!(
        "{ASK_UNLESS_READING}\nlimit = [{{ tool = 'pay', count = 'args.n', max = 0, per = '1h', then = 'ask' }}]"
    ));
    let proxy = world.recording(&[]);
    for (shown, alike, other) in [
        ("npm run test", "npm run test -- a", "npm run deploy"),
        ("make check", "make check -j2", "make deploy"),
        ("gh pr create", "gh pr create -t a", "gh pr merge"),
        ("python -m pytest", "python -m pytest a.py", "python -c pytest"),
        ("bash a.sh", "bash a.sh 1", "bash b.sh"),
        (
            "curl -d a https://a.example",
            "curl -d b https://a.example/b",
            "curl -d a https://b.example",
        ),
        ("tee /etc/a", "tee -a /etc/a", "tee /etc/b"),
    ] {
        approve(&world, &shell(&proxy, shown), &["--for", "session"]);
        assert_eq!(
            [alike, other].map(|it| outcome(&shell(&proxy, it))),
            ["ran", "approval_required"],
            "{shown}"
        );
    }
    for (tool, shown, other) in [
        ("db", json!({"query": "SELECT 1"}), json!({"query": "DROP TABLE a"})),
        ("pay", json!({"n": 1}), json!({"n": 9})),
    ] {
        approve(&world, &proxy.client.ask(call(1, tool, shown.clone())), &["--for", "session"]);
        assert_eq!(
            [shown, other].map(|it| proxy.outcome(tool, it)),
            ["ran", "approval_required"],
            "{tool}"
        );
    }

    let rule = |when: &str| format!("[[rule]]\ndecision = 'ask'\nwhen = '{when}'\n");
    world.set_policy(rule("args.n > 0"));
    approve(&world, &proxy.client.ask(call(1, "send", json!({"n": 1}))), &["--for", "always"]);
    world.set_policy(rule("args.n > 100") + &rule("args.n > 0"));
    assert_eq!(
        [2, 101].map(|n| proxy.outcome("send", json!({"n": n}))),
        ["ran", "approval_required"]
    );
}

#[test]
fn a_yes_is_void_once_a_link_leads_elsewhere_or_a_limit_comes_to_ask() {
    let world = World::new("limit = [{ tool = 'pay', max = 1, per = '1h', then = 'ask' }]");
    let proxy = world.recording(&[]);
    for (tool, arguments) in
        [("write_file", json!({"path": "a"})), ("pay", json!({"n": 1})), ("pay", json!({"n": 2}))]
    {
        approve(&world, &proxy.client.ask(call(1, tool, arguments)), &[]);
    }
    world.link("project/a", world.write("elsewhere", ""));
    assert_eq!(proxy.outcome("write_file", json!({"path": "a"})), "approval_required");
    assert_eq!([1, 2].map(|n| proxy.outcome("pay", json!({"n": n}))), ["ran", "approval_required"]);
}

#[test]
fn a_secret_that_looks_like_a_path_is_not_kept_and_the_queue_is_bounded() {
    let world = World::new(MIXED);
    let (proxy, _server) = world.puppet(&[]);
    proxy.outcome("pay", json!({"secret_key": "/hidden/value", "file": "/shown/value"}));
    assert!(world.store_holds("/shown/value") && !world.store_holds("/hidden/value"));
    let outcomes =
        [1, 2, 3].map(|n| proxy.outcome("pay", json!({"n": n, "text": " ".repeat(16 << 20)})));
    assert_eq!(outcomes, ["approval_required", "approval_required", "denied"]);
}

#[test]
fn a_standing_yes_releases_the_held_calls_that_it_covers_and_revoke_withdraws_a_request() {
    let world = World::new(&format!("{MIXED}[approvals]\nwait = '1h'"));
    let (proxy, server) = world.puppet(&[]);
    proxy.client.send(call(0, "pay", json!({})));
    world.json(&["revoke", &world.only_pending()]);
    assert_says(&words(&proxy.client.json()), &["ended without an answer"]);
    (1..=3).for_each(|id| proxy.client.send(call(id, "pay", json!({"n": id}))));
    proxy.is_quiet(&server);
    world.json(&["approve", &text(&world.json(&["approvals"])[1]["id"]), "--for", "session"]);
    assert_eq!([(); 3].map(|()| server.json()["id"].clone()), [1, 2, 3]);
    assert_says(&world.column("approval", "state"), &["pending withdrawn"]);
}

#[test]
fn a_token_buys_one_call_and_never_reaches_the_server_or_the_store() {
    let world = World::new(MIXED);
    let (proxy, server) = world.puppet(&[]);
    let line = |arguments: String| {
        format!(
            r#"{{"id":1,"method":"tools/call","params":{{"name":"pay","arguments":{{{arguments}}}}}}}"#
        )
    };
    let places = [
        ("@", ""),
        (r#"@ , "n":1.0"#, r#" "n":1.0"#),
        (r#""a":[], @,"n":1.0"#, r#""a":[],"n":1.0"#),
    ];
    for (given, sent) in places {
        let token = issue(&world, &[]);
        let given = line(given.replace('@', &format!(r#""approval_token": "{token}""#)));
        proxy.client.send(&given);
        assert_eq!(server.line(), line(sent.to_owned()));
        proxy.passes_down(&server, result(1, json!({})));
        assert_says(&words(&proxy.client.ask(&given)), &["needs a person's approval", "used up"]);
        assert!(!world.store_holds(&token));
    }
    assert_eq!(proxy.outcome("pay", json!({"confirm": true})), "approval_required");
    proxy.passes_up(&server, call(1, "echo", json!({"approval_token": "the tool's own"})));
}

#[test]
fn a_token_holds_only_as_it_was_issued() {
    let world = World::new(&format!(
        "{MIXED}approvers = 'lead'\n[[rule]]\ndecision = 'ask'\ntool = 'send'"
    ));
    let token = issue(
        &world,
        &["--by", "lead", "--args", r#"{"n":1}"#, "--agent", "bot", "--server", "mock"],
    );
    let attempt = |flags: [&str; 6], tool: &str, n: u32, token: &str| {
        world.recording(&flags).outcome(tool, json!({"approval_token": token, "n": n}))
    };
    let flags = ["--agent", "bot", "--server", "mock", "--tenant", "local"];
    for changed in [1, 3, 5] {
        let mut flags = flags;
        flags[changed] = "other";
        assert_eq!(attempt(flags, "pay", 1, &token), "approval_required", "{flags:?}");
    }
    let unqualified = issue(&world, &["--by", "other"]);
    let outcomes = [("pay", 2, &token), ("send", 1, &token), ("pay", 1, &unqualified)]
        .map(|(tool, n, token)| attempt(flags, tool, n, token));
    assert_eq!(outcomes, ["approval_required"; 3]);
    let policy = std::fs::read(world.path("gate/policy.toml")).unwrap();
    world.set_policy("default = 'deny'");
    assert_eq!(attempt(flags, "pay", 1, &token), "denied");
    world.set_policy(policy);
    assert_eq!(attempt(flags, "pay", 1, &token), "ran");
}
