//! `callgate workflow`

use std::io::Write;

use callgate_store::{Session, WorkflowRun};
use clap::Subcommand;
use serde_json::json;

use super::sessions::{chosen, warn_of_no_session};
use crate::failure::Failure;
use crate::options::{By, Options};
use crate::terminal::{self, Painted, STRONG, Safe};

#[derive(Subcommand)]
pub enum Workflow {
    /// Put a session under a [[workflow]] of the policy: --session, else the only one at work
    Start {
        /// The workflow's name
        name: String,
        #[command(flatten)]
        by: By,
    },
    /// Show where each workflow stands; --session narrows it
    Status,
    /// End a session's workflow: --session, else the only one that runs
    Stop {
        #[command(flatten)]
        by: By,
    },
}

impl Workflow {
    pub fn execute(self, options: &Options) -> Result<(), Failure> {
        match self {
            Self::Start { name, by } => start(&name, &by, options),
            Self::Status => status(options),
            Self::Stop { by } => stop(&by, options),
        }
    }
}

/// Where the session's workflow stands, if it has one.
pub fn standing(session: &Session) -> Option<String> {
    Some(match session.workflow()? {
        Ok(run) => format!("workflow \"{}\", state \"{}\"", run.name, run.state),
        Err(fault) => {
            format!("in a workflow, but {fault}; no call runs until `callgate workflow stop`")
        }
    })
}

fn start(name: &str, by: &By, options: &Options) -> Result<(), Failure> {
    let (gate, place) = options.gate_here()?;
    let policy = gate.policy(options.tenant(), &place.project)?;
    let found = policy.workflow(name).and_then(|(workflow, _)| Some((workflow, workflow.first()?)));
    let (workflow, stage) = found.ok_or_else(|| {
        let names: Vec<String> =
            policy.workflows().map(|(it, _)| format!("\"{}\"", it.name)).collect();
        let known = if names.is_empty() {
            "none; add a [[workflow]] to it".to_owned()
        } else {
            names.join(", ")
        };
        Failure::usage(format!("the policy has no workflow \"{name}\"; it has {known}"))
    })?;
    let (session, by) =
        (chosen(options, "is at work", |it| !it.agent.is_empty())?, by.person(options)?);
    let run = WorkflowRun {
        name: workflow.name.clone(),
        state: stage.name.clone(),
        idle: workflow.idle,
        entered: 0,
    };
    let mut is_at_work = false;
    let running = options.store()?.write(options.tenant(), |store| {
        let entered = store.enter_session(&session, "", "")?;
        is_at_work = !entered.agent.is_empty();
        match standing(entered) {
            None => store.set_workflow(&session, run, &by, None).map(|()| None),
            running => Ok(running),
        }
    })?;
    if let Some(running) = running {
        return Err(Failure::Refused(format!(
            "{session} has a workflow already ({running}); stop that first"
        )));
    }
    if !is_at_work {
        warn_of_no_session(options);
    }
    let tools = workflow.tools(stage);
    let text = format!(
        "Started \"{}\" for {session}. Its state \"{}\" offers {}.",
        workflow.name,
        stage.name,
        tools.join(", ")
    );
    options
        .report(json!({"session": session, "workflow": workflow.name, "state": stage.name}), text)
}

fn status(options: &Options) -> Result<(), Failure> {
    let mut sessions = options.look(|store| store.sessions())?;
    sessions.retain(|it| it.workflow().is_some() && options.session().is_none_or(|id| id == it.id));
    let mut out = terminal::out();
    for session in &sessions {
        let (name, state) =
            session.workflow().and_then(Result::ok).map(|run| (run.name, run.state)).unzip();
        if options.json {
            terminal::json_line(
                &mut out,
                json!({"session": session.id, "workflow": name, "state": state}),
            )?;
        } else {
            writeln!(
                out,
                "{}  {}",
                Painted(STRONG, &session.id),
                Safe(standing(session).unwrap_or_default())
            )?;
        }
    }
    if sessions.is_empty() && !options.json {
        writeln!(out, "No workflow is running.")?;
    }
    Ok(out.flush()?)
}

fn stop(by: &By, options: &Options) -> Result<(), Failure> {
    let session = chosen(options, "has a workflow", |session| session.workflow().is_some())?;
    let by = by.person(options)?;
    if options.amend(|store| store.end_workflow(&session, "stopped", &by))? != Some(true) {
        return Err(Failure::Refused(format!("{session} has no workflow")));
    }
    options.report(
        json!({"session": session, "workflow": null, "state": null}),
        format!("Stopped the workflow of {session}."),
    )
}
