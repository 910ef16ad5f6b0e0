//! `callgate run`

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::{panic, process};

use callgate_gate::{Config, Home, real_path};
use callgate_mcp::stdio::{self, Launch, Signals};
use callgate_mcp::{DEFAULT_MAX_MESSAGE, Setup};
use callgate_store::sha256;
use clap::Args;

use crate::failure::Failure;
use crate::options::Options;
use crate::place::{Place, RootFlag};
use crate::server_name::server_name;
use crate::terminal;

#[derive(Args)]
pub struct Run {
    /// The server's name in rules and records [default: its package or script]
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    server: Option<String>,
    #[command(flatten)]
    roots: RootFlag,
    /// Refuse every tool but these; repeat it, or separate globs with commas
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    allow_tools: Vec<String>,
    /// Refuse these tools, even if allowed
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    deny_tools: Vec<String>,
    /// The largest message in either direction, such as 2MiB [default: 64MiB]
    #[arg(long, value_name = "SIZE", env = "CALLGATE_MAX_MESSAGE", value_parser = message_size)]
    max_message: Option<usize>,
    /// The server's command line
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Run {
    pub fn execute(self, options: &Options) -> Result<(), Failure> {
        let (program, arguments) = self
            .command
            .split_first()
            .ok_or_else(|| Failure::usage("give the server's command after --"))?;
        let signals = Signals::install()?;
        let config = Config {
            allow_tools: self.allow_tools,
            deny_tools: self.deny_tools,
            ..options.config()?
        };
        let Place { cwd, project } = self.roots.place(None, &config.system)?;
        let gate = options.gate(config, &project)?;
        let caller = options.caller();
        if let Some(fault) = caller
            .role
            .as_ref()
            .and_then(|_| gate.policy(&caller.tenant, &project).ok()?.unknown_role(&caller))
        {
            terminal::warn(&format!("every call will be refused. {fault}"));
        }
        let words: Vec<String> =
            self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let setup = Setup {
            caller,
            agent_from_client: options.agent().is_none(),
            // A name that the user gave is taken to be enough.
            instance: if self.server.is_some() { String::new() } else { words.join("\0") },
            launch: sha256(words.join("\0").as_bytes()).replace("sha256:", ""),
            server_folders: arguments
                .iter()
                .filter_map(|argument| folder(Path::new(argument)))
                .collect(),
            server: self.server.unwrap_or_else(|| server_name(&words)),
            cwd,
            project: Arc::new(project),
            roots_from_client: self.roots.root.is_empty(),
            first_own_id: fastrand::u32(1_000_000_000..2_000_000_000),
        };
        exit_on_panic();
        let launch = Launch {
            program,
            arguments,
            max_message: self.max_message.unwrap_or(DEFAULT_MAX_MESSAGE),
            signals,
        };
        let code = stdio::run(gate, setup, launch).map_err(|error| {
            let advice = if error.kind() == ErrorKind::NotFound {
                "; install it, or give its full path"
            } else {
                ""
            };
            Failure::usage(format!("cannot start `{}`: {error}{advice}", program.display()))
        })?;
        process::exit(code)
    }
}

fn folder(argument: &Path) -> Option<String> {
    real_path(&Home::absolute(argument.to_owned()).filter(|path| path.is_dir())?).ok()
}

/// A proxy with a dead thread would leave the client waiting; one that exits closes the gate.
fn exit_on_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |details| {
        report(details);
        process::exit(70);
    }));
}

fn message_size(text: &str) -> Result<usize, String> {
    let size = parse_size::parse_size(text).ok().filter(|size| (1..=1 << 30).contains(size));
    size.and_then(|size| size.try_into().ok())
        .ok_or_else(|| "give a size of up to 1GiB, such as 2MiB".to_owned())
}
