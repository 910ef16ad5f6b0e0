//! Tool definitions, as their servers last listed them.

use rusqlite::{OptionalExtension, params};

use super::{Reader, Transaction};
use crate::StoreError;

impl Reader<'_> {
    /// Each tool's server and definition.
    pub fn tools(&self) -> Result<Vec<(String, String)>, StoreError> {
        let mut query = self
            .connection
            .prepare_cached("SELECT server, definition FROM tools WHERE tenant = ?")?;
        let rows = query.query_map([self.tenant], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub fn tool(&self, server: &str, name: &str) -> Result<Option<String>, StoreError> {
        let mut query = self.connection.prepare_cached(
            "SELECT definition FROM tools WHERE tenant = ? AND server = ? AND name = ?",
        )?;
        Ok(query.query_row(params![self.tenant, server, name], |row| row.get(0)).optional()?)
    }
}

impl Transaction<'_> {
    pub fn keep_tool(
        &mut self,
        server: &str,
        name: &str,
        definition: &str,
    ) -> Result<(), StoreError> {
        let mut upsert = self.connection.prepare_cached(
            "INSERT INTO tools (tenant, server, name, definition) VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET definition = ?4 WHERE definition != ?4",
        )?;
        upsert.execute(params![self.tenant, server, name, definition])?;
        Ok(())
    }
}
