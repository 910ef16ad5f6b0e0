//! The state of a call between two steps that different processes may take.

use std::time::Duration;

use rusqlite::params;

use super::{Reader, Transaction};
use crate::StoreError;

impl Reader<'_> {
    /// The unexpired rows with this key, each with its number: the highest 16, highest first.
    pub fn parked(&self, key: &str) -> Result<Vec<(u64, String)>, StoreError> {
        let mut query = self.connection.prepare_cached(
            "SELECT number, state FROM parked WHERE tenant = ? AND key = ? AND expires > ? ORDER BY number DESC LIMIT 16",
        )?;
        let values = params![self.tenant, key, self.now.as_millisecond()];
        let rows =
            query.query_map(values, |row| Ok((row.get::<_, i64>(0)? as u64, row.get(1)?)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}

impl Transaction<'_> {
    /// Replaces the row with this key and number, if there is one.
    pub fn park(
        &mut self,
        key: &str,
        number: u64,
        life: Duration,
        state: &str,
    ) -> Result<(), StoreError> {
        let upsert =
            "REPLACE INTO parked (tenant, key, number, expires, state) VALUES (?, ?, ?, ?, ?)";
        let expires = self.after(life).as_millisecond();
        self.connection
            .execute(upsert, params![self.tenant, key, number as i64, expires, state])?;
        if fastrand::u8(..64) == 0 {
            let delete = "DELETE FROM parked WHERE tenant = ? AND expires <= ?";
            self.connection.execute(delete, [self.tenant, self.now.as_millisecond()])?;
        }
        Ok(())
    }

    /// Deletes the key's rows, and returns the state of the newest that had not expired.
    pub fn unpark(&mut self, key: &str) -> Result<Option<String>, StoreError> {
        let newest = self.parked(key)?.into_iter().next();
        let delete = "DELETE FROM parked WHERE tenant = ? AND key = ?";
        self.connection.execute(delete, params![self.tenant, key])?;
        Ok(newest.map(|(_, state)| state))
    }
}
