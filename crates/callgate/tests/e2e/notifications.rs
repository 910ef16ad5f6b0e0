//! Webhooks and the desktop, against a loopback receiver and a bus of the test's own.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};

use crate::support::*;

struct Post {
    headers: HashMap<String, String>,
    body: String,
    stream: TcpStream,
}

fn receiver() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let setting =
        format!("[approvals]\nwebhook = 'http://{}/hook'", listener.local_addr().unwrap());
    (listener, setting)
}

impl Post {
    fn take(listener: &TcpListener) -> Self {
        let (stream, _) = eventually(|| listener.accept().ok());
        stream.set_nonblocking(false).unwrap();
        let mut reader = BufReader::new(&stream);
        let lines = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let headers: HashMap<String, String> = lines
            .filter_map(|line| {
                line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
            })
            .collect();
        let body = std::io::read_to_string(reader.take(headers["content-length"].parse().unwrap()))
            .unwrap();
        Self { headers, body, stream }
    }

    fn answer(&self, status: u16) {
        write!(
            &self.stream,
            "HTTP/1.1 {status} Any\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
        )
        .unwrap();
    }
}

#[test]
fn a_webhook_is_signed_retried_and_never_in_a_calls_way() {
    let (listener, setting) = receiver();
    let world = World::new(&format!("{MIXED}{setting}"));
    let proxy = world.recording(&["--agent", "<!channel>"]);
    assert_eq!(proxy.outcome("pay", json!({"card": "kept here"})), "approval_required");
    let (first, id) = (Post::take(&listener), world.only_pending());
    assert_eq!(
        ["pay", "echo"].map(|tool| proxy.outcome(tool, json!({"card": "kept here"}))),
        ["approval_required", "ran"]
    );
    first.answer(503);
    let second = Post::take(&listener);
    second.answer(200);

    let secret = std::fs::read_to_string(world.path("gate/webhook-secret")).unwrap();
    let secret = BASE64_STANDARD.decode(secret.trim().strip_prefix("whsec_").unwrap()).unwrap();
    for Post { headers, body, .. } in [first, second] {
        let signed = format!("{id}.{}.{body}", headers["webhook-timestamp"]);
        let mac =
            Hmac::<sha2::Sha256>::new_from_slice(&secret).unwrap().chain_update(signed).finalize();
        assert_eq!(
            headers["webhook-signature"],
            format!("v1,{}", BASE64_STANDARD.encode(mac.into_bytes()))
        );
        assert_eq!([&headers["webhook-id"], &text(&parse(&body)["approval"]["id"])], [&id, &id]);
        assert_says(
            &text(&parse(&body)["text"]),
            &["&lt;!channel&gt; wants to call pay", "payments", &id],
        );
        assert!(!body.contains("kept here"));
    }
    assert_eq!(world.check_shell("cat ~/gate/webhook-secret"), "deny");

    // A refusal is not tried again, and is still sent by a gate that is closing.
    proxy.outcome("pay", json!({}));
    let refusing = std::thread::spawn(move || Post::take(&listener).answer(404));
    let ran = proxy.finish();
    refusing.join().unwrap();
    assert!(ran.code == 0 && ran.err.contains("404") && !ran.err.contains("/hook"), "{ran:?}");
}

#[test]
fn a_projects_webhook_is_ignored() {
    let [(users, own), (projects, planted)] = [receiver(), receiver()];
    let world = World::new(&format!("{MIXED}{own}"));
    world.write("project/.callgate/policy.toml", planted);
    let proxy = world.recording(&[]);
    proxy.outcome("pay", json!({}));
    Post::take(&users).answer(200);
    proxy.finish();
    assert!(projects.accept().is_err());
}

#[test]
#[cfg(target_os = "linux")]
fn the_desktop_is_told_unless_that_is_turned_off() {
    let world = World::new(&format!("{MIXED}[approvals]\ndesktop = false"));
    let start = |program: &str, arguments: &[&str]| {
        let mut command = world.program(program);
        command.args(arguments);
        let process = Proxy::start(command);
        process.client.line();
        process
    };
    let rules = r#"<policy context="default"><allow send_destination="*" eavesdrop="true"/><allow eavesdrop="true"/></policy>"#;
    let address = format!("<listen>unix:path={}</listen>", world.path("bus").display());
    let config = world.write("bus.xml", format!("<busconfig>{address}{rules}</busconfig>"));
    let _bus = start("dbus-daemon", &["--nofork", "--print-address", "--config-file", &config]);
    let monitor = start("dbus-monitor", &["member=Notify"]);

    let proxy = world.recording(&["--agent", "quiet"]);
    proxy.outcome("pay", json!({}));
    proxy.finish();
    world.set_policy(MIXED);
    let proxy = world.recording(&["--agent", "<b>bot"]);
    proxy.outcome("pay", json!({}));
    let body =
        std::iter::repeat_with(|| monitor.client.line()).find(|line| line.contains("wants to"));
    assert_says(&body.unwrap(), &["&lt;b&gt;bot wants to call pay", "payments"]);
}
