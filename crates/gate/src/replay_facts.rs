//! The fields of a decision's record that let another policy be tried on the call.

use callgate_policy::Action;
use callgate_store::{MAX_TEXT, Object, Record};

use crate::case::Case;
use crate::step_records::{self, StepRecords, listed};

/// A plain call of a tool gets none of them.
pub(crate) fn add(record: Record, case: &Case<'_>) -> Record {
    let (call, verdict) = (case.call, &case.verdict);
    let name = match call.action {
        Action::Tool(_) | Action::Method(_) => Some(&*case.tool),
        Action::Resource(_) | Action::Prompt(_) => verdict.target.as_deref(),
    };
    let lacks_name = name.is_none_or(|name| name != call.action.name() || name.len() > MAX_TEXT);
    let StepRecords { listed: steps, outlines, is_cut } =
        step_records::of(&verdict.steps, lacks_name || !case.chain.is_empty());
    let withheld = lacks_name.then_some("name").into_iter().chain(is_cut.then_some("steps"));
    let anchors = case.anchors.as_ref().map(|(home, temp)| {
        Object::default()
            .with("home", home)
            .maybe("other_roots", listed(call.project.roots.iter().skip(1)))
            .with("temp", temp)
    });
    let objections = verdict.objections.iter().map(|(rule, decision)| {
        Object::default().with("decision", decision.as_str()).with("rule", rule)
    });
    let has_roles = case.chain.iter().any(|link| link.role.is_some());
    record
        .maybe("anchors", anchors)
        .maybe("args_kept", case.kept.as_ref().map(|_| true))
        .maybe("brings", listed(&verdict.labels))
        .maybe("chain_roles", listed(case.chain.iter().filter(|_| has_roles).map(|it| &it.role)))
        .maybe("cwd", Some(call.cwd).filter(|cwd| call.project.roots.is_empty() && *cwd != "/"))
        .maybe("holds_secret", verdict.holds_secret.then_some(true))
        .maybe("labels", listed(call.labels))
        .maybe("labels_at_once", listed(&verdict.labels_at_once))
        .maybe("objections", listed(objections))
        .maybe("other_steps", listed(outlines))
        .maybe("steps", listed(steps))
        .maybe("withheld", listed(withheld))
}
