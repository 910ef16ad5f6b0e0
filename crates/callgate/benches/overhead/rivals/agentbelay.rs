//! `agentbelay`, a firewall in Python, as a stdio proxy and as a hook.
//!
//! It has the policy that `belay init` writes, and its audit log is on. It has no network code.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, io};

use serde_json::Value;

use super::{confined, installed, rows, run};
use crate::link::{self, Link};
use crate::payload::{Content, KIB, Payload};
use crate::program::{PEERS, callgate, memory_mib, scratch_home};
use crate::samples::in_turns;
use crate::table::heading;
use crate::{hook, peers};

const NAME: &str = "agentbelay";
const PACKAGES: [&str; 3] = ["agentbelay==0.1.0", "llm-agentspec==0.3.0", "PyYAML==6.0.5"];
const TURNS: usize = 10;

/// Returns how many calls the gate in `home` was given.
pub fn measure(home: &Path) -> io::Result<usize> {
    let folder = installed(NAME, &PACKAGES, |folder| {
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(folder))?;
        run(Command::new(folder.join("bin/pip"))
            .args(["install", "--only-binary", ":all:"])
            .args(PACKAGES))
    })?;
    let their_home = scratch_home("")?;
    let belay = || confined(folder.join("bin/belay"), their_home.path());
    run(belay().arg("init"))?;
    let mut proxy = belay();
    proxy
        .args(["mcp", "--name", "bench", "--approve", "deny", "--", PEERS, peers::SERVER])
        .stderr(Stdio::null());
    let mut commands = [link::relay(), link::gate(home), proxy];

    heading("beside agentbelay", "floor", "measured");
    let starts = in_turns(commands.each_mut(), TURNS, 1, |it| link::first_reply(it))?;
    rows("start to first reply", NAME, starts.map(|mut it| it.millis(50)), "ms");
    let calls = 2 * TURNS + round_trips(commands)?;
    let programs: [Option<&dyn Fn() -> Command>; 3] =
        [None, Some(&|| callgate(home)), Some(&belay)];
    let hooks = in_turns(programs, TURNS, 1, |program| match program {
        Some(program) => hook::call_of(*program).map(|[before, _]| before),
        None => hook::empty_process(),
    })?;
    rows("hook before a tool", NAME, hooks.map(|mut it| it.millis(50)), "ms");
    check_log(&their_home.path().join("project/.belay/audit"), calls).map(|()| calls)
}

fn round_trips(mut commands: [Command; 3]) -> io::Result<usize> {
    let [relay, ours, theirs] = commands.each_mut().map(Link::start);
    let mut links = [relay?, ours?, theirs?];
    let (small, large) = (Payload::small(), Payload::request(Content::Text, 64 * KIB));
    let mut calls = in_turns(links.each_mut(), TURNS, 200, |it| it.call(&small))?;
    rows("200 B call, p50", NAME, calls.each_mut().map(|it| it.micros(50)), "µs");
    rows("200 B call, p99", NAME, calls.each_mut().map(|it| it.micros(99)), "µs");
    rows(
        "resident memory",
        NAME,
        links.each_ref().map(|it| memory_mib(&it.process, "VmRSS:")),
        "MiB",
    );
    let calls = in_turns(links.each_mut(), TURNS, 10, |it| it.call(&large))?;
    rows("64 KiB call, p50", NAME, calls.map(|mut it| it.micros(50)), "µs");
    let [relay, ours, theirs] = links;
    theirs.stop().and(link::stop([relay, ours]))
}

fn check_log(folder: &Path, calls: usize) -> io::Result<()> {
    let files = fs::read_dir(folder)?.map(|entry| fs::read_to_string(entry?.path()));
    let log = files.collect::<io::Result<String>>()?;
    let records = log.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let [checks, results] = ["check", "result"].map(|event| {
        records.iter().filter(|it| it.get("event").is_some_and(|it| it == event)).count()
    });
    println!(
        "  The log of {NAME} holds {checks} decisions and {results} results of {calls} calls."
    );
    Ok(())
}
