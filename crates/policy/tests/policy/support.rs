use std::path::Path;
use std::sync::Arc;

use callgate_json::Document;
pub use callgate_policy::Decision::{Allow, Ask, Deny};
pub use callgate_policy::*;

/// Files by name. The first is the one that is loaded.
struct Texts<'a>(&'a [(&'a str, &'a str)]);

impl Sources for Texts<'_> {
    fn read(&mut self, path: &Path) -> Result<String, String> {
        let file = self.0.iter().find(|(name, _)| Path::new(name) == path);
        file.map(|(_, text)| (*text).to_owned()).ok_or_else(|| "no such file".to_owned())
    }

    fn home(&self) -> Option<&Path> {
        None
    }
}

/// A disk with nothing on it.
struct Empty;

impl Files for Empty {
    fn exists(&self, _: &str) -> bool {
        false
    }

    fn is_folder(&self, _: &str) -> bool {
        false
    }

    fn list(&self, _: &str) -> Option<Vec<String>> {
        Some(Vec::new())
    }
}

impl Disk for Empty {
    fn entry(&self, _: &str) -> Entry {
        Entry::Absent
    }
}

pub const MACHINE: Machine<'static> =
    Machine { home: Some("/home/me"), temp: &[], disk: &Empty, epoch: 0 };

pub fn load(tier: Tier, files: &[(&str, &str)]) -> Result<Arc<Layer>, Diagnostic> {
    let layer = Layer::load(tier, Path::new(files[0].0), &mut Texts(files))?;
    layer.check_conditions().map(|()| Arc::new(layer))
}

pub fn policy(text: &str) -> Policy {
    Policy::new(vec![load(Tier::User, &[("/policy.toml", text)]).unwrap()])
}

/// A policy from its default and its rules, each an inline table without the braces.
pub fn rules(default: &str, rules: &[&str]) -> Policy {
    policy(&format!(
        "default = '{default}'\nrule = [{}]",
        rules.iter().map(|rule| format!("{{{rule}}},")).collect::<String>()
    ))
}

pub fn with_call<T>(action: Action<'_>, arguments: &str, then: impl FnOnce(&Call<'_>) -> T) -> T {
    let (caller, arguments) = (Caller::new("bot", "s"), Document::parse(arguments).unwrap());
    let project = Project { roots: vec!["/work".into()] };
    then(&Call::new(&caller, "billing", action, arguments.root(), "/work", &project))
}

pub fn judge(policy: &Policy, action: Action<'_>, arguments: &str) -> Verdict {
    with_call(action, arguments, |call| policy.judge(call, &[], None, &MACHINE))
}

pub fn decide(policy: &Policy, tool: &str) -> Decision {
    judge(policy, Action::Tool(tool), "{}").decision
}

/// The rows of a table in which ` | ` parts the cells.
pub fn rows<const N: usize>(table: &str) -> impl Iterator<Item = [&str; N]> {
    let lines = table.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.map(|line| line.split(" | ").map(str::trim).collect::<Vec<_>>().try_into().unwrap())
}

/// A shell command in `/work`, which is the project if `has_root`.
pub fn with_command<T>(
    command: &str,
    has_root: bool,
    then: impl FnOnce(&Call<'_>, &Machine<'_>) -> T,
) -> T {
    let arguments = format!(r#"{{"command":{}}}"#, callgate_json::quoted(command));
    let project = Project { roots: has_root.then(|| "/work".into()).into_iter().collect() };
    let temp = ["/tmp".into(), "/home".into()];
    with_call(Action::Tool("Bash"), &arguments, |call| {
        let call = Call { server: BUILT_IN, project: &project, ..*call };
        then(&call, &Machine { temp: &temp, ..MACHINE })
    })
}

pub fn judge_command(policy: &Policy, command: &str) -> Verdict {
    with_command(command, true, |call, machine| policy.judge(call, &[], None, machine))
}
