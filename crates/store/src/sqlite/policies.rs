//! The texts of policies that have been in force.

use rusqlite::{OptionalExtension, params};

use super::{Reader, Transaction};
use crate::{StoreError, sha256};

impl Reader<'_> {
    /// The last version of the file that loaded. Files belong to no tenant.
    pub fn good_policy(&self, path: &str) -> Result<Option<String>, StoreError> {
        let mut query = self.connection.prepare_cached(
            "SELECT text FROM good_policies JOIN policy_texts USING (digest) WHERE path = ?",
        )?;
        Ok(query.query_row([path], |row| row.get(0)).optional()?)
    }
}

impl Transaction<'_> {
    /// Returns the text's digest.
    pub fn keep_policy_text(&mut self, text: &str) -> Result<String, StoreError> {
        let digest = sha256(text.as_bytes());
        self.connection.execute(
            "INSERT OR IGNORE INTO policy_texts (digest, text) VALUES (?, ?)",
            [&digest, text],
        )?;
        Ok(digest)
    }

    pub fn keep_good_policy(&mut self, path: &str, text: &str) -> Result<(), StoreError> {
        let digest = self.keep_policy_text(text)?;
        self.connection.execute(
            "INSERT OR REPLACE INTO good_policies (path, digest) VALUES (?, ?)",
            [path, &digest],
        )?;
        Ok(())
    }

    /// Notes that `digest` is now in force for the files named by `scope`, and says if that is news.
    pub fn announce_policy(&mut self, scope: &str, digest: &str) -> Result<bool, StoreError> {
        let changed = self.connection.execute(
            "INSERT INTO announced_policies (tenant, scope, digest) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET digest = ?3 WHERE digest != ?3",
            params![self.tenant, scope, digest],
        )?;
        Ok(changed > 0)
    }
}
