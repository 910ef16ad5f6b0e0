//! The rows of grants. Their rules are in `grant.rs`.

use jiff::Timestamp;

use super::{Reader, Transaction};
use crate::sql::{Value, values};
use crate::{Grant, StoreError};

impl Reader<'_> {
    /// All that hold, oldest first.
    pub fn grants(&self) -> Result<Vec<Grant>, StoreError> {
        self.grants_where("expires > ?", values![self.tenant, self.now])
    }

    pub fn grants_for(&self, lookup: &str) -> Result<Vec<Grant>, StoreError> {
        self.grants_where("lookup IS ? AND expires > ?", values![self.tenant, lookup, self.now])
    }

    pub(crate) fn overdue_grants(&self) -> Result<Vec<Grant>, StoreError> {
        self.grants_where("expires <= ?", values![self.tenant, self.now])
    }

    fn grants_where(&self, filter: &str, values: &[Value<'_>]) -> Result<Vec<Grant>, StoreError> {
        let query = format!("SELECT details FROM grants WHERE tenant = ? AND {filter}");
        let mut grants: Vec<Grant> = self
            .db
            .query(&query, values, |row| Ok(serde_json::from_str(&row.get::<String>(0)?)?))?;
        grants.sort_by(|one, other| age(one).cmp(&age(other)));
        Ok(grants)
    }
}

impl Transaction<'_> {
    pub(crate) fn insert_grant(&mut self, grant: &Grant) -> Result<(), StoreError> {
        let (expires, details) =
            (grant.expires.unwrap_or(Timestamp::MAX), serde_json::to_string(grant)?);
        self.db.defer(
            "INSERT INTO grants (tenant, lookup, id, expires, details) VALUES (?, ?, ?, ?, ?)",
            values![self.tenant, grant.lookup, grant.id, expires, details],
        )
    }

    pub(crate) fn delete_grant(&mut self, id: &str) -> Result<(), StoreError> {
        self.has_news = true;
        self.db.defer("DELETE FROM grants WHERE tenant = ? AND id = ?", values![self.tenant, id])
    }
}

/// Within a millisecond, the record number in an id tells which came first.
fn age(grant: &Grant) -> (Timestamp, usize, &str) {
    (grant.created, grant.id.len(), &grant.id)
}
