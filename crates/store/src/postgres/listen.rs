//! Hears of other processes' commits.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use super::pool::Pool;
use crate::store::Watchers;

pub(super) const NOTIFY: &str = "NOTIFY callgate";
const LISTEN: &str = "LISTEN callgate";

/// How long a silent connection is believed to be alive.
const HEARTBEAT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(250);

/// The thread ends soon after the watchers are dropped.
pub(super) fn start(pool: Arc<Pool>, watchers: Weak<Watchers>) {
    let _ = thread::Builder::new().name("store listener".to_owned()).spawn(move || {
        while watchers.strong_count() > 0 {
            listen(&pool, &watchers);
            thread::sleep(RETRY);
        }
    });
}

/// Returns when the connection is lost, or nobody watches.
fn listen(pool: &Pool, watchers: &Weak<Watchers>) -> Option<()> {
    let connection = pool.open().ok()?;
    connection.script(LISTEN).ok()?;
    // Whatever happened while nobody listened is news too.
    let mut has_news = true;
    while !connection.is_closed() {
        match (watchers.upgrade()?, has_news) {
            (watchers, true) => watchers.tell(),
            (_, false) => connection.script(LISTEN).ok()?,
        }
        has_news = connection.await_notification(HEARTBEAT);
    }
    None
}
