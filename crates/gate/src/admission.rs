//! What the gate answers.

use std::sync::Arc;
use std::time::Instant;

use callgate_policy::{Breaker, Detection, Screening};
use callgate_store::{Label, WorkflowRun};
use serde::{Deserialize, Serialize};

use crate::case::Case;
use crate::limits::Reserved;
use crate::live_policy::Version;
use crate::{Fingerprint, Refusal, breaker};

#[derive(Debug)]
#[must_use]
pub enum Admission {
    Allowed(Permit),
    Refused(Refusal),
}

/// Proof that a call was allowed and that the decision is committed. Only the gate makes one, and
/// it cannot be copied:
///
/// ```compile_fail,E0599
/// fn twice(permit: callgate_gate::Permit) -> [callgate_gate::Permit; 2] {
///     [permit.clone(), permit]
/// }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Permit(Running);

/// A call that has been forwarded and awaits [`Gate::complete`](crate::Gate::complete).
#[derive(Debug)]
#[must_use]
pub struct Running {
    pub(crate) ids: Ids,
    pub(crate) tenant: String,
    pub(crate) agent: String,
    pub(crate) session: String,
    pub(crate) server: String,
    pub(crate) tool: String,
    pub(crate) fingerprint: Fingerprint,
    pub(crate) started: Instant,
    /// How many times the call has been sent, counting the rounds in which it supplied input.
    pub(crate) rounds: u64,
    pub(crate) breaker: Option<Breaker>,
    pub(crate) is_search: bool,
    pub(crate) has_spent_yes: bool,
    /// With the policy that it stems from.
    pub(crate) screening: Option<(Screening, Arc<Version>)>,
    /// In its results so far.
    pub(crate) detections: Vec<Detection>,
    pub(crate) reserved: Vec<Reserved>,
    /// Where its success takes the session's workflow.
    pub(crate) next_stage: Option<WorkflowRun>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ids {
    pub decision: String,
    pub correlation: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Allowed,
    Denied,
    ApprovalRequired,
    RateLimited,
    BudgetDenied,
    Paused,
}

impl Permit {
    pub(crate) fn committed(running: Running) -> Self {
        Self(running)
    }

    pub fn running(&self) -> &Running {
        &self.0
    }

    /// Spends the permit on one sending of the call.
    pub fn spend<T>(self, send: impl FnOnce() -> T) -> (Running, T) {
        (self.0, send())
    }
}

impl Running {
    pub(crate) fn of(case: &Case<'_>, ids: Ids) -> Self {
        let (call, caller) = (case.call, case.call.caller);
        Self {
            ids,
            tenant: caller.tenant.clone(),
            agent: caller.agent.clone(),
            session: caller.session.clone(),
            server: call.server.to_owned(),
            tool: case.tool.to_string(),
            fingerprint: case.fingerprint,
            started: Instant::now(),
            rounds: 1,
            breaker: case.settings().and_then(|settings| settings.breaker),
            is_search: breaker::is_search(call, &case.verdict),
            has_spent_yes: false,
            screening: case.verdict.screening.clone().zip(case.version.clone()),
            detections: Vec::new(),
            reserved: Vec::new(),
            next_stage: None,
        }
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    /// Those of its decision and its trace.
    pub fn ids(&self) -> (&str, &str) {
        (&self.ids.decision, &self.ids.correlation)
    }

    pub fn server(&self) -> &str {
        &self.server
    }

    pub fn session(&self) -> &str {
        &self.session
    }

    /// A label that this call brings.
    pub(crate) fn label(&self, name: &str) -> Label {
        Label {
            name: name.to_owned(),
            decision: Some(self.ids.decision.clone()),
            server: self.server.clone(),
            tool: self.tool.clone(),
        }
    }

    /// `Running` is not `Clone`, so that no door can end a call twice.
    pub(crate) fn next_round(&self) -> Self {
        Self {
            ids: self.ids.clone(),
            tenant: self.tenant.clone(),
            agent: self.agent.clone(),
            session: self.session.clone(),
            server: self.server.clone(),
            tool: self.tool.clone(),
            rounds: self.rounds + 1,
            screening: self.screening.clone(),
            detections: self.detections.clone(),
            reserved: self.reserved.clone(),
            next_stage: self.next_stage.clone(),
            ..*self
        }
    }
}

impl Outcome {
    pub const ALL: [Self; 6] = [
        Self::Allowed,
        Self::Denied,
        Self::ApprovalRequired,
        Self::RateLimited,
        Self::BudgetDenied,
        Self::Paused,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Denied => "denied",
            Self::ApprovalRequired => "approval_required",
            Self::RateLimited => "rate_limited",
            Self::BudgetDenied => "budget_denied",
            Self::Paused => "paused",
        }
    }
}
