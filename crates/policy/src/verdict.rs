//! The policy's answer for one call.

use std::sync::Arc;

use crate::{Charge, Class, Decision, Detection, Diagnostic, Risk, Ruling, Screening, Step, Truth};

#[derive(Clone, Debug)]
pub struct Verdict {
    /// What is to happen. It is milder than the ruling's own if that matched only on a guess.
    pub decision: Decision,
    /// The rule or default behind the decision.
    pub ruling: Arc<Ruling>,
    /// A stricter ruling that observe mode set aside.
    pub observed: Option<(Decision, Arc<Ruling>)>,
    /// The ruling's reason, followed by any doubt that led to it.
    pub reason: String,
    pub risk: Risk,
    pub class: Class,
    /// What the call acts on, in a form that holds no payload.
    pub target: Option<String>,
    pub steps: Vec<StepVerdict>,
    pub conditions: Vec<ConditionResult>,
    /// Every enforced ruling that asks. A yes must satisfy them all.
    pub asks: Vec<Ask>,
    /// What the call takes from each limit that selects it.
    pub charges: Vec<Charge>,
    /// The labels that the session gains if the call runs.
    pub labels: Vec<String>,
    /// Those of them that held for the call itself.
    pub labels_at_once: Vec<String>,
    /// What stands against the call as a whole, enforced or not, by rule.
    pub objections: Vec<(String, Decision)>,
    /// What was found in the arguments.
    pub detections: Vec<Detection>,
    /// Whether the arguments hold a secret, even an exempt one.
    pub holds_secret: bool,
    /// How the result is to be inspected. None if the call was not judged.
    pub screening: Option<Screening>,
}

#[derive(Clone, Debug)]
pub struct Ask {
    pub ruling: Arc<Ruling>,
    /// The step's place in [`Verdict::steps`]. None if it is about the call as a whole.
    pub step: Option<usize>,
    /// Whether a yes says nothing about other calls of its family.
    pub is_about_this_call: bool,
}

#[derive(Clone, Debug)]
pub struct StepVerdict {
    pub step: Step,
    /// Enforced or only observed. None for an inferred step that no rule objects to.
    pub strictest: Option<(Decision, Arc<Ruling>)>,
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
        Self::unjudged("no valid policy", reason)
    }

    /// The denial of a call that never came before the rules.
    pub fn unjudged(rule: &str, reason: String) -> Self {
        Self {
            decision: Decision::Deny,
            ruling: Arc::new(Ruling::built_in(rule, Decision::Deny, reason.clone())),
            observed: None,
            reason,
            risk: Risk::Medium,
            class: Class::Unknown,
            target: None,
            steps: Vec::new(),
            conditions: Vec::new(),
            asks: Vec::new(),
            charges: Vec::new(),
            labels: Vec::new(),
            labels_at_once: Vec::new(),
            objections: vec![(rule.to_owned(), Decision::Deny)],
            detections: Vec::new(),
            holds_secret: false,
            screening: None,
        }
    }
}

impl ConditionResult {
    pub(crate) fn truth(&self) -> Truth {
        self.result.as_ref().map_or(Truth::Doubt, |&holds| holds.into())
    }
}
