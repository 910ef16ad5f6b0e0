//! `callgate serve` with keys, the starter policy, the ledger and its log on, beside a bare TCP relay.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::peers;
use crate::program::{PEERS, callgate, check_ledger, memory_mib, scratch_home};
use crate::rules;
use crate::samples::in_turns;
use crate::table::{Target, heading, judged_row, row};

const TURNS: usize = 20;
const CALLS_A_TURN: usize = 500;
const CONNECTIONS: usize = 64;
const LOAD_FOR: Duration = Duration::from_secs(5);
const HELD: usize = 1000;
const TARGET: Target = Target::Ratio { must: 4.0, goal: 2.5 };
const POLICY: &str = r#"approvals = { wait = "2m" }
limit = [{ tool = "counted", max = 1000000000, per = "1h" }]

[[rule]]
decision = "ask"
tool = "pay"
"#;

/// A process that listens. It is ended when this is dropped.
pub struct Listening {
    pub process: Child,
    pub address: String,
}

struct Bench {
    relay: Listening,
    gateway: Listening,
    _server: Listening,
    key: String,
    store: Option<String>,
    home: tempfile::TempDir,
}

struct Client {
    socket: BufReader<TcpStream>,
    head: String,
    tool: &'static str,
    calls: usize,
}

pub fn report() -> io::Result<()> {
    let mut bench = Bench::start(None)?;
    heading("gateway on SQLite", "TCP relay", "callgate");
    let mut calls = 0;
    for server in ["local", "remote"] {
        let clients = [
            bench.client(&bench.relay, server, "echo", 0)?,
            bench.client(&bench.gateway, server, "echo", 0)?,
        ];
        let [mut floor, mut measured] = in_turns(clients, TURNS, CALLS_A_TURN, Client::call)?;
        let label = format!("200 B call to a {server} server, p50");
        judged_row(&label, floor.micros(50), measured.micros(50), "µs", Some(TARGET));
        row(
            &format!("200 B call to a {server} server, p99"),
            floor.micros(99),
            measured.micros(99),
            "µs",
        );
        calls += TURNS * CALLS_A_TURN;
    }
    bench.finish(calls)
}

