//! The rows of grants. Their rules are in `grant.rs`.

use jiff::Timestamp;
use rusqlite::{Params, params};

use super::{Reader, Transaction};
use crate::{Grant, StoreError};

impl Reader<'_> {
    /// All that hold, oldest first.
    pub fn grants(&self) -> Result<Vec<Grant>, StoreError> {
        self.grants_where("expires > ?", params![self.tenant, self.now.as_millisecond()])
    }

    pub fn grants_for(&self, lookup: &str) -> Result<Vec<Grant>, StoreError> {
        let values = params![self.tenant, lookup, self.now.as_millisecond()];
        self.grants_where("lookup = ? AND expires > ?", values)
    }

    pub(crate) fn overdue_grants(&self) -> Result<Vec<Grant>, StoreError> {
        self.grants_where("expires <= ?", params![self.tenant, self.now.as_millisecond()])
    }

    fn grants_where(&self, filter: &str, values: impl Params) -> Result<Vec<Grant>, StoreError> {
        let mut query = self
            .connection
            .prepare_cached(&format!("SELECT details FROM grants WHERE tenant = ? AND {filter}"))?;
        let grants = query
            .query_and_then(values, |row| Ok(serde_json::from_str(&row.get::<_, String>(0)?)?))?;
        let mut grants: Vec<Grant> = grants.collect::<Result<_, StoreError>>()?;
        grants.sort_by_key(|grant| grant.created);
        Ok(grants)
    }
}

impl Transaction<'_> {
    pub(crate) fn insert_grant(&mut self, grant: &Grant) -> Result<(), StoreError> {
        let expires = grant.expires.unwrap_or(Timestamp::MAX).as_millisecond();
        self.connection.execute(
            "INSERT INTO grants (tenant, lookup, id, expires, details) VALUES (?, ?, ?, ?, ?)",
            params![self.tenant, grant.lookup, grant.id, expires, serde_json::to_string(grant)?],
        )?;
        Ok(())
    }

    pub(crate) fn delete_grant(&mut self, id: &str) -> Result<(), StoreError> {
        self.has_news = true;
        let delete = "DELETE FROM grants WHERE tenant = ? AND id = ?";
        self.connection.execute(delete, params![self.tenant, id])?;
        Ok(())
    }
}
