//! Group commit. The threads that write for one tenant take turns in one open transaction, and
//! whoever finds nobody waiting commits for all. So the cost of a commit is shared the more widely,
//! the more there is to write.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::lease::Lease;
use super::pool::Pool;
use super::{listen, migrate};
use crate::rows::Memo;
use crate::sql::{Row, values};
use crate::store::lock;
use crate::{Clock, Reader, StoreError, Transaction};

/// So that other replicas get their turn at the tenant's lock.
const MAX_MEMBERS: usize = 64;

/// Versions are random, since a counter would repeat itself after a restore from a backup.
const LOCK_TENANT: &str = "UPDATE tenants SET previous = version, version = ? WHERE name IS ? RETURNING id, previous, (SELECT applied FROM callgate_format)";

/// One tenant's writers in this process.
#[derive(Default)]
pub(super) struct Writers {
    turn: Mutex<Turn>,
    /// Each of these will take its turn, so a group that is left open is always ended.
    waiting: AtomicUsize,
    failed_starts: AtomicU64,
}

#[derive(Default)]
struct Turn {
    open: Option<Group>,
    /// The version of our last commit, and what it knew. That holds while the version does.
    memo: Option<(i64, Memo)>,
    /// Why the last group could not start.
    fault: Option<StoreError>,
    has_committed: bool,
    generation: u64,
}

struct Group {
    /// First, so that when a group is dropped its members hear before the rollback is waited for.
    outcome: Outcome,
    lease: Lease,
    tenant: i64,
    version: i64,
    memo: Memo,
    members: usize,
    has_news: bool,
}

/// What the members wait for. It is settled when dropped, so a panic leaves none waiting.
#[derive(Default)]
struct Outcome(Arc<OnceLock<Result<(), StoreError>>>);

impl Writers {
    pub fn write<T>(
        &self,
        pool: &Arc<Pool>,
        tenant: &str,
        clock: &Clock,
        change: impl FnOnce(&mut Transaction<'_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let failed_starts = self.failed_starts.load(Ordering::SeqCst);
        self.waiting.fetch_add(1, Ordering::SeqCst);
        let mut turn = lock(&self.turn);
        self.waiting.fetch_sub(1, Ordering::SeqCst);

        let mut group = match (turn.open.take(), turn.fault.clone()) {
            (Some(group), _) => group,
            // Those who queued behind a failed start do not each wait for a failure of their own.
            (None, Some(fault)) if self.failed_starts.load(Ordering::SeqCst) != failed_starts => {
                return Err(fault);
            }
            (None, _) => {
                let started = turn.start(pool, tenant);
                turn.fault = started.as_ref().err().cloned();
                self.failed_starts.fetch_add(u64::from(started.is_err()), Ordering::SeqCst);
                started?
            }
        };
        group.members += 1;
        let reader = Reader::new(group.lease.db(), group.tenant, clock);
        let mut store = Transaction::new(reader, &mut group.memo, turn.generation);
        let value =
            change(&mut store).inspect_err(|error| group.outcome.settle(Err(error.clone())))?;
        group.has_news |= store.has_news;

        if group.members < MAX_MEMBERS && self.waiting.load(Ordering::SeqCst) > 0 {
            drop(store);
            let outcome = group.outcome.0.clone();
            turn.open = Some(group);
            drop(turn);
            return outcome.wait().clone().map(|()| value);
        }
        let saved = store.save_sessions();
        drop(store);
        let committed = saved.and_then(|()| group.commit());
        if committed.is_ok() {
            (turn.memo, turn.has_committed) = (Some((group.version, group.memo)), true);
        }
        drop(turn);
        group.outcome.settle(committed.clone());
        committed.map(|()| value)
    }
}

impl Turn {
    fn start(&mut self, pool: &Arc<Pool>, name: &str) -> Result<Group, StoreError> {
        let (lease, version) = (Lease::take(pool, true)?, RandomState::new().hash_one(()) as i64);
        let mut locked = lease.begin(LOCK_TENANT, values![version, name])?.pop();
        if locked.is_none() {
            self.generation += u64::from(std::mem::take(&mut self.has_committed));
            lease.defer(
                "INSERT INTO tenants (name) VALUES (?) ON CONFLICT DO NOTHING",
                values![name],
            )?;
            locked = lease.query(LOCK_TENANT, values![version, name])?.pop();
        }
        let row = Row::Postgres(locked.as_ref().ok_or(StoreError::Locked)?);
        // A newer Callgate may have migrated the store since this process last wrote.
        migrate::refuse_newer(row.get(2)?)?;
        let (last_version, mut memo) = self.memo.take().unwrap_or_default();
        if last_version != row.get::<i64>(1)? {
            memo.doubt();
        }
        let tenant = row.get(0)?;
        Ok(Group {
            outcome: Outcome::default(),
            lease,
            tenant,
            version,
            memo,
            members: 0,
            has_news: false,
        })
    }
}

impl Group {
    fn commit(&self) -> Result<(), StoreError> {
        if self.has_news {
            self.lease.defer(listen::NOTIFY, &[])?;
        }
        self.lease.commit()
    }
}

impl Outcome {
    fn settle(&self, outcome: Result<(), StoreError>) {
        let _ = self.0.set(outcome);
    }
}

impl Drop for Outcome {
    fn drop(&mut self) {
        self.0.get_or_init(|| {
            Err(StoreError::Failed("a write that shared the commit broke off".to_owned()))
        });
    }
}
