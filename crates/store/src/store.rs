//! The store, whichever database holds it.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;

use crate::postgres::Postgres;
use crate::sql::{Db, values};
use crate::sqlite::{self, File};
use crate::{Location, Reader, StoreError, Transaction};

pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

type Watcher = Arc<dyn Fn() + Send + Sync>;

/// Connects on first use, and again after a failure, so that a mended fault needs no restart.
///
/// Threads may share it, and its methods block. A thread must not use it while it holds a
/// [`Reader`] or runs inside [`Self::write`].
pub struct Store {
    pub(crate) database: Database,
    clock: Clock,
    survive_power_loss: AtomicBool,
    watchers: Arc<Watchers>,
}

pub(crate) enum Database {
    Sqlite(Box<Mutex<File>>),
    Postgres(Postgres),
}

#[derive(Default)]
pub(crate) struct Watchers(Mutex<Vec<Watcher>>);

impl Store {
    pub fn new(location: Location) -> Self {
        Self::with_clock(location, Arc::new(Timestamp::now))
    }

    pub fn with_clock(location: Location, clock: Clock) -> Self {
        let database = match location {
            Location::File(path) => Database::Sqlite(Box::new(Mutex::new(File::new(path)))),
            Location::Postgres(url) => Database::Postgres(Postgres::new(url)),
        };
        Self { database, clock, survive_power_loss: false.into(), watchers: Arc::default() }
    }

    /// A SQLite database, and the files that are kept beside it.
    pub fn files(path: &Path) -> [PathBuf; 5] {
        ["", "-wal", "-shm", "-journal", "-lock"].map(|suffix| sqlite::beside(path, suffix))
    }

    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// Commits to PostgreSQL always do.
    pub fn survive_power_loss(&self, wanted: bool) {
        self.survive_power_loss.store(wanted, Ordering::Relaxed);
    }

    /// Fails with [`StoreError::Missing`] rather than create the store.
    pub fn read(&self, tenant: &str) -> Result<Reader<'_>, StoreError> {
        let (tenant, db) = match &self.database {
            Database::Sqlite(file) => {
                let mut file = lock(file);
                (file.connect(false)?.tenant_number(tenant)?, Db::Locked(file))
            }
            Database::Postgres(postgres) => {
                let lease = postgres.connect(false)?;
                (lease.tenant_number(tenant)?, Db::Leased(Box::new(lease)))
            }
        };
        // No row has the tenant number 0.
        Ok(Reader::new(db, tenant.unwrap_or(0), &self.clock))
    }

    /// Runs `change` under the tenant's write lock, and commits if it returns `Ok`.
    ///
    /// On PostgreSQL, threads that write at once share a commit, and an `Err` from any of them fails
    /// them all. So an answer that is merely no belongs inside the `Ok`.
    pub fn write<T>(
        &self,
        tenant: &str,
        change: impl FnOnce(&mut Transaction<'_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.commit(tenant, self.survive_power_loss.load(Ordering::Relaxed), change)
    }

    /// [`Self::write`], after which this change and all before it survive power loss.
    pub(crate) fn write_durably<T>(
        &self,
        tenant: &str,
        change: impl FnOnce(&mut Transaction<'_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.commit(tenant, true, change)
    }

    fn commit<T>(
        &self,
        tenant: &str,
        survive_power_loss: bool,
        change: impl FnOnce(&mut Transaction<'_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let change = |store: &mut Transaction<'_>| Ok((change(store)?, store.has_news));
        let (value, has_news) = match &self.database {
            Database::Sqlite(file) => {
                lock(file).write(tenant, &self.clock, survive_power_loss, change)?
            }
            Database::Postgres(postgres) => postgres.write(tenant, &self.clock, change)?,
        };
        if has_news {
            self.watchers.tell();
        }
        Ok(value)
    }

    /// Calls `watcher` after a request stops being pending, a grant ends or a policy is published,
    /// and whenever such news may have been missed. On SQLite it hears only of this store's writes.
    pub fn watch(&self, watcher: Arc<dyn Fn() + Send + Sync>) {
        let mut watchers = lock(&self.watchers.0);
        if let (Database::Postgres(postgres), true) = (&self.database, watchers.is_empty()) {
            postgres.listen(Arc::downgrade(&self.watchers));
        }
        watchers.push(watcher);
    }

    /// Checks that the store answers, and creates or migrates it if need be.
    pub fn ping(&self) -> Result<(), StoreError> {
        self.connect(true)?.value::<i64>("SELECT id FROM tenants WHERE id = 0", &[]).map(drop)
    }

    /// All that have been written to, in order.
    pub fn tenants(&self) -> Result<Vec<String>, StoreError> {
        self.connect(false)?.query("SELECT name FROM tenants ORDER BY name", &[], |row| row.get(0))
    }

    /// Stores the setting if it is absent, and says whether `value` is the stored one.
    pub fn agree_on(&self, name: &str, value: &str) -> Result<bool, StoreError> {
        let db = self.connect(true)?;
        let insert = "INSERT INTO settings (name, value) VALUES (?, ?) ON CONFLICT DO NOTHING";
        db.execute(insert, values![name, value])?;
        let stored =
            db.value::<String>("SELECT value FROM settings WHERE name IS ?", values![name])?;
        Ok(stored.as_deref() == Some(value))
    }

    /// Leaves the store tidy. A later use opens it again.
    pub fn close(&self) {
        match &self.database {
            Database::Sqlite(file) => lock(file).close(),
            Database::Postgres(postgres) => postgres.close(),
        }
    }

    /// [`Self::close`] for a process that makes one call, and that its client waits for.
    pub fn leave(&self) {
        match &self.database {
            Database::Sqlite(file) => lock(file).leave(),
            Database::Postgres(postgres) => postgres.close(),
        }
    }

    fn connect(&self, create: bool) -> Result<Db<'_>, StoreError> {
        match &self.database {
            Database::Sqlite(file) => {
                let mut file = lock(file);
                file.connect(create)?;
                Ok(Db::Locked(file))
            }
            Database::Postgres(postgres) => Ok(Db::Leased(Box::new(postgres.connect(create)?))),
        }
    }
}

impl Watchers {
    pub fn tell(&self) {
        let watchers = lock(&self.0).clone();
        watchers.iter().for_each(|watcher| watcher());
    }
}

/// A panic rolls its transaction back, so what a lock guards is sound afterwards.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
