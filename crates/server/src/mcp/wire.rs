//! The bytes on their way to one conversation's client.
//!
//! A session's events are numbered and kept for a while, so that a stream can be resumed. They are
//! kept as the client got them, which is after inspection.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderName, HeaderValue};
use axum::response::{IntoResponse, Response};
use tokio::sync::mpsc;

use crate::account::{Account, Budget, Share};

/// Past this many unread bytes, no more is taken from the server.
const BACKLOG: usize = 8 << 20;
const KEPT_BYTES: usize = 4 << 20;
const KEPT_FOR: Duration = Duration::from_secs(300);

pub(super) type Events = mpsc::UnboundedSender<Bytes>;

pub(super) struct Wire {
    pub session: Option<HeaderValue>,
    account: Arc<Account>,
    unread: Arc<Budget>,
    kept: VecDeque<Kept>,
    kept_bytes: usize,
    last_event: u64,
}

struct Kept {
    stream: u64,
    number: u64,
    at: Instant,
    is_delivered: bool,
    event: Bytes,
    _share: Share,
}

/// Counts against the budgets until the socket has taken it.
struct Unread {
    bytes: Bytes,
    _shares: [Share; 2],
}

impl Wire {
    pub fn new(session: Option<&str>, account: Arc<Account>) -> Self {
        let session = session.and_then(|id| id.parse().ok());
        Self {
            session,
            account,
            unread: Budget::new(BACKLOG),
            kept: VecDeque::new(),
            kept_bytes: 0,
            last_event: 0,
        }
    }

    pub fn is_congested(&self) -> bool {
        self.unread.is_overdrawn() || self.account.outbound.is_overdrawn()
    }

    pub fn counted(&self, bytes: Bytes) -> Bytes {
        let _shares = [&self.unread, &self.account.outbound].map(|budget| budget.take(bytes.len()));
        Bytes::from_owner(Unread { bytes, _shares })
    }

    /// An empty `line` only gives the client an id to resume from.
    pub fn emit(&mut self, stream: u64, line: &[u8], to: Option<&Events>) {
        self.last_event += 1;
        let id = self
            .session
            .as_ref()
            .map(|_| format!("id: {stream}-{}\n", self.last_event))
            .unwrap_or_default();
        let kind: &[u8] = if line == b"\n" { b"retry: 1000\n" } else { b"event: message\n" };
        let event = Bytes::from([id.as_bytes(), kind, b"data: ", line, b"\n"].concat());
        let is_delivered =
            to.is_some_and(|events| events.send(self.counted(event.clone())).is_ok());
        if self.session.is_some() {
            let _share = self.account.kept.take(event.len());
            self.kept_bytes += event.len();
            self.kept.push_back(Kept {
                stream,
                number: self.last_event,
                at: Instant::now(),
                is_delivered,
                event,
                _share,
            });
            self.forget_while(|wire, _| {
                (wire.kept_bytes > KEPT_BYTES && wire.kept.len() > 1)
                    || wire.account.kept.is_overdrawn()
            });
        }
    }

    pub fn remembers(&self, stream: u64) -> bool {
        self.kept.iter().any(|it| it.stream == stream)
    }

    /// A new response with the stream's events past the one numbered `after`, or else those never sent.
    pub fn replay(&mut self, stream: u64, after: Option<u64>) -> (Events, Response) {
        let mut due = Vec::new();
        for kept in self.kept.iter_mut().filter(|it| {
            it.stream == stream && after.map_or(!it.is_delivered, |event| it.number > event)
        }) {
            kept.is_delivered = true;
            due.push(kept.event.clone());
        }
        // Some clients wait for a first byte.
        due.extend(due.is_empty().then_some(Bytes::from_static(b": open\n\n")));
        let (events, response) = event_stream();
        due.into_iter().for_each(|event| drop(events.send(self.counted(event))));
        (events, response)
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.forget_while(|_, oldest| now >= oldest.at + KEPT_FOR);
    }

    fn forget_while(&mut self, is_spare: impl Fn(&Self, &Kept) -> bool) {
        while self.kept.front().is_some_and(|oldest| is_spare(self, oldest)) {
            self.kept_bytes -= self.kept.pop_front().map_or(0, |it| it.event.len());
        }
    }
}

pub(super) fn event_stream() -> (Events, Response) {
    let (sender, mut events) = mpsc::unbounded_channel();
    let events = futures_util::stream::poll_fn(move |context| {
        events.poll_recv(context).map(|it| it.map(Ok::<_, Infallible>))
    });
    let headers = [
        (CONTENT_TYPE, "text/event-stream"),
        (CACHE_CONTROL, "no-store"),
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    (sender, (headers, Body::from_stream(events)).into_response())
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
