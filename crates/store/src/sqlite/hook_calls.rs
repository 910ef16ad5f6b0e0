//! What the hook before a tool leaves for a second such hook, and for the one after the tool.

use rusqlite::params;

use super::{Reader, Transaction};
use crate::StoreError;

/// No hook comes after a call that the user declined, so only the newest rows are kept.
const KEPT: i64 = 4096;

impl Reader<'_> {
    /// The newest few with this key, newest first, each with its row's number.
    pub fn hook_calls(&self, key: &str) -> Result<Vec<(i64, String)>, StoreError> {
        let mut query = self.connection.prepare_cached(
            "SELECT number, state FROM hook_calls WHERE tenant = ? AND key = ? ORDER BY number DESC LIMIT 16",
        )?;
        let rows =
            query.query_map(params![self.tenant, key], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}

impl Transaction<'_> {
    /// Without a `number`, it is a new row.
    pub fn put_hook_call(
        &mut self,
        number: Option<i64>,
        key: &str,
        state: &str,
    ) -> Result<(), StoreError> {
        let upsert = "REPLACE INTO hook_calls (number, tenant, key, state) VALUES (?, ?, ?, ?)";
        self.connection.execute(upsert, params![number, self.tenant, key, state])?;
        let newest = self.connection.last_insert_rowid();
        if number.is_none() && newest % 64 == 0 {
            self.connection.execute("DELETE FROM hook_calls WHERE number <= ?", [newest - KEPT])?;
        }
        Ok(())
    }
}
