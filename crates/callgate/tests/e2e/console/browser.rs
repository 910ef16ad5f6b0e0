//! The scenarios of `tests/peers/browser.js`, in headless Chromium.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Mutex, MutexGuard};

use super::*;
use crate::support::gateway::recording_settings;

const MARKUP: &str = "<img src=x onerror=alert(1)><b>\"'&amp;";

/// One at a time, so that a small machine is not swamped.
struct Browser {
    script: Proxy,
    _turn: MutexGuard<'static, ()>,
}

impl Browser {
    fn start(world: &World, scenario: &str, link: &str) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let mut node = world.program("node");
        node.arg(repository().join("tests/peers/browser.js")).args([scenario, link]);
        Self { script: Proxy::start(node), _turn: turn }
    }

    #[track_caller]
    fn at(&self, word: &str, act: impl FnOnce()) {
        assert_eq!(self.script.client.json(), word);
        act();
        self.script.client.send("");
    }

    #[track_caller]
    fn tell(&self, line: &str) {
        assert_eq!(self.script.client.json(), "signed in");
        self.script.client.send(line);
    }

    #[track_caller]
    fn ends(self) {
        let last = std::iter::repeat_with(|| self.script.client.json()).find(|word| word != "busy");
        assert_eq!(last.unwrap(), "done");
        self.script.finish();
    }
}

fn await_check_in(world: &World) {
    let seen =
        || world.database().query_row("SELECT max(inbox_seen) FROM tenants", [], |it| it.get(0));
    eventually(|| seen().ok().filter(|seen: &i64| *seen > 0));
}

#[test]
fn a_held_call_is_approved_in_the_page_and_completes() {
    let world = World::new(MIXED);
    let (console, proxy) = (Console::start(&world), world.recording(&[]));
    let browser = Browser::start(&world, "mouse", &console.link);
    // It is held only because the open page counts as a person who can be reached.
    browser.at("watching", || {
        await_check_in(&world);
        proxy.client.send(call(1, "pay", json!({"amount": 12})));
        world.only_pending();
        assert!(world.seen().is_empty());
    });
    assert_eq!(outcome(&proxy.client.json()), "ran");
    browser.ends();
    assert_eq!((world.seen().len(), &world.records("approval")[1]["by"]), (1, &json!("owner")));
}

#[test]
fn a_gateways_held_call_is_approved_through_a_link() {
    let world = World::new(MIXED);
    let [agent, approver] = [["--agent", "bot"], ["--approver", "lead"]].map(|it| world.key(&it));
    let gateway = world.serve(&recording_settings(), &[]);
    let browser =
        Browser::start(&world, "mouse", &sign_in::link(&world, &gateway.url, &approver).unwrap());
    browser.at("watching", || await_check_in(&world));
    assert_eq!(outcome(&gateway.call(&agent, "pay", json!({"amount": 12}))), "ran");
    browser.ends();
    assert_eq!(world.records("approval")[1]["by"], "lead");
}

#[test]
fn keys_alone_answer_the_card_that_was_read_and_no_other() {
    let world = World::new(&format!("{MIXED}[approvals]\nwait = '2m'\n"));
    let (console, proxy) = (Console::start(&world), world.recording(&[]));
    let browser = Browser::start(&world, "keyboard", &console.link);
    let pay = |number: u8| proxy.client.send(call(number, "pay", json!({"number": number})));
    browser.at("watching", || [1, 2].into_iter().for_each(pay));
    browser.at("typing", || pay(3));
    browser.at("focused", || {
        let third = world.only_pending();
        pay(4);
        world.json(&["deny", &third, "--by", "other"]);
    });
    browser.ends();
    let mut replies = [(); 4].map(|()| proxy.client.json());
    replies.sort_by_key(|reply| reply["id"].as_u64());
    assert_eq!(replies.each_ref().map(outcome), ["denied", "ran", "denied", "ran"]);
    assert_says(&words(&replies[0]), &["say why, then ask again"]);
    assert_eq!(world.json(&["grants"]).len(), 1);
}

#[test]
fn a_name_full_of_markup_is_text_on_every_page_at_any_width() {
    let policy =
        "default = 'ask'\napprovals.wait = '0s'\n[[limit]]\nmax = 9\nper = '1h'\nby = ['tool']\n";
    let (world, name) = (World::new(policy), format!("{MARKUP}\u{202e}{}", "long".repeat(40)));
    let proxy = world.recording(&["--session", "work", "--agent", MARKUP]);
    proxy.outcome(&name, json!({}));
    world.json(&["approve", &world.only_pending()]);
    assert_eq!(proxy.outcome(&name, json!({})), "ran");
    assert_eq!(proxy.outcome(&name, json!({MARKUP: name})), "approval_required");
    world.json(&["token", "issue", &name]);
    ["", &name]
        .into_iter()
        .for_each(|about| offer(&world, json!({"name": name, "description": about})));

    let console = Console::start(&world);
    let browser = Browser::start(&world, "tour", &console.link);
    browser.tell(&format!("{MARKUP}\\u202e"));
    browser.ends();
}

#[test]
fn an_edit_is_checked_and_replayed_before_it_is_saved() {
    let world = World::new(MIXED);
    let (console, proxy) = (Console::start(&world), world.recording(&[]));
    assert_eq!(proxy.outcome("read", json!({})), "ran");
    let browser = Browser::start(&world, "policy", &console.link);
    browser.at("reviewed", || assert_eq!(proxy.outcome("read", json!({})), "ran"));
    browser.ends();
    assert_eq!(proxy.outcome("read", json!({})), "denied");
}

#[test]
fn another_port_of_localhost_never_gets_the_cookie() {
    let (world, other) = (World::new(MIXED), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, (tell, heard)) = (other.local_addr().unwrap(), std::sync::mpsc::channel());
    std::thread::spawn(move || {
        for mut stream in other.incoming().flatten() {
            let head = BufReader::new(&stream).lines().map_while(Result::ok);
            head.take_while(|line| !line.is_empty()).for_each(|line| drop(tell.send(line)));
            let _ = stream.write_all(
                b"HTTP/1.1 200 OK\r\nset-cookie: own=1\r\nconnection: close\r\ncontent-length: 2\r\n\r\nok",
            );
        }
    });
    let console = Console::start(&world);
    let browser = Browser::start(&world, "ports", &console.link);
    browser.tell(&format!("http://{address}"));
    browser.ends();
    let heard = heard.try_iter().collect::<Vec<_>>().join("\n");
    assert_says(&heard, &["GET /console/inbox", "Cookie: own=1"]);
    assert!(!heard.contains("callgate=") && !heard.contains("/~"), "{heard}");
}
