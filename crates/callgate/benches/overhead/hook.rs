//! Whole runs of `callgate hook`, with the starter policy and the ledger on, beside an empty process.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::proxy::{PEERS, callgate, check_ledger, compile_peers};
use crate::samples::{Samples, heading, row};

const MEASURED_CALLS: usize = 250;
/// Each call is two runs.
const CALLS_BETWEEN: usize = 5000;

pub fn report() -> io::Result<()> {
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    fs::create_dir_all(home.path().join("project/.git"))?;
    compile_peers()?;
    heading("hook", "empty process", "callgate");
    let mut numbers = 0..;
    measure("new store", home.path(), numbers.by_ref())?;
    numbers.by_ref().take(CALLS_BETWEEN).try_for_each(|it| call(home.path(), it).map(drop))?;
    measure("after 10,000 runs", home.path(), numbers)?;
    check_ledger(callgate(home.path()), 2 * MEASURED_CALLS + CALLS_BETWEEN)
}

fn measure(label: &str, home: &Path, numbers: impl Iterator<Item = usize>) -> io::Result<()> {
    let [mut floor, mut before, mut after] = [(); 3].map(|()| Samples::default());
    for number in numbers.take(MEASURED_CALLS) {
        floor.push(timed(Command::new(PEERS).env_clear(), "")?);
        let [first, second] = call(home, number)?;
        before.push(first);
        after.push(second);
    }
    let floor = floor.micros(50) / 1e3;
    row(&format!("before a tool, {label}"), floor, before.micros(50) / 1e3, "ms");
    row(&format!("after a tool, {label}"), floor, after.micros(50) / 1e3, "ms");
    Ok(())
}

fn call(home: &Path, number: usize) -> io::Result<[Duration; 2]> {
    let run = |event: &str| {
        // Each call differs, or the starter's breaker would pause the session.
        let payload = json!({
            "hook_event_name": event, "tool_name": "Bash", "tool_use_id": format!("t{number}"),
            "tool_input": {"command": format!("cargo test case_{number} 2>&1 | tail -20")},
            "tool_response": {"stdout": "test result: ok", "stderr": ""},
            "cwd": home.join("project"),
        });
        timed(callgate(home).args(["hook", "claude-code"]), &payload.to_string())
    };
    Ok([run("PreToolUse")?, run("PostToolUse")?])
}

/// From its start to its end. A hook that lets a call pass prints nothing.
fn timed(command: &mut Command, input: &str) -> io::Result<Duration> {
    let started = Instant::now();
    let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    process.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?.write_all(input.as_bytes())?;
    let output = process.wait_with_output()?;
    let elapsed = started.elapsed();
    if output.stdout.is_empty() {
        Ok(elapsed)
    } else {
        Err(io::Error::other(String::from_utf8_lossy(&output.stdout).into_owned()))
    }
}
