//! The store as a PostgreSQL database, shared by a gateway's replicas.

mod connection;
mod dialect;
mod group;
mod lease;
mod listen;
mod migrate;
mod pool;
mod target;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

pub(crate) use self::connection::cell;
use self::group::Writers;
pub(crate) use self::lease::Lease;
use self::pool::Pool;
use crate::store::{Watchers, lock};
use crate::{Clock, StoreError, Transaction};

/// The number is "Call" in ASCII.
pub(crate) const LOCK_COMMON_TABLES: &str = "SELECT pg_advisory_xact_lock(1130458220, 2)";

/// Past this many tenants, what is remembered of the idle ones is dropped.
const MAX_TENANTS: usize = 1024;

pub(crate) struct Postgres {
    pool: Arc<Pool>,
    writers: Mutex<HashMap<String, Arc<Writers>>>,
}

impl Postgres {
    pub fn new(url: String) -> Self {
        Self { pool: Arc::new(Pool::new(url)), writers: Mutex::default() }
    }

    /// The server is first spoken to when the lease is used.
    pub fn connect(&self, create: bool) -> Result<Lease, StoreError> {
        Lease::take(&self.pool, create)
    }

    pub fn write<T>(
        &self,
        tenant: &str,
        clock: &Clock,
        change: impl FnOnce(&mut Transaction<'_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.writers_of(tenant).write(&self.pool, tenant, clock, change)
    }

    pub fn listen(&self, watchers: Weak<Watchers>) {
        listen::start(self.pool.clone(), watchers);
    }

    pub fn close(&self) {
        self.pool.close_idle();
    }

    fn writers_of(&self, tenant: &str) -> Arc<Writers> {
        let mut all = lock(&self.writers);
        if let Some(writers) = all.get(tenant) {
            return writers.clone();
        }
        if all.len() >= MAX_TENANTS {
            all.retain(|_, writers| Arc::strong_count(writers) > 1);
        }
        all.entry(tenant.to_owned()).or_default().clone()
    }
}
