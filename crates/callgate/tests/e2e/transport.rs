//! Framing, ids, sizes and malformed input.

use crate::support::*;

#[test]
fn log_lines_on_the_servers_stdout_go_to_stderr() {
    let world = World::new(ALLOW);
    let (proxy, server) = world.puppet(&[]);
    proxy.passes_up(&server, call(1, "echo", json!({})));
    let reply = result(1, json!({"content": []}));
    server.send(format!("warming up\n\n{{\"id\":1,\"method\":\"GET\",\"error\":\"a log\"}}\nsending {reply}\n[1, 2]\n{reply}\r"));
    assert_eq!(proxy.client.line(), reply);
    proxy.is_quiet(&server);
    assert_says(&proxy.finish().err, &["warming up", "a log", "[1, 2]"]);
}

#[test]
fn big_messages_pass_both_ways_at_once() {
    let world = World::new(ALLOW);
    let (proxy, server) = world.puppet(&[]);
    let big = "x".repeat(8 << 20);
    proxy.passes_up(&server, call(1, "read", json!({})));
    proxy.client.send(call(2, "upload", json!({"data": big})));
    proxy.passes_down(&server, result(1, json!({"content": [{"type": "text", "text": big}]})));
    assert_eq!(server.json()["id"], 2);
    proxy.is_quiet(&server);
}

