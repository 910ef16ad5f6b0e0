//! Other people's proxies, at pinned versions, in turns with Callgate and with their own floor.
//!
//! Each runs with a scratch home and an empty environment, before the same server as Callgate.

mod agentbelay;
mod mcp_proxy;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use crate::gateway::Site;
use crate::program::{callgate, check_ledger, scratch_home};
use crate::rules;
use crate::table::row;

pub fn report() -> io::Result<()> {
    let home = scratch_home(&rules::usual())?;
    match agentbelay::measure(home.path()) {
        Ok(calls) => check_ledger(callgate(home.path()), calls)?,
        Err(error) => not_measured("agentbelay", &error),
    }
    println!();
    let site = Site::new(None)?;
    match mcp_proxy::measure(&site) {
        Ok(calls) => site.check_ledger(calls)?,
        Err(error) => not_measured("mcp-proxy", &error),
    }
    Ok(())
}

fn not_measured(name: &str, error: &io::Error) {
    println!(
        "  NOT MEASURED: {name} could not be installed or run, so no row beside it counts: {error}"
    );
}

/// A folder that `install` has filled with these packages, now or in an earlier run.
fn installed(
    name: &str,
    packages: &[&str],
    install: impl FnOnce(&Path) -> io::Result<()>,
) -> io::Result<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.tools/rivals").join(name);
    let (marker, packages) = (folder.join(".installed"), packages.join(" "));
    println!("With {packages}.");
    if !fs::read_to_string(&marker).is_ok_and(|it| it == packages) {
        fs::create_dir_all(&folder)?;
        install(&folder)?;
        fs::write(marker, packages)?;
    }
    Ok(folder)
}

fn run(command: &mut Command) -> io::Result<()> {
    let name = command.get_program().display().to_string();
    let output = command.output().map_err(|error| io::Error::other(format!("{name}: {error}")))?;
    let failure =
        || io::Error::other(format!("{name}: {}", String::from_utf8_lossy(&output.stderr).trim()));
    output.status.success().then_some(()).ok_or_else(failure)
}

fn confined(program: impl AsRef<Path>, home: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    command
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("HOME", home)
        .current_dir(home.join("project"));
    command
}

fn rows(label: &str, name: &str, [floor, ours, theirs]: [f64; 3], unit: &str) {
    row(&format!("{label}, callgate"), floor, ours, unit);
    row(&format!("{label}, {name}"), floor, theirs, unit);
}
