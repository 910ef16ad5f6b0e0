//! Why a call gives no result.

use std::fmt;
use std::time::SystemTime;

use callgate_gate::Outcome;

/// A call that gives no result. Its text is written for a model to read and act on.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Refused {
    /// A rule, a role, a workflow or a person said no, or the gate cannot decide or record.
    #[error("{0}")]
    Denied(Refusal),
    /// It waits for a person. Once they approve it, the same call will run, once.
    #[error("{0}")]
    Pending(Refusal),
    /// Too many calls in a stretch of time.
    #[error("{0}")]
    RateLimited(Refusal),
    /// A budget is used up, or the call's amount cannot be counted.
    #[error("{0}")]
    OverBudget(Refusal),
    /// The session is paused, until a person resumes it.
    #[error("{0}")]
    Paused(Refusal),
    /// The one kind for a call that did run: its result may not reach a model.
    #[error("{0}")]
    Withheld(Refusal),
}

/// The details of a [`Refused`].
#[derive(Clone, Debug)]
pub struct Refusal(Box<callgate_gate::Refusal>);

impl Refused {
    pub(super) fn new(refusal: callgate_gate::Refusal) -> Self {
        let kind = match refusal.outcome {
            Outcome::Denied => Self::Denied,
            Outcome::Allowed => Self::Withheld,
            Outcome::ApprovalRequired => Self::Pending,
            Outcome::RateLimited => Self::RateLimited,
            Outcome::BudgetDenied => Self::OverBudget,
            Outcome::Paused => Self::Paused,
        };
        kind(Refusal(Box::new(refusal)))
    }

    /// The details, whatever the kind.
    pub fn refusal(&self) -> &Refusal {
        let (Self::Denied(refusal)
        | Self::Pending(refusal)
        | Self::RateLimited(refusal)
        | Self::OverBudget(refusal)
        | Self::Paused(refusal)
        | Self::Withheld(refusal)) = self;
        refusal
    }
}

impl Refusal {
    /// For `callgate why`. None if no decision could be recorded.
    pub fn decision_id(&self) -> Option<&str> {
        self.0.id.as_deref()
    }

    /// Shared by all records about the call. None if no decision could be recorded.
    pub fn correlation_id(&self) -> Option<&str> {
        self.0.correlation_id.as_deref()
    }

    /// The name of the rule or limit that decided.
    pub fn rule(&self) -> &str {
        &self.0.rule
    }

    /// The id of the request that the call waits for, or was refused by.
    pub fn approval(&self) -> Option<&str> {
        self.0.approval.as_deref()
    }

    /// When a sliding limit will have room for the call.
    pub fn retry_at(&self) -> Option<SystemTime> {
        SystemTime::try_from(self.0.retry_at?).ok()
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
