//! `callgate serve` with keys, the ledger and its log on, beside a bare TCP relay.

use std::fs::{self, File};
use std::process::Command;
use std::time::Duration;
use std::{io, thread};

use serde_json::Value;

use crate::http::{Client, Listening};
use crate::program::{PEERS, callgate, check_ledger, scratch_home};
use crate::samples::in_turns;
use crate::table::{Target, heading, judged_row, row};
use crate::{peers, rules};

const TURNS: usize = 20;
const CALLS_A_TURN: usize = 500;
const TARGET: Target = Target::Ratio { must: 4.0, goal: 2.5 };
const POLICY: &str = r#"approvals = { wait = "2m" }
limit = [{ tool = "counted", max = 1000000000, per = "1h" }]

[[rule]]
decision = "ask"
tool = "pay"
"#;

/// All that a gateway needs. It serves `server` as `remote`, and its stdio twin as `local`.
pub struct Site {
    pub server: Listening,
    key: String,
    store: Option<String>,
    home: tempfile::TempDir,
}

pub fn report() -> io::Result<()> {
    let site = Site::new(None)?;
    let (relay, gateway) = (Listening::relay_to(&site.server)?, site.serve()?);
    heading("gateway on SQLite", "TCP relay", "callgate");
    for server in ["local", "remote"] {
        let clients =
            [site.client(&relay, server, "echo", 0)?, site.client(&gateway, server, "echo", 0)?];
        let [mut floor, mut measured] = in_turns(clients, TURNS, CALLS_A_TURN, Client::call)?;
        let label = format!("200 B call to a {server} server");
        judged_row(
            &format!("{label}, p50"),
            floor.micros(50),
            measured.micros(50),
            "µs",
            Some(TARGET),
        );
        row(&format!("{label}, p99"), floor.micros(99), measured.micros(99), "µs");
    }
    site.check_ledger(2 * TURNS * CALLS_A_TURN)
}

/// A gateway writes its last results within some milliseconds.
pub fn await_results() {
    thread::sleep(Duration::from_millis(300));
}

impl Site {
    pub fn new(store: Option<&str>) -> io::Result<Self> {
        let home = scratch_home(&rules::policy(rules::USUAL, POLICY))?;
        let server = Listening::peer(&[peers::HTTP_SERVER])?;
        let settings = format!(
            "server.local.command = ['{PEERS}', '{}']\nserver.remote.url = 'http://{}/'",
            peers::SERVER,
            server.address
        );
        fs::write(home.path().join("project/gateway.toml"), settings)?;
        let mut site = Self { server, key: String::new(), store: store.map(str::to_owned), home };
        let key = site.command().args(["key", "create", "--agent", "bench"]).output()?.stdout;
        site.key = String::from_utf8_lossy(&key).trim().to_owned();
        Ok(site)
    }

    pub fn serve(&self) -> io::Result<Listening> {
        let (mut serve, log) = (self.command(), self.home.path().join("log"));
        serve
            .args(["serve", "--config", "gateway.toml", "--listen", "127.0.0.1:0"])
            .stderr(File::create(&log)?);
        let mut gateway = Listening { process: serve.spawn()?, address: String::new() };
        while gateway.address.is_empty() {
            thread::sleep(Duration::from_millis(1));
            let log = fs::read_to_string(&log)?;
            gateway.process.try_wait()?.map_or(Ok(()), |_| Err(io::Error::other(log.clone())))?;
            let address = |line| {
                Some(serde_json::from_str::<Value>(line).ok()?.get("address")?.as_str()?.to_owned())
            };
            gateway.address = log.lines().find_map(address).unwrap_or_default();
        }
        Ok(gateway)
    }

    /// Each has a session of its own.
    pub fn client(
        &self,
        to: &Listening,
        server: &str,
        tool: &'static str,
        number: usize,
    ) -> io::Result<Client> {
        let headers =
            format!("authorization: Bearer {}\r\ncallgate-session: {tool}-{number}\r\n", self.key);
        Client::connect(to, &format!("/mcp/{server}"), &headers, tool)
    }

    pub fn command(&self) -> Command {
        let mut command = callgate(self.home.path());
        command.envs(self.store.as_ref().map(|url| ("CALLGATE_STORE", url)));
        command
    }

    pub fn check_ledger(&self, calls: usize) -> io::Result<()> {
        await_results();
        check_ledger(self.command(), calls)
    }
}
