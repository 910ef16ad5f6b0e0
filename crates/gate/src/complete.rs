//! Records how an admitted call ended.

use std::time::{Duration, Instant};

use callgate_store::{Object, Record, StoreError, Transaction};

use crate::gate::Inner;
use crate::{Gate, Running};

/// How long a result waits to share a commit with the next decision.
const LINGER: Duration = Duration::from_millis(1);

#[derive(Clone, Debug)]
pub struct Completion {
    pub status: Status,
    /// The size of the reply.
    pub bytes: usize,
    /// Whether the server ran the call as a task.
    pub as_task: bool,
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
}

impl Gate {
    /// Queues the result's record. It is written with the tenant's next decision, or by
    /// [`Self::write_results`] once [`Self::results_due`] has come, so no reply waits for it.
    pub fn complete(&self, running: Running, completion: Completion) {
        let (unwritten, now) = (&mut self.lock().unwritten, Instant::now());
        unwritten.due.get_or_insert(now + LINGER);
        unwritten.ended.push(Ended { duration: now - running.started, running, completion });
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
        ended.try_for_each(|ended| store.append(ended.record()))
    }

    /// To be called once the transaction that ran [`Self::append`] has committed.
    pub fn forget(&mut self, tenant: &str) {
        self.ended.retain(|ended| ended.running.tenant != tenant);
        self.due = self.due.filter(|_| !self.ended.is_empty());
    }
}

impl Ended {
    fn record(&self) -> Record {
        self.running
            .record("result")
            .with("status", self.completion.status.as_str())
            .with("duration_us", u64::try_from(self.duration.as_micros()).unwrap_or(u64::MAX))
            .with("size", self.completion.bytes as u64)
            .with("findings", Vec::<Object>::new())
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
    pub fn without_result(status: Status) -> Self {
        Self { status, bytes: 0, as_task: false }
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
        }
    }
}
