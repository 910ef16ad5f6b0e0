//! How agents' own tools spell commands and files, where that differs from bash and from plain paths.

use std::borrow::Cow;

use crate::{BUILT_IN, Call};

/// Enough for any list of extensions that a search would name.
const MAX_ALTERNATIVES: usize = 64;

/// A command as near to bash as its tool's own spelling allows.
pub(super) fn as_bash<'a>(call: &Call<'_>, command: &'a str) -> Cow<'a, str> {
    let tool = call.action.name();
    match call.server {
        BUILT_IN if tool.eq_ignore_ascii_case("powershell") => command.replace('\\', "/").into(),
        BUILT_IN if tool == "write_bash" => command.replace("{enter}", "\n").into(),
        _ => command.into(),
    }
}

/// For each pattern of a search's filter, the shortest name that it selects: `.env` for `**/.env*`.
pub(super) fn shortest_matches(filter: &str) -> Vec<String> {
    let alternatives = |pattern: &str| -> Vec<String> {
        let braces =
            pattern.split_once('{').and_then(|(head, rest)| Some((head, rest.split_once('}')?)));
        match braces {
            Some((head, (choices, tail))) => choices
                .split(',')
                .take(MAX_ALTERNATIVES)
                .map(|choice| [head, choice, tail].concat())
                .collect(),
            None => pattern.split(',').map(str::to_owned).collect(),
        }
    };
    let patterns = filter.split_whitespace().flat_map(alternatives);
    patterns
        .filter(|pattern| !pattern.starts_with('!'))
        .map(|pattern| pattern.replace("**/", "").replace('*', ""))
        .filter(|name| !name.is_empty())
        .collect()
}
