//! The texts of policies that have been in force.

use jiff::Timestamp;
use rusqlite::{OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};

use super::{Reader, Transaction, time};
use crate::{Person, StoreError, sha256};

/// A version of a tenant's policy. The first has the number 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Published {
    pub number: u64,
    pub digest: String,
    pub by: String,
    pub created: Timestamp,
}

impl Reader<'_> {
    /// Newest first.
    pub fn policy_versions(&self) -> Result<Vec<Published>, StoreError> {
        let mut query = self.connection.prepare_cached(
            "SELECT number, digest, person, created FROM policy_versions WHERE tenant = ? ORDER BY number DESC",
        )?;
        query.query_and_then([self.tenant], published)?.collect()
    }

    /// A version and its text. Without a `number`, it is the newest.
    pub fn published_policy(
        &self,
        number: Option<u64>,
    ) -> Result<Option<(Published, String)>, StoreError> {
        let mut query = self.connection.prepare_cached(
            "SELECT number, digest, person, created, text FROM policy_versions JOIN policy_texts USING (digest) WHERE tenant = ? AND number BETWEEN ? AND ? ORDER BY number DESC LIMIT 1",
        )?;
        let (first, last) = number.map_or((1, i64::MAX), |number| (number as i64, number as i64));
        query
            .query_and_then([self.tenant, first, last], |row| Ok((published(row)?, row.get(4)?)))?
            .next()
            .transpose()
    }

    /// The last version of the file that loaded. Files belong to no tenant.
    pub fn good_policy(&self, path: &str) -> Result<Option<String>, StoreError> {
        let mut query = self.connection.prepare_cached(
            "SELECT text FROM good_policies JOIN policy_texts USING (digest) WHERE path = ?",
        )?;
        Ok(query.query_row([path], |row| row.get(0)).optional()?)
    }
}

impl Transaction<'_> {
    /// The caller has checked that `text` is a valid policy.
    pub fn publish_policy(&mut self, text: &str, by: &Person) -> Result<Published, StoreError> {
        let (number, digest) = (self.published_number()? + 1, self.keep_policy_text(text)?);
        self.connection.execute(
            "INSERT INTO policy_versions (tenant, number, digest, person, created) VALUES (?, ?, ?, ?, ?)",
            params![self.tenant, number as i64, digest, by.name, self.now.as_millisecond()],
        )?;
        (self.memo.published, self.has_news) = (Some(number), true);
        self.append(by.record("policy_version").with("version", number).with("digest", &digest))?;
        Ok(Published { number, digest, by: by.name.clone(), created: self.now })
    }

    /// The number of the newest version, or 0.
    pub fn published_number(&mut self) -> Result<u64, StoreError> {
        let number = match self.memo.published {
            Some(number) => number,
            None => self.published_policy(None)?.map_or(0, |(newest, _)| newest.number),
        };
        Ok(*self.memo.published.insert(number))
    }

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

fn published(row: &Row<'_>) -> Result<Published, StoreError> {
    Ok(Published {
        number: row.get::<_, i64>(0)? as u64,
        digest: row.get(1)?,
        by: row.get(2)?,
        created: time(row, 3)?,
    })
}
