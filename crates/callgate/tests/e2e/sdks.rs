//! The official clients, through the gate, to the official servers. `scripts/test` installs them.

use crate::support::*;

/// Each SDK with each way that it has of choosing an era.
pub const CLIENTS: [(&str, &str); 5] = [
    ("ts1", "legacy"),
    ("ts2", "legacy"),
    ("ts2", "auto"),
    ("python", "legacy"),
    ("python", "auto"),
];

pub fn installed(path: &str) -> String {
    let path = repository().join(path);
    assert!(path.exists(), "{} is missing; run scripts/test", path.display());
    path.display().to_string()
}

pub fn node_server(name: &str) -> Vec<String> {
    vec![
        "node".to_owned(),
        installed(&format!("tests/peers/node_modules/@modelcontextprotocol/{name}/dist/index.js")),
    ]
}

pub fn gated(server: &[String]) -> Vec<String> {
    [&[CALLGATE, "run", "--"].map(String::from)[..], server].concat()
}

pub fn drive(world: &World, client: (&str, &str), command: &[String], calls: &[Value]) -> Value {
    drive_answering(world, client, command, calls, &[])
}

/// With any `answers`, the client offers elicitation and gives them in turn.
pub fn drive_answering(
    world: &World,
    client: (&str, &str),
    command: &[String],
    calls: &[Value],
    answers: &[Value],
) -> Value {
    drive_plan(world, client, json!({"command": command, "calls": calls, "answers": answers}))
}

/// `key`, unless it is empty, is sent as a bearer token.
pub fn drive_http(
    world: &World,
    client: (&str, &str),
    url: &str,
    key: &str,
    calls: &[Value],
) -> Value {
    let headers =
        if key.is_empty() { json!({}) } else { json!({"Authorization": format!("Bearer {key}")}) };
    drive_plan(
        world,
        client,
        json!({"url": url, "headers": headers, "calls": calls, "answers": []}),
    )
}

/// A server with the tools `echo`, `wipe` and `pay`, which runs until the first value is dropped.
/// `kind` is `ts2` or `python` (both eras), `ts1` (the handshake era) or `sse` (2024-11-05).
pub fn http_server(world: &World, kind: &str) -> (Proxy, String) {
    let (program, script) = match kind {
        "python" => (installed(".tools/venv/bin/python"), "server.py"),
        _ => ("node".to_owned(), "server.js"),
    };
    let mut command = world.program(program);
    command.args([&installed(&format!("tests/peers/{script}")), kind]);
    let server = Proxy::start(command);
    match server.client.next() {
        Some(url) => (server, url),
        None => panic!("{kind}: {}", server.wait().err),
    }
}

/// See `tests/peers/client.js` for the plan.
pub fn drive_plan(world: &World, (sdk, era): (&str, &str), mut plan: Value) -> Value {
    let (program, script) = if sdk == "python" {
        (installed(".tools/venv/bin/python"), "client.py")
    } else {
        ("node".to_owned(), "client.js")
    };
    (plan["sdk"], plan["era"]) = (json!(sdk), json!(era));
    let ran: Ran = world
        .program(program)
        .args([installed(&format!("tests/peers/{script}")), plan.to_string()])
        .output()
        .unwrap()
        .into();
    assert_eq!(ran.code, 0, "{sdk} {era}: {}", ran.err);
    parse(ran.out)
}

pub fn tool(name: &str, arguments: Value) -> Value {
    json!({"name": name, "arguments": arguments})
}

/// Runs `allowed` directly and through the gate, then a denied and an asked call through the gate.
/// Returns the protocol version that each client settled on.
fn compare(
    world: &World,
    server: &[String],
    allowed: &[Value],
    refused: [Value; 2],
) -> Vec<String> {
    let (denied, asked) = (&refused[0]["name"], &refused[1]["name"]);
    world.set_policy(format!("default = 'allow'\n[[rule]]\ndecision = 'deny'\ntool = {denied}\n[[rule]]\ndecision = 'ask'\ntool = {asked}"));
    let run = |client| {
        let mut direct = drive(world, client, server, allowed);
        let mut through = drive(world, client, &gated(server), &[allowed, &refused].concat());
        let refusals = through["results"].as_array_mut().unwrap().split_off(allowed.len());
        let outcomes: Vec<String> =
            refusals.iter().map(|result| outcome(&json!({"result": result}))).collect();
        assert_eq!(outcomes, ["denied", "approval_required"], "{client:?}");
        assert!(
            direct["results"][0]["isError"] != true && direct["results"][0]["content"].is_array(),
            "{direct}"
        );
        direct["tools"].as_array_mut().unwrap().retain(|tool| tool["name"] != *denied);
        assert_eq!(through, direct, "{client:?}");
        text(&through["version"])
    };
    let versions = CLIENTS.map(run).to_vec();
    assert_eq!(world.records("result").len(), CLIENTS.len() * allowed.len());
    versions
}

