//! `callgate approve` and `callgate deny`

use std::io::Write;

use callgate_store::{Answer, AnswerError, StoreError};
use clap::Args;

use super::approvals::to_json;
use crate::failure::Failure;
use crate::options::Options;
use crate::terminal::{self, BAD, GOOD, Painted, Safe, roughly};

#[derive(Args)]
pub struct Approve {
    #[command(flatten)]
    target: Target,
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
    /// Who decides [default: the OS user]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

impl Approve {
    pub fn execute(self, options: &Options) -> Result<(), Failure> {
        self.target.answer(true, None, options)
    }
}

impl Deny {
    pub fn execute(self, options: &Options) -> Result<(), Failure> {
        self.target.answer(false, self.note.as_deref(), options)
    }
}

impl Target {
    fn answer(&self, approve: bool, note: Option<&str>, options: &Options) -> Result<(), Failure> {
        let id = self.id.trim().to_ascii_lowercase();
        let os_user = whoami::username().ok();
        let by =
            self.by.as_deref().map(str::trim).filter(|by| !by.is_empty()).or(os_user.as_deref());
        let by =
            by.ok_or_else(|| Failure::usage("the OS user has no name; say who decides with --by"))?;
        let answer = Answer { approve, by, os_user: os_user.as_deref(), note };

        let mut store = options.store()?;
        let answered = match store.read(options.tenant()) {
            Err(StoreError::Missing(_)) => Err(AnswerError::Unknown),
            _ => store.write(options.tenant(), |store| store.answer_request(&id, answer))?,
        };
        let request = answered.map_err(|error| Failure::Refused(format!("{id}: {error}")))?;

        let mut out = terminal::out();
        let (details, agent) = (&request.details, Safe(&request.details.agent));
        let call = Safe(format!("{} {}", details.server, details.tool));
        if options.json {
            terminal::json_line(&mut out, to_json(&request))?;
        } else if approve {
            let life = roughly(details.grant.as_secs().try_into().unwrap_or(i64::MAX));
            writeln!(
                out,
                "{} {id}: {agent} may run this call of {call} once, within {life}.",
                Painted(GOOD, "Approved")
            )?;
        } else {
            writeln!(
                out,
                "{} {id}: {agent} may not run this call of {call}.",
                Painted(BAD, "Denied")
            )?;
        }
        Ok(out.flush()?)
    }
}
