//! Finds the arguments that plainly hold a path, a URL, a command or SQL, where no declaration says.
//!
//! What is found can trigger `deny` and `ask` rules, and never satisfies an `allow`.

use std::borrow::Cow;

use callgate_json::{Json, Kind};
use callgate_shell::is_known_program;

use super::gather::{Gatherer, command_line};
use super::{Access, Reach, Step, sql};
use crate::fold;

const PATH_WORDS: &[&str] = &[
    "path",
    "paths",
    "file",
    "files",
    "filename",
    "filenames",
    "filepath",
    "pathname",
    "dir",
    "dirs",
    "directory",
    "directories",
    "folder",
    "source",
    "src",
    "destination",
    "dest",
    "dst",
    "cwd",
];
const URL_WORDS: &[&str] = &["url", "urls", "uri", "uris", "host", "hostname", "endpoint", "href"];
const COMMAND_WORDS: &[&str] = &["command", "commands", "cmd", "cmdline", "commandline"];
const PROSE_WORDS: &[&str] = &[
    "content",
    "contents",
    "text",
    "body",
    "message",
    "title",
    "description",
    "comment",
    "summary",
    "note",
    "notes",
    "prompt",
    "thought",
    "query",
    "pattern",
];

const READ_VERBS: &[&str] = &[
    "get", "read", "list", "search", "find", "view", "show", "cat", "stat", "open", "load", "grep",
    "describe", "inspect", "analyze",
];
const DELETE_VERBS: &[&str] = &["delete", "remove", "rm", "unlink", "trash", "purge", "wipe"];
const TREE_VERBS: &[&str] = &[
    "move", "rename", "mv", "copy", "cp", "zip", "tar", "archive", "compress", "upload", "backup",
    "sync",
];

const SECRET_NAMES: &[&str] = &[
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "apikey",
    "privatekey",
    "accesskey",
    "secretkey",
    "authorization",
    "cookie",
];

const MAX_PATH: usize = 4096;

struct Sniffer<'a, 'g> {
    gatherer: &'a mut Gatherer<'g>,
    tool: &'a str,
    /// Whether a value's looks count, and not only its key.
    by_looks: bool,
    step: Step,
}

impl Gatherer<'_> {
    pub fn sniff(&mut self, tool: &str, is_explained: &dyn Fn(&str) -> bool, by_looks: bool) {
        let (arguments, first) = (self.call.arguments, self.facts.steps.len());
        let class = self.facts.class();
        let mut sniffer =
            Sniffer { gatherer: self, tool, by_looks, step: Step { class, ..Step::default() } };
        arguments
            .members()
            .filter(|(key, _)| !is_explained(key))
            .for_each(|(key, value)| sniffer.value(&key, value, arguments));
        let step = sniffer.step;
        if !step.effects.is_empty() {
            self.facts.steps.push(step);
        }
        self.facts.steps.iter_mut().skip(first).for_each(|step| step.inferred = true);
    }
}

impl Sniffer<'_, '_> {
    fn value(&mut self, key: &str, value: Json<'_>, parent: Json<'_>) {
        if matches!(value.kind(), Kind::Null | Kind::Bool | Kind::Number)
            || self.gatherer.facts.over_limit.is_some()
        {
            return;
        }
        let last_word = if key.bytes().all(|byte| byte.is_ascii_lowercase()) {
            Cow::Borrowed(key)
        } else {
            words(key).pop().unwrap_or_default().into()
        };
        if COMMAND_WORDS.contains(&&*last_word) || key.eq_ignore_ascii_case("command_line") {
            let argv: Vec<String> = parent
                .get("args")
                .into_iter()
                .flat_map(Json::items)
                .filter_map(|word| word.as_str().map(String::from))
                .collect();
            let is_list_of_lines = value
                .items()
                .next()
                .and_then(Json::as_str)
                .is_some_and(|first| first.contains(' '));
            let commands = if is_list_of_lines { value.items().collect() } else { vec![value] };
            commands
                .into_iter()
                .take(1024)
                .filter_map(|command| command_line(command, &argv))
                .for_each(|line| self.command(&line, parent, true));
        } else if let Some(text) = value.as_str() {
            let first = self.step.effects.len();
            self.text(&last_word, &text, parent);
            // A secret can look like a path. As a guess it can still ask, but is never shown or recorded.
            self.step
                .effects
                .iter_mut()
                .skip(first)
                .for_each(|it| it.explained &= !names_secret(key));
        }
        value
            .items()
            .filter(|item| item.kind() != Kind::String || !COMMAND_WORDS.contains(&&*last_word))
            .for_each(|item| self.value(key, item, parent));
        value.members().for_each(|(key, member)| self.value(&key, member, value));
    }

