//! A store moves to PostgreSQL, and work goes on there.

use crate::postgres::Postgres;
use crate::support::*;

fn attempt(proxy: &Proxy, tool: &str) -> Value {
    proxy.client.ask(call(1, tool, json!({})))
}

#[test]
fn a_request_made_before_the_move_is_answered_and_spent_after_it() {
    let (world, server) = (World::new(MIXED), Postgres::start());
    let url = server.url();
    let proxy = world.recording(&["--session", "s"]);
    assert_eq!(outcome(&attempt(&proxy, "echo")), "ran");
    assert_eq!(outcome(&attempt(&proxy, "pay")), "approval_required");
    proxy.finish();

    let before = world.json(&["audit", "verify"]).remove(0);
    assert_eq!(
        world.json(&["store", "migrate", "--to", &url]),
        [json!({"tenant": "local", "records": before["records"], "head": before["head"]})]
    );
    let elsewhere = World::new(MIXED);
    let stranger = Ran::from(elsewhere.serve_command("", &["--store", &url]).output().unwrap());
    assert_says(&stranger.err, &["another secret key"]);
    world.json(&["approve", &world.only_pending(), "--store", &url]);
    let proxy = world.recording(&["--session", "s", "--store", &url]);
    assert_eq!(outcome(&attempt(&proxy, "pay")), "ran");
    assert_eq!(outcome(&attempt(&proxy, "pay")), "approval_required");

    server.stop();
    let refusal = words(&attempt(&proxy, "echo"));
    assert_says(&refusal, &["PostgreSQL cannot be reached"]);
    assert!(!refusal.contains(server.password()));
    server.restart();
    assert_eq!(outcome(&attempt(&proxy, "echo")), "ran");
    proxy.finish();
    assert_eq!(world.seen().len(), 3);
    assert_eq!(world.json(&["audit", "verify", "--store", &url])[0]["ok"], true);
    assert_eq!(world.json(&["audit", "verify"])[0], before);
}

#[test]
fn the_move_needs_a_store_a_password_and_an_empty_database() {
    let (world, server) = (World::new(ALLOW), Postgres::start());
    let url = server.url().replace(&format!(":{}", server.password()), "");
    let migrate = |to: &str, password: &str| -> Ran {
        let mut command = world.command(&["store", "migrate", "--to", to]);
        command.env("PGPASSWORD", password).output().unwrap().into()
    };
    let assert_refused = |ran: Ran, cause| {
        assert_eq!(ran.code, 2, "{ran:?}");
        assert_says(&ran.err, &[cause]);
    };
    assert_refused(migrate(&url, server.password()), "there is no store");
    world.json(&["pause", "--all"]);
    assert_refused(migrate("other.db", ""), "postgres:// URL");
    assert_refused(migrate(&url, "wrong"), "password authentication failed");
    assert_says(&migrate(&url, server.password()).out, &["Copied local", "intact"]);
    assert_refused(migrate(&url, server.password()), "already holds a store");
}
