//! Reads and edits clients' configuration files as text. Comments, order and line ends stay.

mod hooks;
mod jsonc;
mod servers;
mod toml;

use std::path::{Path, PathBuf};

use crate::hook::Dialect;

#[derive(Clone, Debug)]
pub struct File {
    pub path: PathBuf,
    pub layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// JSON, with the servers under this key.
    Servers(&'static str),
    TomlServers,
    Hooks(Dialect),
}

#[derive(Clone, Debug, Default)]
pub struct Contents {
    pub servers: Vec<Server>,
    /// The command lines of Callgate's hooks, each with its event.
    pub hooks: Vec<(String, String)>,
    /// The events that lack one.
    pub unhooked: Vec<&'static str>,
    /// A setting that turns the client's hooks off.
    pub disabling: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Server {
    pub name: String,
    /// None for a remote server, an extension's, or a command that is no list of words.
    pub command: Option<Vec<String>>,
}

/// How the installed command lines call Callgate.
pub struct Invocation<'a> {
    pub program: &'a str,
    /// For `run` and `hook` alike.
    pub flags: &'a [String],
    /// For `hook` alone.
    pub hook_flags: &'a [String],
    pub agent: &'a str,
}

/// Gets each server's name and command line, and gives the new one if it is to differ.
type Change<'a> = dyn FnMut(&str, Option<Vec<String>>) -> Option<Vec<String>> + 'a;

impl Layout {
    pub fn read(self, text: &str) -> Result<Contents, String> {
        self.read_for(text, &|_| true)
    }

    /// Where a file keeps servers by project, only those of the folders that are wanted.
    pub fn read_for(
        self,
        text: &str,
        is_wanted_project: &dyn Fn(&str) -> bool,
    ) -> Result<Contents, String> {
        let mut contents = Contents::default();
        let note = |name: &str, command: Option<Vec<String>>| {
            contents.servers.push(Server { name: name.to_owned(), command });
            None
        };
        match self {
            Self::Hooks(dialect) => return Ok(hooks::read(dialect, &jsonc::parse(text)?)),
            _ => self.rewrite_servers(text, is_wanted_project, note)?,
        };
        Ok(contents)
    }

    /// The text with every local server wrapped and every hook in place or, given None, with all of
    /// that taken out. Doing it twice changes nothing more.
    pub fn rewrite(self, text: &str, callgate: Option<&Invocation<'_>>) -> Result<String, String> {
        let change = |name: &str, command: Option<Vec<String>>| {
            let command = command?;
            // A wrapping of the user's own, which has no `--home`, is left as it is.
            let is_ours =
                command.iter().take_while(|word| *word != "--").any(|word| word == "--home");
            let wanted = match (callgate, unwrapped(&command)) {
                (_, Some(_)) if !is_ours => return None,
                (None, inner) => inner?.to_vec(),
                (Some(callgate), inner) => {
                    callgate.wrapping(name, &command, inner.unwrap_or(&command))
                }
            };
            (wanted != command).then_some(wanted)
        };
        match self {
            Self::Hooks(dialect) => {
                jsonc::edit(text, |root| hooks::rewrite(dialect, root, callgate))
            }
            _ => self.rewrite_servers(text, &|_| true, change),
        }
    }

    fn rewrite_servers(
        self,
        text: &str,
        is_wanted_project: &dyn Fn(&str) -> bool,
        mut change: impl FnMut(&str, Option<Vec<String>>) -> Option<Vec<String>>,
    ) -> Result<String, String> {
        match self {
            Self::Servers(key) => jsonc::edit(text, |root| {
                servers::rewrite(root, key, is_wanted_project, &mut change)
            }),
            _ => toml::rewrite(text, &mut change),
        }
    }
}

impl Invocation<'_> {
    /// Flags of `run` that the user added to an earlier wrapping stay.
    fn wrapping(&self, name: &str, before: &[String], server: &[String]) -> Vec<String> {
        let earlier =
            before.get(2..before.len().saturating_sub(server.len() + 1)).unwrap_or_default();
        let (mut added, mut words) = (Vec::new(), earlier.iter());
        while let Some(word) = words.next() {
            match word.as_str() {
                "--observe" => {}
                "--server" | "--agent" | "--home" => _ = words.next(),
                flag if self.flags.iter().any(|own| own == flag && own.starts_with("--")) => {
                    _ = words.next();
                }
                _ => added.push(word.clone()),
            }
        }
        let start =
            [self.program, "run", "--server", name, "--agent", self.agent].map(str::to_owned);
        [&start[..], self.flags, &added, &["--".to_owned()], server].concat()
    }
}

impl Server {
    pub fn is_wrapped(&self) -> bool {
        self.command.as_deref().and_then(unwrapped).is_some()
    }
}

/// The server's own command line, if this one runs it behind the gate.
pub fn unwrapped(command: &[String]) -> Option<&[String]> {
    let end = command.iter().position(|word| word == "--")?;
    let (gate, server) = command.split_at_checked(end + 1)?;
    (is_callgate(gate.first()?) && gate.iter().any(|word| word == "run") && !server.is_empty())
        .then_some(server)
}

fn is_callgate(program: &str) -> bool {
    Path::new(&program.replace('\\', "/")).file_stem().is_some_and(|name| name == "callgate")
}

/// How many words the two command lines have in common at their ends. Those keep their spelling.
fn common_tail(old: &[String], new: &[String]) -> usize {
    old.iter().rev().zip(new.iter().rev()).take_while(|(one, other)| one == other).count()
}
