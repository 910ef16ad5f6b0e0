//! Calls whose first reply is not their result: the server wants input, or has started a task.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use callgate_gate::{Completion, Fingerprint, Running, Status};
use callgate_json::Json;

use super::MAX_IN_FLIGHT;
use crate::Enforcer;

/// After this long, a client that comes back with input starts a new call.
const INPUT_PATIENCE: Duration = Duration::from_secs(3600);

/// Both queues are oldest first.
#[derive(Default)]
pub(super) struct Unfinished {
    chains: VecDeque<Chain>,
    tasks: VecDeque<Task>,
}

/// What an unfinished call waits for.
pub enum Awaited {
    /// A further round, which brings back this `requestState`.
    Round(Option<String>),
    Task(String),
}

struct Chain {
    running: Running,
    /// The server's `requestState`, which the next round must bring back.
    state: Option<String>,
    expires: Instant,
}

struct Task {
    id: String,
    running: Running,
    /// The task is known to have succeeded, but its result has not been fetched.
    done: bool,
}

impl Unfinished {
    /// Completes the call, unless the reply says that it goes on.
    pub fn note_reply(
        &mut self,
        running: Running,
        reply: Json<'_>,
        asked_for_task: bool,
        now: Instant,
        gate: &impl Enforcer,
    ) {
        let result = reply.get("result").unwrap_or(Json::EMPTY_OBJECT);
        let handle = match result.text("resultType").as_deref() {
            Some("input_required") => {
                let state = result.text("requestState").map(String::from);
                self.chains.push_back(Chain { running, state, expires: now + INPUT_PATIENCE });
                return self.expire(now, gate);
            }
            Some("task") => Some(result),
            _ => result.get("task").filter(|_| asked_for_task),
        };
        let Some((handle, id)) = handle.and_then(|handle| Some((handle, handle.text("taskId")?)))
        else {
            return gate.complete(running, completion(reply));
        };
        self.tasks.push_back(Task { id: id.to_string(), running, done: false });
        self.note_task_state(&id, handle, gate);
        if self.tasks.len() > MAX_IN_FLIGHT {
            self.tasks.pop_front().into_iter().for_each(|task| task.close(gate));
        }
    }

    pub fn take(&mut self) -> Vec<(Awaited, Running)> {
        let chains = self.chains.drain(..).map(|it| (Awaited::Round(it.state), it.running));
        chains.chain(self.tasks.drain(..).map(|it| (Awaited::Task(it.id), it.running))).collect()
    }

    pub fn restore(&mut self, awaited: Awaited, running: Running, now: Instant) {
        match awaited {
            Awaited::Round(state) => {
                self.chains.push_back(Chain { running, state, expires: now + INPUT_PATIENCE })
            }
            Awaited::Task(id) => self.tasks.push_back(Task { id, running, done: false }),
        }
    }

    /// The call that runs as this task.
    pub fn task(&mut self, id: &str) -> Option<&mut Running> {
        self.tasks.iter_mut().find(|task| task.id == id).map(|task| &mut task.running)
    }

    /// Whether the server gave out this `requestState`, and awaits it.
    pub fn expects(&self, state: &str) -> bool {
        self.chains.iter().any(|chain| chain.state.as_deref() == Some(state))
    }

    /// The call that these parameters continue. Each request for input can be answered once, and
    /// only by the same call; anything else is judged as new.
    pub fn continued_by(
        &mut self,
        params: Json<'_>,
        fingerprint: impl FnOnce() -> Option<Fingerprint>,
    ) -> Option<Running> {
        self.chains.front()?;
        params.get("requestState").or_else(|| params.get("inputResponses"))?;
        let (state, fingerprint) = (params.text("requestState"), fingerprint()?);
        let at = self.chains.iter().position(|chain| {
            chain.running.fingerprint() == fingerprint && chain.state.as_deref() == state.as_deref()
        })?;
        self.chains.remove(at).map(|chain| chain.running)
    }

    /// `state` is a task object. Stateless servers put the outcome in it; earlier ones keep that
    /// for `tasks/result`.
    pub fn note_task_state(&mut self, id: &str, state: Json<'_>, gate: &impl Enforcer) {
        let ended = |status| Completion::without_result(status).of_task();
        let completion = match state.text("status").as_deref() {
            Some("completed" | "failed")
                if state.get("result").or_else(|| state.get("error")).is_some() =>
            {
                completion(state).of_task()
            }
            Some("failed") => ended(Status::ToolError),
            Some("cancelled") => ended(Status::Cancelled),
            Some("completed") => {
                return self
                    .tasks
                    .iter_mut()
                    .filter(|task| task.id == id)
                    .for_each(|task| task.done = true);
            }
            _ => return,
        };
        self.end_task(id, completion, gate);
    }

    pub fn note_task_result(&mut self, id: &str, reply: Json<'_>, gate: &impl Enforcer) {
        self.end_task(id, completion(reply).of_task(), gate);
    }

    fn end_task(&mut self, id: &str, completion: Completion, gate: &impl Enforcer) {
        if let Some(task) =
            self.tasks.iter().position(|task| task.id == id).and_then(|at| self.tasks.remove(at))
        {
            gate.complete(task.running, completion);
        }
    }

    pub fn next_expiry(&self) -> Option<Instant> {
        self.chains.front().map(|chain| chain.expires)
    }

    pub fn expire(&mut self, now: Instant, gate: &impl Enforcer) {
        let expired = self.chains.partition_point(|chain| chain.expires <= now);
        self.abandon_chains(expired.max(self.chains.len().saturating_sub(MAX_IN_FLIGHT)), gate);
    }

    pub fn close(&mut self, gate: &impl Enforcer) {
        self.abandon_chains(self.chains.len(), gate);
        self.tasks.drain(..).for_each(|task| task.close(gate));
    }

    fn abandon_chains(&mut self, count: usize, gate: &impl Enforcer) {
        for chain in self.chains.drain(..count) {
            gate.complete(chain.running, Completion::without_result(Status::Abandoned));
        }
    }
}

impl Task {
    fn close(self, gate: &impl Enforcer) {
        let status = if self.done { Status::Ok } else { Status::Lost };
        gate.complete(self.running, Completion::without_result(status).of_task());
    }
}

/// `outcome` is an object with a `result` or an `error`.
fn completion(outcome: Json<'_>) -> Completion {
    let mut completion = match outcome.get("result") {
        Some(result) if result.get("isError").and_then(Json::as_bool) == Some(true) => {
            let blocks = result.get("content").into_iter().flat_map(Json::items);
            let words: Vec<_> = blocks.filter_map(|block| block.text("text")).collect();
            Completion::new(Status::ToolError, result.raw(), &words.join(" "))
        }
        Some(result) => Completion::new(Status::Ok, result.raw(), ""),
        None => Completion::new(Status::Error, outcome.get("error").map_or("", Json::raw), ""),
    };
    completion.bytes = outcome.raw().len();
    completion
}
