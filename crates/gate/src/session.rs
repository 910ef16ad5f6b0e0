//! Names the session of a process that was given none.

/// The same for every process that one client process starts, and never for a later client that
/// reuses its process id.
pub fn derive_session() -> String {
    let digest = blake3::hash(client_process().as_bytes());
    format!("s-{:.12}", digest.to_hex().as_str())
}

#[cfg(unix)]
fn client_process() -> String {
    let read = |path: &str| std::fs::read_to_string(path).unwrap_or_default();
    let parent = std::os::unix::process::parent_id();
    let status = read(&format!("/proc/{parent}/stat"));
    let started = status.rsplit(')').next().and_then(|fields| fields.split_whitespace().nth(19));
    format!("{} {parent} {}", read("/proc/sys/kernel/random/boot_id"), started.unwrap_or_default())
}

#[cfg(not(unix))]
fn client_process() -> String {
    format!("{} {}", std::process::id(), jiff::Timestamp::now())
}
