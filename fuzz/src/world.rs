//! A small machine that exists only here. Nothing is run, and no file is read.

use std::path::Path;
use std::sync::Arc;

use callgate_json::Document;
use callgate_policy::{
    Action, BUILT_IN, Call, Caller, Diagnostic, Disk, Entry, Files, Layer, Machine, Policy,
    Project, Sources, Tier, Verdict,
};

pub const MACHINE: Machine<'static> =
    Machine { home: Some("/home/me"), temp: &[], disk: &Tree, epoch: 0 };

const FILES: [&str; 4] =
    ["/work/README.md", "/work/web/app.js", "/work/private/a.txt", "/home/me/.ssh/id"];
const LINKS: [(&str, &str); 2] = [("/work/link", "private"), ("/work/loop", "loop")];

pub struct Tree;

fn children(folder: &str) -> impl Iterator<Item = &'static str> {
    let paths = FILES.into_iter().chain(LINKS.map(|(path, _)| path));
    paths.filter_map(move |path| {
        path.strip_prefix(folder.trim_end_matches('/'))?.strip_prefix('/')?.split('/').next()
    })
}

impl Files for Tree {
    fn exists(&self, path: &str) -> bool {
        self.entry(path) != Entry::Absent
    }

    fn is_folder(&self, path: &str) -> bool {
        children(path).next().is_some()
    }

    fn list(&self, folder: &str) -> Option<Vec<String>> {
        let names: std::collections::BTreeSet<_> = children(folder).collect();
        Some(names.into_iter().map(String::from).collect())
    }
}

impl Disk for Tree {
    fn entry(&self, path: &str) -> Entry {
        match LINKS.iter().find(|(link, _)| *link == path) {
            Some((_, target)) => Entry::Link((*target).to_owned()),
            None if FILES.contains(&path) || self.is_folder(path) => Entry::Present,
            None => Entry::Absent,
        }
    }
}

/// The text of the first file that is asked for. There are no others.
struct OneFile<'a>(Option<&'a str>);

impl Sources for OneFile<'_> {
    fn read(&mut self, _: &Path) -> Result<String, String> {
        self.0.take().map(String::from).ok_or_else(|| "no such file".to_owned())
    }

    fn home(&self) -> Option<&Path> {
        MACHINE.home.map(Path::new)
    }
}

pub fn load(tier: Tier, text: &str) -> Result<Arc<Layer>, Diagnostic> {
    let layer = Layer::load(tier, Path::new("/policy.toml"), &mut OneFile(Some(text)))?;
    layer.check_conditions().map(|()| Arc::new(layer))
}

pub fn user_policy(text: &str) -> Policy {
    Policy::new(vec![load(Tier::User, text).unwrap()])
}

pub fn project() -> Project {
    Project { roots: vec!["/work".to_owned()] }
}

/// For one of an agent's own tools.
pub fn with_call<T>(tool: &str, arguments: &str, then: impl FnOnce(&Call<'_>) -> T) -> T {
    let (caller, arguments) = (Caller::new("bot", "s"), Document::parse(arguments).unwrap());
    then(&Call::new(&caller, BUILT_IN, Action::Tool(tool), arguments.root(), "/work", &project()))
}

pub fn judge(policy: &Policy, tool: &str, arguments: &str) -> Verdict {
    with_call(tool, arguments, |call| policy.judge(call, &[], None, &MACHINE))
}
