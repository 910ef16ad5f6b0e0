//! What is read and written in each table, the same on both databases.

mod counters;
mod evidence;
mod grants;
mod kept;
mod ledger;
pub(crate) mod leftovers;
mod parked;
mod pins;
mod policies;
mod requests;
mod sessions;
mod subtrees;
mod summaries;
mod tools;

use std::cell::RefCell;
use std::ops::Deref;
use std::time::Duration;

use jiff::Timestamp;

use self::counters::KeptCounters;
pub use self::counters::{Counter, Receipt};
pub use self::evidence::{Finding, Standing};
pub use self::ledger::Order;
pub use self::policies::Published;
use self::sessions::KeptSessions;
use crate::chain::Head;
use crate::sql::Db;
use crate::{Clock, Pause};

/// Reads one tenant's state.
pub struct Reader<'a> {
    db: Db<'a>,
    tenant: i64,
    now: Timestamp,
    /// Only in a transaction, where no other writer can change them.
    counters: Option<&'a RefCell<KeptCounters>>,
}

/// Changes one tenant's state, all or nothing. Time stands still inside it.
pub struct Transaction<'a> {
    reader: Reader<'a>,
    memo: &'a mut Known,
    generation: u64,
    expects_another_write: bool,
    pub(crate) erased: bool,
    /// Whether those who watch the store must hear of it.
    pub(crate) has_news: bool,
}

/// What spares a tenant's next write its queries. It must not outlive a transaction that failed.
#[derive(Default)]
pub(crate) struct Memo {
    known: Known,
    /// Apart, since a shared reference to the transaction reads and keeps them.
    counters: RefCell<KeptCounters>,
}

#[derive(Default)]
struct Known {
    head: Option<Head>,
    pauses: Option<Vec<Pause>>,
    published: Option<u64>,
    sessions: KeptSessions,
    /// Server, launch and name of the tools that were last found as pinned.
    unchanged: Vec<[String; 3]>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(db: Db<'a>, tenant: i64, clock: &Clock) -> Self {
        // In whole milliseconds, so that a time reads back from a row as it was written.
        let now = clock();
        let now = Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now);
        Self { db, tenant, now, counters: None }
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn after(&self, duration: Duration) -> Timestamp {
        self.now.checked_add(duration).unwrap_or(Timestamp::MAX)
    }
}

impl<'a> Transaction<'a> {
    pub(crate) fn new(reader: Reader<'a>, memo: &'a mut Memo, generation: u64) -> Self {
        Self {
            reader: Reader { counters: Some(&memo.counters), ..reader },
            memo: &mut memo.known,
            generation,
            expects_another_write: false,
            erased: false,
            has_news: false,
        }
    }

    /// How often this process has found the store deleted or replaced.
    pub fn generation(&self) -> u64 {
        self.generation
    }
}

impl<'a> Deref for Transaction<'a> {
    type Target = Reader<'a>;

    fn deref(&self) -> &Self::Target {
        &self.reader
    }
}

impl Memo {
    /// Another writer has come between.
    pub fn doubt(&mut self) {
        let mut sessions = std::mem::take(&mut self.known.sessions);
        sessions.doubt();
        *self = Self { known: Known { sessions, ..Known::default() }, ..Self::default() };
    }
}