#[test]
fn the_filesystem_server_answers_as_it_does_directly() {
    let world = World::bare();
    let notes = world.write("project/notes.txt", "één\n\"two\"\n😀");
    let (project, new) = (world.path("project").display().to_string(), world.path("project/new"));
    let allowed = [
        tool("read_text_file", json!({"path": notes})),
        tool("list_directory", json!({"path": project})),
        tool("read_text_file", json!({"path": new})),
        tool(
            "edit_file",
            json!({"path": notes, "edits": [{"oldText": "two", "newText": "2"}], "dryRun": true}),
        ),
    ];
    let refused = [
        tool("write_file", json!({"path": new, "content": "x"})),
        tool("create_directory", json!({"path": new})),
    ];
    compare(&world, &[node_server("server-filesystem"), vec![project]].concat(), &allowed, refused);
    assert!(!new.exists());
    assert_eq!(world.records("decision")[0]["server"], "@modelcontextprotocol/server-filesystem");
}

#[test]
fn the_git_server_answers_as_it_does_directly_in_both_eras() {
    let world = World::bare();
    world.git("init -b main");
    world.git("commit --allow-empty -m first");
    let project = world.path("project");
    let allowed = ["git_log", "git_status"].map(|name| tool(name, json!({"repo_path": project})));
    let refused = ["git_checkout", "git_create_branch"]
        .map(|name| tool(name, json!({"repo_path": project, "branch_name": "new"})));
    let versions =
        compare(&world, &[installed(".tools/venv/bin/mcp-server-git")], &allowed, refused);
    assert_eq!(versions[1..], ["2025-11-25", "2026-07-28", "2025-11-25", "2026-07-28"]);
    assert_eq!(world.git("branch"), "* main\n");
    assert_says(&world.column("decision", "agent"), &["ts1", "ts2", "python"]);
}

#[test]
fn a_real_task_ends_in_a_result_record_and_refusals_as_errors_are_understood() {
    let world = World::new(
        "default = 'allow'\n[[rule]]\ndecision = 'deny'\nwhen = \"resource != '' || args.topic == 'secrets'\"",
    );
    let research = |topic| json!({"name": "simulate-research-query", "arguments": {"topic": topic}, "task": {"ttl": 60000}});
    let calls =
        [research("tides"), research("secrets"), json!({"uri": "demo://resource/dynamic/text/1"})];
    let server = [node_server("server-everything"), vec!["stdio".to_owned()]].concat();
    let results = &drive(&world, CLIENTS[0], &gated(&server), &calls)["results"];
    assert_says(&results[0].to_string(), &["tides"]);
    assert_eq!(
        [&results[1]["thrown"]["data"]["outcome"], &results[2]["thrown"]["data"]["outcome"]],
        ["denied", "denied"]
    );
    assert_eq!(
        (world.column("result", "status"), world.column("result", "task")),
        ("ok".into(), "true".into())
    );
}

/// Each client that can speak to the server gets through `run --url` what it gets directly.
fn compare_remote(kind: &str) -> Vec<String> {
    let world = World::new(MIXED);
    let (_server, url) = http_server(&world, kind);
    let command = [CALLGATE, "run", "--url", &url].map(String::from);
    let echo = tool("echo", json!({"text": "één\n😀", "region": " Zürich"}));
    let calls = [echo, tool("wipe", json!({})), tool("pay", json!({}))];
    let run = |client| {
        let mut through = drive(&world, client, &command, &calls);
        let refusals = through["results"].as_array_mut().unwrap().split_off(1);
        let outcomes = refusals.iter().map(|result| outcome(&json!({"result": result})));
        assert_eq!(outcomes.collect::<Vec<_>>(), ["denied", "approval_required"], "{client:?}");
        assert_eq!(through["results"][0]["content"][0]["text"], "één\n😀", "{client:?} {through}");
        if kind != "sse" {
            let mut direct = drive_http(&world, client, &url, "", &calls[..1]);
            direct["tools"].as_array_mut().unwrap().retain(|tool| tool["name"] != "wipe");
            assert_eq!(through, direct, "{client:?}");
        }
        text(&through["version"])
    };
    let versions = CLIENTS.map(run)[1..].to_vec();
    assert_eq!(world.column("result", "status"), ["ok"; CLIENTS.len()].join(" "));
    assert_eq!(world.records("decision")[0]["server"], "127.0.0.1");
    versions
}

#[test]
fn remote_servers_answer_as_they_do_directly_in_both_eras() {
    for kind in ["ts2", "python"] {
        assert_eq!(compare_remote(kind), ["2025-11-25", "2026-07-28"].repeat(2), "{kind}");
    }
}

#[test]
fn every_client_falls_back_to_a_remote_server_of_the_handshake_era() {
    for kind in ["ts1", "sse"] {
        assert_eq!(compare_remote(kind), ["2025-11-25"; 4], "{kind}");
    }
}
