//! Where Callgate keeps a user's policy, store and key.

use std::path::{self, PathBuf};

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

    pub fn policy(&self) -> PathBuf {
        self.folder.join("policy.toml")
    }

    pub fn store(&self) -> PathBuf {
        self.folder.join("store.db")
    }

    pub fn key(&self) -> PathBuf {
        self.folder.join("key")
    }
}
