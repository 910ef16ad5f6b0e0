//! MCP over HTTP, in both eras.

use super::*;
use crate::sdks::{CLIENTS, drive_http, http_server, installed, tool};
use crate::support::web::Web;

const OPEN: &[&str] = &["--no-auth"];

fn agrees_with_the_server_itself(kind: &str) {
    let world = World::new(MIXED);
    let ((_server, url), key) = (http_server(&world, kind), world.key(&["--agent", "bot"]));
    let gateway = world.serve(&proxying(&url), &[]);
    let echo = tool("echo", json!({"text": "één\n😀", "region": "Zürich"}));
    for client in CLIENTS {
        let mut direct = drive_http(&world, client, &url, "", std::slice::from_ref(&echo));
        let calls = [echo.clone(), tool("wipe", json!({})), tool("pay", json!({}))];
        let mut through =
            drive_http(&world, client, &format!("{}/mcp/mock", gateway.url), &key, &calls);
        let refusals = through["results"].as_array_mut().unwrap().split_off(1);
        let outcomes: Vec<String> =
            refusals.iter().map(|it| outcome(&json!({"result": it}))).collect();
        assert_eq!(outcomes, ["denied", "approval_required"], "{client:?}");
        assert_eq!(direct["results"][0]["content"][0]["text"], "één\n😀");
        direct["tools"].as_array_mut().unwrap().retain(|tool| tool["name"] != "wipe");
        assert_eq!(through, direct, "{client:?}");
    }
    assert_eq!(statuses(&world, 5), "ok ok ok ok ok");
    assert!(world.records("decision").iter().all(|record| record["agent"] == "bot"));
}

#[test]
fn official_clients_reach_a_server_of_the_first_typescript_sdk() {
    agrees_with_the_server_itself("ts1");
}

#[test]
fn official_clients_reach_a_server_of_the_second_typescript_sdk() {
    agrees_with_the_server_itself("ts2");
}

#[test]
fn official_clients_reach_a_server_of_the_python_sdk() {
    agrees_with_the_server_itself("python");
}

#[test]
fn official_clients_reach_a_local_server_in_both_eras() {
    let world = World::new(ALLOW);
    world.git("init -b main");
    let gateway = world.serve(&serving(&[installed(".tools/venv/bin/mcp-server-git")]), OPEN);
    let calls = [tool("git_status", json!({"repo_path": world.path("project")}))];
    let versions = CLIENTS.map(|client| {
        let seen = drive_http(&world, client, &format!("{}/mcp/mock", gateway.url), "", &calls);
        assert_says(&seen["results"].to_string(), &["On branch main"]);
        text(&seen["version"])
    });
    assert_eq!(versions[1..], ["2025-11-25", STATELESS, "2025-11-25", STATELESS]);
}

