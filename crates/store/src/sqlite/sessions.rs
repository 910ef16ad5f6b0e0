//! The rows of sessions and pauses. Their rules are in `session.rs`.
//!
//! Every call reads and changes its session, so the row is kept from one write to the next.

use jiff::SignedDuration;
use rusqlite::{Params, params};

use super::{Reader, Transaction, time};
use crate::{Pause, Session, StoreError, Streak};

/// How far a stored `seen` may lag while calls follow each other closely.
const SLACK: SignedDuration = SignedDuration::from_millis(100);

pub(super) struct KeptSession {
    current: Session,
    /// The row as this process last read or wrote it.
    stored: Option<Session>,
    /// Whether another process has written since then.
    pub may_be_stale: bool,
}

impl Reader<'_> {
    /// The most recently active first.
    pub fn sessions(&self) -> Result<Vec<Session>, StoreError> {
        self.sessions_where("ORDER BY seen DESC", [self.tenant])
    }

    /// The emergency stop comes first.
    pub fn pauses(&self) -> Result<Vec<Pause>, StoreError> {
        let mut query = self.connection.prepare_cached(
            "SELECT session, person, reason, since FROM pauses WHERE tenant = ? ORDER BY session",
        )?;
        let pauses = query.query_and_then([self.tenant], |row| {
            let session = Some(row.get(0)?).filter(|id: &String| !id.is_empty());
            Ok(Pause { session, by: row.get(1)?, reason: row.get(2)?, since: time(row, 3)? })
        })?;
        pauses.collect()
    }

    fn sessions_where(&self, rest: &str, values: impl Params) -> Result<Vec<Session>, StoreError> {
        let mut query = self.connection.prepare_cached(&format!(
            "SELECT id, agent, project, started, seen, last, alike, failures, workflow, labels FROM sessions WHERE tenant = ? {rest}"
        ))?;
        let sessions = query.query_and_then(values, |row| {
            Ok(Session {
                id: row.get(0)?,
                agent: row.get(1)?,
                project: row.get(2)?,
                started: time(row, 3)?,
                seen: time(row, 4)?,
                streak: Streak { last: row.get(5)?, alike: row.get(6)?, failures: row.get(7)? },
                workflow: row.get(8)?,
                labels: serde_json::from_str(&row.get::<_, String>(9)?)?,
            })
        })?;
        sessions.collect()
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
        let kept = self.memo.session.as_ref();
        if kept.is_none_or(|kept| kept.may_be_stale || kept.current.id != id) {
            self.save_session()?;
            let stored = self.sessions_where("AND id = ?", params![self.tenant, id])?.pop();
            let unchanged = self.memo.session.take().filter(|kept| kept.stored == stored);
            self.memo.session = stored.map(|stored| KeptSession {
                current: unchanged.map_or_else(|| stored.clone(), |kept| kept.current),
                stored: Some(stored),
                may_be_stale: false,
            });
        }
        Ok(self.memo.session.as_mut().map(|kept| &mut kept.current))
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
        let new = || KeptSession { current: new(), stored: None, may_be_stale: false };
        Ok(&mut self.memo.session.get_or_insert_with(new).current)
    }

    pub(super) fn save_session(&mut self) -> Result<(), StoreError> {
        let Some(KeptSession { current, stored, may_be_stale: false }) = &mut self.memo.session
        else {
            return Ok(());
        };
        let can_wait = |stored: &Session| {
            self.expects_another_write
                && stored.is_routine()
                && current.is_routine()
                && current.labels == stored.labels
                && current.seen.duration_since(stored.seen) < SLACK
        };
        if stored.as_ref().is_some_and(|stored| can_wait(stored) || stored == current) {
            return Ok(());
        }
        let mut upsert = self.reader.connection.prepare_cached(
            "REPLACE INTO sessions (tenant, id, agent, project, started, seen, last, alike, failures, workflow, labels) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        )?;
        let Session { id, agent, project, started, seen, streak, workflow, labels } = &*current;
        upsert.execute(params![
            self.reader.tenant,
            id,
            agent,
            project,
            started.as_millisecond(),
            seen.as_millisecond(),
            streak.last,
            streak.alike,
            streak.failures,
            workflow,
            serde_json::to_string(labels)?
        ])?;
        *stored = Some(current.clone());
        Ok(())
    }

    /// Its counters go with it.
    pub(crate) fn delete_session(&mut self, id: &str) -> Result<(), StoreError> {
        self.memo.session.take_if(|kept| kept.current.id == id);
        for delete in [
            "DELETE FROM sessions WHERE tenant = ? AND id = ?",
            "DELETE FROM charges WHERE tenant = ? AND session = ?",
        ] {
            self.connection.execute(delete, params![self.tenant, id])?;
        }
        Ok(())
    }

    pub(crate) fn insert_pause(
        &mut self,
        session: Option<&str>,
        by: &str,
        reason: Option<&str>,
    ) -> Result<bool, StoreError> {
        self.memo.pauses = None;
        let values = params![
            self.tenant,
            session.unwrap_or_default(),
            by,
            reason,
            self.now.as_millisecond()
        ];
        let insert = "INSERT OR IGNORE INTO pauses (tenant, session, person, reason, since) VALUES (?, ?, ?, ?, ?)";
        Ok(self.connection.execute(insert, values)? > 0)
    }

    pub(crate) fn delete_pause(&mut self, session: Option<&str>) -> Result<bool, StoreError> {
        self.memo.pauses = None;
        let delete = "DELETE FROM pauses WHERE tenant = ? AND session = ?";
        Ok(self.connection.execute(delete, params![self.tenant, session.unwrap_or_default()])? > 0)
    }
}
