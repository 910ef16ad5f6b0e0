//! Callers that send too much, too slowly, or stop reading.

use std::io::{Read, Write};

use super::*;

fn strict(world: &World, server: &str) -> Gateway {
    world.serve(&format!("max_message = '1MiB'\nclient_timeout = '1s'\n{server}"), &["--no-auth"])
}

fn rest(mut socket: std::net::TcpStream) -> String {
    let mut bytes = Vec::new();
    let ended = socket.read_to_end(&mut bytes).err().map(|error| error.kind());
    assert!(matches!(ended, None | Some(std::io::ErrorKind::ConnectionReset)), "{ended:?}");
    String::from_utf8_lossy(&bytes).into_owned()
}

#[test]
fn an_oversized_body_is_refused_whether_announced_or_not() {
    let world = World::new(ALLOW);
    let gateway = strict(&world, &recording_settings());
    assert_says(
        &rest(raw(&gateway, &raw_head("", &[], "", 1 << 40))),
        &["413", "1048576", "max_message"],
    );

    let mut socket = raw(
        &gateway,
        &raw_head("", &[], "", 0).replace("content-length: 0", "transfer-encoding: chunked"),
    );
    let chunk = format!("10000\r\n{}\r\n", " ".repeat(1 << 16));
    let taken = (0..4096).take_while(|_| socket.write_all(chunk.as_bytes()).is_ok()).count();
    assert!(taken < 1024, "it took {taken} chunks");
    assert_eq!(outcome(&gateway.call("", "t", json!({"text": "x".repeat(500_000)}))), "ran");
}

#[test]
fn a_sender_that_stalls_or_trickles_is_cut_off() {
    let world = World::new(ALLOW);
    let gateway = strict(&world, &recording_settings());
    let silent = [raw(&gateway, ""), raw(&gateway, "POST /mcp/mock HTTP/1.1\r\nhost: loc")];
    let stalled = raw(&gateway, &format!("{}{{", raw_head("", &[], "", 100)));
    let mut trickling = raw(&gateway, &raw_head("", &[], "", 100_000));
    eventually(|| trickling.write_all(b" ").err());
    assert_says(&rest(stalled), &["408"]);
    silent.into_iter().for_each(|socket| assert!(!rest(socket).contains("200")));
    assert_eq!(outcome(&gateway.call("", "t", json!({}))), "ran");
}

#[test]
fn one_callers_unfinished_bodies_are_bounded_and_leave_room_for_another() {
    let world = World::new(ALLOW);
    let gateway =
        world.serve(&format!("max_message = '1MiB'\n{}", recording_settings()), &["--no-auth"]);
    let almost = format!("{}{}", raw_head("", &[], "", 1 << 20), " ".repeat((1 << 20) - 1));
    let mut open = Vec::new();
    for _ in 0..40 {
        let mut socket = raw(&gateway, "");
        let _ = socket.write_all(almost.as_bytes());
        open.push(socket);
    }
    eventually(|| gateway.log().into_iter().find(|line| line["status"] == 429));
    assert_eq!(outcome(&gateway.call(&world.key(&["--agent", "other"]), "t", json!({}))), "ran");
}

#[test]
fn a_client_that_stops_reading_holds_the_server_back_and_is_cut_off() {
    let world =
        World::new("default = 'allow'\ninspect = { secrets_in = 'off', instructions = 'off' }");
    // It sends progress without end until it is cancelled, and then notes how much.
    let flood = r#"
import json, select, sys
for line in iter(sys.stdin.buffer.raw.readline, b""):
    request, sent = json.loads(line), 0
    token = request["params"].get("_meta", {}).get("progressToken")
    while token and not select.select([0], [], [], 0)[0]:
        params = {"progressToken": token, "progress": sent, "message": "x" * 500000}
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}), flush=True)
        sent += 1
    if token:
        print(sent, file=open("sent", "w"), flush=True)
    elif "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": {}}), flush=True)
"#;
    let gateway = strict(
        &world,
        &serving(&[
            crate::sdks::installed(".tools/venv/bin/python"),
            "-c".to_owned(),
            flood.to_owned(),
        ]),
    );
    let _unread = raw_post(
        &gateway,
        "",
        &[],
        &stateless(1, "tools/call", json!({"name": "t", "_meta": {"progressToken": 1}})),
    );
    assert_eq!(statuses(&world, 1), "cancelled");
    let sent: usize =
        eventually(|| std::fs::read_to_string(world.path("sent")).ok()?.trim().parse().ok());
    assert!((1..80).contains(&sent), "{sent} half megabytes were taken");
    assert_eq!(outcome(&gateway.call("", "t", json!({}))), "ran");
}

#[test]
fn one_session_too_many_ends_the_least_used() {
    let world = World::new(ALLOW);
    let gateway =
        world.serve(&format!("max_sessions = 2\n{}", recording_settings()), &["--no-auth"]);
    let status = |session: &str| {
        gateway.post("", &[("mcp-session-id", session)], &request(1, "ping", json!({}))).status
    };
    let (first, second) = (gateway.initialize(""), gateway.initialize(""));
    assert_eq!(status(&first), 200);
    let third = gateway.initialize("");
    assert_eq!([status(&first), status(&second), status(&third)], [200, 404, 200]);
}

#[test]
fn a_session_that_has_ended_gives_up_its_endless_call_and_its_process() {
    let world = World::new(ALLOW);
    let (command, server) = world.puppet_server();
    let gateway = world.serve(&format!("drain = '1s'\n{}", serving(&command)), &["--no-auth"]);
    let session = thread::scope(|scope| {
        let session = scope.spawn(|| gateway.initialize(""));
        server.send(result(server.json()["id"].take(), json!({})));
        session.join().unwrap()
    });
    let own = [("mcp-session-id", session.as_str())];
    let endless = post_aside(&gateway, "", &own, &call(1, "t", json!({})));
    server.line();
    gateway.send("DELETE", "/mcp/mock", "", &own, "");
    assert_says(&words(&endless.join().unwrap().json()), &["session has ended"]);
    assert!(server.next().is_none());
}
