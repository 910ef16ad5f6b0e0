//! `callgate sessions`, `callgate pause` and `callgate resume`

use std::io::{self, Write};

use callgate_store::{Pause as Paused, Session};
use clap::{ArgGroup, Args};
use serde_json::{Value, json};

use super::workflow::standing;
use crate::failure::Failure;
use crate::options::{By, Options, name};
use crate::terminal::{self, BAD, FAINT, Painted, STRONG, Safe, local_time, rfc3339};

#[derive(Args)]
pub struct Pause {
    #[command(flatten)]
    target: Target,
    /// What the agent is told
    #[arg(long, alias = "reason", value_name = "TEXT")]
    note: Option<String>,
}

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true))]
pub struct Target {
    /// The session, as `callgate sessions` lists it
    #[arg(value_name = "SESSION", group = "which", value_parser = name)]
    id: Option<String>,
    /// The emergency stop, which holds every session of the tenant, new ones too
    #[arg(long, group = "which")]
    all: bool,
    #[command(flatten)]
    by: By,
}

pub fn execute(options: &Options) -> Result<(), Failure> {
    let (sessions, pauses) = options.look(|store| Ok((store.sessions()?, store.pauses()?)))?;
    let listed = sessions.iter().map(|session| (session.id.as_str(), Some(session)));
    let unseen = pauses.iter().filter_map(|pause| pause.session.as_deref());
    let unseen = unseen.filter(|id| sessions.iter().all(|session| session.id != *id));
    let mut out = terminal::out();
    if let Some(stop) = pauses.first().filter(|pause| pause.session.is_none() && !options.json) {
        writeln!(
            out,
            "{}\n",
            Painted(
                BAD.bold(),
                format!("Emergency stop {}. `callgate resume --all` ends it.", cause(stop))
            )
        )?;
    }
    let all: Vec<_> = listed.chain(unseen.map(|id| (id, None))).collect();
    for (id, session) in &all {
        let pause = pauses.iter().rfind(|pause| pause.holds(id));
        if options.json {
            terminal::json_line(&mut out, to_json(id, *session, pause))?;
        } else {
            print(&mut out, id, *session, pause)?;
        }
    }
    if all.is_empty() && !options.json {
        writeln!(out, "No session is at work.")?;
    }
    Ok(out.flush()?)
}

impl Pause {
    pub fn execute(self, options: &Options) -> Result<(), Failure> {
        let (id, by) = (self.target.id.as_deref(), self.target.by.person(options)?);
        let tenant = options.tenant();
        let holds_any = options.store()?.write(tenant, |store| {
            store.pause(id, &by, self.note.as_deref())?;
            Ok(store.sessions()?.iter().any(|session| id.is_none_or(|id| id == session.id)))
        })?;
        if !holds_any {
            warn_of_no_session(options);
        }
        let (what, undo) = id.map_or(("every session", "--all"), |id| (id, id));
        let text = format!(
            "Paused {what} of the tenant {tenant}. No call runs until `callgate resume {undo}`."
        );
        options.report(json!({"session": id, "paused": true}), text)
    }
}

pub fn resume(target: &Target, options: &Options) -> Result<(), Failure> {
    let (id, by) = (target.id.as_deref(), target.by.person(options)?);
    let resumed = options.amend(|store| Ok((store.resume(id, &by)?, store.pauses()?)))?;
    let (was_paused, others) = resumed.unwrap_or_default();
    let is_stopped = others.iter().any(|pause| pause.session.is_none());
    let rest = match (id, others.len()) {
        _ if is_stopped => {
            " The emergency stop still holds, until `callgate resume --all`.".to_owned()
        }
        (None, count @ 1..) => format!(" Sessions that are paused by name stay so: {count}."),
        _ => String::new(),
    };
    let text = match (id, was_paused) {
        (Some(id), true) => format!("Resumed {id}.{rest}"),
        (None, true) => format!("Ended the emergency stop.{rest}"),
        (Some(id), false) => {
            return Err(Failure::Refused(format!("{id} has no pause of its own.{rest}")));
        }
        (None, false) => {
            return Err(Failure::Refused(format!("there is no emergency stop.{rest}")));
        }
    };
    options.report(json!({"session": id, "paused": is_stopped}), text)
}

/// The session that was named, or else the only one that fits.
pub fn chosen(
    options: &Options,
    fitting: &str,
    fits: impl Fn(&Session) -> bool,
) -> Result<String, Failure> {
    let sessions = options.look(|store| store.sessions())?;
    let ids: Vec<&str> = sessions.iter().filter(|it| fits(it)).map(|it| it.id.as_str()).collect();
    match (options.session(), ids.as_slice()) {
        (Some(id), _) | (None, &[id]) => Ok(id.to_owned()),
        (None, []) => Err(Failure::usage(format!("no session {fitting}; name one with --session"))),
        (None, ids) => Err(Failure::usage(format!(
            "more than one session {fitting}; choose with --session: {}",
            ids.join(", ")
        ))),
    }
}

/// The name of the session or of the tenant may be mistyped.
pub fn warn_of_no_session(options: &Options) {
    terminal::warn(&format!(
        "no such session is at work in the tenant {}, so this holds only what starts later; see `callgate sessions`",
        options.tenant()
    ));
}

fn cause(pause: &Paused) -> String {
    let reason = pause.reason.as_ref().map(|reason| format!(": {}", reason.trim_end_matches('.')));
    format!("by {} at {}{}", pause.by, local_time(pause.since), reason.unwrap_or_default())
}

fn print(
    out: &mut impl Write,
    id: &str,
    session: Option<&Session>,
    pause: Option<&Paused>,
) -> io::Result<()> {
    let work = session.filter(|session| !session.agent.is_empty());
    let seen = work.map_or("no call yet".to_owned(), |it| {
        format!("in {}, last seen {}", it.project, local_time(it.seen))
    });
    let agent = work.map_or("", |session| &session.agent);
    writeln!(out, "{}  {}  {}", Painted(STRONG, id), Safe(agent), Painted(FAINT, seen))?;
    if let Some(pause) = pause {
        writeln!(out, "  {}", Painted(BAD, format!("paused {}", cause(pause))))?;
    }
    for label in session.into_iter().flat_map(|session| &session.labels) {
        writeln!(out, "  {}", Safe(format!("label \"{}\", from {}", label.name, label.origin())))?;
    }
    session.and_then(standing).map_or(Ok(()), |workflow| writeln!(out, "  {}", Safe(workflow)))
}

fn to_json(id: &str, session: Option<&Session>, pause: Option<&Paused>) -> Value {
    let run = session.and_then(|session| session.workflow()?.ok());
    let work = session.filter(|session| !session.agent.is_empty());
    json!({
        "id": id,
        "agent": work.map(|session| &session.agent),
        "project": work.map(|session| &session.project),
        "started": session.map(|session| rfc3339(session.started)),
        "seen": session.map(|session| rfc3339(session.seen)),
        "labels": session.into_iter().flat_map(|it| &it.labels).map(|it| &it.name).collect::<Vec<_>>(),
        "paused": pause.is_some(),
        "paused_by": pause.map(|pause| &pause.by),
        "reason": pause.and_then(|pause| pause.reason.as_ref()),
        "workflow": run.as_ref().map(|run| &run.name),
        "state": run.as_ref().map(|run| &run.state),
    })
}
