//! Two texts as the lines of a diff.

use std::time::Duration;

use anstyle::Style;
use similar::{ChangeTag, TextDiff};

use crate::terminal::{BAD, FAINT, GOOD};

/// The lines are not yet escaped.
pub fn compare(old: &str, new: &str) -> Vec<(Style, String)> {
    let diff = TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(old, new);
    let mut lines = Vec::new();
    for hunk in diff.unified_diff().iter_hunks() {
        lines.push((FAINT, format!("  {}", hunk.header())));
        lines.extend(hunk.iter_changes().map(|change| {
            let style = match change.tag() {
                ChangeTag::Delete => BAD,
                ChangeTag::Insert => GOOD,
                ChangeTag::Equal => FAINT,
            };
            let text = change.value().strip_suffix('\n').unwrap_or(change.value());
            (style, format!("  {}{}", change.tag(), text.replace('\t', "⇥   ")))
        }));
    }
    lines
}
