//! Records how an admitted call ended, and what follows from that.

use std::time::{Duration, Instant};

use callgate_store::{Record, StoreError, Transaction};
use serde::{Deserialize, Serialize};

use crate::breaker::{Beat, Wording};
use crate::gate::locked;
use crate::{Gate, Running, screen, workflow};

/// How long a result waits to share a commit with the next decision.
const LINGER: Duration = Duration::from_millis(5);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Completion {
    pub status: Status,
    /// The size of the reply.
    pub bytes: usize,
    /// Whether the server ran the call as a task.
    as_task: bool,
    /// Of the result or the error.
    pub(crate) digest: Option<[u8; 32]>,
    pub(crate) wording: Wording,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Ok,
    /// The tool reported a failure.
    ToolError,
    /// The server answered with a protocol error.
    Error,
    Cancelled,
    /// The server asked for input, and the call was not continued.
    Abandoned,
    /// No usable reply came. The call may have run.
    Lost,
    /// Not one byte of it reached the server, so its limits are given back.
    Unsent,
}

/// Results that wait to be written, oldest first.
#[derive(Default)]
pub(crate) struct Unwritten {
    ended: Vec<Ended>,
    due: Option<Instant>,
}

struct Ended {
    running: Running,
    completion: Completion,
    duration: Duration,
    beat: Option<Beat>,
}

impl Gate {
    /// Queues the result's record. It is written with the tenant's next decision, or by
    /// [`Self::write_results`] once [`Self::results_due`] has come, so no reply waits for it. A
    /// result that the session's other doors must know of is written at once.
    pub fn complete(&self, running: Running, mut completion: Completion) {
        let now = Instant::now();
        // An earlier round of the call did reach the server.
        if completion.status == Status::Unsent && running.rounds > 1 {
            completion.status = Status::Abandoned;
        }
        let beat = self.key().ok().and_then(|key| Beat::of(&running, &completion, &key));
        let is_urgent = running.next_stage.is_some() || beat.is_some_and(Beat::is_failure);
        let mut unwritten = locked(&self.unwritten);
        unwritten.due.get_or_insert(now + LINGER);
        unwritten.ended.push(Ended { duration: now - running.started, running, completion, beat });
        drop(unwritten);
        if is_urgent {
            self.write_results();
        }
    }

    pub fn results_due(&self) -> Option<Instant> {
        locked(&self.unwritten).due
    }

    /// The calls have already run, so a failure is only a warning. Their results are kept for the
    /// next write, and until then the ledger shows their outcomes as unknown.
    pub fn write_results(&self) {
        let next_tenant = || Some(locked(&self.unwritten).ended.first()?.running.tenant.clone());
        while let Some(tenant) = next_tenant() {
            if let Err(error) = self.write_after_backlog(&tenant, |_| Ok(())) {
                locked(&self.unwritten).due = None;
                return self.warn(&format!("a result is not yet recorded: {error}"));
            }
        }
    }

    /// A write that first takes along the tenant's results and offers that are not yet on record.
    pub(crate) fn write_after_backlog<T>(
        &self,
        tenant: &str,
        change: impl FnOnce(&mut Transaction<'_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let (mut results, mut offers) = (Vec::new(), Vec::new());
        let outcome = self.store.write(tenant, |store| {
            (results, offers) =
                (locked(&self.unwritten).take(tenant), locked(&self.unsaved).take(tenant));
            results.iter().try_for_each(|ended| ended.apply(store))?;
            offers.iter().try_for_each(|offer| offer.save(store))?;
            change(store)
        });
        if outcome.is_err() {
            locked(&self.unwritten).ended.splice(..0, results);
            locked(&self.unsaved).put_back(offers);
        }
        outcome
    }
}

impl Unwritten {
    fn take(&mut self, tenant: &str) -> Vec<Ended> {
        let taken = self.ended.extract_if(.., |ended| ended.running.tenant == tenant).collect();
        self.due = self.due.filter(|_| !self.ended.is_empty());
        taken
    }
}

impl Ended {
    fn apply(&self, store: &mut Transaction<'_>) -> Result<(), StoreError> {
        let Self { running, completion, .. } = self;
        store.append(self.record())?;
        store.touch_session(&running.session)?;
        running.reserved.iter().try_for_each(|reserved| reserved.settle(completion, store))?;
        if completion.status == Status::Ok {
            workflow::advance(running, store)?;
        }
        self.beat.map_or(Ok(()), |beat| beat.count(running, store))
    }

    fn record(&self) -> Record {
        self.running
            .record("result")
            .with("status", self.completion.status.as_str())
            .with("duration_us", u64::try_from(self.duration.as_micros()).unwrap_or(u64::MAX))
            .with("size", self.completion.bytes as u64)
            .with("findings", screen::findings(&self.running.detections))
            .maybe("task", self.completion.as_task.then_some(true))
    }
}

impl Running {
    /// The start of a record about this call.
    pub(crate) fn record(&self, kind: &str) -> Record {
        Record::new(kind)
            .with("agent", &self.agent)
            .with("correlation_id", &self.ids.correlation)
            .with("decision", &self.ids.decision)
            .with("server", &self.server)
            .with("session", &self.session)
            .with("tool", &self.tool)
    }
}

impl Completion {
    /// `content` is the whole result or error, and `words` is what an error tells the model.
    pub fn new(status: Status, content: &str, words: &str) -> Self {
        Self {
            bytes: content.len(),
            digest: Some(blake3::hash(content.as_bytes()).into()),
            wording: if status == Status::Ok { Wording::default() } else { Wording::of(words) },
            ..Self::without_result(status)
        }
    }

    pub fn of_task(self) -> Self {
        Self { as_task: true, ..self }
    }

    pub fn without_result(status: Status) -> Self {
        Self { status, bytes: 0, as_task: false, digest: None, wording: Wording::default() }
    }
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::ToolError => "tool_error",
            Self::Error => "error",
            Self::Cancelled => "cancelled",
            Self::Abandoned => "abandoned",
            Self::Lost => "lost",
            Self::Unsent => "unsent",
        }
    }
}
