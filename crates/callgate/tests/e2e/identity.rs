//! Roles, tenants, delegation and sessions.

use crate::support::*;

fn delegate(world: &World, flags: &[&str]) -> (String, String) {
    let issued = &world.json(&[&["delegate"], flags].concat())[0];
    (text(&issued["token"]), text(&issued["id"]))
}

fn delegated(proxy: &Proxy, token: &str, tool: &str) -> Value {
    proxy.client.ask(request(
        1,
        "tools/call",
        json!({"name": tool, "_meta": {"dev.callgate/delegation": token, "kept": 1}}),
    ))
}

#[test]
fn a_role_only_takes_away_and_an_unknown_one_is_refused() {
    let world = World::new(&format!(
        "{MIXED}[role.clerk]\nallow = ['read_*', 'pay', 'wipe']\ndeny = 'read_keys'\n[[rule]]\ndecision = 'deny'\nrole = 'intern'\ntool = 'send'"
    ));
    world.write(
        "project/.callgate/policy.toml",
        "[role.stranger]\n[role.reviewer]\nallow = '*'\ndeny = 'list_tables'",
    );
    for (role, tool, expected) in [
        ("clerk", "read_a", "ran"),
        ("Clerk", "read_keys", "denied"),
        ("clerk", "send", "denied"),
        ("clerk", "pay", "approval_required"),
        ("clerk", "wipe", "denied"),
        ("intern", "echo", "ran"),
        ("intern", "send", "denied"),
        ("stranger", "echo", "denied"),
        ("reviewer", "list_schemas", "ran"),
        ("reviewer", "list_tables", "denied"),
        ("reviewer", "echo", "denied"),
        ("coder", "echo", "ran"),
        ("coder", "merge_pull_request", "denied"),
    ] {
        assert_eq!(
            world.recording(&["--role", role]).outcome(tool, json!({})),
            expected,
            "{role} {tool}"
        );
    }
    let refusal = world.recording(&["--role", "reviwer"]).client.ask(call(1, "echo", json!({})));
    assert_says(&words(&refusal), &["unknown role", "reviwer"]);

    let (proxy, server) = world.puppet(&["--role", "clerk"]);
    proxy.passes_up(&server, request(1, "tools/list", json!({})));
    server.send(result(
        1,
        json!({"tools": [{"name": "read_a"}, {"name": "read_keys"}, {"name": "send"}]}),
    ));
    assert_eq!(proxy.client.json()["result"]["tools"], json!([{"name": "read_a"}]));
}

#[test]
fn tenants_share_nothing() {
    let world = World::new(&format!(
        "{MIXED}[[limit]]\ntool = 'once'\nmax = 1\nper = '1h'\n[[workflow]]\nname = 'w'\nstates = [{{ name = 'a', tools = [] }}]"
    ));
    let as_tenant = |tenant: &str, words: &[&str]| {
        world.run(&[words, &["--json", "--session", "s", "--tenant", tenant]].concat())
    };
    let [a, b] = ["a", "b"].map(|tenant| world.recording(&["--tenant", tenant, "--session", "s"]));
    let request = text(&decision(&a.client.ask(call(1, "pay", json!({}))))["approval"]);
    let token = parse(as_tenant("a", &["token", "issue", "pay"]).out);
    assert_eq!(a.outcome("once", json!({})), "ran");
    for words in [&["workflow", "start", "w"][..], &["pause", "--all"], &["pause", "s"]] {
        assert_eq!(as_tenant("a", words).code, 0);
    }
    for words in [
        &["approvals"][..],
        &["grants"],
        &["sessions"],
        &["workflow", "status"],
        &["log"],
        &["audit", "export"],
    ] {
        assert!(
            as_tenant("b", words).out.is_empty() && !as_tenant("a", words).out.is_empty(),
            "{words:?}"
        );
    }
    let id = text(&token["id"]);
    for words in [
        ["approve", &request],
        ["deny", &request],
        ["why", &request],
        ["revoke", &id],
        ["resume", "s"],
        ["resume", "--all"],
        ["workflow", "stop"],
    ] {
        assert_eq!(as_tenant("b", &words).code, 1, "{words:?}");
    }
    assert_eq!(b.outcome("once", json!({})), "ran");
    assert_eq!(b.outcome("pay", json!({"approval_token": token["token"]})), "approval_required");
    assert_eq!(a.outcome("echo", json!({})), "paused");
}

