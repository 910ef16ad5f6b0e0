//! A store with checkpoints and an index meets a full disk or is damaged, and a hook panics.

use std::fs;

use callgate_store::{Location, Person, Store};

use crate::support::hook::{AGENTS, ToolUse, feed, hook_name, verdict};
use crate::support::*;

/// Adds more than a block of the index, and two subtrees.
fn fill(world: &World) {
    let (store, by) =
        (Store::new(Location::File(world.path("gate/store.db"))), Person::named("lead"));
    let toggled = store.write("local", |store| {
        (0..260).try_for_each(|_| {
            store.pause(Some("x"), &by, None).and(store.resume(Some("x"), &by)).map(drop)
        })
    });
    toggled.unwrap();
    store.close();
}

fn rows(world: &World, table: &str) -> i64 {
    world
        .database()
        .query_row(&format!("SELECT count(*) FROM {table}"), [], |it| it.get(0))
        .unwrap()
}

/// Whether a call of this tool ran, and how its gate ended.
fn attempt(command: std::process::Command, tool: &str) -> (bool, Ran) {
    let proxy = Proxy::start(command);
    proxy.client.send(call(1, tool, json!({})));
    (proxy.client.next().is_some_and(|reply| outcome(&parse(reply)) == "ran"), proxy.finish())
}

fn proxy(world: &World) -> std::process::Command {
    world.command(&["run", "--", "sh", "-c", RECORDING_SERVER])
}

#[test]
fn a_disk_that_fills_while_the_ledger_is_signed_and_indexed_raises_no_alarm() {
    let (world, mut ran) = (World::new(ALLOW), Vec::new());
    assert!(attempt(proxy(&world), "first").0);
    fill(&world);
    // In blocks of 512 bytes. The log fills at ever later writes, and the main file cannot grow at all.
    let caps = [0, 8, 64, 72, 80, 96, 112, 128, 160, 200, 256, 400];
    for cap in caps {
        let (limit, tool) = ([&*format!("-f {cap}")], format!("t{cap}"));
        ran.extend(attempt(world.capped(&proxy(&world), &limit), &tool).0.then_some(tool));
        for command in [&["log", "--tool", "first"][..], &["audit", "checkpoint"]] {
            let ended = Ran::from(world.capped(&world.command(command), &limit).output().unwrap());
            assert!(!ended.err.contains("panicked"), "{ended:?}");
        }
    }
    assert!((1..caps.len()).contains(&ran.len()), "{ran:?}");
    assert!(attempt(proxy(&world), "last").0);
    assert_eq!(world.column("decision", "tool"), format!("first {} last", ran.join(" ")));
    assert_eq!(world.seen().len(), ran.len() + 2);
    assert_eq!(world.json(&["log", "--tool", "first", "--outcome", "allowed"]).len(), 1);
    assert_eq!((rows(&world, "summaries"), rows(&world, "evidence WHERE alarm IS NULL")), (1, 1));
}

#[test]
fn whichever_page_is_damaged_a_call_is_refused_or_recorded_and_no_changed_ledger_verifies() {
    const PAGE: usize = 4096;
    let world = World::new(&format!("{ALLOW}limit = [{{ max = 9, per = '1h' }}]"));
    fill(&world);
    assert!(attempt(proxy(&world), "first").0);
    world.json(&["log", "--tool", "first"]);
    let export = world.run(&["audit", "export"]).out;
    assert_eq!((rows(&world, "summaries"), rows(&world, "subtrees") > 1), (1, true));
    let whole = fs::read(world.path("gate/store.db")).unwrap();
    let kept = fs::read_dir(world.path("gate/checkpoints")).unwrap().flatten().map(|it| it.path());
    let kept: Vec<_> = kept.map(|path| (fs::read(&path).unwrap(), path)).collect();

    let stride = if std::env::var_os("DAMAGE_EVERY_PAGE").is_some() { 1 } else { 7 };
    let (mut rng, mut counts) = (fastrand::Rng::with_seed(9), [0; 3]);
    for page in (0..whole.len() / PAGE).step_by(stride) {
        let mut damaged = whole.clone();
        // A page keeps its structure at the start and its rows at the end.
        let part = if page % 2 == 0 { 0..PAGE } else { PAGE - 64..PAGE };
        rng.fill(&mut damaged[page * PAGE..][part]);
        Store::files(&world.path("gate/store.db")).iter().for_each(|it| drop(fs::remove_file(it)));
        world.write("gate/store.db", damaged);
        kept.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());

        let (before, tool) = (world.seen().len(), format!("page-{page}"));
        let (has_run, ended) = attempt(proxy(&world), &tool);
        assert!(
            matches!(ended.code, 0 | 2) && !ended.err.contains("panicked"),
            "{page}: {ended:?}"
        );
        assert_eq!(world.seen().len() - before, usize::from(has_run), "{page}");
        assert!(!has_run || world.store_holds(&format!(r#""tool":"{tool}""#)), "{page}");
        let verified = world.run(&["audit", "verify"]);
        assert!(matches!(verified.code, 0..=2), "{page}: {verified:?}");
        assert!(verified.code != 0 || world.run(&["audit", "export"]).out.starts_with(&export));
        counts[usize::from(has_run) + usize::from(has_run && verified.code == 0)] += 1;
    }
    println!("refused, ran and found damaged, ran unharmed: {counts:?}");
    assert!(!counts.contains(&0), "{counts:?}");
}

#[test]
fn a_hook_that_panics_gives_the_deny_form() {
    let world = World::new(ALLOW);
    for agent in AGENTS.into_iter().filter(|agent| *agent != "vscode") {
        assert_eq!(world.hook_verdict(&ToolUse::shell(agent, "ls")), "pass");
        // No thread can have such a stack, and failing to start one is a panic.
        let mut command = world.command(&["hook", hook_name(agent)]);
        command.env("RUST_MIN_STACK", (1_u64 << 60).to_string());
        let ran = feed(command, "");
        assert_eq!((ran.code, verdict(agent, &ran.out)), (0, "deny".to_owned()));
        assert_says(&ran.out, &["a fault of its own"]);
    }
}
