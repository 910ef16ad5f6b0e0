//! One yes buys one run of the call that was shown.

use crate::support::*;

fn with_approvals(settings: &str) -> World {
    World::new(&format!("{MIXED}[approvals]\n{settings}"))
}

fn pay(proxy: &Proxy) -> Value {
    proxy.client.ask(call(1, "pay", json!({"amount": 5})))
}

#[test]
fn a_retry_joins_the_request_and_a_yes_is_spent_once() {
    let world = World::new(MIXED);
    let proxy = world.recording(&[]);
    let (first, second) = (pay(&proxy), pay(&proxy));
    let id = world.only_pending();
    assert_eq!([&decision(&first)["approval"], &decision(&second)["approval"]], [&id, &id]);
    assert_says(&words(&first), &[&id, "identical arguments"]);
    assert!(!words(&first).contains("callgate approve"));

    world.json(&["approve", &id, "--by", "approver"]);
    assert_eq!([outcome(&pay(&proxy)), outcome(&pay(&proxy))], ["ran", "approval_required"]);
    assert_eq!(world.seen().len(), 1);
    assert_eq!(world.column("approval", "state"), "pending approved consumed pending");
    assert_eq!(world.column("approval", "by"), "agent approver agent agent");
    assert_eq!(world.json(&["why", &id])[0]["result"]["status"], "ok");
    for (id, cause) in [(id.as_str(), "consumed"), ("a1-000000", "no such request")] {
        let ran = world.run(&["approve", id]);
        assert_eq!(ran.code, 1);
        assert_says(&ran.err, &[cause]);
    }
}

