//! The rows of sessions and pauses. Their rules are in `session.rs`.
//!
//! Every call reads and changes its session, so the rows are kept from one write to the next.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{Reader, Transaction};
use crate::sql::{Value, values};
use crate::{Pause, Session, StoreError, Streak};

/// How far a stored `seen` may lag while calls follow each other closely.
const SLACK: SignedDuration = SignedDuration::from_millis(100);

const MAX_KEPT: usize = 4096;

#[derive(Default)]
pub(super) struct KeptSessions {
    by_id: BTreeMap<String, Kept>,
    /// Those that may differ from their rows.
    touched: Vec<String>,
    /// How often another process has been found to have written.
    doubts: u64,
}

struct Kept {
    current: Session,
    /// The row as this process last read or wrote it.
    stored: Option<Session>,
    /// The count of doubts at that time.
    doubts: u64,
}

impl KeptSessions {
    pub fn doubt(&mut self) {
        self.doubts += 1;
        self.touched.clear();
    }

    fn touch(&mut self, id: &str) {
        if self.touched.iter().all(|touched| touched != id) {
            self.touched.push(id.to_owned());
        }
    }
}

impl Kept {
    /// Whether nothing depends on what the row lacks.
    fn can_wait(&self, now: Timestamp) -> bool {
        self.stored.as_ref().is_some_and(|stored| {
            stored.is_routine()
                && self.current.is_routine()
                && self.current.labels == stored.labels
                && self.current.seen.max(now).duration_since(stored.seen) < SLACK
        })
    }
}

impl Reader<'_> {
    /// The most recently active first.
    pub fn sessions(&self) -> Result<Vec<Session>, StoreError> {
        self.sessions_where("ORDER BY seen DESC", values![self.tenant])
    }

    /// The emergency stop comes first.
    pub fn pauses(&self) -> Result<Vec<Pause>, StoreError> {
        let query =
            "SELECT session, person, reason, since FROM pauses WHERE tenant = ? ORDER BY session";
        self.db.query(query, values![self.tenant], |row| {
            let session = Some(row.get(0)?).filter(|id: &String| !id.is_empty());
            Ok(Pause { session, by: row.get(1)?, reason: row.get(2)?, since: row.get(3)? })
        })
    }

    /// Those that have a workflow, or have been idle for this long.
    pub(crate) fn sessions_that_may_lapse(
        &self,
        idle: Duration,
    ) -> Result<Vec<Session>, StoreError> {
        let since = self.now.as_millisecond() - idle.as_millis() as i64;
        self.sessions_where(
            "AND (seen <= ? OR workflow IS NOT NULL) ORDER BY seen DESC",
            values![self.tenant, since],
        )
    }

    fn sessions_where(&self, rest: &str, values: &[Value<'_>]) -> Result<Vec<Session>, StoreError> {
        let columns = "id, agent, project, started, seen, last, alike, failures, workflow, labels";
        self.db.query(
            &format!("SELECT {columns} FROM sessions WHERE tenant = ? {rest}"),
            values,
            |row| {
                Ok(Session {
                    id: row.get(0)?,
                    agent: row.get(1)?,
                    project: row.get(2)?,
                    started: row.get(3)?,
                    seen: row.get(4)?,
                    streak: Streak { last: row.get(5)?, alike: row.get(6)?, failures: row.get(7)? },
                    workflow: row.get(8)?,
                    labels: serde_json::from_str(&row.get::<String>(9)?)?,
                })
            },
        )
    }
}

