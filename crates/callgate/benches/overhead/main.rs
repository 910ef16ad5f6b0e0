//! What the gate costs, beside a relay that only copies bytes. Run it with `cargo bench`.
//!
//! Everything is pinned to one core, and the two are measured in turns within one run, so the
//! ratios hold on other machines better than the times do.

mod gateway;
mod history;
mod hook;
mod inspect;
mod limits;
mod peers;
mod policy;
#[cfg(unix)]
#[path = "../../../../tests/support/postgres.rs"]
mod postgres;
mod proxy;
mod samples;
mod week;

use std::io;

fn main() -> io::Result<()> {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let wanted = |section: &str| {
        arguments.is_empty() || arguments.iter().any(|argument| argument == section)
    };
    // First, as it is the one section that uses every core.
    #[cfg(unix)]
    if wanted("team") {
        gateway::report_team(&postgres::Postgres::start().url())?;
    }
    println!("{}\n", pin_to_one_core()?);
    // First, so that its first scan is the first of the process.
    if wanted("inspect") {
        inspect::report()?;
    }
    if wanted("proxy") {
        proxy::report()?;
    }
    if wanted("gateway") {
        gateway::report()?;
    }
    if wanted("hook") {
        hook::report()?;
    }
    if wanted("policy") {
        policy::report()?;
    }
    if wanted("limits") {
        limits::report()?;
    }
    if wanted("history") {
        history::report()?;
    }
    Ok(())
}

#[cfg(target_os = "linux")]
fn pin_to_one_core() -> io::Result<String> {
    let core = rustix::thread::sched_getcpu();
    let mut only = rustix::thread::CpuSet::new();
    only.set(core);
    rustix::thread::sched_setaffinity(None, &only)?;
    Ok(format!("All processes are pinned to core {core}."))
}

#[cfg(not(target_os = "linux"))]
fn pin_to_one_core() -> io::Result<String> {
    Ok("Processes are not pinned on this platform, so the ratios differ from Linux's.".to_owned())
}