#[test]
fn a_yes_covers_nothing_but_the_exact_call() {
    let world = World::new(&MIXED.replace(r#"tool = "pay""#, r#"tool = "pay*""#));
    let line = |tool: &str, arguments: &str| {
        format!(
            r#"{{"id":1,"method":"tools/call","params":{{"name":"{tool}","arguments":{arguments}}}}}"#
        )
    };
    let shown = line("pay", r#"{"to":"a","n":1234567890123456789}"#);
    let proxy = world.recording(&[]);
    proxy.client.ask(&shown);
    world.json(&["approve", &world.only_pending()]);

    for other in [
        line("pay", r#"{"to":"a","n":1234567890123456790}"#),
        line("pay2", r#"{"to":"a","n":1234567890123456789}"#),
    ] {
        assert_eq!(outcome(&proxy.client.ask(other)), "approval_required");
    }
    for flag in ["--agent", "--role", "--tenant", "--session", "--server"] {
        assert_eq!(
            outcome(&world.recording(&[flag, "coder"]).client.ask(&shown)),
            "approval_required",
            "{flag}"
        );
    }
    let mut elsewhere = world.command(&["run", "--", "sh", "-c", RECORDING_SERVER]);
    elsewhere.current_dir(&world.home);
    assert_eq!(outcome(&Proxy::start(elsewhere).client.ask(&shown)), "approval_required");

    let respelt = line("pay", r#"{ "n":1234567890123456789, "to":"\u0061" }"#);
    assert_eq!(outcome(&world.recording(&[]).client.ask(respelt)), "ran");
}

#[test]
fn a_yes_does_not_override_a_later_deny() {
    let world = World::new(MIXED);
    let proxy = world.recording(&[]);
    pay(&proxy);
    world.json(&["approve", &world.only_pending()]);
    world.set_policy("default = 'deny'");
    assert_eq!(outcome(&pay(&proxy)), "denied");
    world.set_policy(MIXED);
    assert_eq!(outcome(&pay(&proxy)), "ran");
}

#[test]
fn a_held_call_blocks_no_other_and_runs_when_approved() {
    let world = with_approvals("wait = '1h'");
    let (proxy, server) = world.puppet(&[]);
    let held = call(1, "pay", json!({}));
    proxy.client.send(&held);
    proxy.passes_up(&server, call(2, "echo", json!({})));
    // The server cannot answer for a call that it has not been given.
    server.send(result(1, json!({"content": []})));
    proxy.is_quiet(&server);
    world.json(&["approve", &world.only_pending()]);
    assert_eq!(server.line(), held);
    proxy.passes_down(&server, result(1, json!({"content": []})));
}

#[test]
fn of_two_identical_held_calls_one_yes_releases_one() {
    let world = with_approvals("wait = '1h'");
    let (proxy, server) = world.puppet(&[]);
    (1..=2).for_each(|id| proxy.client.send(call(id, "pay", json!({}))));
    proxy.is_quiet(&server);
    world.json(&["approve", &world.only_pending()]);
    assert_eq!(server.json()["id"], 1);
    world.json(&["deny", &world.only_pending(), "--note", "Once is enough."]);
    assert_says(&words(&proxy.client.json()), &["Once is enough."]);
    proxy.is_quiet(&server);
}

#[test]
fn a_hold_ends_in_pending_when_the_wait_is_over() {
    let world = with_approvals("wait = '200ms'");
    let proxy = world.recording(&[]);
    assert_eq!(decision(&pay(&proxy))["approval"], world.only_pending());
}

#[test]
fn a_client_that_gives_up_gets_its_run_by_retrying() {
    let world = with_approvals("wait = '1h'");
    let (proxy, server) = world.puppet(&[]);
    proxy.client.send(call(1, "pay", json!({})));
    proxy.client.send(cancel(1));
    proxy.is_quiet(&server);
    world.json(&["approve", &world.only_pending()]);
    // Long enough for a hold that had survived to be released.
    std::thread::sleep(std::time::Duration::from_millis(300));
    proxy.is_quiet(&server);
    proxy.passes_up(&server, call(2, "pay", json!({})));
    assert_eq!(world.column("approval", "state"), "pending approved consumed");
}

#[test]
fn a_no_reaches_the_agent_with_its_note_until_the_request_would_have_expired() {
    let world = with_approvals("timeout = '3s'");
    let proxy = world.recording(&[]);
    pay(&proxy);
    world.json(&["deny", &world.only_pending(), "--note", "Use the test account."]);
    let reply = pay(&proxy);
    assert_eq!(outcome(&reply), "denied");
    assert_says(&words(&reply), &["Use the test account."]);
    eventually(|| (outcome(&pay(&proxy)) == "approval_required").then_some(()));
}

#[test]
fn an_unanswered_request_and_an_unspent_yes_both_expire() {
    let world = with_approvals("timeout = '100ms'\nwait = '1h'");
    let proxy = world.recording(&[]);
    let reply = pay(&proxy);
    assert_says(&words(&reply), &["without an answer"]);
    assert_eq!(world.run(&["approve", &text(&decision(&reply)["approval"])]).code, 1);

    world.set_policy(format!("{MIXED}[approvals]\ngrant = '1ms'"));
    pay(&proxy);
    world.json(&["approve", &world.only_pending()]);
    std::thread::sleep(std::time::Duration::from_millis(5));
    assert_eq!(outcome(&pay(&proxy)), "approval_required");
    assert_eq!(
        world.column("approval", "state"),
        "pending expired pending approved expired pending"
    );
}

#[test]
fn the_approver_sees_masked_escaped_arguments_that_are_then_erased() {
    let world = World::new(MIXED);
    let proxy = world.recording(&["--agent", "a\u{1b}[2J"]);
    let memo = format!("canary-in-the-memo \u{202e} {}", "x".repeat(9000));
    proxy.client.ask(call(
        1,
        "pay",
        json!({"a_memo": memo, "to": "zed", "auth": {"api_key": "hunter2"}}),
    ));
    let listing = world.run(&["approvals"]).out;
    assert_says(
        &listing,
        &["canary-in-the-memo \\u202e", "a\\u001b[2J", "more characters", r#"to = "zed""#],
    );
    assert_eq!(world.json(&["approvals"])[0]["arguments"]["a_memo"], memo);
    assert!(world.store_holds("canary-in-the-memo") && !world.store_holds("hunter2"));
    world.json(&["approve", &world.only_pending()]);
    assert!(!world.store_holds("canary-in-the-memo"));
}

#[test]
fn a_yes_for_one_instance_of_a_server_is_not_spent_on_another() {
    let world = World::new(MIXED);
    let instance = |database| {
        Proxy::start(world.command(&["run", "--", "sh", "-c", RECORDING_SERVER, database]))
    };
    pay(&instance("staging"));
    world.json(&["approve", &world.only_pending()]);
    assert_eq!(
        [outcome(&pay(&instance("production"))), outcome(&pay(&instance("staging")))],
        ["approval_required", "ran"]
    );
}
