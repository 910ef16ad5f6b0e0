//! A gateway on PostgreSQL, under many connections and with many calls held.

use std::io::{self, BufRead};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::Value;

use crate::gateway::Site;
use crate::http::{Client, Listening};
use crate::program::memory_mib;
use crate::table::{heading, row};

const CONNECTIONS: usize = 64;
const LOAD_FOR: Duration = Duration::from_secs(5);
const HELD: usize = 1000;

pub fn report(store: &str) -> io::Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit { current: maximum.or(Some(4096)).min(Some(4096)), maximum },
    )?;
    let site = Site::new(Some(store))?;
    let (relay, gateway) = (Listening::relay_to(&site.server)?, site.serve()?);
    heading(&format!("gateway on PostgreSQL, {CONNECTIONS} connections"), "TCP relay", "callgate");
    let (floor, mut calls) = (load(&site, &relay, "local", "echo")?.1, 0);
    for (label, server, tool) in [
        ("calls a second, local server", "local", "echo"),
        ("calls a second, remote server", "remote", "echo"),
        ("calls a second, under a limit", "local", "counted"),
    ] {
        let (made, rate) = load(&site, &gateway, server, tool)?;
        row(label, floor, rate, "");
        calls += made;
    }
    let before = memory_mib(&gateway.process, "VmRSS:");
    let mut held = Vec::new();
    for number in 0..HELD {
        held.push(site.client(&gateway, "local", "pay", number)?);
        held.last_mut().map(Client::send).transpose()?;
    }
    let deadline = Instant::now() + Duration::from_secs(60);
    while json(&site, &["approvals"])?.len() < HELD {
        (Instant::now() < deadline)
            .then_some(())
            .ok_or_else(|| io::Error::other("the calls were not all held"))?;
        thread::sleep(Duration::from_millis(200));
    }
    // By then each has become a stream.
    thread::sleep(Duration::from_secs(4));
    let peak = memory_mib(&gateway.process, "VmHWM:");
    println!(
        "  Resident memory is {before:.1} MiB after that load, and peaks at {peak:.1} MiB with {HELD} calls held."
    );

    let pending = json(&site, &["approvals"])?;
    let first = pending.iter().find(|it| it.get("session").is_some_and(|it| it == "bench/pay-0"));
    json(
        &site,
        &[
            "approve",
            first.and_then(|it| it.get("id")?.as_str()).unwrap_or_default(),
            "--by",
            "dana",
        ],
    )?;
    let lines = held.first_mut().into_iter().flat_map(|client| (&mut client.socket).lines());
    let reply = lines.map_while(Result::ok).find(|line| line.starts_with("data: "));
    reply
        .filter(|it| it.contains(r#""done""#))
        .ok_or_else(|| io::Error::other("an approved call did not run"))?;
    drop(held);
    site.check_ledger(calls)
}

/// Returns how many calls were made, and how many a second.
fn load(site: &Site, to: &Listening, server: &str, tool: &'static str) -> io::Result<(usize, f64)> {
    let clients = (0..CONNECTIONS).map(|number| site.client(to, server, tool, number));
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

fn json(site: &Site, arguments: &[&str]) -> io::Result<Vec<Value>> {
    let output = site.command().args(arguments).arg("--json").output()?;
    output.stdout.lines().map(|line| Ok(serde_json::from_str(&line?)?)).collect()
}