    fn text(&mut self, key: &str, text: &str, parent: Json<'_>) {
        let text = text.trim();
        let is_prose = PROSE_WORDS.contains(&key);
        let is_line = text.len() <= MAX_PATH && !text.is_empty() && !text.contains('\n');
        let is_word = is_line && !text.contains(' ');
        let has_scheme = is_line
            && text.split_once("://").is_some_and(|(scheme, _)| {
                scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
            });
        let is_rooted = is_line
            && (["/", "~/", "./", "../", "$HOME/", "file:/"]
                .iter()
                .any(|start| text.starts_with(start))
                || text == "~");
        let looks_like_path = (is_rooted && (is_word || !is_prose))
            || (is_word && !is_prose && (text.contains('/') || text.starts_with('.')));

        if has_scheme && !is_rooted || (is_word && URL_WORDS.contains(&key) && !is_rooted) {
            if self.by_looks || URL_WORDS.contains(&key) || PATH_WORDS.contains(&key) {
                self.gatherer.address(&mut self.step, text.split(' ').next().unwrap_or_default());
            }
        } else if (is_line && PATH_WORDS.contains(&key))
            || (looks_like_path && (self.by_looks || URL_WORDS.contains(&key)))
        {
            self.path(text);
        } else if key == "sql"
            || (self.by_looks
                && (!is_prose || (key == "query" && !crate::fold(self.tool).contains("search")))
                && sql::is_plainly_sql(text))
        {
            self.gatherer.facts.steps.push(Step { class: sql::class(text), ..Step::default() });
        } else if self.by_looks && !is_prose && self.gatherer.may_read_command() {
            let first_word = text.split(' ').next().unwrap_or_default();
            if matches!(key, "script" | "shell" | "bash")
                || (is_line && !is_word && is_known_program(first_word))
            {
                self.command(text, parent, false);
            }
        }
    }

    /// The tool's name is the only hint of what is done with the path.
    fn path(&mut self, path: &str) {
        let name = words(self.tool);
        let says = |verbs: &[&str]| name.iter().any(|word| verbs.contains(&word.as_str()));
        let (access, reach) = if says(DELETE_VERBS) {
            (Access::Delete, Reach::Tree)
        } else if says(TREE_VERBS) {
            (Access::Any, Reach::Tree)
        } else if name.first().is_some_and(|verb| READ_VERBS.contains(&verb.as_str()))
            && !says(&["and", "or"])
        {
            (Access::Read, Reach::Itself)
        } else {
            (Access::Any, Reach::Itself)
        };
        self.gatherer.path_argument(&mut self.step, access, path, reach, self.gatherer.call.cwd);
    }

    /// Text that only might be a command is not held to be a well-formed one.
    fn command(&mut self, line: &str, parent: Json<'_>, is_surely_one: bool) {
        let gatherer = &mut *self.gatherer;
        let folder = ["cwd", "workdir", "working_directory", "directory"]
            .iter()
            .find_map(|key| parent.text(key));
        let cwd = gatherer.machine.folder(folder.as_deref().unwrap_or("."), gatherer.call.cwd);
        let (first, over_limit) = (gatherer.facts.steps.len(), gatherer.facts.over_limit.clone());
        gatherer.shell(line, &cwd);
        if !is_surely_one {
            gatherer.facts.over_limit = over_limit;
            gatherer.facts.steps.iter_mut().skip(first).for_each(|step| step.opaque = None);
        }
    }
}

/// The words of `snake_case`, `kebab-case` or `camelCase`, in lower case.
fn words(name: &str) -> Vec<String> {
    let (mut words, mut after_lower) = (vec![String::new()], false);
    for character in name.chars().take(128) {
        if !character.is_alphanumeric() || (after_lower && character.is_uppercase()) {
            words.push(String::new());
        }
        after_lower = character.is_lowercase();
        words
            .last_mut()
            .into_iter()
            .filter(|_| character.is_alphanumeric())
            .for_each(|word| word.extend(character.to_lowercase()));
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Whether an argument of this name holds a secret, whatever its value looks like.
pub fn names_secret(key: &str) -> bool {
    let key = fold(key).replace(['_', '-'], "");
    SECRET_NAMES.iter().any(|name| key.ends_with(name))
}
