//! What a standing yes to a call would cover, and what the call needs of one.

use callgate_json::quoted;
use callgate_policy::{Action, Ask, Call, Class, Decision, Invocation, Link, Step, shown};
use callgate_store::{Need, Scope};

use crate::case::Case;

/// Past this many parts, nobody could check what they are granting.
const MAX_NEEDS: usize = 16;

pub(crate) fn of(case: &Case<'_>, asks: &[Ask]) -> Scope {
    let (call, caller) = (case.call, case.call.caller);
    let (chain, project) = (Link::agents(&case.chain), call.project_or_cwd());
    let role = caller.role.as_deref().unwrap_or_default();
    let names = [&caller.agent, role, project, call.server, call.instance];
    let delegators =
        case.chain.iter().flat_map(|link| [&link.from, link.role.as_deref().unwrap_or_default()]);
    Scope {
        holder: case.key.mac("holder", names.into_iter().chain(delegators)).to_string(),
        agent: caller.agent.clone(),
        role: caller.role.clone(),
        chain,
        project: project.to_owned(),
        server: call.server.to_owned(),
        needs: needs(case, asks),
    }
}

fn needs(case: &Case<'_>, asks: &[Ask]) -> Vec<Need> {
    let (call, verdict) = (case.call, &case.verdict);
    let need = |ask: &Ask, what: String, class: Class| Need {
        what,
        class: class.as_str().to_owned(),
        rule: ask.ruling.name.clone(),
    };
    let by_family = |ask: &Ask| {
        let step = ask.step.and_then(|at| verdict.steps.get(at)).map(|verdict| &verdict.step);
        let class = step.map_or(verdict.class, |step| step.class);
        // A `deny` that asks on a suspicion is no question about a whole family.
        let is_ordinary = class != Class::Destructive && ask.ruling.decision == Decision::Ask;
        Some(need(ask, family(call, step).filter(|_| is_ordinary)?, class))
    };
    let families = asks.iter().map(by_family).collect::<Option<Vec<Need>>>().map(distinct);
    families.filter(|needs| needs.len() <= MAX_NEEDS).unwrap_or_else(|| {
        let digest = case.digest.to_hex();
        let parts = [call.action.method(), call.action.name(), call.cwd, digest.as_str()];
        let digest = case.key.mac("exact call", parts).to_hex();
        let what = format!(
            "only this exact call of {} (#{:.16})",
            quoted(call.action.label()),
            digest.as_str()
        );
        distinct(asks.iter().map(|ask| need(ask, what.clone(), verdict.class)).collect())
    })
}

fn distinct(mut needs: Vec<Need>) -> Vec<Need> {
    let mut seen = std::collections::HashSet::new();
    needs.retain(|need| seen.insert((need.what.clone(), need.class.clone(), need.rule.clone())));
    needs
}

/// None if the step is not known well enough to have one. Names are quoted, so that no name can
/// pass for another kind of part.
fn family(call: &Call<'_>, step: Option<&Step>) -> Option<String> {
    match (step, call.action) {
        (Some(step), _) if step.opaque.or(step.unsure).is_some() => None,
        (Some(Step { command: Some(command), .. }), _) => command_family(call, command),
        (Some(step), _) if step.is_shell => {
            let effects = step
                .effects
                .iter()
                .map(|it| format!("{} {}", it.access.as_str(), quoted(&it.target.exact)));
            Some(format!("redirections that {}", effects.collect::<Vec<_>>().join(" and ")))
        }
        (_, Action::Tool(name)) => Some(format!("the tool {}", quoted(name))),
        (_, Action::Prompt(name)) => Some(format!("the prompt {}", quoted(name))),
        (_, Action::Resource(_) | Action::Method(_)) => None,
    }
}

fn command_family(call: &Call<'_>, command: &Invocation) -> Option<String> {
    let program = command.path.as_ref().unwrap_or(&command.program);
    let is_plain = !program.contains(' ') && shown(program) == *program;
    let words = [std::slice::from_ref(program), &command.subcommands].concat().join(" ");
    let cwd = callgate_policy::normalise(&command.cwd);
    let is_inside = |root: &str| std::path::Path::new(&cwd).starts_with(root);
    let is_at_home =
        is_inside(call.project_or_cwd()) || call.project.roots.iter().any(|it| is_inside(it));
    let place = if is_at_home { String::new() } else { format!(" in the folder {}", quoted(&cwd)) };
    (is_plain && shown(&cwd) == cwd).then(|| format!("the command {}{place}", quoted(&words)))
}
