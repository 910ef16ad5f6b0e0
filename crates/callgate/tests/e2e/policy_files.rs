//! Loading and reloading policy from disk.

use crate::support::*;

fn verdict(proxy: &Proxy, tool: &str) -> String {
    outcome(&proxy.client.ask(call(1, tool, json!({}))))
}

#[test]
fn edits_apply_from_the_next_call_and_are_recorded() {
    let world = World::bare();
    let proxy = world.recording(&[]);
    assert_eq!(verdict(&proxy, "a"), "ran");
    // Of equal length, and as fast as they can be written.
    for (policy, expected) in
        [("default = 'deny' ", "denied"), ("default = 'allow'", "ran")].repeat(5)
    {
        world.set_policy(policy);
        assert_eq!(verdict(&proxy, "a"), expected);
    }
    assert_eq!(world.records("policy").len(), 11);
    assert_eq!(world.column("policy", "policy"), world.column("decision", "policy"));
}

#[test]
fn after_a_broken_edit_running_and_new_gates_keep_the_last_good_version() {
    let world = World::new(MIXED);
    let running = world.recording(&[]);
    verdict(&running, "a");
    for broken in [
        "default = 'allow'\n[[rule",
        "",
        "default = 'allow'\n[[rule]]\ndecision = 'deny'\nwhen = 'argz.a'",
    ] {
        world.set_policy(broken);
        let fresh = world.recording(&[]);
        for proxy in [&running, &fresh] {
            assert_eq!([verdict(proxy, "wipe"), verdict(proxy, "a")], ["denied", "ran"]);
        }
        assert_says(&fresh.finish().err, &["last good version"]);
    }
    world.set_policy(ALLOW);
    assert_eq!(verdict(&running, "wipe"), "ran");
    assert_eq!(running.finish().err.matches("last good version").count(), 3);
}

#[test]
fn a_broken_include_does_not_hold_back_edits_to_other_files() {
    let world = World::new("include = 'team.toml'");
    world.write("gate/team.toml", MIXED);
    let proxy = world.recording(&[]);
    verdict(&proxy, "a");
    world.write("gate/team.toml", "nonsense");
    world.set_policy("include = 'team.toml'\n[[rule]]\ndecision = 'deny'\ntool = 'b'");
    assert_eq!(["a", "b", "wipe"].map(|tool| verdict(&proxy, tool)), ["ran", "denied", "denied"]);
}

#[test]
fn a_first_version_that_is_broken_closes_a_running_gate() {
    let world = World::bare();
    let proxy = world.recording(&[]);
    assert_eq!(verdict(&proxy, "a"), "ran");
    world.set_policy("defualt = 'deny'");
    assert_says(
        &words(&proxy.client.ask(call(1, "a", json!({})))),
        &["policy.toml:1", "`default`"],
    );
    assert_eq!(world.column("decision", "outcome"), "allowed denied");
}

#[test]
fn with_no_good_version_run_exits_2_and_starts_no_server() {
    let utf16: Vec<u8> =
        "\u{feff}default = 'deny'".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(Vec<u8>, &[&str]); 3] = [
        (
            "[[rule]]\ndecison = 'deny'".into(),
            &["policy.toml:2:1", "^^^^^^^", "did you mean `decision`?"],
        ),
        (utf16, &["save it as UTF-8"]),
        (format!("#{}", "x".repeat(4 << 20)).into(), &["4194305", "4 MiB"]),
    ];
    let world = World::bare();
    for (policy, message) in cases {
        world.set_policy(policy);
        let ran = world.run(&["run", "--", "touch", "started"]);
        assert_eq!(ran.code, 2);
        assert_says(&ran.err, message);
    }
    assert_eq!(world.run(&["run", "--policy", "absent.toml", "--", "touch", "started"]).code, 2);
    assert!(!world.path("project/started").exists());
    assert_eq!(
        world.run(&["run", "--policy", "builtin:starter", "--", "touch", "started"]).code,
        0
    );
    assert!(world.path("project/started").exists());
}

#[test]
fn a_policy_that_is_moved_away_stays_in_force() {
    let world = World::new(MIXED);
    let proxy = world.recording(&[]);
    verdict(&proxy, "a");
    std::fs::rename(world.path("gate/policy.toml"), world.path("gate/policy.toml~")).unwrap();
    assert_eq!([verdict(&proxy, "wipe"), verdict(&proxy, "a")], ["denied", "ran"]);
    assert_says(&proxy.finish().err, &["last good version"]);
}
