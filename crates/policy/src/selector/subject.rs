//! A call, prepared once for testing against many selectors.

use std::cell::RefCell;

use super::path::Anchors;
use crate::condition::Condition;
use crate::name::Name;
use crate::{Action, Call, ConditionResult, Truth};

pub(crate) struct Subject<'a> {
    pub call: &'a Call<'a>,
    /// The tool or prompt that is asked for.
    pub name: Name<'a>,
    pub server: Name<'a>,
    pub(super) agent: Name<'a>,
    pub role: Option<Name<'a>>,
    pub(super) tenant: Name<'a>,
    /// Whether the agent acts on another's authority.
    pub is_delegate: bool,
    pub labels: Vec<String>,
    pub anchors: Anchors,
    /// Each condition runs once a call, however many steps the call has.
    pub conditions: RefCell<Vec<ConditionResult>>,
}

impl<'a> Subject<'a> {
    pub fn new(call: &'a Call<'a>) -> Self {
        Self {
            call,
            name: Name::new(call.action.name()),
            server: Name::new(call.server),
            agent: Name::new(&call.caller.agent),
            role: call.caller.role.as_deref().map(Name::new),
            tenant: Name::new(&call.caller.tenant),
            is_delegate: false,
            labels: call.labels.to_vec(),
            anchors: Anchors::default(),
            conditions: RefCell::default(),
        }
    }

    pub fn tool(&self) -> Option<&Name<'a>> {
        matches!(self.call.action, Action::Tool(_)).then_some(&self.name)
    }

    pub(super) fn holds(&self, condition: &Condition) -> Truth {
        let mut results = self.conditions.borrow_mut();
        if let Some(known) = results.iter().find(|result| result.source == condition.source) {
            return known.truth();
        }
        let result = ConditionResult {
            source: condition.source.clone(),
            result: condition.evaluate(self.call),
        };
        let truth = result.truth();
        results.push(result);
        truth
    }
}
