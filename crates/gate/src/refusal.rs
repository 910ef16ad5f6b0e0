//! What an agent is told when its call does not run.
//!
//! The text is for a model: it says why, and what to do next. It never shows a command that would
//! unlock the call, because the agent might run it.

use std::fmt;
use std::time::Duration;

use callgate_policy::Wait;
use callgate_store::{Object, Request, State};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Outcome;
use crate::admission::Ids;
use crate::objection::Objection;

/// Short of the minute after which most clients give up.
const AUTO_HOLD: Duration = Duration::from_secs(45);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    /// The decision's id. None if the store could not record it.
    pub id: Option<String>,
    pub correlation_id: Option<String>,
    pub outcome: Outcome,
    pub rule: String,
    pub reason: String,
    pub instead: Option<String>,
    /// The request that the call waits for or was refused by.
    pub approval: Option<String>,
    pub waiting: Option<Waiting>,
    /// Who said no, and their note.
    pub declined: Option<(String, Option<String>)>,
    /// When a limit will have room for the call.
    pub retry_at: Option<Timestamp>,
}

/// A request that a person may still answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Waiting {
    pub expires: Timestamp,
    /// How long a door should hold the call before it answers "pending".
    pub hold: Duration,
    /// The same while the client is asking its user. None if it may not be asked.
    pub hold_for_client: Option<Duration>,
    /// Who may say yes, if not anyone.
    pub approvers: Option<String>,
}

impl Refusal {
    pub(crate) fn new(ids: Ids, objection: Objection) -> Self {
        Self {
            id: Some(ids.decision),
            correlation_id: Some(ids.correlation),
            outcome: objection.outcome,
            rule: objection.ruling.name.clone(),
            reason: objection.reason,
            instead: objection.ruling.instead.clone(),
            approval: None,
            waiting: None,
            declined: None,
            retry_at: objection.ends,
        }
    }

    /// For a call whose request is pending, or was refused.
    pub(crate) fn awaiting(self, request: &Request, wait: Option<Wait>, is_watched: bool) -> Self {
        let (hold, longest) = match wait {
            Some(Wait::For(hold)) => (hold, hold),
            _ => (if is_watched { AUTO_HOLD } else { Duration::ZERO }, AUTO_HOLD),
        };
        let terms = &request.details.terms;
        let waiting = Waiting {
            expires: request.expires,
            hold,
            hold_for_client: (terms.admit_the_client() && !longest.is_zero()).then_some(longest),
            approvers: terms.who(),
        };
        Self {
            approval: Some(request.id.clone()),
            waiting: (request.state == State::Pending).then_some(waiting),
            declined: request.answered.as_ref().map(|no| (no.by.name.clone(), no.note.clone())),
            ..self
        }
    }

    /// A denial that has no decision behind it.
    pub fn unrecorded(rule: &str, reason: String) -> Self {
        Self {
            id: None,
            correlation_id: None,
            outcome: Outcome::Denied,
            rule: rule.to_owned(),
            reason,
            instead: None,
            approval: None,
            waiting: None,
            declined: None,
            retry_at: None,
        }
    }

    /// The `dev.callgate/decision` object.
    pub fn to_json(&self) -> String {
        let object = Object::default()
            .with("id", &self.id)
            .with("outcome", self.outcome.as_str())
            .with("rule", &self.rule);
        object
            .maybe("approval", self.approval.as_ref())
            .maybe("correlation_id", self.correlation_id.as_ref())
            .maybe("withheld", (self.outcome == Outcome::Allowed).then_some(true))
            .maybe("retry_at", self.retry_at)
            .to_json()
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rule = &self.rule;
        match (&self.declined, self.outcome) {
            (Some((person, _)), _) => {
                write!(f, "Callgate did not run this call: {person} refused it (rule \"{rule}\").")?
            }
            (None, Outcome::ApprovalRequired) => write!(
                f,
                "Callgate has not run this call: it needs a person's approval (rule \"{rule}\")."
            )?,
            (None, Outcome::Allowed) => write!(
                f,
                "Callgate withheld the server's reply (rule \"{rule}\"). The call did run, so do not repeat it."
            )?,
            (None, _) => {
                write!(f, "Callgate refused this call (rule \"{rule}\"). It did not run.")?
            }
        }
        if let Some((_, Some(note))) = &self.declined {
            write!(f, "\nTheir note: {note}")?;
        }
        if !self.reason.is_empty() {
            write!(f, "\nReason: {}", self.reason)?;
        }
        if let Some(instead) = &self.instead {
            write!(f, "\nInstead: {instead}")?;
        }
        match (&self.approval, &self.waiting, self.outcome) {
            (Some(id), Some(waiting), _) => write!(
                f,
                "\nRequest {id} is pending until {:.0}, and {} can decide it in Callgate. Tell the user its id. \
                 Once it is approved, retry with identical arguments and the call will run, once. \
                 Do not try to reach the same end another way.",
                waiting.expires,
                waiting.approvers.as_deref().unwrap_or("the user")
            ),
            (Some(id), None, Outcome::ApprovalRequired) => {
                write!(f, "\nRequest {id} ended without an answer. A retry asks again.")
            }
            _ => Ok(()),
        }
    }
}
