//! Records how an admitted call ended.

use callgate_store::{Object, Record};

use crate::{Gate, Running};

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

impl Gate {
    /// The call has already run, so a failure to record its end is a warning. The ledger then
    /// shows its outcome as unknown.
    pub fn complete(&self, running: Running, completion: Completion) {
        let record = running
            .record("result")
            .with("status", completion.status.as_str())
            .with(
                "duration_us",
                u64::try_from(running.started.elapsed().as_micros()).unwrap_or(u64::MAX),
            )
            .with("size", completion.bytes as u64)
            .with("findings", Vec::<Object>::new())
            .maybe("task", completion.as_task.then_some(true));
        let written = self.lock().store.write(&running.tenant, |store| store.append(record));
        if let Err(error) = written {
            self.warn(&format!("the result of {} was not recorded: {error}", running.ids.decision));
        }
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
