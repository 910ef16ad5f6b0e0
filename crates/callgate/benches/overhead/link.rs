//! A client's end of a proxy on standard input and output.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::payload::Payload;
use crate::peers;
use crate::program::{PEERS, callgate};

/// Proxies that one process starts share a session, so calls are numbered across all of them.
static NEXT_CALL: AtomicUsize = AtomicUsize::new(1);

pub struct Link {
    pub process: Child,
    pub calls: usize,
    replies: BufReader<ChildStdout>,
    reply: Vec<u8>,
}

/// To this and to `gate`, one more argument names the file of a large result.
pub fn relay() -> Command {
    let mut command = Command::new(PEERS);
    command.env_clear().arg(peers::RELAY);
    command
}

pub fn gate(home: &Path) -> Command {
    let mut command = callgate(home);
    command.args(["run", "--server", "bench", "--", PEERS, peers::SERVER]);
    command
}

/// From starting a proxy to the reply to its first call.
pub fn first_reply(command: &mut Command) -> io::Result<Duration> {
    let (payload, started) = (Payload::small(), Instant::now());
    let mut link = Link::start(command)?;
    link.call(&payload)?;
    let elapsed = started.elapsed();
    link.stop().map(|_| elapsed)
}

impl Link {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = process.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let replies = BufReader::with_capacity(1 << 16, output);
        Ok(Self { process, calls: 0, replies, reply: Vec::new() })
    }

    /// A relay and a gate, each before a server of its own.
    pub fn pair(home: &Path, result: Option<&Path>) -> io::Result<[Self; 2]> {
        Ok([Self::start(relay().args(result))?, Self::start(gate(home).args(result))?])
    }

    pub fn call(&mut self, payload: &Payload) -> io::Result<Duration> {
        self.calls += 1;
        let request = payload.line(NEXT_CALL.fetch_add(1, Ordering::Relaxed));
        let started = Instant::now();
        let reply = self.exchange(&request)?;
        let elapsed = started.elapsed();
        let head = String::from_utf8_lossy(reply.get(..500).unwrap_or(reply));
        if head.contains(r#""done""#) && reply.len() >= payload.least_reply {
            Ok(elapsed)
        } else {
            Err(io::Error::other(format!("the call did not run: {head}")))
        }
    }

    fn exchange(&mut self, lines: &str) -> io::Result<&[u8]> {
        self.process
            .stdin
            .as_ref()
            .ok_or(io::ErrorKind::BrokenPipe)?
            .write_all(lines.as_bytes())?;
        self.reply.clear();
        self.replies.read_until(b'\n', &mut self.reply)?;
        Ok(&self.reply)
    }

    /// Returns how many calls were made.
    pub fn stop(mut self) -> io::Result<usize> {
        self.process.wait().map(|_| self.calls)
    }
}

/// Returns how many calls the gate of a pair was given.
pub fn stop([relay, gate]: [Link; 2]) -> io::Result<usize> {
    relay.stop().and(gate.stop())
}
