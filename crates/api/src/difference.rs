//! Two texts as the lines of a diff.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use crate::timeline::Tone;

/// What is added is good, and what is removed is bad. The lines are not yet escaped.
pub type Lines = Vec<(Tone, String)>;

pub fn compare(old: &str, new: &str) -> Lines {
    let diff = TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(old, new);
    let mut lines = Vec::new();
    for hunk in diff.unified_diff().iter_hunks() {
        lines.push((Tone::Quiet, hunk.header().to_string()));
        lines.extend(hunk.iter_changes().map(|change| {
            let tone = match change.tag() {
                ChangeTag::Delete => Tone::Bad,
                ChangeTag::Insert => Tone::Good,
                ChangeTag::Equal => Tone::Quiet,
            };
            let text = change.value().strip_suffix('\n').unwrap_or(change.value());
            (tone, format!("{}{}", change.tag(), text.replace('\t', "⇥   ")))
        }));
    }
    lines
}
