//! The rows of approval requests. The rules for moving them are in `request.rs`.

use super::{Reader, Transaction};
use crate::sql::{Row, Value, values};
use crate::{Request, State, StoreError};

/// How long after its last check-in an inbox counts as watched.
const INBOX_PATIENCE_MS: i64 = 10_000;

/// What one session may have waiting, so that it can neither fill the disk nor stall an answer.
const MAX_WAITING: i64 = 1000;
const MAX_WAITING_BYTES: i64 = 32 << 20;

impl Reader<'_> {
    pub fn is_inbox_watched(&self) -> Result<bool, StoreError> {
        let seen: Option<i64> =
            self.db.value("SELECT inbox_seen FROM tenants WHERE id = ?", values![self.tenant])?;
        Ok(seen.is_some_and(|seen| {
            self.now.as_millisecond().saturating_sub(seen) <= INBOX_PATIENCE_MS
        }))
    }

    pub fn request(&self, id: &str) -> Result<Option<Request>, StoreError> {
        Ok(self.requests("preview", "id = ?", values![self.tenant, id])?.pop())
    }

    /// Oldest first.
    pub fn pending_requests(&self) -> Result<Vec<Request>, StoreError> {
        let filter = "state IN ('pending', 'approved') AND state = 'pending' AND expires > ? ORDER BY created, length(id), id";
        self.requests("preview", filter, values![self.tenant, self.now])
    }

    /// Oldest first.
    pub fn pending_ids(&self) -> Result<Vec<String>, StoreError> {
        self.db.query(
            "SELECT id FROM requests WHERE tenant = ? AND state IN ('pending', 'approved') AND state = 'pending' AND expires > ? ORDER BY created, length(id), id",
            values![self.tenant, self.now],
            |row| row.get(0),
        )
    }

    /// Whether the session may open no further request.
    pub fn is_queue_full(&self, session: &str) -> Result<bool, StoreError> {
        let is_full = self.db.query(
            "SELECT count(*), coalesce(sum(octet_length(preview)), 0) FROM requests WHERE tenant = ? AND state IN ('pending', 'approved') AND session = ?",
            values![self.tenant, session],
            |row| Ok(row.get::<i64>(0)? >= MAX_WAITING || row.get::<i64>(1)? >= MAX_WAITING_BYTES),
        )?;
        Ok(is_full.contains(&true))
    }

    /// Those that are pending, or those that are approved.
    pub(crate) fn open_requests(&self, state: State) -> Result<Vec<Request>, StoreError> {
        self.requests(
            "NULL",
            "state IN ('pending', 'approved') AND state = ?",
            values![self.tenant, state.as_str()],
        )
    }

    pub(crate) fn overdue_requests(&self) -> Result<Vec<Request>, StoreError> {
        self.requests(
            "NULL",
            "state IN ('pending', 'approved') AND expires <= ? ORDER BY expires",
            values![self.tenant, self.now],
        )
    }

    pub(crate) fn unexpired_request(
        &self,
        fingerprint: &str,
    ) -> Result<Option<Request>, StoreError> {
        let filter = "fingerprint = ? AND expires > ? AND state IN ('pending', 'approved', 'denied') ORDER BY expires";
        Ok(self.requests("NULL", filter, values![self.tenant, fingerprint, self.now])?.pop())
    }

    /// SQLite uses the partial index only for a filter that repeats its condition word for word.
    /// `preview` is that column, or NULL where the arguments, which can be large, are not needed.
    fn requests(
        &self,
        preview: &str,
        filter: &str,
        values: &[Value<'_>],
    ) -> Result<Vec<Request>, StoreError> {
        let columns = "id, fingerprint, state, created, expires, details, answered, round";
        let query =
            format!("SELECT {columns}, {preview} FROM requests WHERE tenant = ? AND {filter}");
        self.db.query(&query, values, request)
    }
}

impl Transaction<'_> {
    /// Says that a person is watching for requests.
    pub fn check_in(&mut self) -> Result<(), StoreError> {
        self.db
            .defer("UPDATE tenants SET inbox_seen = ? WHERE id = ?", values![self.now, self.tenant])
    }

    /// Uses up a pending request's round. False if that was done before.
    pub fn end_round(&mut self, request: &str, round: u32) -> Result<bool, StoreError> {
        let update = "UPDATE requests SET round = round + 1 WHERE tenant = ? AND id = ? AND round = ? AND state = 'pending'";
        self.db.execute(update, values![self.tenant, request, round])
    }

    pub(crate) fn insert_request(&mut self, request: &Request) -> Result<(), StoreError> {
        let Request { id, fingerprint, state, created, expires, details, preview, .. } = request;
        let (session, state, details) =
            (&details.session, state.as_str(), serde_json::to_string(details)?);
        self.db.defer(
            "INSERT INTO requests (tenant, id, fingerprint, session, state, created, expires, details, preview) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            values![self.tenant, id, fingerprint, session, state, created, expires, details, preview],
        )
    }

    /// Fails unless the row is still in the state that `request` was read in.
    pub(crate) fn move_request(
        &mut self,
        request: &mut Request,
        to: State,
    ) -> Result<(), StoreError> {
        let answered = request.answered.as_ref().map(serde_json::to_string).transpose()?;
        let has_moved = self.db.execute(
            "UPDATE requests SET state = ?, expires = ?, answered = ?, preview = NULL WHERE tenant = ? AND id = ? AND state = ?",
            values![to.as_str(), request.expires, answered, self.tenant, request.id, request.state.as_str()],
        )?;
        if !has_moved {
            return Err(StoreError::Failed(format!(
                "request {} changed while it was locked",
                request.id
            )));
        }
        self.has_news |= request.state == State::Pending;
        self.erased |= request.state == State::Pending;
        (request.state, request.preview) = (to, None);
        Ok(())
    }
}

fn request(row: Row<'_>) -> Result<Request, StoreError> {
    let damaged = || StoreError::Damaged("an approval request cannot be read".to_owned());
    Ok(Request {
        id: row.get(0)?,
        fingerprint: row.get(1)?,
        state: State::parse(&row.get::<String>(2)?).ok_or_else(damaged)?,
        created: row.get(3)?,
        expires: row.get(4)?,
        details: serde_json::from_str(&row.get::<String>(5)?)?,
        answered: row.get::<Option<String>>(6)?.as_deref().map(serde_json::from_str).transpose()?,
        round: row.get(7)?,
        preview: row.get(8)?,
    })
}
