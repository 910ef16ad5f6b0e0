//! `callgate approvals`

mod card;
mod diff;
mod inbox;
mod screen;

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::{Duration, Instant};

use callgate_gate::summary;
use callgate_store::{Request, Store, StoreError};
use clap::Args;

pub use self::card::print_arguments;
use crate::failure::Failure;
use crate::options::Options;
use crate::terminal;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Well within the ten seconds for which a check-in holds.
const CHECK_IN_EVERY: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct Approvals {
    /// Stay open and decide with one key; without a terminal, print each request as it comes
    #[arg(long, short)]
    watch: bool,
    /// Who decides in the inbox [default: the OS user]
    #[arg(long, value_name = "NAME", requires = "watch")]
    by: Option<String>,
}

/// Reads the queue, and tells the gates that somebody does.
struct Watcher<'a> {
    store: Store,
    tenant: &'a str,
    checked_in: Option<Instant>,
}

impl Approvals {
    pub fn execute(self, options: &Options) -> Result<(), Failure> {
        if !self.watch {
            return list(options);
        }
        let watcher =
            Watcher { store: options.store()?, tenant: options.tenant(), checked_in: None };
        if !options.json && io::stdin().is_terminal() && io::stdout().is_terminal() {
            let policy = options
                .gate_here()
                .ok()
                .and_then(|(gate, place)| gate.policy(options.tenant(), &place.project).ok());
            inbox::run(watcher, options.person(self.by.as_deref())?, policy)
        } else {
            follow(watcher, options.json)
        }
    }
}

impl Watcher<'_> {
    fn pending_ids(&mut self) -> Result<Vec<String>, StoreError> {
        if self.checked_in.is_none_or(|last| last.elapsed() >= CHECK_IN_EVERY) {
            self.store.write(self.tenant, |store| store.check_in().and_then(|()| store.sweep()))?;
            self.checked_in = Some(Instant::now());
        }
        self.store.read(self.tenant)?.pending_ids()
    }

    fn request(&mut self, id: &str) -> Result<Option<Request>, StoreError> {
        self.store.read(self.tenant)?.request(id)
    }
}

fn list(options: &Options) -> Result<(), Failure> {
    let pending = options.look(|store| store.pending_requests())?;
    let mut out = terminal::out();
    pending.iter().try_for_each(|request| print(&mut out, request, options.json))?;
    match (options.json, pending.is_empty()) {
        (true, _) => {}
        (false, true) => writeln!(out, "No call is waiting.")?,
        (false, false) => writeln!(
            out,
            "Decide with `callgate approve ID [--for session]` or `callgate deny ID --note TEXT`, or in `callgate approvals --watch`."
        )?,
    }
    Ok(out.flush()?)
}

fn follow(mut watcher: Watcher<'_>, as_json: bool) -> Result<(), Failure> {
    let (mut out, mut printed) = (terminal::out(), HashSet::new());
    loop {
        let pending = match watcher.pending_ids() {
            Err(StoreError::Locked) => continue,
            pending => pending?,
        };
        for id in pending.iter().filter(|id| !printed.contains(*id)) {
            watcher
                .request(id)?
                .iter()
                .try_for_each(|request| print(&mut out, request, as_json))?;
        }
        out.flush()?;
        printed = pending.into_iter().collect();
        thread::sleep(LOOK_EVERY);
    }
}

fn print(out: &mut impl Write, request: &Request, as_json: bool) -> io::Result<()> {
    if as_json {
        terminal::json_line(out, summary::json_with_arguments(request))
    } else {
        card::print(out, request)
    }
}