#[test]
fn callers_of_one_child_get_their_own_ids_progress_and_replies() {
    let world = World::new(ALLOW);
    let (command, server) = world.puppet_server();
    let gateway = world.serve(&serving(&command), OPEN);
    let ask = |who: &str| {
        let message =
            stateless("same", "tools/call", json!({"name": who, "_meta": {"progressToken": "p"}}));
        (post_aside(&gateway, "", &[], &message), server.json())
    };
    let ((first, one), (second, two)) = (ask("first"), ask("second"));
    assert_ne!(one["id"], two["id"]);
    let token = &two["params"]["_meta"]["progressToken"];
    server.send(json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": token, "progress": 7}}).to_string());
    server.send(
        json!({"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": "whose?"}})
            .to_string(),
    );
    server.send(result(two["id"].clone(), text_result("for second")));
    server.send(result(one["id"].clone(), text_result("for first")));
    let (first, second) = (first.join().unwrap(), second.join().unwrap());
    assert_eq!(first.json(), parse(result("same", text_result("for first"))));
    assert_eq!(second.json(), parse(result("same", text_result("for second"))));
    assert_says(&second.body, &[r#""progress":7,"progressToken":"p""#]);
    assert!(!first.body.contains("progress") && !(first.body + &second.body).contains("whose"));
}

#[test]
fn two_agents_never_share_a_child_or_a_session() {
    let world = World::new(ALLOW);
    let script = r#"while read -r line; do printf '%s,"jsonrpc":"2.0","result":{"pid":%s}}\n' "${line%%,*}" $$; done"#;
    let gateway = world.serve(&serving(&["sh", "-c", script].map(String::from)), &[]);
    let [ada, bob] = ["ada", "bob"].map(|agent| world.key(&["--agent", agent]));
    let pid = |key| gateway.call(key, "t", json!({}))["result"]["pid"].as_u64().unwrap();
    assert_eq!(pid(&ada), pid(&ada));
    assert_ne!(pid(&ada), pid(&bob));

    let session = gateway.initialize(&ada);
    let own = [("mcp-session-id", session.as_str())];
    let status = |key| gateway.post(key, &own, &call(1, "t", json!({}))).status;
    assert_eq!(
        [status(&bob), gateway.send("DELETE", "/mcp/mock", &bob, &own, "").status, status(&ada)],
        [404, 404, 200]
    );
    assert_eq!(
        [gateway.send("DELETE", "/mcp/mock", &ada, &own, "").status, status(&ada)],
        [200, 404]
    );
}

#[test]
fn headers_must_say_what_the_body_does() {
    let world = World::new(ALLOW);
    let (command, server) = world.puppet_server();
    let gateway = world.serve(&serving(&command), OPEN);
    let listing = post_aside(&gateway, "", &[], &stateless(1, "tools/list", json!({})));
    let schema = json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    server.send(result(
        server.json()["id"].take(),
        json!({"tools": [{"name": "t", "inputSchema": schema}]}),
    ));
    listing.join().unwrap();

    let (message, region) =
        (tool_call(2, "t", json!({"region": "eu"})), ("mcp-param-region", "eu"));
    for wrong in [
        ("mcp-name", "other"),
        ("mcp-name", ""),
        ("mcp-method", "tools/list"),
        ("mcp-protocol-version", "2025-11-25"),
        ("mcp-param-region", "us"),
        ("mcp-param-region", ""),
    ] {
        let answer = gateway.post("", &[region, wrong], &message);
        assert_eq!(
            (answer.status, &answer.json()["error"]["code"]),
            (400, &json!(-32020)),
            "{wrong:?}"
        );
    }
    let batch = format!("[{}]", call(3, "t", json!({})));
    assert_eq!(gateway.post("", &[("mcp-name", "harmless")], &batch).status, 400);
    assert_eq!(gateway.post("", &[], "{nonsense").status, 400);
    assert!(world.records("decision").is_empty());
    let answer = post_aside(&gateway, "", &[region], &message);
    server.send(result(server.json()["id"].take(), text_result("ran")));
    assert_eq!(outcome(&answer.join().unwrap().json()), "ran");
}

#[test]
fn a_disconnect_cancels_a_stateless_call_whether_it_runs_or_is_held() {
    let world = World::new(&holding());
    let (command, server) = world.puppet_server();
    let gateway = world.serve(&serving(&command), OPEN);
    let socket = raw_post(&gateway, "", &[], &tool_call("a", "slow", json!({})));
    let id = server.json()["id"].take();
    drop(socket);
    assert_eq!(server.json(), parse(cancel(id)));
    assert_eq!(statuses(&world, 1), "cancelled");

    let socket = raw_post(&gateway, "", &[], &tool_call("b", "pay", json!({})));
    let request = world.only_pending();
    drop(socket);
    eventually(|| {
        gateway
            .send("GET", "/metrics", "", &[], "")
            .body
            .contains("callgate_holding 0")
            .then_some(())
    });
    world.json(&["approve", &request, "--by", "dana"]);
    let retry = post_aside(
        &gateway,
        "",
        &[],
        &stateless("c", "tools/call", json!({"name": "pay", "_meta": {"is": "retry"}})),
    );
    let sent = server.json();
    assert_eq!(sent["params"]["_meta"]["is"], "retry");
    server.send(result(sent["id"].clone(), text_result("paid")));
    assert_eq!(outcome(&retry.join().unwrap().json()), "ran");
}

#[test]
fn a_session_outlives_a_disconnect_and_its_resumed_stream_is_inspected() {
    let world = World::new(ALLOW);
    let (command, server) = world.puppet_server();
    let gateway = world.serve(&serving(&command), OPEN);
    let session = thread::scope(|scope| {
        let session = scope.spawn(|| gateway.initialize(""));
        server.send(result(server.json()["id"].take(), json!({"protocolVersion": "2025-11-25"})));
        session.join().unwrap()
    });
    let own = [("mcp-session-id", session.as_str()), ("mcp-protocol-version", "2025-11-25")];
    let mut events = gateway.try_post("", &own, &call("x", "slow", json!({}))).unwrap();
    let (primed, nothing) = events.next().unwrap();
    assert_eq!((nothing, server.json()["id"].take()), (Value::Null, json!("x")));
    drop(events);

    let secret = made_up_key();
    server.send(result("x", text_result(&format!("the key is {secret}"))));
    assert_eq!(statuses(&world, 1), "ok");
    let resumed = gateway.send("GET", "/mcp/mock", "", &[own[0], ("last-event-id", &primed)], "");
    assert_says(&words(&resumed.json()), &["the key is"]);
    assert!(!resumed.body.contains(&secret), "{resumed:?}");

    let mut side = gateway.try_open("GET", "/mcp/mock", "", &own, "").unwrap();
    let notice = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
    server.send(notice.to_string());
    assert_eq!(side.next().unwrap().1, notice);
    let batch = post_aside(
        &gateway,
        "",
        &own[..1],
        &format!("[{},{}]", call(1, "a", json!({})), call(2, "b", json!({}))),
    );
    (0..2).for_each(|_| server.send(result(server.json()["id"].take(), json!({}))));
    assert_eq!(batch.join().unwrap().json().as_array().unwrap().len(), 2);
}

#[test]
fn only_without_authentication_is_the_client_asked_to_approve() {
    let asks = |flags: &[&str], agent: Option<&str>| {
        let world = World::new(MIXED);
        let key = agent.map(|agent| world.key(&["--agent", agent])).unwrap_or_default();
        let gateway = world.serve(&recording_settings(), flags);
        let meta = json!({"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}});
        let reply = gateway
            .post(&key, &[], &stateless(1, "tools/call", json!({"name": "pay", "_meta": meta})))
            .json();
        text(&reply["result"]["resultType"])
    };
    assert_eq!([asks(OPEN, None), asks(&[], Some("bot"))], ["input_required", "complete"]);
}

#[test]
fn a_crashed_child_is_started_again_with_its_handshake_and_no_call_is_repeated() {
    let world = World::new(ALLOW);
    let script = RECORDING_SERVER.replace(
        "; printf '%s,",
        "; case $line in *crash*) exit 1;; *initialized*) continue;; esac; printf '%s,",
    );
    let gateway = world.serve(&serving(&["sh".to_owned(), "-c".to_owned(), script]), OPEN);
    let session = gateway.initialize("");
    let ask = |id, tool| {
        gateway.post("", &[("mcp-session-id", &session)], &call(id, tool, json!({}))).json()
    };
    assert_says(&words(&ask(1, "crash")), &["stopped", "may have run"]);
    assert_eq!(outcome(&ask(2, "after")), "ran");
    let seen: Vec<String> = world
        .seen()
        .iter()
        .map(|it| text(it["params"].get("name").unwrap_or(&it["method"])))
        .collect();
    assert_eq!(seen, ["initialize", "crash", "initialize", "notifications/initialized", "after"]);

    assert_says(&words(&gateway.call("", "crash", json!({}))), &["may have run"]);
    assert_eq!(outcome(&gateway.call("", "after", json!({}))), "ran");
    assert_eq!(statuses(&world, 4), "lost ok lost ok");
}

#[test]
fn a_server_that_cannot_start_is_named_in_the_log_and_nothing_hangs() {
    let world = World::new(ALLOW);
    let gateway = world.serve(&serving(&["no-such-program".to_owned()]), OPEN);
    (0..2).for_each(|_| {
        assert_says(&words(&gateway.call("", "t", json!({}))), &["cannot be started"])
    });
    assert_eq!(statuses(&world, 2), "unsent unsent");
    eventually(|| {
        gateway.log().into_iter().find(|line| line["level"] == "error" && line["server"] == "mock")
    });
}

#[test]
fn a_remote_server_sees_neither_the_callers_key_nor_another_callers_task() {
    let (world, web) = (World::new(ALLOW), Web::start());
    let settings = format!("{}headers = {{ x-upstream = 'own' }}", proxying(&web.url()));
    let replicas = [(); 2].map(|()| world.serve(&settings, &[]));
    let [ada, bob] = ["ada", "bob"].map(|agent| world.key(&["--agent", agent]));
    let started = post_aside(
        &replicas[0],
        &ada,
        &[("cookie", "a=b"), ("mcp-param-x", "y")],
        &tool_call(1, "job", json!({})),
    );
    let visit = web.gets("tools/call");
    assert_eq!(
        ["authorization", "cookie", "x-upstream", "mcp-param-x"].map(|it| visit.header(it)),
        ["", "", "own", "y"]
    );
    visit.reply(json!({"resultType": "task", "taskId": "t1", "status": "working"}));
    started.join().unwrap();

    let get = stateless(2, "tasks/get", json!({"taskId": "t1"}));
    assert_says(&words(&replicas[1].post(&bob, &[], &get).json()), &["no such task"]);
    let listed = post_aside(&replicas[1], &bob, &[], &request(3, "tasks/list", json!({})));
    web.gets("tasks/list").reply(json!({"tasks": [{"taskId": "t1"}]}));
    assert_eq!(listed.join().unwrap().json()["result"]["tasks"], json!([]));
    let fetched = post_aside(&replicas[1], &ada, &[], &get);
    web.gets("tasks/get")
        .reply(json!({"taskId": "t1", "status": "completed", "result": text_result("done")}));
    assert_eq!(fetched.join().unwrap().json()["result"]["status"], "completed");
    assert_eq!((statuses(&world, 1), world.column("result", "task")), ("ok".into(), "true".into()));
}

#[test]
fn a_further_round_at_another_replica_is_one_call_and_counts_once() {
    let (world, web) =
        (World::new("default = 'allow'\nlimit = [{ max = 1, per = '1h' }]"), Web::start());
    let replicas = [(); 2].map(|()| world.serve(&proxying(&web.url()), OPEN));
    let first = post_aside(&replicas[0], "", &[], &tool_call(1, "t", json!({})));
    web.gets("tools/call").reply(json!({"resultType": "input_required", "requestState": "s1"}));
    first.join().unwrap();
    let again =
        stateless(2, "tools/call", json!({"name": "t", "arguments": {}, "requestState": "s1"}));
    let second = post_aside(&replicas[1], "", &[], &again);
    web.gets("tools/call").reply(text_result("done"));
    assert_eq!(outcome(&second.join().unwrap().json()), "ran");
    assert_eq!(outcome(&replicas[0].post("", &[], &again).json()), "rate_limited");
    assert_eq!(statuses(&world, 1), "ok");
}

#[test]
fn a_call_without_a_session_is_never_held() {
    let world = World::new(&holding().replace("25s", "1h"));
    let gateway = world.serve(&recording_settings(), OPEN);
    let ask = || outcome(&gateway.post("", &[], &call(1, "pay", json!({}))).json());
    assert_eq!(ask(), "approval_required");
    world.json(&["approve", &world.only_pending(), "--by", "dana"]);
    assert_eq!(ask(), "ran");
}

#[test]
fn a_shared_childs_cancellation_ends_only_a_subscription() {
    let world = World::new(ALLOW);
    let (command, server) = world.puppet_server();
    let gateway = world.serve(&serving(&command), OPEN);
    let start = |method| {
        (
            post_aside(&gateway, "", &[], &stateless("own", method, json!({}))),
            server.json()["id"].take(),
        )
    };
    let ((listening, subscription), (listing, list)) =
        (start("subscriptions/listen"), start("prompts/list"));
    [cancel(subscription), cancel(list.clone()), result(list, json!({}))]
        .iter()
        .for_each(|line| server.send(line));
    assert_eq!(listening.join().unwrap().json(), parse(cancel("own")));
    assert_eq!(listing.join().unwrap().json(), parse(result("own", json!({}))));
}

#[test]
fn a_call_that_is_cancelled_in_the_queue_never_runs_though_its_id_is_used_again() {
    let world = World::new(ALLOW);
    let script = RECORDING_SERVER.replace(
        "; done",
        r#"; case $line in *'"stall"'*) until [ -e go ]; do sleep 0.02; done;; esac; done"#,
    );
    let gateway = world.serve(&serving(&["sh".to_owned(), "-c".to_owned(), script]), OPEN);
    let session = gateway.initialize("");
    let own = [("mcp-session-id", session.as_str())];
    gateway.post("", &own, &call(1, "stall", json!({})));
    let start = |count, message: String| {
        let answer = post_aside(&gateway, "", &own, &message);
        eventually(|| (world.records("decision").len() == count).then_some(()));
        answer
    };
    start(2, call(2, "filler", json!({"text": "x ".repeat(50_000)})));
    let batch = start(3, format!("[{}]", call(3, "cancelled", json!({}))));
    let again = start(4, format!("[{},{}]", cancel(3), call(3, "again", json!({}))));
    world.write("go", "");
    assert_eq!(again.join().unwrap().json()[0]["id"], 3);
    assert!(!batch.join().unwrap().body.contains("result"));
    let seen: Vec<String> =
        world.seen().iter().skip(1).map(|it| text(&it["params"]["name"])).collect();
    assert_eq!(seen, ["stall", "filler", "again"]);
    assert_eq!(
        gateway.send("GET", "/mcp/mock", "", &[own[0], ("last-event-id", "99-1")], "").status,
        410
    );
}
