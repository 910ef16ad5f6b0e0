//! What an agent is told when its call does not run.
//!
//! The text is for a model: it says why, and what to do next. It never shows a command that would
//! unlock the call, because the agent might run it.

use std::fmt;
use std::time::Duration;

use callgate_store::Object;
use jiff::Timestamp;

use crate::{GateError, Outcome};

#[derive(Clone, Debug)]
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
}

/// A request that a person may still answer.
#[derive(Clone, Debug)]
pub struct Waiting {
    pub expires: Timestamp,
    /// How long a door should hold the call before it answers "pending".
    pub hold: Duration,
}

impl Refusal {
    pub(crate) fn unrecorded(error: &GateError) -> Self {
        Self {
            id: None,
            correlation_id: None,
            outcome: Outcome::Denied,
            rule: "store unavailable".to_owned(),
            reason: format!("No call runs unrecorded, and {error}."),
            instead: Some("Tell the user; calls work again as soon as this is mended.".to_owned()),
            approval: None,
            waiting: None,
            declined: None,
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
                "\nRequest {id} is pending until {:.0}, and the user can decide it. Tell them its id. \
                 Once it is approved, retry with identical arguments and the call will run, once. \
                 Do not try to reach the same end another way.",
                waiting.expires
            ),
            (Some(id), None, Outcome::ApprovalRequired) => {
                write!(f, "\nRequest {id} ended without an answer. A retry asks again.")
            }
            _ => Ok(()),
        }
    }
}
