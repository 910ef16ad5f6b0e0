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
