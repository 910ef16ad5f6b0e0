//! Edits that touch only their own span, and leave every other byte as it was.

use std::ops::Range;

use crate::{Document, Json};

impl Document {
    /// The text with one of its values replaced.
    pub fn replacing(&self, value: Json<'_>, replacement: &str) -> String {
        self.splicing(vec![(value.span(), replacement.to_owned())])
    }

    /// The text with each span replaced. The spans must not overlap.
    pub fn splicing(&self, mut edits: Vec<(Range<usize>, String)>) -> String {
        edits.sort_by_key(|(span, _)| span.start);
        let (mut text, mut copied) = (String::with_capacity(self.text.len()), 0);
        for (span, replacement) in edits {
            text.push_str(self.text.get(copied..span.start).unwrap_or_default());
            text.push_str(&replacement);
            copied = span.end;
        }
        text + self.text.get(copied..).unwrap_or_default()
    }

    /// The text without the member `key` of one of its objects. None if there is no such member.
    pub fn without(&self, object: Json<'_>, key: &str) -> Option<String> {
        let mut previous_end = None;
        let mut members = object.members();
        let end = members.find_map(|(name, value)| {
            if name != key {
                previous_end = Some(value.span().end);
            }
            (name == key).then_some(value.span().end)
        })?;
        // A comma goes with it: the one before it, or else the one after.
        let span = match (previous_end, members.next()) {
            (Some(start), _) => start..end,
            (None, Some(_)) => object.span().start + 1..end + self.text.get(end..)?.find(',')? + 1,
            (None, None) => object.span().start + 1..end,
        };
        Some(self.splicing(vec![(span, String::new())]))
    }
}
