//! The ledger's index: a summary of each full block of records.

use std::collections::HashSet;

use super::{Reader, Transaction};
use crate::StoreError;
use crate::search::sieve::Sieve;
use crate::search::summary::Summary;
use crate::search::{BLOCK, block_of};
use crate::sql::values;

impl Reader<'_> {
    pub(crate) fn summaries(&self, low: u64, high: u64) -> Result<Vec<(u64, Summary)>, StoreError> {
        self.db.query(
            "SELECT block, earliest, latest, sieve, tally FROM summaries WHERE tenant = ? AND block BETWEEN ? AND ?",
            values![self.tenant, low, high],
            |row| {
                let (earliest, latest, sieve) = (row.get(1)?, row.get(2)?, Sieve::from_text(row.get(3)?));
                Ok((row.get(0)?, Summary { earliest, latest, sieve, tally: row.get(4)? }))
            },
        )
    }

    /// The newest of the full blocks that have no summary.
    pub(crate) fn unsummarised(&self, most: u64) -> Result<Vec<u64>, StoreError> {
        let stored = self.stored_seqs()?;
        let full = block_of(stored.start() + BLOCK - 1)..stored.end() / BLOCK;
        let count = "SELECT count(*) FROM summaries WHERE tenant = ? AND block >= ?";
        if self.db.value(count, values![self.tenant, full.start])?
            >= Some(full.clone().count() as u64)
        {
            return Ok(Vec::new());
        }
        let query = "SELECT block FROM summaries WHERE tenant = ?";
        let done = self.db.query(query, values![self.tenant], |row| row.get(0))?;
        let done: HashSet<u64> = done.into_iter().collect();
        Ok(full.rev().filter(|block| !done.contains(block)).take(most as usize).collect())
    }
}

impl Transaction<'_> {
    /// For when records may have been replaced.
    pub(crate) fn forget_summaries(&mut self) -> Result<(), StoreError> {
        self.db.defer("DELETE FROM summaries WHERE tenant = ?", values![self.tenant])
    }

    pub(crate) fn keep_summary(&mut self, block: u64, summary: &Summary) -> Result<(), StoreError> {
        let Summary { earliest, latest, sieve, tally } = summary;
        self.db.defer(
            "INSERT INTO summaries (tenant, block, earliest, latest, sieve, tally) VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            values![self.tenant, block, earliest, latest, sieve.as_text(), tally],
        )
    }
}
