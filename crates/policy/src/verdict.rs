//! The policy's answer for one call.

use std::sync::Arc;

use crate::{Decision, Diagnostic, Risk, Ruling, Truth};

#[derive(Clone, Debug)]
pub struct Verdict {
    /// What is to happen. In observe mode this is milder than the `ruling`.
    pub decision: Decision,
    /// The rule or default behind the decision.
    pub ruling: Arc<Ruling>,
    /// A stricter ruling that observe mode set aside.
    pub observed: Option<Arc<Ruling>>,
    /// The ruling's reason, followed by any doubt that led to it.
    pub reason: String,
    pub risk: Risk,
    /// Every enforced rule that matched, the deciding one included.
    pub matched: Vec<Arc<Ruling>>,
    pub conditions: Vec<ConditionResult>,
}

/// What one `when` expression gave.
#[derive(Clone, Debug)]
pub struct ConditionResult {
    pub source: Arc<str>,
    /// An error never quotes an argument's value.
    pub result: Result<bool, String>,
}

impl Verdict {
    /// The verdict on every call while the policy cannot be loaded.
    pub fn without_policy(mistake: &Diagnostic) -> Self {
        let reason = format!("Nothing runs until the user mends the policy: {mistake}.");
        Self {
            decision: Decision::Deny,
            ruling: Arc::new(Ruling::built_in("no valid policy", Decision::Deny, reason.clone())),
            observed: None,
            reason,
            risk: Risk::Medium,
            matched: Vec::new(),
            conditions: Vec::new(),
        }
    }
}

impl ConditionResult {
    pub fn truth(&self) -> Truth {
        self.result.as_ref().map_or(Truth::Doubt, |&holds| holds.into())
    }
}
