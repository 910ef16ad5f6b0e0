//! No child outlives the gate.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

/// A launcher script whose server ignores both the end of its input and SIGTERM.
const STUBBORN: &str = r#"trap '' TERM; sleep 600 & echo "{\"jsonrpc\":\"2.0\",\"method\":\"pids\",\"params\":[$$,$!]}"; wait"#;

fn is_alive(pid: &Value) -> bool {
    let state = std::process::Command::new("ps")
        .args(["-o", "stat=", "-p", &pid.to_string()])
        .output()
        .unwrap()
        .stdout;
    state.trim_ascii().first().is_some_and(|&state| state != b'Z')
}

fn ends_its_family(end: impl FnOnce(&mut Proxy)) -> i32 {
    let world = World::new(ALLOW);
    let mut proxy = Proxy::start(world.command(&["run", "--", "sh", "-c", STUBBORN]));
    let pids = proxy.client.json()["params"].as_array().unwrap().clone();
    assert!(pids.iter().all(is_alive));
    end(&mut proxy);
    eventually(|| (!pids.iter().any(is_alive)).then_some(()));
    proxy.wait().code
}

#[test]
fn when_the_client_closes() {
    assert_eq!(ends_its_family(|proxy| proxy.client.close()), 0);
}

#[test]
fn when_the_gate_is_asked_to_stop() {
    assert_eq!(
        ends_its_family(
            |proxy| kill_process(Pid::from_child(&proxy.process), Signal::TERM).unwrap()
        ),
        143
    );
}

#[test]
fn when_the_gate_is_killed() {
    assert_eq!(ends_its_family(|proxy| proxy.process.kill().unwrap()), -1);
}

#[test]
fn the_servers_exit_code_and_stderr_are_passed_on() {
    let world = World::new(ALLOW);
    let ran = Proxy::start(world.command(&[
        "run",
        "--",
        "sh",
        "-c",
        "sleep 600 & echo \"$0\" >&2; exit 3",
        "two words",
    ]))
    .wait();
    assert_eq!((ran.code, ran.err.as_str()), (3, "two words"));
}

#[test]
fn piped_requests_are_answered_after_the_input_ends() {
    let world = World::new(ALLOW);
    let proxy = world.recording(&[]);
    (0..20).for_each(|id| proxy.client.send(call(id, "a", json!({}))));
    assert_eq!(
        proxy.finish().out.lines().filter(|line| outcome(&parse(line)) == "ran").count(),
        20
    );
    assert_eq!(world.records("result").len(), 20);
}

#[test]
fn a_missing_server_is_named() {
    let ran = World::bare().run(&["run", "--", "no-such-server"]);
    assert_eq!(ran.code, 2);
    assert_says(&ran.err, &["`no-such-server`", "full path"]);
}