pub fn report_team(store: &str) -> io::Result<()> {
    let mut bench = Bench::start(Some(store))?;
    heading(&format!("gateway on PostgreSQL, {CONNECTIONS} connections"), "TCP relay", "callgate");
    let (floor, mut calls) = (bench.load(&bench.relay, "local", "echo")?.1, 0);
    for (label, server, tool) in [
        ("calls a second, local server", "local", "echo"),
        ("calls a second, remote server", "remote", "echo"),
        ("calls a second, under a limit", "local", "counted"),
    ] {
        let (made, rate) = bench.load(&bench.gateway, server, tool)?;
        row(label, floor, rate, "");
        calls += made;
    }
    let before = memory_mib(&bench.gateway.process, "VmRSS:");
    let mut held = Vec::new();
    for number in 0..HELD {
        held.push(bench.client(&bench.gateway, "local", "pay", number)?);
        held.last_mut().map(Client::send).transpose()?;
    }
    let deadline = Instant::now() + Duration::from_secs(60);
    while bench.json(&["approvals"])?.len() < HELD {
        (Instant::now() < deadline)
            .then_some(())
            .ok_or_else(|| io::Error::other("the calls were not all held"))?;
        thread::sleep(Duration::from_millis(200));
    }
    // By then each has become a stream.
    thread::sleep(Duration::from_secs(4));
    let peak = memory_mib(&bench.gateway.process, "VmHWM:");
    println!(
        "  Resident memory is {before:.1} MiB after that load, and peaks at {peak:.1} MiB with {HELD} calls held."
    );

    let pending = bench.json(&["approvals"])?;
    let first = pending.iter().find(|it| it.get("session").is_some_and(|it| it == "bench/pay-0"));
    bench.json(&[
        "approve",
        first.and_then(|it| it.get("id")?.as_str()).unwrap_or_default(),
        "--by",
        "dana",
    ])?;
    let lines = held.first_mut().into_iter().flat_map(|client| (&mut client.socket).lines());
    let reply = lines.map_while(Result::ok).find(|line| line.starts_with("data: "));
    reply
        .filter(|it| it.contains(r#""done""#))
        .ok_or_else(|| io::Error::other("an approved call did not run"))?;
    drop(held);
    bench.finish(calls)
}

impl Bench {
    fn start(store: Option<&str>) -> io::Result<Self> {
        let home = scratch_home(&rules::policy(rules::USUAL, POLICY))?;
        let path = |name| home.path().join(name);
        #[cfg(unix)]
        {
            use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
            let maximum = getrlimit(Resource::Nofile).maximum;
            setrlimit(
                Resource::Nofile,
                Rlimit { current: maximum.or(Some(4096)).min(Some(4096)), maximum },
            )?;
        }
        let server = peer(&[peers::HTTP_SERVER])?;
        let settings = format!(
            "server.local.command = ['{PEERS}', '{}']\nserver.remote.url = 'http://{}/'",
            peers::SERVER,
            server.address
        );
        fs::write(path("project/gateway.toml"), settings)?;
        let key = command(home.path(), store)
            .args(["key", "create", "--agent", "bench"])
            .output()?
            .stdout;

        let mut serve = command(home.path(), store);
        serve
            .args(["serve", "--config", "gateway.toml", "--listen", "127.0.0.1:0"])
            .stderr(File::create(path("log"))?);
        let mut gateway = Listening { process: serve.spawn()?, address: String::new() };
        while gateway.address.is_empty() {
            thread::sleep(Duration::from_millis(20));
            let log = fs::read_to_string(path("log"))?;
            gateway.process.try_wait()?.map_or(Ok(()), |_| Err(io::Error::other(log.clone())))?;
            let address = |line| {
                Some(serde_json::from_str::<Value>(line).ok()?.get("address")?.as_str()?.to_owned())
            };
            gateway.address = log.lines().find_map(address).unwrap_or_default();
        }
        let (relay, key) = (
            peer(&[peers::TCP_RELAY, &server.address])?,
            String::from_utf8_lossy(&key).trim().to_owned(),
        );
        Ok(Self { relay, gateway, _server: server, key, store: store.map(str::to_owned), home })
    }

    /// Each has a session of its own.
    fn client(
        &self,
        to: &Listening,
        server: &str,
        tool: &'static str,
        number: usize,
    ) -> io::Result<Client> {
        let socket = TcpStream::connect(&to.address)?;
        socket.set_nodelay(true)?;
        let head = format!(
            "POST /mcp/{server} HTTP/1.1\r\nhost: {}\r\nauthorization: Bearer {}\r\ncallgate-session: {tool}-{number}\r\n\
             content-type: application/json\r\naccept: application/json, text/event-stream\r\n\
             mcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\nmcp-name: {tool}\r\n",
            to.address, self.key
        );
        Ok(Client { socket: BufReader::new(socket), head, tool, calls: 0 })
    }

    /// Returns how many calls were made, and how many a second.
    fn load(&self, to: &Listening, server: &str, tool: &'static str) -> io::Result<(usize, f64)> {
        let clients = (0..CONNECTIONS).map(|number| self.client(to, server, tool, number));
        let (clients, started) = (clients.collect::<io::Result<Vec<_>>>()?, Instant::now());
        let work = move |mut client: Client| {
            while started.elapsed() < LOAD_FOR {
                client.call()?;
            }
            Ok(client.calls)
        };
        let threads: Vec<_> =
            clients.into_iter().map(|client| thread::spawn(move || work(client))).collect();
        let counts = threads
            .into_iter()
            .map(|it| it.join().unwrap_or_else(|_| Err(io::Error::other("a client panicked"))));
        let calls = counts.sum::<io::Result<usize>>()?;
        Ok((calls, calls as f64 / started.elapsed().as_secs_f64()))
    }

    fn json(&self, arguments: &[&str]) -> io::Result<Vec<Value>> {
        let output = command(self.home.path(), self.store.as_deref())
            .args(arguments)
            .arg("--json")
            .output()?;
        output.stdout.lines().map(|line| Ok(serde_json::from_str(&line?)?)).collect()
    }

    fn finish(&mut self, calls: usize) -> io::Result<()> {
        // The last results follow within some milliseconds.
        thread::sleep(Duration::from_millis(300));
        check_ledger(command(self.home.path(), self.store.as_deref()), calls)
    }
}

impl Client {
    fn send(&mut self) -> io::Result<Instant> {
        self.calls += 1;
        // Each call differs, or the starter's breaker would pause the session.
        let (id, tool) = (self.calls, self.tool);
        let body = format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"{tool}","arguments":{{"text":"{id:06} the quick brown fox jumps over"}},"_meta":{{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}}}}"#
        );
        let request = format!("{}content-length: {}\r\n\r\n{body}", self.head, body.len());
        let started = Instant::now();
        self.socket.get_mut().write_all(request.as_bytes()).map(|()| started)
    }

    fn call(&mut self) -> io::Result<Duration> {
        let started = self.send()?;
        let reply = peers::read_http(&mut self.socket)?;
        let (elapsed, reply) = (started.elapsed(), String::from_utf8_lossy(&reply));
        reply
            .contains(r#""done""#)
            .then_some(elapsed)
            .ok_or_else(|| io::Error::other(format!("the call did not run: {reply}")))
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn command(home: &Path, store: Option<&str>) -> Command {
    let mut command = callgate(home);
    command.envs(store.map(|url| ("CALLGATE_STORE", url)));
    command
}

fn peer(arguments: &[&str]) -> io::Result<Listening> {
    let mut process =
        Command::new(PEERS).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let address = process.stdout.take().and_then(|out| BufReader::new(out).lines().next());
    Ok(Listening { process, address: address.transpose()?.unwrap_or_default() })
}
