//! Reads policy files, and notices when they change.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use callgate_policy::{MAX_POLICY_BYTES, Sources};

/// File times are coarse, so a file this fresh could change again and keep its stamp.
const SETTLING_TIME: Duration = Duration::from_millis(20);
/// The same on file systems that keep only whole seconds.
const COARSE_SETTLING_TIME: Duration = Duration::from_secs(2);

/// Policy text from disk.
#[derive(Debug, Default)]
pub(super) struct PolicyFiles {
    home: Option<PathBuf>,
    pub(super) watch: Watch,
    /// Earlier versions that stand in for broken files.
    pub(super) substitutes: HashMap<PathBuf, String>,
    /// The last file that could not be used at all.
    pub(super) unreadable: Option<PathBuf>,
}

/// The state of some files at the time they were read.
#[derive(Debug, Default)]
pub(super) struct Watch {
    stamps: HashMap<PathBuf, Option<Stamp>>,
    unsettled: bool,
}

#[derive(Debug, PartialEq, Eq)]
struct Stamp {
    length: u64,
    modified: Option<SystemTime>,
    /// Inode and change time, which a program that restores modification times cannot set.
    identity: (u64, i64, i64),
}

impl PolicyFiles {
    pub fn new() -> Self {
        Self { home: dirs::home_dir(), ..Self::default() }
    }
}

impl Sources for PolicyFiles {
    fn read(&mut self, path: &Path) -> Result<String, String> {
        self.watch.add(path);
        let text = self.substitutes.get(path).cloned().map_or_else(|| read(path), Ok);
        if !text.as_ref().is_ok_and(|text| !text.is_empty()) {
            self.unreadable = Some(path.to_owned());
        }
        text
    }

    fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }
}

fn read(path: &Path) -> Result<String, String> {
    let unreadable = |error: io::Error| match error.kind() {
        io::ErrorKind::InvalidData => "the file is not UTF-8 text; save it as UTF-8".to_owned(),
        _ => format!("the file cannot be read: {error}"),
    };
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() {
        return Err("this is not a regular file".to_owned());
    }
    if metadata.len() > MAX_POLICY_BYTES {
        return Err(format!(
            "the file has {} bytes, and the limit for a policy is 4 MiB",
            metadata.len()
        ));
    }
    io::read_to_string(File::open(path).map_err(unreadable)?.take(MAX_POLICY_BYTES))
        .map_err(unreadable)
}

impl Watch {
    /// Returns whether anything may be at `path`. Only a sure absence counts as absence.
    pub fn add(&mut self, path: &Path) -> bool {
        let stamp = Stamp::of(path);
        self.unsettled |= stamp.as_ref().is_some_and(Stamp::is_fresh);
        let absent = |error: io::Error| {
            matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
        };
        let present = stamp.is_some() || !fs::symlink_metadata(path).is_err_and(absent);
        self.stamps.entry(path.to_owned()).or_insert(stamp);
        present
    }

    pub fn changed(&self) -> bool {
        self.unsettled || self.stamps.iter().any(|(path, stamp)| Stamp::of(path) != *stamp)
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.stamps.keys()
    }
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        Some(Self {
            length: metadata.len(),
            modified: metadata.modified().ok(),
            identity: identity(&metadata),
        })
    }

    fn is_fresh(&self) -> bool {
        let Some(modified) = self.modified else { return false };
        let coarse = modified
            .duration_since(SystemTime::UNIX_EPOCH)
            .is_ok_and(|time| time.subsec_nanos() == 0);
        modified
            .elapsed()
            .is_ok_and(|age| age < if coarse { COARSE_SETTLING_TIME } else { SETTLING_TIME })
    }
}

#[cfg(unix)]
fn identity(metadata: &Metadata) -> (u64, i64, i64) {
    use std::os::unix::fs::MetadataExt;
    (metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
}

#[cfg(not(unix))]
fn identity(_: &Metadata) -> (u64, i64, i64) {
    (0, 0, 0)
}