#[test]
fn a_required_tenant_is_required_of_every_call_and_command() {
    let world = World::new(ALLOW);
    let proxy = world.recording(&[]);
    assert_eq!(proxy.outcome("echo", json!({})), "ran");
    world.set_policy("mode = 'observe'\nrequire_tenant = true");
    assert_says(&words(&proxy.client.ask(call(1, "echo", json!({})))), &["tenant required"]);
    assert_eq!(world.recording(&["--tenant", "local"]).outcome("echo", json!({})), "ran");
    assert_eq!(
        [world.run(&["log", "--tenant", "a"]).code, world.run(&["policy", "test"]).code],
        [0, 0]
    );

    let commands = "run -- true;check --tool t;approvals;approvals --watch;approve a1-0;deny a1-0;grants;revoke g1-0;token issue t;delegate --agent a --to b;sessions;pause --all;resume --all;workflow status;log;log --tenant=;why d1-0;audit export;audit verify";
    for is_broken in [false, true] {
        if is_broken {
            world.set_policy("broken");
        }
        for command in
            commands.split(';').filter(|command| !(is_broken && command.starts_with("check")))
        {
            let ran = world.run(&command.split(' ').collect::<Vec<_>>());
            assert!(
                ran.code == 2 && ran.out.is_empty() && ran.err.contains("--tenant"),
                "{command}: {ran:?}"
            );
        }
    }
}

#[test]
fn a_delegate_gets_a_part_of_the_delegators_authority_and_no_more() {
    let world = World::new(
        "default = 'deny'\nrule = [{ decision = 'allow', agent = 'planner', tool = ['read_*', 'deploy'] }, { decision = 'deny', agent = 'worker', tool = 'read_keys' }, { decision = 'allow', agent = 'worker', tool = 'mine' }]",
    );
    let (token, id) =
        delegate(&world, &["--agent", "planner", "--to", "worker", "--tools", "read_*,mine"]);
    let worker = world.recording(&["--agent", "worker"]);
    let outcomes = ["read_a", "deploy", "read_keys", "mine"]
        .map(|tool| outcome(&delegated(&worker, &token, tool)));
    assert_eq!(outcomes, ["ran", "denied", "denied", "denied"]);
    assert_eq!(world.seen()[0]["params"], json!({"name": "read_a", "_meta": {"kept": 1}}));
    assert_eq!(world.records("decision")[0]["chain"], json!(["planner", "worker"]));
    assert_eq!(
        [worker.outcome("read_a", json!({})), worker.outcome("mine", json!({}))],
        ["denied", "ran"]
    );

    let (body, mac) = token.split_once('.').unwrap();
    let (wider, _) = delegate(&world, &["--agent", "planner", "--to", "worker"]);
    let spliced = format!("{}.{mac}", wider.split_once('.').unwrap().0);
    for (flags, token) in [
        (["--agent", "other"], &*token),
        (["--tenant", "b"], &token),
        (["--agent", "worker"], &spliced),
        (["--agent", "worker"], body),
    ] {
        assert_eq!(
            decision(&delegated(&world.recording(&flags), token, "read_a"))["rule"],
            "delegation",
            "{flags:?}"
        );
    }
    let confined = world.recording(&["--agent", "worker", "--delegation", &token]);
    assert_eq!(
        [
            outcome(&delegated(&worker, &wider, "deploy")),
            outcome(&delegated(&confined, &wider, "deploy"))
        ],
        ["ran", "denied"]
    );
    assert_eq!(confined.outcome("read_a", json!({})), "ran");
    assert_eq!(world.run(&["run", "--delegation", "", "--", "true"]).code, 2);
    world.json(&["revoke", &id]);
    assert_says(&words(&confined.client.ask(call(1, "read_a", json!({})))), &["revoked"]);
    assert!(!world.store_holds(mac));
}

