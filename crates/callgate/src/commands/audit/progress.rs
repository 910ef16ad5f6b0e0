//! One line on a terminal's standard error that tells how far a long read is.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

const EVERY: Duration = Duration::from_millis(200);

/// Shows nothing of work that is quick, and clears its line when dropped.
pub struct Progress {
    verb: &'static str,
    /// None where no person watches.
    next: Option<Instant>,
    is_shown: bool,
}

impl Progress {
    pub fn new(verb: &'static str) -> Self {
        let next = io::stderr().is_terminal().then(|| Instant::now() + EVERY);
        Self { verb, next, is_shown: false }
    }

    /// `done` and `total` are in any one unit, and a `total` of 0 is unknown.
    pub fn show(&mut self, records: u64, done: u64, total: u64) {
        if self.next.is_none_or(|next| Instant::now() < next) {
            return;
        }
        (self.next, self.is_shown) = (Some(Instant::now() + EVERY), true);
        let share = done.saturating_mul(100).checked_div(total);
        let share = share.map(|share| format!(" ({}%)", share.min(100))).unwrap_or_default();
        let _ = write!(io::stderr(), "\r{} {records} records{share}", self.verb);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_shown {
            let _ = write!(io::stderr(), "\r{:50}\r", "");
        }
    }
}
