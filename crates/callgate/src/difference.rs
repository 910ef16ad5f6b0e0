//! The lines of a diff, in the terminal's styles. They are not yet escaped.

use anstyle::Style;
use callgate_api::difference::{self, Lines};

use crate::timeline::style;

pub fn compare(old: &str, new: &str) -> Vec<(Style, String)> {
    styled(difference::compare(old, new))
}

pub fn styled(lines: Lines) -> Vec<(Style, String)> {
    lines.into_iter().map(|(tone, line)| (style(tone), format!("  {line}"))).collect()
}
