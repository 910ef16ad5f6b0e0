//! Combines the layers' opinions. The strictest wins, whatever the order.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::layer::{Finding, default_ruling};
use crate::selector::Subject;
use crate::settings::{Mode, Stated};
use crate::{Call, Decision, Facts, Layer, Ruling, Settings, Tier, Verdict};

#[derive(Debug)]
pub struct Policy {
    layers: Vec<(Arc<Layer>, Mode)>,
    settings: Settings,
}

impl Policy {
    pub fn new(layers: Vec<Arc<Layer>>) -> Self {
        let stated = |tier| {
            let layer = layers.iter().find(|layer| layer.tier == tier);
            layer.map(|layer| layer.contents.stated.clone()).unwrap_or_default()
        };
        let (organisation, project) = (stated(Tier::Organisation), stated(Tier::Project));
        let trusted: Stated = stated(Tier::User).tightened(&organisation);
        let shared_mode =
            trusted.mode.unwrap_or(Mode::Enforce).max(project.mode.unwrap_or(Mode::Observe));
        let mode = |tier| match tier {
            Tier::User | Tier::Project => shared_mode,
            Tier::Organisation => organisation.mode.unwrap_or(Mode::Enforce),
            Tier::Flags => Mode::Enforce,
        };
        Self {
            settings: Settings::resolve(trusted, &project),
            layers: layers.iter().map(|layer| (layer.clone(), mode(layer.tier))).collect(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn layers(&self) -> impl Iterator<Item = &Arc<Layer>> {
        self.layers.iter().map(|(layer, _)| layer)
    }

    pub fn judge(&self, call: &Call<'_>, facts: &Facts) -> Verdict {
        let subject = Subject::new(call);
        let (mut enforced, mut observed) = (Vec::new(), Vec::new());
        for step in &facts.steps {
            for (layer, mode) in &self.layers {
                for finding in layer.findings(&subject, step) {
                    let stops = finding.ruling.decision != Decision::Allow;
                    if *mode == Mode::Observe && stops { &mut observed } else { &mut enforced }
                        .push(finding);
                }
            }
        }
        let observed = strictest(&observed).map(|finding| finding.ruling.clone());
        let Finding { ruling, doubt } = strictest(&enforced).cloned().unwrap_or_else(|| Finding {
            ruling: Arc::new(match observed {
                Some(_) => {
                    Ruling::built_in("observe mode", Decision::Allow, "The policy only observes.")
                }
                None => default_ruling(Decision::Allow),
            }),
            doubt: None,
        });
        let observed = observed.filter(|observed| observed.decision > ruling.decision);
        let reason: Vec<&str> = ruling.reason.iter().chain(&doubt).map(String::as_str).collect();
        Verdict {
            decision: ruling.decision,
            reason: reason.join(" "),
            risk: observed.as_ref().unwrap_or(&ruling).risk.unwrap_or_else(|| facts.class().risk()),
            ruling,
            observed,
            matched: enforced.into_iter().map(|finding| finding.ruling).collect(),
            conditions: subject.conditions.into_inner(),
        }
    }

    /// Whether the call is refused whatever its arguments, which are not looked at.
    pub fn always_denies(&self, call: &Call<'_>) -> bool {
        let subject = Subject::new(call);
        self.layers
            .iter()
            .any(|(layer, mode)| *mode == Mode::Enforce && layer.always_denies(&subject))
    }
}

/// Ties go to a sure match, then to a rule over a default, the higher risk and the first name, so
/// that not even the explanation depends on the order of rules.
fn strictest(findings: &[Finding]) -> Option<&Finding> {
    findings.iter().max_by_key(|finding| {
        let ruling = &finding.ruling;
        (
            ruling.decision,
            finding.doubt.is_none(),
            ruling.name != "default",
            ruling.risk,
            Reverse(&ruling.name),
        )
    })
}
