//! Round trips, start-up and memory of `callgate run`, with the starter policy and the ledger on.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use crate::peers;
use crate::samples::{Samples, heading, row};

pub const PEERS: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/peers");
const TURNS: usize = 20;
const CALLS_A_TURN: usize = 1000;
const STARTS: usize = 100;

struct Link {
    process: Child,
    replies: BufReader<ChildStdout>,
    calls: usize,
}

pub fn report() -> io::Result<()> {
    // The build folder is on a real disk, where the system's temporary folder may not be.
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    fs::create_dir_all(home.path().join("project/.git"))?;
    compile_peers()?;
    let (mut relay, mut gate) =
        (Link::start(relay_command())?, Link::start(gate_command(home.path()))?);
    heading("stdio proxy", "byte relay", "callgate");

    let (mut floor, mut measured) = in_turns(&mut relay, &mut gate, 200, CALLS_A_TURN)?;
    row("200 B call, p50", floor.micros(50), measured.micros(50), "µs");
    row("200 B call, p99", floor.micros(99), measured.micros(99), "µs");
    row("200 B call, mean", floor.mean_micros(), measured.mean_micros(), "µs");
    row(
        "resident memory after those calls",
        memory_mib(&relay.process, "VmRSS:"),
        memory_mib(&gate.process, "VmRSS:"),
        "MiB",
    );
    for (label, size, calls) in
        [("64 KiB call, p50", 64 << 10, 50), ("4 MiB call, p50", 4 << 20, 2)]
    {
        let (mut floor, mut measured) = in_turns(&mut relay, &mut gate, size, calls)?;
        row(label, floor.micros(50), measured.micros(50), "µs");
    }
    let calls = gate.calls + STARTS;
    relay.stop()?;
    gate.stop()?;

    let (mut floor, mut measured) = (Samples::default(), Samples::default());
    for number in 0..STARTS {
        floor.push(first_reply(relay_command(), number)?);
        measured.push(first_reply(gate_command(home.path()), number)?);
    }
    row("start to first reply, p50", floor.micros(50) / 1e3, measured.micros(50) / 1e3, "ms");
    check_ledger(callgate(home.path()), calls)
}

fn in_turns(
    relay: &mut Link,
    gate: &mut Link,
    size: usize,
    calls: usize,
) -> io::Result<(Samples, Samples)> {
    let (mut floor, mut measured) = (Samples::default(), Samples::default());
    for _ in 0..TURNS {
        for (link, samples) in [(&mut *relay, &mut floor), (&mut *gate, &mut measured)] {
            for _ in 0..calls {
                samples.push(link.call(size)?);
            }
        }
    }
    Ok((floor, measured))
}

fn first_reply(command: Command, number: usize) -> io::Result<Duration> {
    let started = Instant::now();
    let mut link = Link::start(command)?;
    link.calls = number;
    link.call(200)?;
    let elapsed = started.elapsed();
    link.stop().map(|()| elapsed)
}

/// A figure counts only if every call and result was recorded.
pub fn check_ledger(mut callgate: Command, calls: usize) -> io::Result<()> {
    let verdict = callgate.args(["audit", "verify", "--json"]).output()?;
    let records = serde_json::from_slice::<serde_json::Value>(&verdict.stdout)?
        .get("records")
        .and_then(serde_json::Value::as_u64);
    if !verdict.status.success() || records < Some(2 * calls as u64) {
        return Err(io::Error::other(format!("{calls} calls left {records:?} verified records")));
    }
    println!("  The ledger verifies, with a decision and a result for each of {calls} calls.\n");
    Ok(())
}

/// `field` is a label in the process's status file.
pub fn memory_mib(process: &Child, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap_or_default();
    let kib = status.lines().find_map(|line| {
        line.strip_prefix(field)?.trim_end_matches("kB").trim().parse::<f64>().ok()
    });
    kib.unwrap_or(f64::NAN) / 1024.0
}

pub fn compile_peers() -> io::Result<()> {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/overhead/peers.rs");
    let status =
        Command::new("rustc").args(["-O", "--edition=2024", source, "-o", PEERS]).status()?;
    status.success().then_some(()).ok_or_else(|| io::Error::other("the peers do not compile"))
}

fn relay_command() -> Command {
    let mut command = Command::new(PEERS);
    command.env_clear().arg(peers::RELAY);
    command
}

fn gate_command(home: &Path) -> Command {
    let mut command = callgate(home);
    command.args(["run", "--server", "bench", "--", PEERS, peers::SERVER]);
    command
}

pub fn callgate(home: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_callgate"));
    command
        .env_clear()
        .env("HOME", home)
        .env("CALLGATE_HOME", home.join("gate"))
        .current_dir(home.join("project"));
    command
}

impl Link {
    fn start(mut command: Command) -> io::Result<Self> {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let replies = BufReader::new(process.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        Ok(Self { process, replies, calls: 0 })
    }

    fn call(&mut self, size: usize) -> io::Result<Duration> {
        self.calls += 1;
        // Each call differs, or the starter's breaker would pause the session.
        let head = format!(
            r#"{{"jsonrpc":"2.0","id":{0},"method":"tools/call","params":{{"name":"echo","arguments":{{"text":"{0} "#,
            self.calls
        );
        let tail = "\"}}}\n";
        let mut text = "the quick brown fox jumps over it ".repeat(size / 32);
        text.truncate(size - head.len() - tail.len());
        let (request, mut reply) = ([&head, &text, tail].concat(), String::with_capacity(256));

        let started = Instant::now();
        self.process
            .stdin
            .as_ref()
            .ok_or(io::ErrorKind::BrokenPipe)?
            .write_all(request.as_bytes())?;
        self.replies.read_line(&mut reply)?;
        let elapsed = started.elapsed();
        if reply.contains(r#""done""#) {
            Ok(elapsed)
        } else {
            Err(io::Error::other(format!("the call did not run: {reply}")))
        }
    }

    fn stop(mut self) -> io::Result<()> {
        self.process.wait().map(drop)
    }
}
