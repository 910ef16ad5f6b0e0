//! Queues writers on an OS file lock, since SQLite's own busy back-off starves them.

use std::fs::{File, TryLockError};
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::StoreError;

/// A write is shorter than the wake-ups by which the queue hands the lock on, and during those nobody
/// can use it. So a writer first keeps trying for this long.
const EAGERNESS: Duration = Duration::from_millis(1);

/// The OS offers no timed wait for a file lock, so under contention a thread does the waiting.
pub(super) struct WriteLock(Arc<Shared>);

struct Shared {
    file: File,
    wait: Mutex<Wait>,
    settled: Condvar,
}

enum Wait {
    None,
    /// A thread is in the OS's queue. If nobody wants the lock when its turn comes, it lets go.
    Queued {
        wanted: bool,
    },
    Settled(io::Result<()>),
}

/// Releases the lock when dropped.
pub(super) struct Guard(Arc<Shared>);

impl WriteLock {
    pub fn new(file: File) -> Self {
        Self(Arc::new(Shared { file, wait: Mutex::new(Wait::None), settled: Condvar::new() }))
    }

    pub fn acquire(&mut self, patience: Duration) -> Result<Guard, StoreError> {
        let mut wait = self.0.wait();
        if matches!(*wait, Wait::None) {
            match self.0.keep_trying() {
                Ok(()) => return Ok(Guard(self.0.clone())),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) => {
                    let shared = self.0.clone();
                    thread::Builder::new().spawn(move || shared.stand_in_queue())?;
                }
            }
        }
        *wait = Wait::Queued { wanted: true };
        let queued = |wait: &mut Wait| matches!(wait, Wait::Queued { .. });
        let (mut wait, _) = self
            .0
            .settled
            .wait_timeout_while(wait, patience, queued)
            .unwrap_or_else(PoisonError::into_inner);
        match std::mem::replace(&mut *wait, Wait::None) {
            Wait::Settled(outcome) => Ok(outcome.map(|()| Guard(self.0.clone()))?),
            _ => {
                *wait = Wait::Queued { wanted: false };
                Err(StoreError::Locked)
            }
        }
    }
}

impl Shared {
    fn wait(&self) -> MutexGuard<'_, Wait> {
        self.wait.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn keep_trying(&self) -> Result<(), TryLockError> {
        let started = Instant::now();
        loop {
            match self.file.try_lock() {
                Err(TryLockError::WouldBlock) if started.elapsed() < EAGERNESS => {
                    thread::yield_now()
                }
                outcome => return outcome,
            }
        }
    }

    fn stand_in_queue(&self) {
        let outcome = self.file.lock();
        let mut wait = self.wait();
        if matches!(*wait, Wait::Queued { wanted: true }) {
            *wait = Wait::Settled(outcome);
            drop(wait);
            self.settled.notify_one();
        } else {
            let _ = self.file.unlock();
            *wait = Wait::None;
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.0.file.unlock();
    }
}
