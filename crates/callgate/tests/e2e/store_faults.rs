//! A call that cannot be recorded does not run.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use crate::support::*;

fn attempt(proxy: &Proxy) -> Value {
    proxy.client.ask(call(1, "echo", json!({})))
}

#[track_caller]
fn assert_refused(proxy: &Proxy, cause: &[&str]) {
    let reply = attempt(proxy);
    assert_eq!(outcome(&reply), "denied");
    assert_says(&words(&reply), cause);
}

#[test]
fn a_locked_store_refuses_until_it_is_released() {
    let world = World::new(ALLOW);
    let proxy = world.recording(&[]);
    assert_eq!(outcome(&attempt(&proxy)), "ran");

    let queue = File::open(world.path("gate/store.db-lock")).unwrap();
    queue.lock().unwrap();
    assert_refused(&proxy, &["locked"]);
    drop(queue);
    eventually(|| (outcome(&attempt(&proxy)) == "ran").then_some(()));

    let shell = world.database();
    shell.execute_batch("BEGIN EXCLUSIVE").unwrap();
    assert_refused(&proxy, &["locked"]);
    drop(shell);
    assert_eq!(outcome(&attempt(&proxy)), "ran");
    proxy.finish();
    assert_eq!(
        (world.seen().len(), world.records("decision").len(), world.records("result").len()),
        (3, 3, 3)
    );
}

#[test]
fn a_read_only_home_refuses_until_it_is_mended() {
    let world = World::new(ALLOW);
    let chmod = |name: &str, mode| {
        fs::set_permissions(world.path(name), Permissions::from_mode(mode)).unwrap()
    };
    // Permissions do not bind root, and another user may be unable to reach the build folder.
    fs::copy(CALLGATE, world.path("callgate")).unwrap();
    let mut command = world.program("sh");
    command.args([
        "-c",
        r#"until "$0" --version >/dev/null 2>&1; do sleep 0.1; done; exec "$0" run -- sh -c "$1""#,
    ]);
    command.arg(world.path("callgate")).arg(RECORDING_SERVER);
    if rustix::process::geteuid().is_root() {
        command.uid(65534).gid(65534);
    }
    chmod("", 0o777);
    chmod("gate", 0o555);
    let proxy = Proxy::start(command);
    assert_refused(&proxy, &["Permission denied", "writable"]);
    assert!(world.seen().is_empty());
    chmod("gate", 0o777);
    assert_eq!(outcome(&attempt(&proxy)), "ran");
}

/// Fills a small tmpfs where the system allows one, and otherwise meets a file size limit.
#[test]
fn a_full_disk_refuses_and_every_call_that_ran_has_a_record() {
    let world = World::bare();
    fs::create_dir(world.path("gate")).unwrap();
    let mount = r#"mount -t tmpfs -o size=400k tmpfs "$CALLGATE_HOME""#;
    let can_mount = world
        .program("unshare")
        .args(["-rm", "sh", "-c", mount])
        .output()
        .is_ok_and(|output| output.status.success());
    let (prefix, limit): (&[&str], _) =
        if can_mount { (&["unshare", "-rm"], mount) } else { (&[], "ulimit -f 800") };
    let script =
        format!(r#"({limit}; "$0" run -- sh -c "$1"); cp -r "$CALLGATE_HOME" "$HOME/copy""#);
    let mut command = world.program("env");
    command.args(prefix).args(["sh", "-c", &script, CALLGATE, RECORDING_SERVER]);

    let proxy = Proxy::start(command);
    let ran = (0..2000).take_while(|_| outcome(&attempt(&proxy)) == "ran").count();
    let refusal =
        (0..20).map(|_| attempt(&proxy)).find(|reply| outcome(reply) == "denied").unwrap();
    assert_says(&words(&refusal), &["disk", "full"]);
    proxy.finish();
    let copy = world.path("copy/store.db");
    let recorded = world.json(&["log", "--outcome", "allowed", "--store", copy.to_str().unwrap()]);
    assert!(
        ran > 0 && recorded.len() >= world.seen().len(),
        "{ran} ran, {} recorded",
        recorded.len()
    );
}

#[test]
fn a_store_deleted_under_a_running_gate_is_made_anew() {
    let world = World::bare();
    let proxy = world.recording(&[]);
    attempt(&proxy);
    fs::remove_dir_all(world.path("gate")).unwrap();
    attempt(&proxy);
    assert_eq!((world.records("decision").len(), world.records("policy").len()), (1, 1));

    let other = world.recording(&[]);
    attempt(&other);
    fs::remove_file(world.path("gate/store.db")).unwrap();
    assert_eq!([outcome(&attempt(&proxy)), outcome(&attempt(&other))], ["ran", "ran"]);
    assert_eq!(world.records("decision").len(), 2);
    assert_says(&other.finish().err, &["deleted or replaced"]);
}

#[test]
fn a_newer_format_is_refused_by_running_and_new_processes() {
    let world = World::new(ALLOW);
    let proxy = world.recording(&[]);
    attempt(&proxy);
    world.database().pragma_update(None, "user_version", 999).unwrap();
    assert_refused(&proxy, &["format 999", "upgrade Callgate"]);
    for command in [&["run", "--", "true"][..], &["log"], &["audit", "verify"]] {
        let ran = world.run(command);
        assert_eq!(ran.code, 2);
        assert_says(&ran.err, &["format 999"]);
    }
}

#[test]
fn other_files_are_never_taken_for_the_store() {
    let world = World::new(ALLOW);
    world.database().execute_batch("CREATE TABLE recipes (name)").unwrap();
    assert_says(&world.run(&["run", "--", "true"]).err, &["another program's database"]);
    let notes = "notes, not a database\n".repeat(50);
    world.write("gate/store.db", &notes);
    assert_refused(&world.recording(&[]), &["damaged"]);
    assert_eq!(fs::read_to_string(world.path("gate/store.db")).unwrap(), notes);
}

#[test]
fn the_home_is_private() {
    let world = World::bare();
    attempt(&world.recording(&[]));
    let mode = |name| fs::metadata(world.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(
        ["gate", "gate/key", "gate/store.db", "gate/store.db-wal"].map(mode),
        [0o700, 0o600, 0o600, 0o600]
    );
}
