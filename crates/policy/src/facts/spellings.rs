//! How agents' own tools spell commands, files and addresses, where that differs from bash and from plain paths.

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

/// The addresses in prose.
pub(super) fn links(text: &str) -> impl Iterator<Item = String> {
    text.split(|it: char| it.is_whitespace() || "<>\"'`()".contains(it))
        .filter(|word| word.contains("://"))
        .map(|word| word.trim_end_matches(['.', ',', ';']).to_owned())
}

/// The paths that stand for what a search of `folder` selects.
pub(super) fn searched_files(filters: &[String], folder: Option<&String>) -> Vec<String> {
    let folder = folder.map_or(".", String::as_str);
    let names = filters.iter().flat_map(|filter| shortest_matches(filter));
    names
        .map(|name| if name.starts_with(['/', '~']) { name } else { format!("{folder}/{name}") })
        .collect()
}

/// For each pattern of a search's filter, the shortest name that it selects: `.env` for `**/.env*`.
fn shortest_matches(filter: &str) -> Vec<String> {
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
