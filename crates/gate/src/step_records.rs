//! A step as the ledger keeps it: what replay needs, and no other argument's value.

use callgate_policy::{Access, StepVerdict, shown};
use callgate_store::Object;

/// Of steps in a call, and of flags or effects in a step.
const MAX_KEPT: usize = 64;

/// None where the decision's own fields say all that there is.
pub(crate) fn of(steps: &[StepVerdict]) -> Option<Vec<Object>> {
    let tells_more = |verdict: &&StepVerdict| {
        verdict.strictest.is_some()
            && (verdict.step.command.is_some()
                || verdict.step.opaque.is_some()
                || !verdict.step.effects.is_empty())
    };
    let kept: Vec<Object> = steps.iter().filter(tells_more).take(MAX_KEPT).map(record).collect();
    (!kept.is_empty()).then_some(kept)
}

fn record(StepVerdict { step, strictest }: &StepVerdict) -> Object {
    let listed = |items: Vec<String>| (!items.is_empty()).then_some(items);
    let command = step.command.as_ref();
    let flags = command
        .iter()
        .flat_map(|command| &command.flags)
        .filter(|flag| flag.is_plain)
        .take(MAX_KEPT)
        .map(|flag| shown(&flag.name));
    let mut object = Object::default()
        .with("class", step.class.as_str())
        .maybe("decision", strictest.as_ref().map(|(decision, _)| decision.as_str()))
        .maybe("rule", strictest.as_ref().map(|(_, ruling)| &ruling.name))
        .maybe("program", command.map(|command| shown(&command.program)))
        .maybe("subcommands", command.and_then(|command| listed(command.subcommands.clone())))
        .maybe("flags", listed(flags.collect()))
        .maybe("opaque", step.opaque)
        .maybe("inferred", step.inferred.then_some(true));
    for access in [Access::Read, Access::Write, Access::Delete, Access::Any, Access::Host] {
        let effects =
            step.effects.iter().filter(|effect| effect.explained && effect.access == access);
        object = object.maybe(
            access.as_str(),
            listed(effects.take(MAX_KEPT).map(|effect| shown(&effect.target.exact)).collect()),
        );
    }
    object
}
