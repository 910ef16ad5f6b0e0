//! Records how an admitted call ended, and what follows from that.

use std::time::{Duration, Instant};

use callgate_store::{Record, StoreError, Transaction};

use crate::breaker::{Beat, Wording};
use crate::gate::Inner;
use crate::{Gate, Running, screen, workflow};

/// How long a result waits to share a commit with the next decision.
const LINGER: Duration = Duration::from_millis(1);

#[derive(Clone, Debug)]
pub struct Completion {
    pub status: Status,
    /// The size of the reply.
    pub bytes: usize,
    /// Whether the server ran the call as a task.
    as_task: bool,
    /// Of the result or the error.
    pub(crate) digest: Option<blake3::Hash>,
    pub(crate) wording: Wording,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
        let (mut inner, now) = (self.lock(), Instant::now());
        // An earlier round of the call did reach the server.
        if completion.status == Status::Unsent && running.rounds > 1 {
            completion.status = Status::Abandoned;
        }
        let beat =
            inner.key(&self.config).ok().and_then(|key| Beat::of(&running, &completion, &key));
        let is_urgent = running.next_stage.is_some() || beat.is_some_and(Beat::is_failure);
        inner.unwritten.due.get_or_insert(now + LINGER);
        inner.unwritten.ended.push(Ended {
            duration: now - running.started,
            running,
            completion,
            beat,
        });
        drop(inner);
        if is_urgent {
            self.write_results();
        }
    }

    pub fn results_due(&self) -> Option<Instant> {
        self.lock().unwritten.due
    }

    /// The calls have already run, so a failure is only a warning. Their results are kept for the
    /// next write, and until then the ledger shows their outcomes as unknown.
    pub fn write_results(&self) {
        let Inner { store, unwritten, .. } = &mut *self.lock();
        while let Some(tenant) = unwritten.ended.first().map(|ended| ended.running.tenant.clone()) {
            if let Err(error) = store.write(&tenant, |store| unwritten.append(&tenant, store)) {
                unwritten.due = None;
                return self.warn(&format!("a result is not yet recorded: {error}"));
            }
            unwritten.forget(&tenant);
        }
    }
}

impl Unwritten {
    pub fn append(&self, tenant: &str, store: &mut Transaction<'_>) -> Result<(), StoreError> {
        let mut ended = self.ended.iter().filter(|ended| ended.running.tenant == tenant);
        ended.try_for_each(|ended| ended.apply(store))
    }

    /// To be called once the transaction that ran [`Self::append`] has committed.
    pub fn forget(&mut self, tenant: &str) {
        self.ended.retain(|ended| ended.running.tenant != tenant);
        self.due = self.due.filter(|_| !self.ended.is_empty());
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
            digest: Some(blake3::hash(content.as_bytes())),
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
