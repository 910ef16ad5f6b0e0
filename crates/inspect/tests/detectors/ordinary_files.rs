//! The sources, docs and lock files of our own dependencies must pass unchanged.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use callgate_inspect::Scanner;

fn files(folder: &Path, all: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        match entry.file_type().unwrap() {
            _ if ["fuzz", "crash", "wycheproof"]
                .iter()
                .any(|it| entry.file_name().to_string_lossy().contains(it)) => {}
            kind if kind.is_dir() => files(&entry.path(), all),
            kind if kind.is_file() => all.push(entry.path()),
            _ => {}
        }
    }
}

/// The crates that this platform builds, and the packages that `scripts/test` installs.
fn packages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut command = Command::new(env!("CARGO"));
    command.args(["metadata", "--locked", "--format-version=1", "--filter-platform=host-tuple"]);
    let metadata: serde_json::Value =
        serde_json::from_slice(&command.current_dir(&root).output().unwrap().stdout).unwrap();
    let crates = metadata["packages"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|package| !package["source"].is_null());
    let crates = crates
        .map(|package| Path::new(package["manifest_path"].as_str().unwrap()).with_file_name(""));
    crates
        .chain(["tests/peers/node_modules", ".tools/venv/lib"].map(|folder| root.join(folder)))
        .collect()
}

/// Whether a private key's heading is followed by a key. It shares no code with the detector.
fn holds_private_key(text: &str) -> bool {
    let is_base64 = |it: char| it.is_ascii_alphanumeric() || "+/".contains(it);
    let has_body = |rest: &str| {
        let start: String = rest.chars().take(200).collect();
        start.split(|it| !is_base64(it)).any(|run| run.len() >= 60)
    };
    text.split("PRIVATE KEY-----").skip(1).any(has_body)
}

/// Cryptographic crates carry real private keys for their own tests. Any other flag is a false alarm.
#[test]
fn at_most_one_file_in_a_thousand_is_flagged() {
    let (scanner, mut paths) = (Scanner::default(), Vec::new());
    packages().iter().for_each(|folder| files(folder, &mut paths));
    let (mut count, mut bytes, mut flagged, mut keys) = (0, 0, 0, 0);
    for (path, text) in paths.iter().filter_map(|path| Some((path, fs::read_to_string(path).ok()?)))
    {
        let outbound = scanner.scan_outbound(text.as_bytes()).into_iter().map(|(hit, _)| hit);
        let mut detectors: BTreeSet<&str> =
            outbound.chain(scanner.scan(text.as_bytes())).map(|hit| hit.detector).collect();
        keys += usize::from(holds_private_key(&text) && detectors.remove("private-key"));
        (count, bytes, flagged) =
            (count + 1, bytes + text.len(), flagged + usize::from(!detectors.is_empty()));
        detectors.iter().for_each(|detector| println!("{detector} in {}", path.display()));
    }
    println!(
        "{flagged} of {count} text files ({} MB) are flagged, and {keys} rightly for a private key",
        bytes / 1_000_000
    );
    assert!(count > 10_000 && flagged * 1000 <= count);
}