impl Transaction<'_> {
    /// The pause that holds the session, if any.
    pub fn pause_of(&mut self, session: &str) -> Result<Option<Pause>, StoreError> {
        let pauses = match self.memo.pauses.take() {
            Some(pauses) => pauses,
            None => self.pauses()?,
        };
        Ok(self.memo.pauses.insert(pauses).iter().find(|pause| pause.holds(session)).cloned())
    }

    /// Changes are written when the transaction commits.
    pub fn session_mut(&mut self, id: &str) -> Result<Option<&mut Session>, StoreError> {
        let sessions = &self.memo.sessions;
        if sessions.by_id.get(id).is_none_or(|kept| kept.doubts != sessions.doubts) {
            self.load_session(id)?;
        }
        self.memo.sessions.touch(id);
        Ok(self.memo.sessions.by_id.get_mut(id).map(|kept| &mut kept.current))
    }

    /// Promises that another write will follow, so that a change on which nothing depends can wait
    /// for it. That keeps a burst of calls to one written page each.
    pub fn expect_another_write(&mut self, is_expected: bool) {
        self.expects_another_write = is_expected;
    }

    pub(crate) fn session_or(
        &mut self,
        id: &str,
        new: impl FnOnce() -> Session,
    ) -> Result<&mut Session, StoreError> {
        self.session_mut(id)?;
        let KeptSessions { by_id, doubts, .. } = &mut self.memo.sessions;
        let new = || Kept { current: new(), stored: None, doubts: *doubts };
        Ok(&mut by_id.entry(id.to_owned()).or_insert_with(new).current)
    }

    /// Comes before the commit, and before any query over several sessions.
    pub(crate) fn save_sessions(&mut self) -> Result<(), StoreError> {
        let (db, sessions) = (&self.reader.db, &mut self.memo.sessions);
        for id in std::mem::take(&mut sessions.touched) {
            let kept = sessions.by_id.get_mut(&id);
            let Some(kept) = kept.filter(|it| it.stored.as_ref() != Some(&it.current)) else {
                continue;
            };
            if self.expects_another_write && kept.can_wait(self.reader.now) {
                sessions.touched.push(id);
                continue;
            }
            let Session { agent, project, started, seen, streak, workflow, labels, .. } =
                &kept.current;
            let (Streak { last, alike, failures }, labels) =
                (streak, serde_json::to_string(labels)?);
            db.batch(
                "REPLACE INTO sessions (tenant, id, agent, project, started, seen, last, alike, failures, workflow, labels) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                values![self.reader.tenant, id, agent, project, started, seen, last, alike, failures, workflow, labels],
            )?;
            kept.stored = Some(kept.current.clone());
        }
        db.end_batches();
        Ok(())
    }

    /// Its counters go with it.
    pub(crate) fn delete_session(&mut self, id: &str) -> Result<(), StoreError> {
        self.memo.sessions.by_id.remove(id);
        self.forget_counters(id);
        self.db
            .defer("DELETE FROM sessions WHERE tenant = ? AND id IS ?", values![self.tenant, id])?;
        self.db.defer(
            "DELETE FROM charges WHERE tenant = ? AND session IS ?",
            values![self.tenant, id],
        )
    }

    pub(crate) fn insert_pause(
        &mut self,
        session: Option<&str>,
        by: &str,
        reason: Option<&str>,
    ) -> Result<bool, StoreError> {
        self.memo.pauses = None;
        self.db.execute(
            "INSERT INTO pauses (tenant, session, person, reason, since) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            values![self.tenant, session.unwrap_or_default(), by, reason, self.now],
        )
    }

    pub(crate) fn delete_pause(&mut self, session: Option<&str>) -> Result<bool, StoreError> {
        self.memo.pauses = None;
        let delete = "DELETE FROM pauses WHERE tenant = ? AND session IS ?";
        self.db.execute(delete, values![self.tenant, session.unwrap_or_default()])
    }

    /// Changes that were waiting are kept if the row is as they left it.
    fn load_session(&mut self, id: &str) -> Result<(), StoreError> {
        if self.memo.sessions.by_id.len() >= MAX_KEPT {
            self.expects_another_write = false;
            self.save_sessions()?;
            self.memo.sessions.by_id.clear();
        }
        let stored = self.sessions_where("AND id IS ?", values![self.tenant, id])?.pop();
        let KeptSessions { by_id, doubts, .. } = &mut self.memo.sessions;
        let unchanged = by_id.remove(id).filter(|kept| kept.stored == stored);
        if let Some(stored) = stored {
            let current = unchanged.map_or_else(|| stored.clone(), |kept| kept.current);
            by_id.insert(id.to_owned(), Kept { current, stored: Some(stored), doubts: *doubts });
        }
        Ok(())
    }
}
