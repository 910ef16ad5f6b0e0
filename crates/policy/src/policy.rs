//! Combines the layers' opinions. The strictest wins, whatever the order.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::facts::{Knowledge, location, risk_of};
use crate::layer::{Finding, default_ruling};
use crate::links::LinkCache;
use crate::selector::{Anchors, Subject, any_name};
use crate::settings::{Mode, Stated};
use crate::{
    Action, Call, Class, Decision, Facts, Layer, Machine, Ruling, Settings, Step, StepVerdict,
    Tier, Truth, Verdict, packs,
};

#[derive(Debug)]
pub struct Policy {
    layers: Vec<(Arc<Layer>, Mode)>,
    settings: Settings,
    /// The mode of what belongs to no one layer.
    mode: Mode,
    links: LinkCache,
}

/// What the layers found for one step.
#[derive(Default)]
struct Findings {
    enforced: Vec<Finding>,
    observed: Vec<Finding>,
}

impl Policy {
    pub fn new(layers: Vec<Arc<Layer>>) -> Self {
        let stated = |tier| {
            layers
                .iter()
                .filter(|layer| layer.tier == tier)
                .fold(Stated::default(), |all, layer| all.tightened(&layer.contents.stated))
        };
        let (organisation, project) = (stated(Tier::Organisation), stated(Tier::Project));
        let trusted = stated(Tier::User).tightened(&organisation);
        let mode = trusted.mode.unwrap_or(Mode::Enforce).max(project.mode.unwrap_or(Mode::Observe));
        let mode_of = |tier| match tier {
            Tier::User | Tier::Project => mode,
            Tier::Organisation => organisation.mode.unwrap_or(Mode::Enforce),
            Tier::Flags | Tier::Guard => Mode::Enforce,
        };
        let layers = layers.iter().map(|layer| (layer.clone(), mode_of(layer.tier))).collect();
        Self {
            settings: Settings::resolve(trusted, &project),
            layers,
            mode,
            links: LinkCache::default(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn layers(&self) -> impl Iterator<Item = &Arc<Layer>> {
        self.layers.iter().map(|(layer, _)| layer)
    }

    /// `annotated` is the class that the server's own annotations give the tool, if it sent any.
    pub fn judge(
        &self,
        call: &Call<'_>,
        annotated: Option<Class>,
        machine: &Machine<'_>,
    ) -> Verdict {
        let mut subject = Subject::new(call);
        let mut facts = Facts::of(call, &self.knowledge(&subject, annotated), machine);
        if facts.steps.iter().any(|step| !step.effects.is_empty() || step.command.is_some()) {
            subject.anchors = Anchors::new(call.project, machine);
            self.links.add_aliases(
                &mut facts,
                self.layers().flat_map(|layer| layer.restricted_paths()),
                &subject.anchors,
                machine,
            );
        }
        let class = facts.class();
        let over_limit = facts.over_limit.map(|limit| {
            Finding::sure(Ruling::built_in(
                "limit on input",
                Decision::Deny,
                format!("It cannot be judged: {limit}."),
            ))
        });
        let mut all = Findings { enforced: over_limit.into_iter().collect(), observed: Vec::new() };
        let mut steps = Vec::with_capacity(facts.steps.len());
        for step in facts.steps {
            let found = self.findings(&subject, &step);
            let strictest = strictest(found.enforced.iter().chain(&found.observed))
                .map(|finding| (finding.decision, finding.ruling.clone()));
            steps.push(StepVerdict { step, strictest });
            all.enforced.extend(found.enforced);
            all.observed.extend(found.observed);
        }
        Verdict {
            conditions: subject.conditions.into_inner(),
            ..conclude(all, steps, class, call.action)
        }
    }

    /// Whether the call is refused whatever its arguments, which are not looked at.
    pub fn always_denies(&self, call: &Call<'_>) -> bool {
        let subject = Subject::new(call);
        self.layers
            .iter()
            .any(|(layer, mode)| *mode == Mode::Enforce && layer.always_denies(&subject))
    }

    /// The user's and the organisation's declarations replace the shipped ones.
    fn knowledge(&self, subject: &Subject<'_>, annotated: Option<Class>) -> Knowledge<'_> {
        let mut knowledge = Knowledge { annotated, ..Knowledge::default() };
        for layer in self.layers() {
            let declarations = layer
                .contents
                .declarations
                .iter()
                .filter(|declaration| declaration.applies_to(subject));
            if layer.tier == Tier::Project {
                knowledge.additions.extend(declarations);
            } else {
                knowledge.declarations.extend(declarations);
                knowledge.is_trusted |= !layer.contents.trust.is_empty()
                    && any_name(&layer.contents.trust, Some(&subject.server)) == Truth::Yes;
            }
        }
        if knowledge.declarations.is_empty() {
            knowledge.declarations.extend(packs::shipped_declarations(subject));
        }
        knowledge
    }

    fn findings(&self, subject: &Subject<'_>, step: &Step) -> Findings {
        let mut findings = Findings::default();
        let mut add = |finding: Finding, mode: Mode| {
            let is_set_aside = mode == Mode::Observe && finding.decision != Decision::Allow;
            if is_set_aside { &mut findings.observed } else { &mut findings.enforced }
                .push(finding);
        };
        for (layer, mode) in &self.layers {
            layer.findings(subject, step).into_iter().for_each(|finding| add(finding, *mode));
        }
        if let Some(why) = step.opaque.filter(|_| self.settings.opaque != Decision::Allow) {
            let mut ruling = Ruling::built_in(
                "opaque",
                self.settings.opaque,
                format!("A step cannot be judged: {why}."),
            );
            ruling.instead =
                Some("Write the command with plain program names and paths.".to_owned());
            add(Finding::sure(ruling), self.mode);
        }
        findings
    }
}

fn conclude(
    findings: Findings,
    steps: Vec<StepVerdict>,
    class: Class,
    action: Action<'_>,
) -> Verdict {
    let observed = strictest(findings.observed.iter());
    let deciding = strictest(findings.enforced.iter()).cloned().unwrap_or_else(|| match observed {
        Some(_) => Finding::sure(Ruling::built_in(
            "observe mode",
            Decision::Allow,
            "The policy only observes.",
        )),
        None => Finding::sure(default_ruling(Decision::Allow)),
    });
    let observed = observed.filter(|observed| observed.decision > deciding.decision);
    let telling = observed.unwrap_or(&deciding);
    let decided = |verdict: &&StepVerdict| {
        verdict.strictest.as_ref().is_some_and(|(_, ruling)| Arc::ptr_eq(ruling, &telling.ruling))
    };
    let step = steps
        .iter()
        .find(decided)
        .or_else(|| steps.iter().find(|verdict| !verdict.step.inferred))
        .map(|verdict| &verdict.step);
    let target = match action {
        Action::Resource(uri) => location(uri),
        Action::Prompt(name) => Some(name.to_owned()),
        Action::Tool(_) | Action::Method(_) => step.and_then(Step::target),
    };
    let culprit = step
        .filter(|step| {
            deciding.decision != Decision::Allow && (step.command.is_some() || steps.len() > 1)
        })
        .and_then(describe);
    let reason: Vec<&str> = deciding
        .ruling
        .reason
        .iter()
        .chain(&deciding.doubt)
        .chain(&culprit)
        .map(String::as_str)
        .collect();
    Verdict {
        decision: deciding.decision,
        reason: reason.join(" "),
        risk: telling.ruling.risk.unwrap_or_else(|| risk_of(class)),
        observed: observed.map(|finding| (finding.decision, finding.ruling.clone())),
        ruling: deciding.ruling,
        class,
        target,
        steps,
        conditions: Vec::new(),
    }
}

/// Tells the reader which part of a longer command is meant.
fn describe(step: &Step) -> Option<String> {
    let folder = step.command.as_ref().map(|command| {
        format!(", in {}", callgate_shell::shown(&callgate_shell::normalise(&command.cwd)))
    });
    Some(format!("This concerns `{}`{}.", step.target()?, folder.unwrap_or_default()))
}

/// Ties go to a rule over a default, then to opacity (which makes other matches guesses), a sure
/// match, the higher risk and the first name. So not even the explanation depends on order.
fn strictest<'a>(findings: impl DoubleEndedIterator<Item = &'a Finding>) -> Option<&'a Finding> {
    findings.rev().max_by_key(|finding| {
        let ruling = &finding.ruling;
        (
            finding.decision,
            ruling.name != "default",
            ruling.name == "opaque",
            finding.doubt.is_none(),
            ruling.risk,
            Reverse(&ruling.name),
        )
    })
}
