//! Decides whether a rule's selectors hold for one step of a call.

use std::cell::RefCell;
use std::sync::Arc;

use crate::condition::Condition;
use crate::name::{Glob, Name, Width};
use crate::{Action, Call, Class, ConditionResult, Step, Truth};

/// Every key that is present must hold. An empty list is a key that is absent.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selector {
    pub server: Vec<Glob>,
    pub tool: Vec<Glob>,
    pub agent: Vec<Glob>,
    pub role: Vec<Glob>,
    pub tenant: Vec<Glob>,
    pub resource: Vec<Glob>,
    pub prompt: Vec<Glob>,
    pub class: Vec<Class>,
    pub when: Vec<Arc<Condition>>,
    pub except: Vec<Selector>,
}

/// A call, prepared for testing against many selectors.
pub(crate) struct Subject<'a> {
    pub call: &'a Call<'a>,
    /// The tool or prompt that is asked for.
    pub name: Name<'a>,
    server: Name<'a>,
    agent: Name<'a>,
    role: Option<Name<'a>>,
    tenant: Name<'a>,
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
            conditions: RefCell::default(),
        }
    }

    pub fn tool(&self) -> Option<&Name<'a>> {
        matches!(self.call.action, Action::Tool(_)).then_some(&self.name)
    }

    fn holds(&self, condition: &Condition) -> Truth {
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

impl Selector {
    /// Without a step, all that depends on arguments is in doubt.
    pub fn test(&self, subject: &Subject<'_>, step: Option<&Step>) -> Truth {
        self.test_names(subject)
            .and(|| match step {
                Some(step) => self.test_step(subject, step),
                None if self.reads_arguments() => Truth::Doubt,
                None => Truth::Yes,
            })
            .and(|| !Truth::any(self.except.iter().map(|except| except.test(subject, step))))
    }

    pub fn test_names(&self, subject: &Subject<'_>) -> Truth {
        let action = subject.call.action;
        let prompt = matches!(action, Action::Prompt(_)).then_some(&subject.name);
        any_name(&self.tool, subject.tool())
            .and(|| any_name(&self.server, Some(&subject.server)))
            .and(|| any_name(&self.agent, Some(&subject.agent)))
            .and(|| any_name(&self.role, subject.role.as_ref()))
            .and(|| any_name(&self.tenant, Some(&subject.tenant)))
            .and(|| any_name(&self.prompt, prompt))
            .and(|| {
                any_of(&self.resource, |glob| match action {
                    Action::Resource(uri) => glob.test_uri(uri),
                    _ => Truth::No,
                })
            })
    }

    fn test_step(&self, subject: &Subject<'_>, step: &Step) -> Truth {
        any_of(&self.class, |class| (*class == step.class).into())
            .and(|| any_of(&self.when, |condition| subject.holds(condition)))
    }

    fn reads_arguments(&self) -> bool {
        !(self.class.is_empty() && self.when.is_empty())
    }

    /// The width of the narrowest `tool` pattern that matches.
    pub fn tool_width(&self, subject: &Subject<'_>) -> Option<Width> {
        let tool = subject.tool()?;
        self.tool.iter().filter(|glob| glob.test(tool) != Truth::No).map(|glob| glob.width).min()
    }

    pub fn has_only_tool(&self) -> bool {
        let others =
            [&self.server, &self.agent, &self.role, &self.tenant, &self.resource, &self.prompt];
        others.iter().all(|globs| globs.is_empty())
            && !self.reads_arguments()
            && self.except.is_empty()
    }
}

fn any_of<T>(choices: &[T], test: impl FnMut(&T) -> Truth) -> Truth {
    if choices.is_empty() { Truth::Yes } else { Truth::any(choices.iter().map(test)) }
}

fn any_name(globs: &[Glob], name: Option<&Name<'_>>) -> Truth {
    any_of(globs, |glob| name.map_or(Truth::No, |name| glob.test(name)))
}
