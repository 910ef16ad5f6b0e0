//! Pathname expansion. Where it is not exact, it finds more than bash would.

use wildmatch::WildMatch;

use super::Walker;
use crate::paths::join;
use crate::step::{Field, Origin, UNKNOWN, is_unknown};

const MAX_MATCHES: usize = 4096;

impl Walker<'_> {
    pub(super) fn glob(&mut self, pattern: Field, cwd: &str) -> Vec<Field> {
        let can_follow = !(self.changed.globbing
            || self.context.remote
            || join(cwd, &pattern.text).contains(is_unknown));
        let Some(mut matches) = can_follow.then(|| self.matches(&pattern.text, cwd)).flatten()
        else {
            return vec![Field {
                text: pattern.text.replace(['*', '?', '['], &UNKNOWN.to_string()),
                may_split: true,
                origin: Origin::Glob,
            }];
        };
        let origin =
            if pattern.text.rsplit('/').next() == Some("*") { Origin::Sweep } else { Origin::Glob };
        // A pattern that matches nothing is passed as it is.
        if matches.is_empty() || pattern.text.contains('[') {
            matches.push(pattern.text);
        }
        matches.into_iter().map(|text| Field { text, may_split: false, origin }).collect()
    }

    fn matches(&mut self, pattern: &str, cwd: &str) -> Option<Vec<String>> {
        let mut found = vec![String::new()];
        for (index, segment) in pattern.split('/').enumerate() {
            let separator = if index == 0 { "" } else { "/" };
            if !segment.contains(['*', '?', '[']) {
                found.iter_mut().for_each(|path| path.extend([separator, segment]));
                self.spend(found.len() * (segment.len() + 1)).then_some(())?;
                continue;
            }
            let glob = WildMatch::new(&without_brackets(segment));
            let mut next = Vec::new();
            for parent in found {
                let parent = parent + separator;
                let mut names = self.setting.files.list(&join(cwd, &parent))?;
                self.spend(256 + (16 + segment.len()) * names.len()).then_some(())?;
                names.retain(|name| {
                    (segment.starts_with('.') || !name.starts_with('.')) && glob.matches(name)
                });
                names.sort_unstable();
                next.extend(names.iter().map(|name| [parent.as_str(), name].concat()));
                (next.len() <= MAX_MATCHES).then_some(())?;
            }
            found = next;
        }
        Some(found)
    }
}

/// Widens all from the first `[` to the last `]`.
fn without_brackets(segment: &str) -> String {
    let parts =
        segment.split_once('[').and_then(|(before, rest)| Some((before, rest.rsplit_once(']')?.1)));
    parts.map_or_else(|| segment.to_owned(), |(before, after)| format!("{before}?*{after}"))
}
