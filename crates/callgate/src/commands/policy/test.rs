//! `callgate policy test`

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use callgate_policy::{
    Call, Caller, Decision, Example, Layer, NoFiles, Policy, Project, Ruling, Source, Tier,
};
use serde_json::json;

use super::Loaded;
use crate::commands::check::cite;
use crate::failure::Failure;
use crate::options::Options;
use crate::place::Place;
use crate::terminal::{self, BAD, GOOD, Painted, Safe};

/// Where tests run if there is no real project. Nothing is looked for there.
const IMAGINARY_ROOT: &str = "/callgate-test/project";

struct Outcome {
    example: Example,
    decision: Decision,
    ruling: Arc<Ruling>,
}

pub(super) fn execute(loaded: &Loaded, options: &Options) -> Result<(), Failure> {
    let mut outcomes = Vec::new();
    for source in loaded.rules.layers().flat_map(|layer| layer.sources()) {
        // A pack's tests are about the pack, not about what a user's overrides make of it.
        let (policy, root) = match source.path {
            Some(_) => {
                (loaded.rules.clone(), loaded.place.project.roots.first().map(String::as_str))
            }
            None => (Arc::new(pack_alone(source)?), None),
        };
        for example in source.examples()? {
            outcomes.push(run(example, &policy, root.unwrap_or(IMAGINARY_ROOT), loaded, options)?);
        }
    }
    let reported = report(&outcomes, options.json);
    if outcomes.iter().all(Outcome::passed) { Ok(reported?) } else { Err(Failure::No) }
}

fn pack_alone(pack: &Source) -> Result<Policy, Failure> {
    let layers = match pack.name.as_str() {
        "builtin:guard" | "builtin:tools" | "builtin:agent-tools" | "builtin:roles" => {
            vec![Layer::guard(&[], &[])?]
        }
        name => vec![Layer::load(Tier::User, Path::new(name), &mut NoFiles)?],
    };
    Ok(Policy::new(layers.into_iter().map(Arc::new).collect()))
}

fn run(
    example: Example,
    policy: &Policy,
    root: &str,
    loaded: &Loaded,
    options: &Options,
) -> Result<Outcome, Failure> {
    let machine = loaded.config.system.machine();
    let place = Place {
        cwd: machine.folder(example.cwd.as_deref().unwrap_or("."), root),
        project: Project { roots: vec![root.to_owned()] },
    };
    let caller = options.caller().in_tenant(options.tenant());
    let caller = Caller {
        agent: example.agent.clone().unwrap_or(caller.agent),
        role: example
            .role
            .clone()
            .or(caller.role.filter(|_| !example.source.starts_with("builtin:"))),
        ..caller
    };
    let verdict =
        place.with_call(&example.request, &caller, example.server.as_deref(), |call| {
            Ok(policy.judge(&Call { labels: &example.after, ..*call }, &[], None, &machine))
        })?;
    // Tests say what the rules do, whether or not they are enforced yet.
    let (decision, ruling) = verdict.observed.unwrap_or((verdict.decision, verdict.ruling));
    Ok(Outcome { example, decision, ruling })
}

fn report(outcomes: &[Outcome], as_json: bool) -> io::Result<()> {
    let mut out = terminal::out();
    for outcome @ Outcome { example, decision, ruling } in outcomes {
        let (expected, decision) = (example.expect.as_str(), decision.as_str());
        if as_json {
            let line = json!({"name": example.name, "source": example.source, "ok": outcome.passed(), "expect": expected, "decision": decision, "rule": ruling.name});
            terminal::json_line(&mut out, line)?;
        } else if !outcome.passed() {
            let by =
                example.rule.as_ref().map(|rule| format!(" by \"{rule}\"")).unwrap_or_default();
            writeln!(
                out,
                "{} {} ({})",
                Painted(BAD, "FAILED"),
                Safe(&example.name),
                Safe(&example.source)
            )?;
            writeln!(
                out,
                "  {}",
                Safe(format!("expected {expected}{by}, got {decision} by {}", cite(ruling)))
            )?;
        }
    }
    let failed = outcomes.iter().filter(|outcome| !outcome.passed()).count();
    let in_packs =
        outcomes.iter().filter(|outcome| outcome.example.source.starts_with("builtin:")).count();
    if !as_json {
        let summary = format!("{} passed, {failed} failed", outcomes.len() - failed);
        writeln!(
            out,
            "{} ({in_packs} of these tests come with built-in packs)",
            Painted(if failed == 0 { GOOD } else { BAD }, summary)
        )?;
    }
    out.flush()
}

impl Outcome {
    fn passed(&self) -> bool {
        self.decision == self.example.expect
            && self.example.rule.as_ref().is_none_or(|rule| *rule == self.ruling.name)
    }
}
