//! `callgate approve` and `callgate deny`

use std::io::{self, IsTerminal, Write};

use callgate_gate::summary;
use callgate_policy::parse_duration;
use callgate_store::{Answer, AnswerError, Grant, Life, Request, State};
use clap::Args;

use super::grants::lifetime;
use crate::failure::Failure;
use crate::options::{By, Options};
use crate::terminal::{self, BAD, GOOD, Painted, Safe, time_left};

#[derive(Args)]
pub struct Approve {
    #[command(flatten)]
    target: Target,
    /// once, or a standing yes to such calls: session, a duration such as 2h, or always
    #[arg(long = "for", value_name = "HOW_LONG", default_value = "once", value_parser = how_long)]
    life: HowLong,
    /// Do not ask to confirm the scope of a standing yes
    #[arg(long, short)]
    yes: bool,
}

#[derive(Args)]
pub struct Deny {
    #[command(flatten)]
    target: Target,
    /// What the agent is told
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

#[derive(Args)]
struct Target {
    /// The request, as `callgate approvals` lists it
    id: String,
    #[command(flatten)]
    by: By,
}

#[derive(Clone)]
struct HowLong(Option<Life>);

impl Approve {
    pub fn execute(self, options: &Options) -> Result<(), Failure> {
        let is_at_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
        if self.life.0.is_some() && is_at_terminal && !(self.yes || options.json) {
            confirm_scope(&self.target.id(), options)?;
        }
        self.target.answer(Answer::Yes(self.life.0), options)
    }
}

impl Deny {
    pub fn execute(self, options: &Options) -> Result<(), Failure> {
        self.target.answer(Answer::No { note: self.note.as_deref() }, options)
    }
}

impl Target {
    fn id(&self) -> String {
        self.id.trim().to_ascii_lowercase()
    }

    fn answer(&self, answer: Answer<'_>, options: &Options) -> Result<(), Failure> {
        let (id, by) = (self.id(), self.by.person(options)?);
        let answered = options.amend(|store| store.answer_request(&id, answer, &by))?;
        let (request, grant) = answered
            .unwrap_or(Err(AnswerError::Unknown))
            .map_err(|error| Failure::Refused(format!("{id}: {error}")))?;

        let mut out = terminal::out();
        if options.json {
            terminal::json_line(&mut out, summary::json_with_arguments(&request))?;
        } else {
            let (word, rest) = confirmation(&request, grant.as_ref());
            let style = if request.state == State::Approved { GOOD } else { BAD };
            writeln!(out, "{} {}", Painted(style, word), Safe(rest))?;
        }
        Ok(out.flush()?)
    }
}

/// The word for an answer, and the rest of the sentence.
pub fn confirmation(request: &Request, grant: Option<&Grant>) -> (&'static str, String) {
    let (id, agent) = (&request.id, request.agent());
    let call = format!("this call of {} {}", request.server(), request.details.tool);
    match (request.state, grant) {
        (State::Approved, Some(grant)) => {
            let (life, scope) = (lifetime(grant), grant.cover.describe());
            (
                "Approved",
                format!("{id}, and {life}: {scope}. `callgate revoke {}` ends that.", grant.id),
            )
        }
        (State::Approved, None) => (
            "Approved",
            format!("{id}: {agent} may run {call} once, within {}.", time_left(request.expires)),
        ),
        _ => ("Denied", format!("{id}: {agent} may not run {call}.")),
    }
}

/// The person may have had the id from the agent, and not have seen the request.
fn confirm_scope(id: &str, options: &Options) -> Result<(), Failure> {
    let request = options.look(|store| store.request(id))?;
    let Some(request) = request.filter(|request| request.state == State::Pending) else {
        return Ok(());
    };
    terminal::note(format!("This covers {}.", request.details.scope.describe()));
    let agrees = terminal::agrees("Grant it?")?;
    agrees.then_some(()).ok_or_else(|| Failure::Refused(format!("{id} is still pending")))
}

fn how_long(text: &str) -> Result<HowLong, &'static str> {
    Ok(HowLong(match text.trim().to_ascii_lowercase().as_str() {
        "once" => None,
        "session" => Some(Life::Session),
        "always" => Some(Life::Always),
        other => {
            let life = parse_duration(other).filter(|life| !life.is_zero());
            Some(Life::For(life.ok_or("write once, session, always, or a duration such as 2h")?))
        }
    }))
}
