//! Many processes on one store, some of them killed.

use std::collections::HashSet;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

#[test]
fn twenty_processes_start_one_store_and_keep_one_chain() {
    let world = World::new(ALLOW);
    thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| {
                let proxy = world.recording(&[]);
                (0..50).for_each(|id| {
                    assert_eq!(outcome(&proxy.client.ask(call(id, "a", json!({})))), "ran")
                });
                proxy.finish();
            });
        }
    });
    assert_eq!((world.records("decision").len(), world.records("result").len()), (1000, 1000));
}

/// Each round, eight gates race for one approval and then make calls, until each is killed.
#[test]
fn kills_at_random_moments_lose_no_record_and_spend_no_yes_twice() {
    const ROUNDS: u64 = 12;
    let world = World::new(MIXED);
    let mut rng = fastrand::Rng::with_seed(8);
    for round in 0..ROUNDS {
        let payment = call(0, "pay", json!({"round": round}));
        let asker = world.recording(&[]);
        world.json(&["approve", &text(&decision(&asker.client.ask(&payment))["approval"])]);
        let start = Barrier::new(8);
        thread::scope(|scope| {
            for worker in 0..8 {
                let lifetime =
                    Duration::from_micros(rng.u64(..if worker % 2 == 0 { 5_000 } else { 100_000 }));
                let (world, start, payment) = (&world, &start, &payment);
                scope.spawn(move || {
                    let proxy = world.recording(&[]);
                    proxy.client.ask(request(0, "ping", json!({})));
                    start.wait();
                    proxy.client.send(payment);
                    (1..300).for_each(|id| {
                        proxy.client.send(call(id, &format!("t{round}-{worker}-{id}"), json!({})))
                    });
                    thread::sleep(lifetime);
                    kill_process(Pid::from_child(&proxy.process), Signal::KILL).unwrap();
                    proxy.wait();
                });
            }
        });
        // Spends the yes if every racer died too early.
        asker.client.ask(&payment);
    }

    let allowed: Vec<String> = world
        .json(&["log", "--outcome", "allowed"])
        .iter()
        .map(|record| text(&record["tool"]))
        .collect();
    let seen: Vec<Value> =
        world.seen().into_iter().filter(|request| request["method"] == "tools/call").collect();
    assert!(seen.len() as u64 > ROUNDS, "the gates died before doing anything");
    let recorded: HashSet<&String> = allowed.iter().collect();
    assert!(seen.iter().all(|request| recorded.contains(&text(&request["params"]["name"]))));
    // A gate that dies between its commit and its write spends the yes on no run at all.
    assert_eq!(allowed.iter().filter(|tool| *tool == "pay").count() as u64, ROUNDS);
    for round in 0..ROUNDS {
        assert!(
            seen.iter().filter(|request| request["params"]["arguments"]["round"] == round).count()
                <= 1
        );
    }
    assert_eq!(world.json(&["audit", "verify"])[0]["ok"], true);
}

#[test]
fn one_approval_raced_by_eight_holding_processes_runs_exactly_once() {
    let world = World::new(&format!("{MIXED}[approvals]\nwait = '1h'"));
    let proxies: Vec<Proxy> = (0..8).map(|_| world.recording(&[])).collect();
    for proxy in &proxies {
        proxy.client.send(call(1, "pay", json!({})));
        proxy.client.ask(request(2, "ping", json!({})));
    }
    world.json(&["approve", &world.only_pending()]);
    world.json(&["deny", &world.only_pending()]);
    let ran = proxies.iter().filter(|proxy| outcome(&proxy.client.json()) == "ran").count();
    assert_eq!((ran, world.seen().iter().filter(|request| request["id"] == 1).count()), (1, 1));
}
