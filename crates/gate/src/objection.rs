//! Something that stands in a call's way.

use std::sync::Arc;

use callgate_policy::{Decision, Link, Ruling, Verdict};
use callgate_store::Pause;
use jiff::Timestamp;

use crate::Outcome;

#[derive(Clone)]
pub(crate) struct Objection {
    /// `ApprovalRequired` if a person's yes would meet it.
    pub outcome: Outcome,
    pub ruling: Arc<Ruling>,
    pub reason: String,
    /// When it ends by itself.
    pub ends: Option<Timestamp>,
    /// False in observe mode.
    pub is_enforced: bool,
    /// See [`callgate_policy::Ask`].
    pub is_about_this_call: bool,
}

impl Objection {
    /// For a verdict that denies or asks.
    pub fn of(verdict: &Verdict) -> Self {
        let asks = verdict.decision == Decision::Ask;
        Self {
            outcome: if asks { Outcome::ApprovalRequired } else { Outcome::Denied },
            ruling: verdict.ruling.clone(),
            reason: verdict.reason.clone(),
            ends: None,
            is_enforced: true,
            is_about_this_call: true,
        }
    }

    pub fn denial(rule: &str, reason: String, instead: &str) -> Self {
        let ruling = Ruling {
            instead: Some(instead.to_owned()),
            ..Ruling::built_in(rule, Decision::Deny, "")
        };
        Self {
            outcome: Outcome::Denied,
            ruling: Arc::new(ruling),
            reason,
            ends: None,
            is_enforced: true,
            is_about_this_call: true,
        }
    }

    pub fn paused(pause: &Pause) -> Self {
        let (rule, what) = match pause.session {
            Some(_) => ("paused", "this session"),
            None => ("emergency stop", "every session"),
        };
        let why = pause.reason.as_ref().map_or_else(|| ".".to_owned(), |why| format!(": {why}"));
        let reason = format!("{} paused {what} at {:.0}{why}", pause.by, pause.since);
        let instead = "Stop, and tell the user. No call runs until they end the pause.";
        Self { outcome: Outcome::Paused, ..Self::denial(rule, reason, instead) }
    }

    pub fn delegation_ended(link: &Link) -> Self {
        let reason =
            format!("The delegation from {} to {} has expired or was revoked.", link.from, link.to);
        Self::denial("delegation", reason, "Report back to the agent that gave you this work.")
    }

    pub fn asks(&self) -> bool {
        self.outcome == Outcome::ApprovalRequired
    }
}
