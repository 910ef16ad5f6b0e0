//! `callgate why`

use std::io::{self, Write};

use callgate_api::Outcome;
use callgate_api::ledger::{Explain, Story};
use clap::Args;

use super::approvals::print_arguments;
use crate::desk::Desk;
use crate::failure::Failure;
use crate::options::{Options, name};
use crate::terminal::{self, FAINT, Painted, STRONG, Safe, local_time};
use crate::timeline::Line;

#[derive(Args)]
pub struct Why {
    /// The id of a decision or an approval request
    #[arg(value_parser = name)]
    id: String,
}

impl Why {
    pub fn execute(self, options: &Options) -> Result<(), Failure> {
        let story = Desk::open(options)?.perform(Explain { id: self.id })?;
        let mut out = terminal::out();
        if options.json {
            terminal::json_line(
                &mut out,
                serde_json::to_string(&story.row()).map_err(io::Error::from)?,
            )
        } else {
            print(&mut out, &story)
        }?;
        Ok(out.flush()?)
    }
}

fn print(out: &mut impl Write, story: &Story) -> io::Result<()> {
    let decision = Line::new(story.decision.clone());
    let text = |key| decision.text(key).into_owned();
    let time = decision.time().map(|time| local_time(time).to_string()).unwrap_or_default();
    writeln!(
        out,
        "{}  {}  {time}",
        Painted(STRONG, text("id")),
        Painted(decision.style(), decision.event())
    )?;
    let observed = decision
        .json()
        .get("observed")
        .and_then(|observed| observed.text("decision").zip(observed.text("rule")));
    let amounts = decision.json().get("amounts").into_iter().flat_map(|amounts| amounts.items());
    let amounts = amounts
        .filter_map(|it| Some(format!("{} for \"{}\"", it.text("amount")?, it.text("limit")?)));
    let after =
        decision.json().get("after").into_iter().flat_map(|after| after.items()).map(|it| {
            let text = |key| it.text(key).unwrap_or_default();
            format!(
                "{} from {} ({} {})",
                text("label"),
                it.text("decision").unwrap_or("no call".into()),
                text("server"),
                text("tool")
            )
        });
    let rows = [
        ("call", format!("{} {}", text("server"), text("tool"))),
        ("target", text("target")),
        ("agent", text("agent")),
        ("role", text("role")),
        ("chain", decision.list("chain").join(" → ")),
        ("session", text("session")),
        ("project", text("project")),
        ("rule", text("rule")),
        ("written at", text("source")),
        ("reason", text("reason")),
        (
            "observed",
            observed
                .map(|(decision, rule)| format!("would {decision} by the rule \"{rule}\""))
                .unwrap_or_default(),
        ),
        ("risk", format!("{} (class {})", text("risk"), text("class"))),
        ("approval", text("approval")),
        ("grants", decision.list("grants").join(", ")),
        ("found", decision.findings()),
        ("labels", after.collect::<Vec<_>>().join("; ")),
        ("decided by", text("approver")),
        ("counted", amounts.collect::<Vec<_>>().join(", ")),
        ("policy", text("policy")),
        ("correlation", text("correlation_id")),
    ];
    for (label, value) in rows.iter().filter(|(_, value)| !value.is_empty()) {
        writeln!(out, "  {:12} {}", Painted(FAINT, label), Safe(value))?;
    }
    if let Some(request) = story.request.as_ref().filter(|request| request.preview.is_some()) {
        writeln!(out, "  {}", Painted(FAINT, "arguments"))?;
        print_arguments(out, request)?;
    }
    if !story.history.is_empty() {
        writeln!(out)?;
    }
    story.history.iter().try_for_each(|entry| Line::new(entry.clone()).print(out))?;
    if text("outcome") == "allowed" && story.result().is_none() {
        writeln!(
            out,
            "\nNo result is on record: outcome unknown. The call may still be running, or may have run."
        )?;
    }
    Ok(())
}
