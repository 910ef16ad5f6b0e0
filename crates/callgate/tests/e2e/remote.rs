//! `callgate run --url`, with the test as the remote server.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use crate::support::web::{Visit, Web};
use crate::support::*;

const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
const NOTICE: &str = r#"{"jsonrpc":"2.0","method":"notifications/resources/list_changed"}"#;

fn start(flags: &[&str]) -> (World, Web, Proxy) {
    let (world, web) = (World::new(MIXED), Web::start());
    let proxy = Proxy::start(world.command(&[&["run", "--url", &web.url()], flags].concat()));
    (world, web, proxy)
}

fn initialize() -> String {
    request(0, "initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}}))
}

/// Returns the request for the side stream.
fn accept_handshake(web: &Web, session: &str) -> Visit {
    let visit = web.gets("initialize");
    assert_eq!(
        (visit.header("mcp-session-id"), &visit.json()["params"]),
        ("", &parse(initialize())["params"])
    );
    let reply = result(visit.json()["id"].take(), json!({"protocolVersion": "2025-06-18"}));
    visit.begin(200, &[&format!("Mcp-Session-Id: {session}")]).write(reply);
    web.gets("notifications/initialized").end(202);
    web.gets("GET")
}

fn in_session(web: &Web, proxy: &Proxy) -> Visit {
    proxy.client.send(initialize());
    proxy.client.send(INITIALIZED);
    let side = accept_handshake(web, "one");
    assert_eq!(proxy.client.json()["id"], 0);
    side
}

fn stateless(id: u32, method: &str, mut params: Value) -> String {
    params["_meta"] = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    request(id, method, params)
}

fn event(data: impl AsRef<str>) -> String {
    format!("data: {}\n\n", data.as_ref())
}

#[test]
fn piped_requests_wait_for_the_handshake_carry_its_session_and_end_it() {
    let (_world, web, mut proxy) = start(&[]);
    let sent =
        r#"{"id":1.0, "jsonrpc":"2.0","method":"tools/call","params":{"name":"list","x":1e3}}"#;
    [&initialize(), INITIALIZED, &call(2, "wipe", json!({})), sent]
        .iter()
        .for_each(|it| proxy.client.send(it));
    accept_handshake(&web, "one").end(405);
    let visit = web.gets("tools/call");
    assert_eq!(visit.body, sent);
    assert_eq!(
        ["mcp-session-id", "mcp-protocol-version"].map(|it| visit.header(it)),
        ["one", "2025-06-18"]
    );
    proxy.client.close();
    let reply = r#"{"result":{"n":1.50},"id":1.0,"jsonrpc":"2.0","future":true}"#;
    visit.end_with(200, reply);
    let last = web.gets("DELETE");
    assert_eq!(last.header("mcp-session-id"), "one");
    last.end(200);
    let ran = proxy.wait();
    assert_eq!((ran.code, ran.out.lines().last()), (0, Some(reply)));
    assert!(web.is_quiet());
}

#[test]
fn a_forgotten_session_fails_one_call_and_is_opened_again() {
    let (world, web, proxy) = start(&[]);
    in_session(&web, &proxy).end(405);
    proxy.client.send(call(1, "first", json!({})));
    web.gets("tools/call").end(404);
    assert_says(&words(&proxy.client.json()), &["forgotten the session", "did not run"]);

    proxy.client.send(call(2, "second", json!({})));
    web.gets("initialize").end(503);
    assert_says(&words(&proxy.client.json()), &["a new one did not open", "503", "did not run"]);

    proxy.client.send(call(3, "third", json!({})));
    accept_handshake(&web, "two").end(405);
    let visit = web.gets("tools/call");
    assert_eq!((visit.header("mcp-session-id"), &visit.json()["id"]), ("two", &json!(3)));
    visit.reply(text_result("done"));
    assert_eq!(words(&proxy.client.json()), "done");
    eventually(|| (world.column("result", "status") == "unsent unsent ok").then_some(()));
}

#[test]
fn a_broken_stream_is_resumed_and_what_it_replays_is_inspected() {
    let (_world, web, proxy) = start(&[]);
    in_session(&web, &proxy).end(405);
    proxy.client.send(call(1, "list", json!({})));
    web.gets("tools/call").begin_events().write("id: a1\nretry: 20\ndata:\n\nid: cut\ndata: {");
    web.gets("GET").end(503);
    let (resumed, key) = (web.gets("GET"), made_up_key());
    assert_eq!(["last-event-id", "mcp-session-id"].map(|it| resumed.header(it)), ["a1", "one"]);
    resumed.begin_events().write(event(result(1, text_result(&format!("key {key}")))));
    let said = words(&proxy.client.json());
    assert!(said.starts_with("key ") && !said.contains(&key), "{said}");
    assert!(web.is_quiet());
}

#[test]
fn the_side_stream_reconnects_and_its_requests_are_answered() {
    let (_world, web, proxy) = start(&[]);
    in_session(&web, &proxy).begin_events().write(format!("retry: 20\nid: 7\n{}", event(NOTICE)));
    assert_eq!(proxy.client.line(), NOTICE);
    let side = web.gets("GET").begin_events();
    assert_eq!(side.header("last-event-id"), "7");
    side.write(event(request(7, "ping", json!({}))));
    assert_eq!(proxy.client.json()["method"], "ping");
    proxy.client.send(result(7, json!({})));
    let answer = web.gets("POST");
    assert_eq!((answer.header("mcp-session-id"), &answer.body), ("one", &result(7, json!({}))));
}

#[test]
fn each_failure_is_one_error_that_says_whether_the_call_may_have_run() {
    let (world, web, proxy) = start(&["--max-message", "1KiB"]);
    type Fault = fn(Visit);
    let faults: [(Fault, &[&str]); 8] = [
        (drop, &["broke", "may have run"]),
        (|visit| visit.end_with(502, "<html>"), &["HTTP 502", "may have run"]),
        (|visit| visit.end_with(200, "<html>"), &["without an MCP reply", "may have run"]),
        (|visit| visit.end(202), &["without an MCP reply", "may have run"]),
        (
            |visit| visit.begin_events().write(event(result("other", json!({})))),
            &["closed its stream", "may have run"],
        ),
        (|visit| visit.reply(text_result(&"x".repeat(2000))), &["--max-message", "may have run"]),
        (|visit| visit.end(429), &["HTTP 429", "did not run"]),
        (|visit| visit.end(401), &["callgate login", "did not run"]),
    ];
    for (id, (fault, expected)) in (1..).zip(faults) {
        proxy.client.send(call(id, "list", json!({"n": id})));
        let visit = web.gets("tools/call");
        assert_eq!(visit.json()["id"], id);
        fault(visit);
        let reply = proxy.client.json();
        assert_eq!(reply["id"], id);
        assert_says(&words(&reply), expected);
    }
    proxy.client.send(call(9, "list", json!({})));
    web.gets("tools/call").begin_events().write(event(result(9, text_result("once"))).repeat(2));
    assert_eq!(words(&proxy.client.json()), "once");
    assert_eq!(proxy.finish().out, "");
    assert_eq!(world.column("result", "status"), format!("{}unsent unsent ok", "lost ".repeat(6)));
}

#[test]
fn an_http_error_without_an_id_gets_the_requests() {
    let (_world, web, proxy) = start(&[]);
    let error = json!({"code": -32022, "message": "no", "data": {"supported": ["2025-11-25"]}});
    for body in
        [json!({"error": error}), json!({"jsonrpc": "2.0", "id": "server-error", "error": error})]
    {
        proxy.client.send(stateless(4, "server/discover", json!({})));
        web.gets("server/discover").end_with(400, body);
        assert_eq!(proxy.client.json(), json!({"jsonrpc": "2.0", "id": 4, "error": error}));
    }
}

#[test]
fn a_stateless_call_has_its_headers_even_if_the_client_never_listed() {
    let (_world, web, proxy) = start(&[]);
    let tool = json!({"name": "gó", "inputSchema": {"properties": {"to": {"type": "string", "x-mcp-header": "To"}}}});
    for id in [1, 2] {
        proxy.client.send(stateless(
            id,
            "tools/call",
            json!({"name": "gó", "arguments": {"to": "Oslo"}}),
        ));
        if id == 1 {
            web.gets("tools/list").reply(json!({"tools": [], "nextCursor": "2"}));
            let page = web.gets("tools/list");
            assert_eq!(page.json()["params"]["cursor"], "2");
            page.reply(json!({"tools": [tool]}));
        }
        let visit = web.gets("tools/call");
        assert_eq!(
            ["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-to"]
                .map(|it| visit.header(it)),
            ["2026-07-28", "tools/call", "=?base64?Z8Oz?=", "Oslo"]
        );
        visit.reply(text_result("gone"));
        assert_eq!(proxy.client.json()["id"], id);
    }
}

#[test]
fn an_endless_json_body_streams_until_cancelling_closes_it() {
    let (_world, web, proxy) = start(&[]);
    proxy.client.send(stateless(1, "subscriptions/listen", json!({})));
    let body = web.gets("subscriptions/listen").begin(200, &["Content-Type: application/json"]);
    for notice in [format!("{NOTICE}\n"), format!("{:#}", parse(NOTICE))] {
        body.write(notice);
        assert_eq!(proxy.client.json(), parse(NOTICE));
    }
    proxy.client.send(cancel(1));
    assert!(body.is_abandoned());
    assert_eq!(proxy.finish().out, "");
    assert!(web.is_quiet());
}

#[test]
fn in_a_session_cancelling_is_a_message() {
    let (_world, web, proxy) = start(&[]);
    in_session(&web, &proxy).end(405);
    proxy.client.send(call(1, "list", json!({})));
    let running = web.gets("tools/call").begin_events();
    proxy.client.send(cancel(1));
    assert_eq!(web.gets("notifications/cancelled").header("mcp-session-id"), "one");
    assert!(running.is_abandoned());
}

#[test]
fn the_old_transport_is_used_only_at_the_same_origin_and_its_end_fails_calls() {
    let ((_world, web, proxy), other) = (start(&[]), Web::start());
    let offer = |address: &str| {
        proxy.client.send(initialize());
        web.gets("initialize").end(405);
        let stream = web.gets("GET").begin_events();
        stream.write(format!("event: endpoint\n{}", event(address)));
        stream
    };
    let _refused = offer(&other.url());
    assert_says(&words(&proxy.client.json()), &["another origin"]);

    let stream = offer("/post?session=1");
    let visit = web.gets("initialize");
    assert_eq!(visit.target, "/post?session=1");
    visit.end(202);
    stream.write(event(result(0, json!({"protocolVersion": "2024-11-05"}))));
    assert_eq!(proxy.client.json()["result"]["protocolVersion"], "2024-11-05");
    proxy.client.send(call(1, "list", json!({})));
    web.gets("tools/call").end(202);
    drop(stream);
    assert_says(&words(&proxy.client.json()), &["closed its event stream", "may have run"]);
    assert!(other.is_quiet());
}

#[test]
fn a_redirect_is_followed_only_within_the_origin() {
    let ((_world, web, proxy), other) = (start(&[]), Web::start());
    proxy.client.send(call(1, "list", json!({})));
    web.gets("tools/call").begin(307, &["Location: /mcp/"]);
    let moved = web.gets("tools/call");
    assert_eq!(moved.target, "/mcp/");
    moved.begin(307, &[&format!("Location: {}", other.url())]);
    assert_says(&words(&proxy.client.json()), &["not followed", "did not run"]);
    assert!(other.is_quiet());
}

#[test]
fn secrets_come_from_the_environment_and_reach_only_the_server() {
    let (world, web, relay) = (World::new(ALLOW), Web::start(), Web::start());
    let url = format!("{}/${{SECRET}}?key=${{SECRET}}", web.url());
    let flags = [
        "run",
        "--url",
        &url,
        "--header",
        "Authorization: Bearer ${SECRET}",
        "--header-env",
        "X-Key=SECRET",
    ];
    let mut command = world.command(&flags);
    command.env("SECRET", "swordfish").env("HTTP_PROXY", &relay.origin);
    let proxy = Proxy::start(command);
    for end in [
        drop,
        |visit: Visit| visit.end_with(401, "swordfish"),
        |visit: Visit| visit.end_with(500, "swordfish"),
    ] {
        proxy.client.send(call(1, "list", json!({})));
        let visit = web.gets("tools/call");
        assert_eq!(
            [&*visit.target, visit.header("authorization"), visit.header("x-key")],
            ["/mcp/swordfish?key=swordfish", "Bearer swordfish", "swordfish"]
        );
        end(visit);
        let said = words(&proxy.client.json());
        assert!(said.contains("127.0.0.1") && !said.contains("swordfish"), "{said}");
    }
    assert!(!proxy.finish().err.contains("swordfish") && !world.store_holds("swordfish"));
    assert!(relay.is_quiet());
}

#[test]
fn a_server_is_reached_over_tls_only_if_its_certificate_is_trusted() {
    let world = World::new(ALLOW);
    let [own, other] = ["own", "other"].map(|name| {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        (world.write(name, made.cert.pem()), made)
    });
    let key = own.1.signing_key.serialize_der().try_into().unwrap();
    #[expect(deprecated, reason = "the one provider that is built")]
    let config = rustls::ServerConfig::builder().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![own.1.cert.der().clone()], key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/mcp", listener.local_addr().unwrap());
    for (roots, expected) in [(other.0, "invalid peer certificate"), (own.0, "private")] {
        let mut command = world.command(&["run", "--url", &url]);
        command.env("SSL_CERT_FILE", roots);
        let proxy = Proxy::start(command);
        proxy.client.send(call(1, "list", json!({})));
        let tls = rustls::ServerConnection::new(config.clone()).unwrap();
        let mut stream = rustls::StreamOwned::new(tls, listener.accept().unwrap().0);
        if stream.read(&mut [0; 4096]).is_ok() {
            write!(stream, "HTTP/1.1 200 OK\r\n\r\n{}", result(1, text_result("private"))).unwrap();
        }
        assert_says(&words(&proxy.client.json()), &[expected]);
    }
}

/// With no input, `run` connects to nothing.
#[test]
fn bad_flags_are_named_without_quoting_a_secret() {
    let world = World::new(ALLOW);
    let (plain, safe) = ("http://example.invalid/swordfish", "https://localhost/swordfish");
    for (flags, expected) in [
        (&[plain][..], "--allow-http"),
        (&["ftp://localhost/swordfish"], "https://"),
        (&["swordfish"], "cannot be read"),
        (&[safe, "--header", "X: ${UNSET}"], "set the environment variable UNSET"),
        (&[safe, "--header", "swordfish"], "'Name: value'"),
        (&[safe, "--header", "X: swordfish\nY: 1"], "line break"),
        (&[safe, "--", "cat"], "cannot be used with"),
    ] {
        let ran = world.run(&[&["run", "--url"], flags].concat());
        assert!(
            ran.code == 2 && ran.err.contains(expected) && !ran.err.contains("swordfish"),
            "{ran:?}"
        );
    }
    for flags in [&[plain, "--allow-http"][..], &[safe, "--header", "X: ${HOME}"]] {
        assert_eq!(world.run(&[&["run", "--url"], flags].concat()).code, 0);
    }
}
