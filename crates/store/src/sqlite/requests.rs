//! The rows of approval requests. The rules for moving them are in `request.rs`.

use rusqlite::{OptionalExtension, Params, Row, params};

use super::{Reader, Transaction, time};
use crate::{Request, State, StoreError};

/// How long after its last check-in an inbox counts as watched.
const INBOX_PATIENCE_MS: i64 = 10_000;

/// What one session may have waiting, so that it can neither fill the disk nor stall an answer.
const MAX_WAITING: i64 = 1000;
const MAX_WAITING_BYTES: i64 = 32 << 20;

impl Reader<'_> {
    pub fn is_inbox_watched(&self) -> Result<bool, StoreError> {
        let mut query =
            self.connection.prepare_cached("SELECT inbox_seen FROM tenants WHERE id = ?")?;
        let seen: Option<i64> = query.query_row([self.tenant], |row| row.get(0)).optional()?;
        Ok(seen.is_some_and(|seen| {
            self.now.as_millisecond().saturating_sub(seen) <= INBOX_PATIENCE_MS
        }))
    }

    pub fn request(&self, id: &str) -> Result<Option<Request>, StoreError> {
        Ok(self.requests("preview", "id = ?", params![self.tenant, id])?.pop())
    }

    /// Oldest first.
    pub fn pending_requests(&self) -> Result<Vec<Request>, StoreError> {
        let filter = "state IN ('pending', 'approved') AND state = 'pending' AND expires > ? ORDER BY created, rowid";
        self.requests("preview", filter, params![self.tenant, self.now.as_millisecond()])
    }

    /// Oldest first.
    pub fn pending_ids(&self) -> Result<Vec<String>, StoreError> {
        let mut query = self.connection.prepare_cached(
            "SELECT id FROM requests WHERE tenant = ? AND state IN ('pending', 'approved') AND state = 'pending' AND expires > ? ORDER BY created, rowid",
        )?;
        let ids =
            query.query_map(params![self.tenant, self.now.as_millisecond()], |row| row.get(0))?;
        Ok(ids.collect::<Result<_, _>>()?)
    }

    /// Whether the session may open no further request.
    pub fn is_queue_full(&self, session: &str) -> Result<bool, StoreError> {
        let mut query = self.connection.prepare_cached(
            "SELECT count(*) >= ? OR total(octet_length(preview)) >= ? FROM requests WHERE tenant = ? AND state IN ('pending', 'approved') AND session = ?",
        )?;
        Ok(query
            .query_row(params![MAX_WAITING, MAX_WAITING_BYTES, self.tenant, session], |row| {
                row.get(0)
            })?)
    }

    /// Those that are pending, or those that are approved.
    pub(crate) fn open_requests(&self, state: State) -> Result<Vec<Request>, StoreError> {
        self.requests(
            "NULL",
            "state IN ('pending', 'approved') AND state = ?",
            params![self.tenant, state.as_str()],
        )
    }

    pub(crate) fn overdue_requests(&self) -> Result<Vec<Request>, StoreError> {
        self.requests(
            "NULL",
            "state IN ('pending', 'approved') AND expires <= ? ORDER BY expires",
            params![self.tenant, self.now.as_millisecond()],
        )
    }

    pub(crate) fn unexpired_request(
        &self,
        fingerprint: &str,
    ) -> Result<Option<Request>, StoreError> {
        let filter = "fingerprint = ? AND expires > ? AND state IN ('pending', 'approved', 'denied') ORDER BY expires";
        Ok(self
            .requests("NULL", filter, params![self.tenant, fingerprint, self.now.as_millisecond()])?
            .pop())
    }

    /// SQLite uses the partial index only for a filter that repeats its condition word for word.
    /// `preview` is that column, or NULL where the arguments, which can be large, are not needed.
    fn requests(
        &self,
        preview: &str,
        filter: &str,
        values: impl Params,
    ) -> Result<Vec<Request>, StoreError> {
        let columns = "id, fingerprint, state, created, expires, details, answered, round";
        let mut query = self.connection.prepare_cached(&format!(
            "SELECT {columns}, {preview} FROM requests WHERE tenant = ? AND {filter}"
        ))?;
        query.query_and_then(values, request)?.collect()
    }
}

impl Transaction<'_> {
    /// Says that a person is watching for requests.
    pub fn check_in(&mut self) -> Result<(), StoreError> {
        let values = [self.now.as_millisecond(), self.tenant];
        self.connection.execute("UPDATE tenants SET inbox_seen = ? WHERE id = ?", values)?;
        Ok(())
    }

    /// Uses up a pending request's round. False if that was done before.
    pub fn end_round(&mut self, request: &str, round: u32) -> Result<bool, StoreError> {
        let update = "UPDATE requests SET round = round + 1 WHERE tenant = ? AND id = ? AND round = ? AND state = 'pending'";
        Ok(self.connection.execute(update, params![self.tenant, request, round])? == 1)
    }

    pub(crate) fn insert_request(&mut self, request: &Request) -> Result<(), StoreError> {
        let mut insert = self.connection.prepare_cached(
            "INSERT INTO requests (tenant, id, fingerprint, session, state, created, expires, details, preview) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        )?;
        insert.execute(params![
            self.tenant,
            request.id,
            request.fingerprint,
            request.details.session,
            request.state.as_str(),
            request.created.as_millisecond(),
            request.expires.as_millisecond(),
            serde_json::to_string(&request.details)?,
            request.preview,
        ])?;
        Ok(())
    }

    /// Fails unless the row is still in the state that `request` was read in.
    pub(crate) fn move_request(
        &mut self,
        request: &mut Request,
        to: State,
    ) -> Result<(), StoreError> {
        let mut update = self.reader.connection.prepare_cached(
            "UPDATE requests SET state = ?, expires = ?, answered = ?, preview = NULL WHERE tenant = ? AND id = ? AND state = ?",
        )?;
        let expires = request.expires.as_millisecond();
        let values = params![
            to.as_str(),
            expires,
            request.answered.as_ref().map(serde_json::to_string).transpose()?,
            self.tenant,
            request.id,
            request.state.as_str()
        ];
        if update.execute(values)? != 1 {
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

fn request(row: &Row<'_>) -> Result<Request, StoreError> {
    let damaged = || StoreError::Damaged("an approval request cannot be read".to_owned());
    Ok(Request {
        id: row.get(0)?,
        fingerprint: row.get(1)?,
        state: State::parse(&row.get::<_, String>(2)?).ok_or_else(damaged)?,
        created: time(row, 3)?,
        expires: time(row, 4)?,
        details: serde_json::from_str(&row.get::<_, String>(5)?)?,
        answered: row
            .get::<_, Option<String>>(6)?
            .as_deref()
            .map(serde_json::from_str)
            .transpose()?,
        round: row.get(7)?,
        preview: row.get(8)?,
    })
}
