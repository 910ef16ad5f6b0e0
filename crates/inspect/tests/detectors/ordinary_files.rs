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

/// Every flagged file counts as a false alarm, even one that holds a real key for its own tests.
#[test]
fn at_most_one_file_in_a_thousand_is_flagged() {
    let (scanner, mut paths) = (Scanner::default(), Vec::new());
    packages().iter().for_each(|folder| files(folder, &mut paths));
    let (mut count, mut bytes, mut flagged) = (0, 0, 0);
    for (path, text) in paths.iter().filter_map(|path| Some((path, fs::read_to_string(path).ok()?)))
    {
        let outbound = scanner.scan_outbound(text.as_bytes()).into_iter().map(|(hit, _)| hit);
        let detectors: BTreeSet<&str> =
            outbound.chain(scanner.scan(text.as_bytes())).map(|hit| hit.detector).collect();
        (count, bytes, flagged) =
            (count + 1, bytes + text.len(), flagged + usize::from(!detectors.is_empty()));
        detectors.iter().for_each(|detector| println!("{detector} in {}", path.display()));
    }
    println!("{flagged} of {count} text files ({} MB) are flagged", bytes / 1_000_000);
    assert!(count > 10_000 && flagged * 1000 <= count);
}
