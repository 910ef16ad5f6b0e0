//! `callgate approvals`

use std::io::{self, Write};

use callgate_json::Document;
use callgate_store::{Request, StoreError};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::failure::Failure;
use crate::options::Options;
use crate::terminal::{self, FAINT, Painted, STRONG, Safe, WAITING, roughly};

/// How much of one argument the list shows.
const SHOWN: usize = 400;

#[derive(Serialize)]
struct Row<'a> {
    id: &'a str,
    state: &'a str,
    tool: &'a str,
    agent: &'a str,
    rule: &'a str,
    expires: String,
    created: String,
    decision: &'a str,
    session: &'a str,
    server: &'a str,
    target: Option<&'a str>,
    cwd: &'a str,
    reason: &'a str,
    risk: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Box<RawValue>>,
}

pub fn execute(options: &Options) -> Result<(), Failure> {
    let mut store = options.store()?;
    let (pending, overdue) = match store.read(options.tenant()) {
        Err(StoreError::Missing(_)) => Default::default(),
        reader => reader
            .and_then(|reader| Ok((reader.pending_requests()?, reader.overdue_requests()?)))?,
    };
    if !overdue.is_empty() {
        // They are left out of the list whether or not this can be written.
        let _ = store.write(options.tenant(), |store| store.expire_requests());
    }
    let mut out = terminal::out();
    for request in &pending {
        if options.json {
            terminal::json_line(&mut out, to_json(request))?;
        } else {
            print(&mut out, request)?;
        }
    }
    match (options.json, pending.is_empty()) {
        (true, _) => {}
        (false, true) => writeln!(out, "No call is waiting.")?,
        (false, false) => {
            writeln!(out, "Decide with `callgate approve ID` or `callgate deny ID --note TEXT`.")?
        }
    }
    Ok(out.flush()?)
}

pub fn to_json(request: &Request) -> String {
    let details = &request.details;
    let arguments = request.preview.as_deref().and_then(|preview| Document::parse(preview).ok());
    let row = Row {
        id: &request.id,
        state: request.state.as_str(),
        tool: &details.tool,
        agent: &details.agent,
        rule: &details.rule,
        expires: format!("{:.3}", request.expires),
        created: format!("{:.3}", request.created),
        decision: &details.decision,
        session: &details.session,
        server: &details.server,
        target: details.target.as_deref(),
        cwd: &details.cwd,
        reason: &details.reason,
        risk: &details.risk,
        by: request.decided_by.as_deref(),
        arguments: arguments
            .and_then(|arguments| RawValue::from_string(arguments.root().canonical()).ok()),
    };
    serde_json::to_string(&row).unwrap_or_default()
}

fn print(out: &mut impl Write, request: &Request) -> io::Result<()> {
    let details = &request.details;
    let left = roughly(request.expires.duration_since(Timestamp::now()).as_secs());
    writeln!(
        out,
        "{}  {} → {} {}",
        Painted(WAITING.bold(), &request.id),
        Safe(&details.agent),
        Safe(&details.server),
        Painted(STRONG, &details.tool)
    )?;
    writeln!(
        out,
        "  {}",
        Painted(FAINT, format!("{} risk, expires in {left}, in {}", details.risk, details.cwd))
    )?;
    writeln!(
        out,
        "  rule \"{}\"{}{}",
        Safe(&details.rule),
        if details.reason.is_empty() { "" } else { ": " },
        Safe(&details.reason)
    )?;
    if let Some(target) = &details.target {
        writeln!(out, "  on {}", Safe(target))?;
    }
    print_arguments(out, request, SHOWN)?;
    writeln!(out)
}

/// Each argument gets its own line, so that a long one cannot push another out of sight.
pub fn print_arguments(out: &mut impl Write, request: &Request, shown: usize) -> io::Result<()> {
    let Some(arguments) =
        request.preview.as_deref().and_then(|preview| Document::parse(preview).ok())
    else {
        return Ok(());
    };
    for (name, value) in arguments.root().members() {
        let line = format!("{name} = {}", value.canonical());
        write!(out, "    {}", Safe(line.chars().take(shown).collect::<String>()))?;
        match line.chars().count().saturating_sub(shown) {
            0 => writeln!(out)?,
            more => writeln!(
                out,
                " {}",
                Painted(
                    WAITING,
                    format!("… {more} more characters: `callgate why {}`", request.id)
                )
            )?,
        }
    }
    Ok(())
}
