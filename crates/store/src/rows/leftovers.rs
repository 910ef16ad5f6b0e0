//! Rows that no longer have any effect. What they stood for is in the ledger.

use super::counters::NEVER;
use super::{Reader, Transaction};
use crate::StoreError;
use crate::sql::values;

/// How many rows of one kind go at a time, so that no call is held up for long.
pub(crate) const MOST: u64 = 4096;

const HOUR_MS: i64 = 3_600_000;

#[derive(Clone, Copy)]
pub(crate) enum Leftover {
    EndedRequests,
    FreedCharges,
    /// Those of runs, and any that a late result made after its session had ended.
    IdleCounters,
    ExpiredParked,
}

impl Leftover {
    pub const ALL: [Self; 4] =
        [Self::EndedRequests, Self::FreedCharges, Self::IdleCounters, Self::ExpiredParked];

    /// The table, and the columns that tell its rows apart.
    fn place(self) -> (&'static str, &'static str) {
        match self {
            Self::EndedRequests => ("requests", "id"),
            Self::FreedCharges | Self::IdleCounters => ("charges", "session, counter, frees"),
            Self::ExpiredParked => ("parked", "key, number"),
        }
    }

    /// An hour at least, so that a clock that runs ahead for a while takes nothing that still counts.
    fn grace_ms(self) -> i64 {
        match self {
            Self::EndedRequests => 7 * 24 * HOUR_MS,
            Self::IdleCounters => 30 * 24 * HOUR_MS,
            Self::FreedCharges | Self::ExpiredParked => HOUR_MS,
        }
    }

    /// Its parameters are the tenant, and now less the grace.
    fn query(self) -> String {
        let filter = match self {
            Self::EndedRequests => "expires <= ?2 AND state NOT IN ('pending', 'approved')",
            Self::FreedCharges => "frees <= ?2",
            Self::IdleCounters => &format!(
                "charged <= ?2 AND frees = {NEVER} AND session NOT IN (SELECT id FROM sessions WHERE tenant = ?1)"
            ),
            Self::ExpiredParked => "expires <= ?2",
        };
        let (table, key) = self.place();
        format!("SELECT {key} FROM {table} WHERE tenant = ?1 AND {filter} LIMIT {MOST}")
    }
}

impl Reader<'_> {
    /// Counts no further than [`MOST`].
    pub(crate) fn leftovers(&self, kind: Leftover) -> Result<u64, StoreError> {
        let count = format!("SELECT count(*) FROM ({}) AS due", kind.query());
        let before = self.now.as_millisecond() - kind.grace_ms();
        Ok(self.db.value(&count, values![self.tenant, before])?.unwrap_or(0))
    }
}

impl Transaction<'_> {
    pub(crate) fn delete_leftovers(&mut self, kind: Leftover) -> Result<(), StoreError> {
        self.counters.map(std::cell::RefCell::take);
        let ((table, key), due) = (kind.place(), kind.query());
        let delete = format!("DELETE FROM {table} WHERE tenant = ?1 AND ({key}) IN ({due})");
        self.db.defer(&delete, values![self.tenant, self.now.as_millisecond() - kind.grace_ms()])
    }
}
