//! Holds a call to its session's workflow, and moves that on.

use callgate_policy::Action;
use callgate_store::{Person, StoreError, Transaction, UnreadableWorkflow, WorkflowRun};

use crate::Running;
use crate::case::Case;
use crate::objection::Objection;

/// Returns what stands in the call's way, and where the workflow goes if the call succeeds.
pub(crate) fn check(
    case: &Case<'_>,
    run: Option<Result<WorkflowRun, UnreadableWorkflow>>,
) -> (Option<Objection>, Option<WorkflowRun>) {
    let closed = |cause: String| {
        let reason = format!("This session is in a workflow, but {cause}.");
        let instead = "Tell the user, who can mend or stop the workflow.";
        (Some(Objection::denial("unreadable workflow", reason, instead)), None)
    };
    let run = match run {
        None => return (None, None),
        Some(Err(unreadable)) => return closed(unreadable.to_string()),
        Some(Ok(run)) => run,
    };
    let found = case.policy().and_then(|policy| policy.workflow(&run.name));
    let Some((workflow, stage, is_enforced)) = found.and_then(|(workflow, is_enforced)| {
        Some((workflow, workflow.stage(&run.state)?, is_enforced))
    }) else {
        return closed(format!(
            "the policy has no workflow \"{}\" with a state \"{}\"",
            run.name, run.state
        ));
    };
    let (Action::Tool(tool) | Action::Method(tool)) = case.call.action else { return (None, None) };
    if workflow.offers(stage, tool) {
        return (
            None,
            stage.after(tool).map(|state| WorkflowRun { state: state.to_owned(), ..run }),
        );
    }
    let reason =
        format!("The workflow is in the state \"{}\", which does not offer this tool.", run.state);
    let moves =
        stage.moves().map(|(tool, state)| format!(" A successful {tool} leads to \"{state}\"."));
    let instead =
        format!("Use one of: {}.{}", workflow.tools(stage).join(", "), moves.collect::<String>());
    let objection = Objection::denial(&format!("workflow {}", workflow.name), reason, &instead);
    (Some(Objection { is_enforced, ..objection }), None)
}

/// Does nothing if the workflow has been moved, stopped or restarted since the call was admitted.
pub(crate) fn advance(running: &Running, store: &mut Transaction<'_>) -> Result<(), StoreError> {
    let Some(next) = &running.next_stage else { return Ok(()) };
    let current = store.session_mut(&running.session)?.and_then(|session| session.workflow()?.ok());
    if current.is_none_or(|current| current.entered != next.entered) {
        return Ok(());
    }
    let by = Person::named(&running.agent);
    store.set_workflow(&running.session, next.clone(), &by, Some(&running.ids.decision))
}