#[test]
fn chains_only_narrow_share_their_limits_and_end_with_any_link() {
    let world = World::new("default = 'allow'\nlimit = [{ max = 2, per = '1h', by = 'agent' }]");
    let (mut token, first) = delegate(
        &world,
        &["--agent", "a0", "--role", "reviewer", "--to", "a1", "--tools", "list_*"],
    );
    let wider = world.run(&[
        "delegate",
        "--agent",
        "a1",
        "--to",
        "a2",
        "--delegation",
        &token,
        "--tools",
        "*",
    ]);
    assert!(wider.code == 1 && wider.err.contains("only narrows"), "{wider:?}");
    for depth in 1..8 {
        token = delegate(
            &world,
            &[
                "--agent",
                &format!("a{depth}"),
                "--to",
                &format!("a{}", depth + 1),
                "--delegation",
                &token,
            ],
        )
        .0;
    }
    assert_says(
        &world.run(&["delegate", "--agent", "a8", "--to", "a9", "--delegation", &token]).err,
        &["at most 8"],
    );

    let script =
        format!("echo \"[$CALLGATE_DELEGATION]\" > \"$HOME/variable\"; {RECORDING_SERVER}");
    let mut command = world.command(&["run", "--agent", "a8", "--", "sh", "-c", &script]);
    command.env("CALLGATE_DELEGATION", &token);
    let last = Proxy::start(command);
    assert_eq!(
        ["list_unknown", "search_users", "list_tables"].map(|tool| last.outcome(tool, json!({}))),
        ["denied", "denied", "ran"]
    );
    assert_eq!(std::fs::read_to_string(world.path("variable")).unwrap(), "[]\n");
    let own = world.recording(&["--agent", "a0"]);
    assert_eq!(
        [own.outcome("echo", json!({})), last.outcome("list_tables", json!({}))],
        ["ran", "rate_limited"]
    );
    assert_says(&world.run(&["revoke", &first]).out, &["7 more"]);
    assert_eq!(last.outcome("list_tables", json!({})), "denied");
}

#[test]
fn a_yes_under_one_chain_is_useless_under_another_or_none() {
    let world = World::new(MIXED);
    let [given, other] =
        ["planner", "other"].map(|from| delegate(&world, &["--agent", from, "--to", "worker"]).0);
    let worker = world.recording(&["--agent", "worker"]);
    for life in ["once", "always"] {
        let id = text(&decision(&delegated(&worker, &given, "pay"))["approval"]);
        assert_says(&world.run(&["approvals"]).out, &["planner → worker"]);
        assert_eq!(world.run(&["approve", &id, "--by", "planner"]).code, 1);
        world.json(&["approve", &id, "--for", life]);
        assert_eq!(
            [outcome(&delegated(&worker, &other, "pay")), worker.outcome("pay", json!({}))],
            ["approval_required"; 2]
        );
        assert_eq!(outcome(&delegated(&worker, &given, "pay")), "ran");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn one_clients_proxies_share_a_session_through_any_launcher() {
    let world = World::new(ALLOW);
    let session = |script: &str| {
        let mut command = world.program("sh");
        command.args([
            "-c",
            &script.replace('@', r#""$0" run -- sh -c "$1""#),
            CALLGATE,
            RECORDING_SERVER,
        ]);
        let proxy = Proxy::start(command);
        assert_eq!(proxy.outcome("echo", json!({})), "ran");
        proxy.finish();
        text(&world.records("decision").last().unwrap()["session"])
    };
    let direct = session("exec @");
    let nested = r#"python3 -c 'import subprocess, sys; subprocess.run(sys.argv[1:])' @; true"#;
    for launcher in ["@; true", "(@; true); true", "cat | @", "@ | cat", nested] {
        assert_eq!(session(launcher), direct, "{launcher}");
    }
    let relaying_client = "cat | @ | cat";
    assert_ne!(session(relaying_client), direct);
    let sessions = world.json(&["sessions"]);
    assert_eq!(
        (sessions.len(), &sessions[1]["id"], &sessions[1]["agent"]),
        (2, &json!(direct), &json!("agent"))
    );
}
