//! A rule: which calls it selects, and what it says about them.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::selector::Selector;
use crate::{ServerRequest, Source};

/// Ordered by strictness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Decision {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    Low,
    Medium,
    High,
    Critical,
}

/// What a rule says, apart from what it selects. Defaults and flags speak in the same form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruling {
    pub name: String,
    pub decision: Decision,
    pub reason: Option<String>,
    pub instead: Option<String>,
    pub risk: Option<Risk>,
    /// `file:line`, for what was written in a policy.
    pub source: Option<String>,
    /// Who may say yes, by name or as `role:NAME`. If empty, anyone.
    pub approvers: Vec<String>,
    /// The life of an unanswered request, in place of the policy's own.
    pub timeout: Option<Duration>,
    /// Whether a yes from inside the agent's client does not count.
    pub out_of_band: bool,
    /// What a yes is given to: the layer and the selectors. A name or a line could pass to another rule.
    pub identity: String,
    /// Whether it is about certain paths or hosts.
    pub selects_effects: bool,
    /// The labels that it waits for.
    pub after: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub ruling: Arc<Ruling>,
    pub selector: Selector,
    /// If any, the rule is about these and about no call.
    pub requests: Vec<ServerRequest>,
    /// Which file of its layer the rule stands in.
    pub file: usize,
    pub place: Option<(Arc<Source>, Range<usize>)>,
}

impl Ruling {
    pub fn is_default(&self) -> bool {
        self.identity == "default"
    }

    pub fn built_in(name: &str, decision: Decision, reason: impl Into<String>) -> Self {
        let (name, reason) = (name.to_owned(), Some(reason.into()));
        Self {
            identity: name.clone(),
            selects_effects: false,
            after: Vec::new(),
            name,
            decision,
            reason,
            instead: None,
            risk: None,
            source: None,
            approvers: Vec::new(),
            timeout: None,
            out_of_band: false,
        }
    }
}

impl Decision {
    pub const ALL: [Self; 3] = [Self::Allow, Self::Ask, Self::Deny];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

impl Risk {
    pub const ALL: [Self; 4] = [Self::Low, Self::Medium, Self::High, Self::Critical];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Critical => "critical",
        }
    }
}
