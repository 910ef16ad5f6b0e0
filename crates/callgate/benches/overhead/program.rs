//! The programs that are measured: how to start them, and what to read of them afterwards.

use std::path::{self, Path, PathBuf};
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::{env, fs, io};

use serde_json::Value;
use tempfile::TempDir;

pub const PEERS: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/peers");

/// The variable names another build, so that two can be compared with one benchmark.
pub static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let named = env::var_os("CALLGATE_BENCH_BINARY").and_then(|it| path::absolute(it).ok());
    named.unwrap_or_else(|| env!("CARGO_BIN_EXE_callgate").into())
});

pub fn compile_peers() -> io::Result<()> {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/overhead/peers.rs");
    fs::create_dir_all(env!("CARGO_TARGET_TMPDIR"))?;
    let status =
        Command::new("rustc").args(["-O", "--edition=2024", source, "-o", PEERS]).status()?;
    status.success().then_some(()).ok_or_else(|| io::Error::other("the peers do not compile"))
}

/// A user's folder, with a project and the gate's own folder in it.
pub fn scratch_home(policy: &str) -> io::Result<TempDir> {
    // The build folder is on a real disk, where the system's temporary folder may not be.
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    fs::create_dir_all(home.path().join("project/.git"))?;
    fs::create_dir(home.path().join("gate"))?;
    set_policy(home.path(), policy).map(|()| home)
}

pub fn set_policy(home: &Path, policy: &str) -> io::Result<()> {
    fs::write(home.join("gate/policy.toml"), policy)
}

pub fn callgate(home: &Path) -> Command {
    let mut command = Command::new(&*BINARY);
    command
        .env_clear()
        .env("HOME", home)
        .env("CALLGATE_HOME", home.join("gate"))
        .current_dir(home.join("project"));
    command
}

/// A figure counts only if every call and result was recorded.
pub fn check_ledger(callgate: Command, calls: usize) -> io::Result<()> {
    check_ledger_since(callgate, 0, calls).map(drop)
}

/// The same for a ledger that held `earlier` records. Returns how many it holds now.
pub fn check_ledger_since(mut callgate: Command, earlier: u64, calls: usize) -> io::Result<u64> {
    let verdict = callgate.args(["audit", "verify", "--json"]).output()?;
    let records =
        serde_json::from_slice::<Value>(&verdict.stdout)?.get("records").and_then(Value::as_u64);
    match records {
        Some(records) if verdict.status.success() && records >= earlier + 2 * calls as u64 => {
            println!(
                "  The ledger verifies, with a decision and a result for each of {calls} calls."
            );
            Ok(records)
        }
        _ => Err(io::Error::other(format!(
            "the figures above do not count: after {earlier} records and {calls} calls, the ledger says {}",
            String::from_utf8_lossy(&verdict.stdout)
        ))),
    }
}

/// `field` is a label in the process's status file.
pub fn memory_mib(process: &Child, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap_or_default();
    let kib = status.lines().find_map(|line| {
        line.strip_prefix(field)?.trim_end_matches("kB").trim().parse::<f64>().ok()
    });
    kib.unwrap_or(f64::NAN) / 1024.0
}
