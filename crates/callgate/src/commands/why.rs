//! `callgate why`

use std::io::{self, Write};
use std::ops::ControlFlow;

use callgate_store::{Order, Reader, Request, StoreError, seq_of_id};
use clap::Args;

use super::approvals::print_arguments;
use crate::failure::Failure;
use crate::options::Options;
use crate::terminal::{self, FAINT, Painted, STRONG, Safe, local_time};
use crate::timeline::Line;

#[derive(Args)]
pub struct Why {
    /// The id of a decision or an approval request
    id: String,
}

/// A decision and what came of it.
struct Story {
    decision: Line,
    /// The moves of its approval request, later rounds, and the result.
    history: Vec<Line>,
    request: Option<Request>,
}

impl Why {
    pub fn execute(self, options: &Options) -> Result<(), Failure> {
        let id = self.id.trim().to_ascii_lowercase();
        let story = match options.store()?.read(options.tenant()) {
            Err(StoreError::Missing(_)) => None,
            reader => Story::find(&reader?, &id)?,
        };
        let story = story.ok_or_else(|| {
            Failure::Refused(format!("no decision has the id {id}; `callgate log` lists them"))
        })?;
        let mut out = terminal::out();
        if options.json {
            terminal::json_line(&mut out, story.to_json())
        } else {
            story.print(&mut out)
        }?;
        Ok(out.flush()?)
    }
}

impl Story {
    fn find(reader: &Reader<'_>, id: &str) -> Result<Option<Self>, StoreError> {
        let Some(seq) = seq_of_id(id) else { return Ok(None) };
        let decision = reader
            .scan(seq, seq, Order::OldestFirst, |entry| ControlFlow::Break(Line::new(entry)))?;
        let Some(decision) =
            decision.filter(|line| line.text("id") == id || line.text("approval") == id)
        else {
            return Ok(None);
        };
        let request = reader.request(&decision.text("approval"))?;
        let history = history(reader, &decision)?;
        Ok(Some(Self { decision, history, request }))
    }

    fn result(&self) -> Option<&Line> {
        self.history.iter().find(|line| line.text("type") == "result")
    }

    fn to_json(&self) -> String {
        let decision = self.decision.entry.to_json();
        let result = self.result().map_or_else(|| "null".to_owned(), |line| line.entry.to_json());
        let history: Vec<String> = self.history.iter().map(|line| line.entry.to_json()).collect();
        format!(
            r#"{},"result":{result},"history":[{}]}}"#,
            decision.strip_suffix('}').unwrap_or(&decision),
            history.join(",")
        )
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let decision = &self.decision;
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
        let amounts =
            decision.json().get("amounts").into_iter().flat_map(|amounts| amounts.items());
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
        if let Some(request) = self.request.as_ref().filter(|request| request.preview.is_some()) {
            writeln!(out, "  {}", Painted(FAINT, "arguments"))?;
            print_arguments(out, request)?;
        }
        if !self.history.is_empty() {
            writeln!(out)?;
        }
        self.history.iter().try_for_each(|line| line.print(out))?;
        if text("outcome") == "allowed" && self.result().is_none() {
            writeln!(
                out,
                "\nNo result is on record: outcome unknown. The call may still be running, or may have run."
            )?;
        }
        Ok(())
    }
}

/// Reads on from where the decision's story starts until it ends.
fn history(reader: &Reader<'_>, decision: &Line) -> Result<Vec<Line>, StoreError> {
    let approval = decision.json().text("approval").map(String::from);
    let mut admitted = (decision.text("outcome") == "allowed"
        || decision.json().get("in_client").is_some())
    .then(|| decision.text("id").into_owned());
    let mut lines = Vec::new();
    if approval.is_none() && admitted.is_none() {
        return Ok(lines);
    }
    let first = approval.as_deref().and_then(seq_of_id).unwrap_or(decision.entry.seq);
    reader.scan(first, u64::MAX, Order::OldestFirst, |entry| {
        if !approval.iter().chain(&admitted).any(|id| entry.body.contains(id)) {
            return ControlFlow::Continue(());
        }
        let line = Line::new(entry);
        let names = |key, id: &Option<String>| id.as_deref() == Some(&line.text(key));
        let ended = match &*line.text("type") {
            "approval" if names("approval", &approval) => {
                !matches!(&*line.text("state"), "pending" | "approved" | "consumed")
            }
            kind @ ("approval" | "round" | "result" | "label" | "server_request")
                if names("decision", &admitted) =>
            {
                kind == "result"
            }
            _ => return ControlFlow::Continue(()),
        };
        admitted = line.json().text("spent_by").map(String::from).or(admitted.take());
        lines.push(line);
        if ended { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(lines)
}
