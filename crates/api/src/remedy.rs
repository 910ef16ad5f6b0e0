//! The narrowest change to a policy that ends one kind of ask.

use std::collections::{BTreeMap, BTreeSet};

use callgate_json::Json;
use callgate_policy::Access;
use callgate_store::Fields;
use toml_edit::{Array, InlineTable, Key, Value};

use crate::timeline::StepLine;

/// Of one access. More than these are named by the folder that they share.
const MAX_NAMED: usize = 4;
const MAX_TARGETS: usize = 256;

/// What asks must share to count as the same.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Subject {
    pub rule: String,
    pub server: String,
    pub tool: String,
    pub commands: Vec<String>,
}

pub(crate) struct Remedy {
    subject: Subject,
    source: Option<String>,
    /// Why no selector will do.
    obstacle: Option<&'static str>,
    /// By command, which is empty for a step that is none.
    steps: BTreeMap<String, Shared>,
}

/// What all the asked steps of one command have in common.
struct Shared {
    flags: Vec<String>,
    /// None once some step had none, or there are too many.
    effects: Option<BTreeMap<&'static str, BTreeSet<String>>>,
}

impl Subject {
    pub fn of(record: &Fields) -> Self {
        let commands = asked_steps(record).map(|step| step.words.join(" "));
        let commands: BTreeSet<String> = commands.filter(|it| !it.is_empty()).collect();
        let [rule, server, tool] = ["rule", "server", "tool"].map(|key| record.text(key).into());
        Self { rule, server, tool, commands: commands.into_iter().collect() }
    }
}

impl Remedy {
    pub fn new(subject: Subject) -> Self {
        Self { subject, source: None, obstacle: None, steps: BTreeMap::new() }
    }

    /// Widens it to take in one more decision that asked.
    pub fn cover(&mut self, record: &Fields) {
        self.source = record.json().text("source").map(String::from);
        self.obstacle = self.obstacle.or_else(|| obstacle(record));
        for StepLine { words, flags, effects, .. } in asked_steps(record) {
            let new = || Shared { flags: flags.clone(), effects: Some(BTreeMap::new()) };
            let shared = self.steps.entry(words.join(" ")).or_insert_with(new);
            shared.flags.retain(|flag| flags.contains(flag));
            shared.effects.take_if(|all| {
                effects.is_empty() || all.values().any(|targets| targets.len() > MAX_TARGETS)
            });
            if let Some(all) = &mut shared.effects {
                effects
                    .into_iter()
                    .for_each(|(access, it)| _ = all.entry(access).or_default().insert(it));
            }
        }
    }

    /// Where it goes, and its TOML.
    pub fn advice(&self) -> (String, Option<String>) {
        if let Some(obstacle) = self.obstacle {
            return (obstacle.to_owned(), None);
        }
        let mut selectors: Vec<InlineTable> = self
            .steps
            .iter()
            .map(|(command, shared)| self.selector(command, Some(shared)))
            .collect();
        selectors.extend(selectors.is_empty().then(|| self.selector("", None)));
        if self.subject.rule == "default" {
            let rule = |selector: &InlineTable| {
                format!("[[rule]]\ndecision = \"allow\"\n{}", selector.clone().into_table())
            };
            let rules: Vec<String> = selectors.iter().map(rule).collect();
            return ("To end them, add to your policy:".to_owned(), Some(rules.join("\n")));
        }
        let except = format!("except = {}\n", one_or_many(selectors));
        match self.source.as_deref().unwrap_or_default() {
            source if source.starts_with("builtin:") => (
                "To end them, add to the policy that includes the rule:".to_owned(),
                Some(format!("[override.{}]\n{except}", Key::new(&self.subject.rule))),
            ),
            source => (format!("To end them, add to the rule at {source}:"), Some(except)),
        }
    }

    fn selector(&self, command: &str, shared: Option<&Shared>) -> InlineTable {
        let mut table = InlineTable::new();
        table.insert("server", literal(&self.subject.server).into());
        table.insert("tool", literal(&self.subject.tool).into());
        let Some(Shared { flags, effects }) = shared else { return table };
        if !command.is_empty() {
            table.insert(
                "command",
                literal(&[&[command.to_owned()], &flags[..]].concat().join(" ")).into(),
            );
        }
        let patterns = |(access, targets)| Some((access, patterns(access, targets)?));
        let effects =
            effects.iter().flatten().map(|(access, targets)| patterns((*access, targets)));
        for (access, patterns) in effects.collect::<Option<Vec<_>>>().unwrap_or_default() {
            table.insert(access, one_or_many(patterns));
        }
        table
    }
}

fn asked_steps(record: &Fields) -> impl Iterator<Item = StepLine> {
    let steps = record.items("steps").map(StepLine::of);
    steps.filter(|step| step.decision == "ask" && record.is("rule", &step.rule))
}

fn obstacle(record: &Fields) -> Option<&'static str> {
    let (source, rule) = (record.text("source"), record.text("rule"));
    let is_limit = |amount: Json<'_>| amount.text("limit").is_some_and(|limit| limit == rule);
    if record.items("amounts").any(is_limit) {
        Some("A limit asks. To end that, raise its `max`.")
    } else if source.starts_with("builtin:guard") {
        Some("Callgate's own guard asks, and no rule loosens it.")
    } else if source.is_empty() && rule != "default" {
        Some("No rule asks, so none can end it. `callgate why` gives the cause.")
    } else if !record.is("method", "tools/call") {
        Some("This is no tool's call. Select it with `resource` or `prompt`.")
    } else {
        None
    }
}

/// None if they share nothing narrower than everything.
fn patterns(access: &str, targets: &BTreeSet<String>) -> Option<Vec<String>> {
    if targets.len() <= MAX_NAMED || access == Access::Host.as_str() {
        return Some(targets.iter().map(|target| literal(target)).collect());
    }
    let parts = |path: &'_ String| path.split('/').map(str::to_owned).collect::<Vec<_>>();
    let mut folder = parts(targets.first()?);
    for other in targets.iter().map(parts) {
        folder.truncate(folder.iter().zip(&other).take_while(|(a, b)| a == b).count());
    }
    (folder.len() > 1).then(|| vec![format!("{}/**", literal(&folder.join("/")))])
}

/// Globs have no escape, so the narrowest that matches a `*` is a `?`.
fn literal(name: &str) -> String {
    name.replace('*', "?")
}

fn one_or_many(items: Vec<impl Into<Value>>) -> Value {
    let mut array: Array = items.into_iter().map(Into::into).collect();
    if array.len() == 1 { array.remove(0) } else { array.into() }
}
