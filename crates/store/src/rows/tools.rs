//! Tool definitions, as their servers last listed them.

use super::{Reader, Transaction};
use crate::StoreError;
use crate::sql::values;

impl Reader<'_> {
    /// Each tool's server and definition.
    pub fn tools(&self) -> Result<Vec<(String, String)>, StoreError> {
        let query = "SELECT server, definition FROM tools WHERE tenant = ?";
        self.db.query(query, values![self.tenant], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn tool(&self, server: &str, name: &str) -> Result<Option<String>, StoreError> {
        let query = "SELECT definition FROM tools WHERE tenant = ? AND server IS ? AND name IS ?";
        self.db.value(query, values![self.tenant, server, name])
    }
}

impl Transaction<'_> {
    pub fn keep_tool(
        &mut self,
        server: &str,
        name: &str,
        definition: &str,
    ) -> Result<(), StoreError> {
        self.db.defer(
            "INSERT INTO tools (tenant, server, name, definition) VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET definition = ?4 WHERE tools.definition != ?4",
            values![self.tenant, server, name, definition],
        )
    }
}
