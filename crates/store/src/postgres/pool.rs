//! The connections of one store.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::connection::Connection;
use super::target::Target;
use crate::store::lock;
use crate::{Location, StoreError};

const MAX_CONNECTIONS: usize = 16;
/// The wait for a connection while all are in use.
const PATIENCE: Duration = Duration::from_secs(10);
/// The wait for another thread's attempt to reach a server that was down.
const SHORT_PATIENCE: Duration = Duration::from_millis(250);

pub(super) struct Pool {
    url: String,
    state: Mutex<State>,
    freed: Condvar,
    probed: Condvar,
}

#[derive(Default)]
struct State {
    idle: Vec<Connection>,
    /// The places that are taken, each by one connection or the attempt at one.
    taken: usize,
    /// Kept once it has worked. Until then its files are read anew, as they may have been mended.
    target: Option<Target>,
    /// Why the last attempt to connect failed, if it did.
    fault: Option<StoreError>,
    is_probing: bool,
}

impl Pool {
    pub fn new(url: String) -> Self {
        Self { url, state: Mutex::default(), freed: Condvar::new(), probed: Condvar::new() }
    }

    pub fn location(&self) -> Location {
        Location::Postgres(self.url.clone())
    }

    /// Takes a place, with an idle connection if there is one. [`Self::give_back`] must follow.
    pub fn take(&self) -> Result<Option<Connection>, StoreError> {
        let is_full = |state: &mut State| state.taken >= MAX_CONNECTIONS;
        let waited = self.freed.wait_timeout_while(lock(&self.state), PATIENCE, is_full);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if is_full(&mut state) {
            return Err(StoreError::Unreachable(format!(
                "all {MAX_CONNECTIONS} connections are busy"
            )));
        }
        state.taken += 1;
        Ok(state.idle.pop())
    }

    pub fn give_back(&self, connection: Option<Connection>) {
        let mut state = lock(&self.state);
        state.idle.extend(connection);
        state.taken -= 1;
        self.freed.notify_one();
    }

    /// While the server is down, one thread at a time tries it and the others soon fail.
    pub fn open(&self) -> Result<Connection, StoreError> {
        let waited =
            self.probed.wait_timeout_while(lock(&self.state), SHORT_PATIENCE, |it| it.is_probing);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if let Some(fault) = state.fault.as_ref().filter(|_| state.is_probing) {
            return Err(fault.clone());
        }
        state.is_probing = state.fault.is_some();
        let target = state.target.clone();
        drop(state);

        let target = target.map_or_else(|| Target::parse(&self.url), Ok);
        let opened = target.and_then(|target| Ok((Connection::open(&target)?, target)));
        let mut state = lock(&self.state);
        state.target = opened.as_ref().ok().map(|(_, target)| target.clone());
        (state.fault, state.is_probing) = (opened.as_ref().err().cloned(), false);
        self.probed.notify_all();
        opened.map(|(connection, _)| connection)
    }

    pub fn close_idle(&self) {
        let idle = std::mem::take(&mut lock(&self.state).idle);
        drop(idle);
    }
}
