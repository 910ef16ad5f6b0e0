//! One layer of policy: a file with all that it includes, and its opinion of a step.

use std::sync::Arc;

use crate::condition::Condition;
use crate::index::Index;
use crate::load::Source;
use crate::name::Glob;
use crate::rule::Rule;
use crate::selector::{Selector, Subject};
use crate::settings::Stated;
use crate::{Action, Decision, Diagnostic, Ruling, Step, Truth};

/// Whose layer it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    Organisation,
    User,
    Project,
    /// `--allow-tools` and `--deny-tools`.
    Flags,
}

#[derive(Debug)]
pub struct Layer {
    pub(crate) tier: Tier,
    pub(crate) contents: Contents,
    index: Index,
}

/// What a file says, merged with what it includes.
#[derive(Debug, Default)]
pub(crate) struct Contents {
    pub default: Option<Arc<Ruling>>,
    pub rules: Vec<Rule>,
    pub stated: Stated,
    pub sources: Vec<Arc<Source>>,
    pub conditions: Vec<Arc<Condition>>,
}

/// A ruling that applies to a step.
#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub ruling: Arc<Ruling>,
    /// Why the ruling applies although its selectors did not plainly hold.
    pub doubt: Option<String>,
}

impl Layer {
    pub(crate) fn new(tier: Tier, mut contents: Contents) -> Self {
        if tier == Tier::User && contents.default.is_none() {
            contents.default = Some(Arc::new(default_ruling(Decision::Ask)));
        }
        Self { tier, index: Index::new(&contents.rules), contents }
    }

    /// A layer that refuses the tools in `deny` and, if `allow` is given, all tools outside it.
    pub fn from_flags(allow: &[String], deny: &[String]) -> Self {
        let tools = |patterns: &[String]| Selector {
            tool: patterns.iter().map(|pattern| Glob::new(pattern)).collect(),
            ..Selector::default()
        };
        let refuse = |name, reason: &str, selector| Rule {
            ruling: Arc::new(Ruling::built_in(name, Decision::Deny, reason)),
            selector,
            file: 0,
        };
        let mut rules = Vec::new();
        if !deny.is_empty() {
            rules.push(refuse("--deny-tools", "This tool is switched off here.", tools(deny)));
        }
        if !allow.is_empty() {
            let others = Selector { except: vec![tools(allow)], ..tools(&["*".to_owned()]) };
            rules.push(refuse(
                "--allow-tools",
                "This tool is not among those switched on here.",
                others,
            ));
        }
        let text = format!("--allow-tools {allow:?} --deny-tools {deny:?}");
        let sources = vec![Arc::new(Source::built_in("flags", text))];
        Self::new(Tier::Flags, Contents { rules, sources, ..Contents::default() })
    }

    pub fn tier(&self) -> Tier {
        self.tier
    }

    /// The files that the layer was read from.
    pub fn sources(&self) -> &[Arc<Source>] {
        &self.contents.sources
    }

    /// Compiles every condition. Loading leaves this until first use, because it is slow and
    /// need only be done once for each version of a file.
    pub fn check_conditions(&self) -> Result<(), Diagnostic> {
        self.contents.conditions.iter().try_for_each(|condition| condition.check())
    }

    /// The rules that match the step or, if none does, the layer's default.
    pub(crate) fn findings(&self, subject: &Subject<'_>, step: &Step) -> Vec<Finding> {
        let mut matched = Vec::new();
        let mut missed_allow = None;
        for rule in self.candidates(subject) {
            let truth = rule.selector.test(subject, Some(step));
            match (rule.ruling.decision, truth) {
                (_, Truth::No) => {}
                (Decision::Allow, _) if matches!(subject.call.action, Action::Method(_)) => {}
                (Decision::Allow, Truth::Doubt) => missed_allow = Some(rule),
                _ => matched.push((rule, truth)),
            }
        }
        if matched.is_empty() {
            let doubt = missed_allow.map(|rule| {
                format!(
                    "The rule \"{}\" does not apply: {}",
                    rule.ruling.name,
                    doubt(rule, subject)
                )
            });
            return self
                .contents
                .default
                .iter()
                .map(|ruling| Finding { ruling: ruling.clone(), doubt: doubt.clone() })
                .collect();
        }
        matched
            .iter()
            .filter(|(rule, _)| !matched.iter().any(|(other, _)| yields(rule, other, subject)))
            .map(|(rule, truth)| Finding {
                ruling: rule.ruling.clone(),
                doubt: (*truth == Truth::Doubt)
                    .then(|| format!("The rule applies because {}", doubt(rule, subject))),
            })
            .collect()
    }

    /// Whether the layer refuses the tool whatever its arguments.
    pub(crate) fn always_denies(&self, subject: &Subject<'_>) -> bool {
        let mut may_pass =
            self.contents.default.as_ref().is_none_or(|default| default.decision != Decision::Deny);
        for rule in self.candidates(subject) {
            match (rule.ruling.decision, rule.selector.test(subject, None)) {
                (Decision::Deny, Truth::Yes) => return true,
                (Decision::Deny, _) | (_, Truth::No) => {}
                _ => may_pass = true,
            }
        }
        !may_pass
    }

    fn candidates(&self, subject: &Subject<'_>) -> impl Iterator<Item = &Rule> {
        self.index
            .candidates(subject)
            .into_iter()
            .filter_map(|number| self.contents.rules.get(number))
    }
}

pub(crate) fn default_ruling(decision: Decision) -> Ruling {
    let reason = format!("No rule matches, and the policy's default is {}.", decision.as_str());
    Ruling::built_in("default", decision, reason)
}

/// The one exception to "strictest wins": "ask about `git_*`, but allow `git_status`".
fn yields(ask: &Rule, allow: &Rule, subject: &Subject<'_>) -> bool {
    ask.ruling.decision == Decision::Ask
        && allow.ruling.decision == Decision::Allow
        && ask.file == allow.file
        && ask.selector.has_only_tool()
        && allow
            .selector
            .tool_width(subject)
            .zip(ask.selector.tool_width(subject))
            .is_some_and(|(narrow, wide)| narrow < wide)
}

fn doubt(rule: &Rule, subject: &Subject<'_>) -> String {
    let selectors = std::iter::once(&rule.selector).chain(&rule.selector.except);
    let results = subject.conditions.borrow();
    let failure = selectors.flat_map(|selector| &selector.when).find_map(|condition| {
        results.iter().find(|result| result.source == condition.source)?.result.as_ref().err()
    });
    match failure {
        Some(cause) => format!("its condition could not be evaluated: {cause}."),
        None => "a name in it differs from the call's only in letter case or form.".to_owned(),
    }
}
