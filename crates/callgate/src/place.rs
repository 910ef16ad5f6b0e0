//! Where calls are made: the working directory and the project around it.

use std::path::{Path, PathBuf};

use callgate_gate::{Home, System, real_path};
use callgate_json::Document;
use callgate_policy::{Action, Call, Caller, Project, Request};
use clap::Args;

use crate::failure::Failure;

/// A dry run of a shell command is a call of this tool, which the shipped declarations know.
const SHELL_TOOL: &str = "shell";

#[derive(Args, Default)]
pub struct RootFlag {
    /// The project's folder; repeat it for several [default: the nearest with a marker such as .git]
    #[arg(long, value_name = "DIR")]
    pub root: Vec<PathBuf>,
}

pub struct Place {
    pub cwd: String,
    pub project: Project,
}

impl RootFlag {
    pub fn place(&self, cwd: Option<&Path>, system: &System) -> Result<Place, Failure> {
        let folder =
            cwd.and_then(|cwd| Home::absolute(cwd.to_owned())).unwrap_or_else(|| ".".into());
        let cwd = real_path(&folder).map_err(|error| {
            Failure::usage(format!("cannot work in {}: {error}", folder.display()))
        })?;
        if self.root.is_empty() {
            return Ok(Place { project: system.find_project(&cwd), cwd });
        }
        let (project, refused) = system.accept_roots(
            &self.root.iter().cloned().filter_map(Home::absolute).collect::<Vec<_>>(),
        );
        refused.first().map_or(Ok(Place { cwd, project }), |error| Err(Failure::usage(error)))
    }
}

impl Place {
    /// Hands `judge` the call that a dry run stands for.
    pub fn with_call<T>(
        &self,
        request: &Request,
        caller: &Caller,
        server: Option<&str>,
        judge: impl FnOnce(&Call<'_>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (action, arguments) = match request {
            Request::Shell(command) => (
                Action::Tool(SHELL_TOOL),
                format!(r#"{{"command":{}}}"#, callgate_json::quoted(command)),
            ),
            Request::Tool(name, arguments) => (Action::Tool(name), arguments.clone()),
            Request::Resource(uri) => (Action::Resource(uri), "{}".to_owned()),
            Request::Prompt(name, arguments) => (Action::Prompt(name), arguments.clone()),
        };
        let arguments = parse_arguments(arguments)?;
        let server = server.unwrap_or(if matches!(request, Request::Shell(_)) {
            callgate_policy::BUILT_IN
        } else {
            "server"
        });
        judge(&Call::new(caller, server, action, arguments.root(), &self.cwd, &self.project))
    }
}

pub fn parse_arguments(text: String) -> Result<Document, Failure> {
    let unusable = |cause: &dyn std::fmt::Display| {
        Failure::usage(format!(
            r#"--args takes a JSON object such as '{{"path":"a.txt"}}': {cause}"#
        ))
    };
    let arguments = Document::parse(text).map_err(|error| unusable(&error))?;
    match arguments.flaw() {
        Some(flaw) => Err(unusable(flaw)),
        None if arguments.root().kind() != callgate_json::Kind::Object => {
            Err(unusable(&"this is no object"))
        }
        None => Ok(arguments),
    }
}
