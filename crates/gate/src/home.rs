//! Where Callgate keeps a user's policy, store and key.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{self, Path, PathBuf};

use callgate_store::create_private_folder;

#[derive(Clone, Debug)]
pub struct Home {
    pub folder: PathBuf,
}

impl Home {
    /// `CALLGATE_HOME`, else `callgate` in the platform's folder for local data.
    pub fn find() -> Option<Self> {
        let folder = match std::env::var_os("CALLGATE_HOME").filter(|folder| !folder.is_empty()) {
            Some(folder) => Self::absolute(folder.into())?,
            None => dirs::data_local_dir()?.join("callgate"),
        };
        Some(Self { folder })
    }

    /// Clients start servers without a shell, so a leading `~` arrives unexpanded.
    pub fn absolute(path: PathBuf) -> Option<PathBuf> {
        match path.strip_prefix("~") {
            Ok(rest) => Some(dirs::home_dir()?.join(rest)),
            Err(_) => path::absolute(path).ok(),
        }
    }

    /// A pack's name as it is, or a file's absolute path.
    pub fn policy_named(name: PathBuf) -> Option<PathBuf> {
        if name.to_string_lossy().starts_with("builtin:") {
            Some(name)
        } else {
            Self::absolute(name)
        }
    }

    pub fn policy(&self) -> PathBuf {
        self.folder.join("policy.toml")
    }

    pub fn store(&self) -> PathBuf {
        self.folder.join("store.db")
    }

    pub fn key(&self) -> PathBuf {
        self.folder.join("key")
    }

    /// Where `setup` keeps a copy of the program, if it was run from a cache.
    pub fn program(&self) -> PathBuf {
        self.folder.join("bin").join(format!("callgate{}", std::env::consts::EXE_SUFFIX))
    }

    /// The folder in which `login` keeps remote servers' tokens.
    pub fn tokens(&self) -> PathBuf {
        self.folder.join("tokens")
    }

    /// The folder with the newest checkpoint that this home knows of each ledger.
    pub fn checkpoints(&self) -> PathBuf {
        self.folder.join("checkpoints")
    }

    pub(crate) fn webhook_secret(&self) -> PathBuf {
        self.folder.join("webhook-secret")
    }

    /// The address of the gateway that `setup` joined.
    pub fn gateway(&self) -> PathBuf {
        self.folder.join("gateway")
    }

    /// This machine's key to a gateway.
    pub fn gateway_key(&self) -> PathBuf {
        self.folder.join("gateway-key")
    }

    /// A new file is private, and appears whole or not at all. Of two racing processes the first wins.
    pub(crate) fn read_or_create(
        &self,
        path: &Path,
        content: impl FnOnce() -> io::Result<Vec<u8>>,
    ) -> io::Result<Vec<u8>> {
        match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            read => return read,
        }
        create_private_folder(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&content()?)?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(path) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
            _ => fs::read(path),
        }
    }
}

/// The file is never seen half written. A link stays a link, and the mode and owner stay as they were.
pub fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    if let Ok(old) = fs::metadata(&path) {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            let _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
        }
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file().sync_all()?;
    file.persist(&path).map(drop).map_err(|failure| failure.error)
}
