//! The newest checkpoint that a home knows of a ledger. It lies outside the store, so that a store
//! which was deleted, replaced or rolled back does not vouch for itself.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use callgate_store::{Checkpoint, create_private_folder, private_file};

use crate::Home;

pub struct Kept {
    pub path: PathBuf,
}

impl Kept {
    /// `place` is where the ledger is: a store, or a gateway.
    pub fn new(home: &Home, place: &str, tenant: &str) -> Self {
        let name = blake3::hash([place, tenant].join("\0").as_bytes()).to_hex();
        Self { path: home.checkpoints().join(name.get(..16).unwrap_or_default()) }
    }

    pub fn read(&self) -> io::Result<Option<String>> {
        match fs::read(&self.path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(None)
            }
            read => Ok(Some(String::from_utf8_lossy(&read?).into_owned())),
        }
    }

    /// The size of the checkpoint, or 0.
    pub fn size(&self) -> u64 {
        let text = self.read().ok().flatten();
        text.and_then(|text| Checkpoint::parse(&text).ok()).map_or(0, |it| it.size)
    }

    /// Never goes back, whichever of two processes comes last.
    pub fn advance(&self, checkpoint: &Checkpoint) -> io::Result<()> {
        if checkpoint.size <= self.size() {
            return Ok(());
        }
        let lock = self.open_lock()?;
        lock.lock()?;
        if checkpoint.size > self.size() {
            write_whole(&self.path, &checkpoint.text)
        } else {
            Ok(())
        }
    }

    pub fn forget(&self) -> io::Result<()> {
        self.read()?.map_or(Ok(()), |_| fs::remove_file(&self.path))
    }

    /// Whether [`Self::note_attempt`] was called within `interval`. It costs one `stat`.
    pub(super) fn was_attempted_within(&self, interval: Duration) -> bool {
        let time = fs::metadata(self.lock_path()).and_then(|it| it.modified());
        time.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < interval))
    }

    pub(super) fn note_attempt(&self, time: SystemTime) -> io::Result<()> {
        self.open_lock()?.set_modified(time)
    }

    fn open_lock(&self) -> io::Result<File> {
        self.path.parent().map_or(Ok(()), create_private_folder)?;
        private_file().create(true).truncate(false).open(self.lock_path())
    }

    fn lock_path(&self) -> PathBuf {
        self.path.with_extension("lock")
    }
}

/// A half-written checkpoint would look like an altered one.
pub(crate) fn write_whole(path: &Path, text: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