#[test]
fn an_oversized_message_fails_its_own_id_and_names_size_limit_and_setting() {
    let world = World::new(ALLOW);
    let (proxy, server) = world.puppet(&["--max-message", "2MiB"]);
    let big = "x".repeat(3 << 20);
    let upload = format!(
        r#"{{"method":"tools/call","params":{{"name":"upload","arguments":{{"id":9,"data":"{big}"}}}},"id":"up"}}"#
    );
    let refusal = proxy.client.ask(&upload);
    assert_eq!(refusal["id"], "up");
    assert_says(&words(&refusal), &[&upload.len().to_string(), "2097152", "--max-message"]);

    proxy.passes_up(&server, call(2, "read", json!({"data": "x".repeat(1 << 20)})));
    server.send(format!(r#"{{"result":{{"text":"{big}"}},"jsonrpc":"2.0","id":2}}"#));
    let failure = proxy.client.json();
    assert_eq!(failure["id"], 2);
    assert_says(&words(&failure), &["--max-message", "may have run"]);
    proxy.is_quiet(&server);
    proxy.finish();
    assert_eq!(world.column("result", "status"), "lost");
    assert_eq!(world.column("rejection", "cause"), "too_large");
}

#[test]
fn the_default_size_limit_is_64_mib() {
    let world = World::new(ALLOW);
    let (proxy, server) = world.puppet(&[]);
    let line = format!(r#"{{"id":1,"method":"ping","params":{{"x":"{}"}}}}"#, "x".repeat(64 << 20));
    assert_says(&words(&proxy.client.ask(line)), &["67108864"]);
    proxy.is_quiet(&server);
}

#[test]
fn ids_keep_their_type_and_spelling_and_each_direction_has_its_own() {
    let world = World::new(MIXED);
    let (proxy, server) = world.puppet(&[]);
    proxy.passes_up(&server, call(0, "echo", json!({})));
    proxy.passes_up(&server, call(7, "echo", json!({})));
    assert_eq!(proxy.client.ask(call("7", "wipe", json!({})))["id"], "7");
    for id in ["1.50e1", "123456789012345678901234567890", r#""\u0061""#] {
        proxy
            .client
            .send(format!(r#"{{"id":{id},"method":"tools/call","params":{{"name":"wipe"}}}}"#));
        assert_says(&proxy.client.line(), &[&format!(r#""id":{id},"#)]);
    }
    proxy.passes_down(&server, request(7, "roots/list", json!({})));
    proxy.passes_up(&server, result(7, json!({"roots": []})));
    proxy.passes_down(&server, result(7, json!({"content": []})));
    // The official clients accept a number that comes back as a string.
    proxy.passes_down(&server, result("0", json!({"content": [], "isError": true})));
    proxy.finish();
    assert_eq!(world.column("result", "status"), "ok tool_error");
}

#[test]
fn messages_pass_byte_for_byte() {
    let world = World::new(ALLOW);
    let (proxy, server) = world.puppet(&[]);
    proxy.passes_up(&server, r#"{ "params":{"z":1,"arguments":{"n":1.10,"big":12345678901234567890123,"s":"\u00e9\/"},"name":"e\u0063ho"}, "id":1.0,"method":"tools\/call","x":[]}"#);
    proxy.passes_down(&server, r#"{"result":{"content":[],"structuredContent":{"n":2e0},"_meta":{"a":1},"future":true,"cut":"\ud83d"},"id":1, "jsonrpc":"2.0"}"#);
}

#[test]
fn a_server_that_exits_fails_every_open_request_and_nothing_is_repeated() {
    let world = World::new(&format!("{MIXED}[approvals]\nwait = '1h'"));
    let (proxy, mut server) = world.puppet(&[]);
    proxy.client.send(call(1, "pay", json!({})));
    proxy.passes_up(&server, call(2, "echo", json!({})));
    proxy.passes_up(&server, request(3, "tools/list", json!({})));
    server.close();
    let mut replies: Vec<Value> = proxy.wait().out.lines().map(parse).collect();
    replies.sort_by_key(|reply| reply["id"].as_u64());
    assert_eq!(replies.len(), 3);
    assert_eq!(outcome(&replies[0]), "approval_required");
    assert_says(&words(&replies[1]), &["server stopped", "may have run"]);
    assert_says(&words(&replies[2]), &["server stopped"]);
    assert_eq!(server.next(), None);
    assert_eq!(world.column("result", "status"), "lost");
}

#[test]
fn cancellation_is_forwarded_and_the_late_reply_is_not() {
    let world = World::new(ALLOW);
    let (proxy, server) = world.puppet(&[]);
    proxy.passes_up(&server, call(1, "slow", json!({})));
    proxy.passes_up(&server, cancel(1));
    server.send(result(1, json!({"content": []})));
    proxy.is_quiet(&server);
    proxy.finish();
    assert_eq!(world.column("result", "status"), "cancelled");
}

#[test]
fn what_cannot_be_read_one_way_only_is_refused_and_the_connection_lives() {
    let world = World::new(MIXED);
    let (proxy, server) = world.puppet(&[]);
    let tool_call = |params: &str| {
        format!(r#"{{"id":1,"method":"tools/call","params":{params}}}"#).into_bytes()
    };
    let nested = |depth: usize| {
        tool_call(&format!(
            r#"{{"name":"a","arguments":{{"a":{}{}}}}}"#,
            "[".repeat(depth),
            "]".repeat(depth)
        ))
    };
    let cases: Vec<(Vec<u8>, Value, &str)> = vec![
        (b"not json".into(), Value::Null, "not valid JSON"),
        (
            br#"{"id":1,"method":"tools/call","params":{"name":"wi"#.into(),
            json!(1),
            "not valid JSON",
        ),
        (b"{\"id\":1,\"method\":\"ping\",\"x\":\"\xff\"}".into(), json!(1), "UTF-8"),
        (
            br#"{"id":1,"method":"ping"} {"id":2,"method":"tools/call","params":{"name":"wipe"}}"#
                .into(),
            json!(1),
            "end of the text",
        ),
        (b"42".into(), Value::Null, "neither"),
        (b"[]".into(), Value::Null, "batch"),
        (br#"{"id":{},"method":"ping"}"#.into(), Value::Null, "id"),
        (br#"{"id":1,"method":"tools/call","result":{}}"#.into(), json!(1), "neither"),
        (br#"{"id":1,"method":"ping","Method":"tools/call"}"#.into(), json!(1), "`method`"),
        (
            r#"{"id":1,"method":"tools/call","params":{"name":"a"},"paramſ":{}}"#.into(),
            json!(1),
            "`params`",
        ),
        (
            br#"{"id":1,"method":"Tools/Call ","params":{"name":"wipe"}}"#.into(),
            json!(1),
            "`tools/call`",
        ),
        (tool_call(r#"{"name":"echo","name":"wipe"}"#), json!(1), "twice"),
        (tool_call(r#"{"name":"echo","NAME":"wipe"}"#), json!(1), "`name`"),
        (tool_call(r#"{"name":"echo","arguments":{"a":{"b":1,"\u0062":2}}}"#), json!(1), "twice"),
        (tool_call(r#"{"name":"echo","arguments":{"a":"\udc80"}}"#), json!(1), "surrogate"),
        (tool_call(r#"{"name":["wipe"]}"#), json!(1), "`params.name`"),
        (tool_call(r#"["wipe"]"#), json!(1), "`params.name`"),
        (tool_call(r#"{"name":"echo","arguments":"{}"}"#), json!(1), "`params.arguments`"),
        (nested(126), json!(1), "128"),
        (nested(100_000), json!(1), "128"),
    ];
    for (line, id, cause) in cases {
        let reply = proxy.client.ask(line);
        assert_says(&words(&reply), &[cause]);
        assert_eq!(reply["id"], id, "{reply}");
        proxy.is_quiet(&server);
    }
    proxy.passes_up(&server, String::from_utf8(nested(125)).unwrap());
    assert_says(&words(&proxy.client.ask(call(1, "echo", json!({})))), &["still in flight"]);
}

#[test]
fn a_carriage_return_cannot_hide_a_call_inside_a_ping() {
    let world = World::new(MIXED);
    let (proxy, server) = world.puppet(&[]);
    let line =
        format!("{{\"id\":1,\"method\":\"ping\",\"params\":\r{}\r}}", call(2, "wipe", json!({})));
    proxy.client.send(format!("\u{feff}{line}\r"));
    assert_eq!(server.line(), line.replace('\r', " "));
}

#[test]
fn nobody_waits_on_an_unreadable_reply() {
    let world = World::new(ALLOW);
    let (proxy, server) = world.puppet(&[]);
    proxy.passes_up(&server, call(1, "mean", json!({})));
    server.send(r#"{"jsonrpc":"2.0","id":1,"result":{"mean":NaN}}"#);
    assert_eq!(proxy.client.json()["id"], 1);

    proxy.passes_down(&server, request(5, "roots/list", json!({})));
    proxy.client.send(r#"{"id":5,"result":{"roots":[],"roots":[]}}"#);
    assert_eq!(server.json()["id"], 5);
}

#[test]
fn requests_in_flight_are_limited() {
    let world = World::new(ALLOW);
    let (proxy, server) = world.puppet(&[]);
    (0..10_000).for_each(|id| proxy.client.send(request(id, "ping", json!({}))));
    assert_says(&words(&proxy.client.ask(request("over", "ping", json!({})))), &["10000", "limit"]);
    (0..10_000).for_each(|id| assert_eq!(server.json()["id"], id));
    proxy.passes_down(&server, result(0, json!({})));
    proxy.is_quiet(&server);
}

#[test]
fn a_server_that_stops_reading_does_not_silence_the_gate() {
    let world = World::new(MIXED);
    let proxy = Proxy::start(world.command(&["run", "--", "sleep", "600"]));
    proxy.client.send(call(1, "upload", json!({"data": "x".repeat(1 << 20)})));
    assert_eq!(outcome(&proxy.client.ask(call(2, "wipe", json!({})))), "denied");
    let ran = proxy.finish();
    assert_says(&ran.out, &["Callgate ended the server"]);
    assert_eq!(ran.code, 1);
}

#[test]
fn a_server_that_closes_its_input_leaves_nobody_waiting() {
    let world = World::new(ALLOW);
    let proxy = Proxy::start(world.command(&[
        "run",
        "--",
        "sh",
        "-c",
        r#"exec <&-; echo '{"jsonrpc":"2.0","method":"deaf"}'; sleep 600"#,
    ]));
    proxy.client.line();
    assert_eq!(proxy.client.ask(call(1, "echo", json!({})))["error"]["code"], 5020);
}

#[test]
fn a_json_log_line_is_no_reply_but_a_sloppy_reply_is() {
    let world = World::new(ALLOW);
    let (proxy, server) = world.puppet(&[]);
    (1..=2).for_each(|id| proxy.passes_up(&server, call(id, "echo", json!({}))));
    server.send(r#"{"level":"info","id":1,"result":"started"}"#);
    proxy.passes_down(&server, r#"{"id":1,"error":{"code":1,"message":"no"}}"#);
    server.send(r#"{"jsonrpc":"2.0","id":2}"#);
    assert_says(&words(&proxy.client.json()), &["no result"]);
}

#[test]
fn noise_that_nobody_reads_holds_up_no_reply() {
    let world = World::new(ALLOW);
    let noisy = format!("yes noise | head -n 50000; {RECORDING_SERVER}");
    let proxy = Proxy::start({
        let mut command = world.program("sh");
        command.args([
            "-c",
            r#"mkfifo unread; exec "$0" run -- sh -c "$1" 2<>unread"#,
            CALLGATE,
            &noisy,
        ]);
        command
    });
    assert_eq!(outcome(&proxy.client.ask(call(1, "echo", json!({})))), "ran");
}
