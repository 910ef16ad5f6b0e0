//! What a record is found by. The index and the search both read it here, so that they agree.

use std::borrow::Cow;

use callgate_json::{Json, Kind};

use crate::Fields;

/// The fields that a query may select by name.
pub(super) const NAMES: [&str; 7] =
    ["agent", "outcome", "rule", "server", "session", "tool", "type"];

/// Its own id, and those that it refers to. A `policy` record's is its digest.
pub(super) fn ids(record: &Fields) -> impl Iterator<Item = Cow<'_, str>> {
    let is_policy = record.is("type", "policy");
    let members = record.json().members();
    members
        .filter(move |(key, _)| is_id(key) || (is_policy && key == "policy"))
        .filter_map(|(_, value)| value.as_str())
}

/// Every value that a person might remember a part of.
pub(super) fn texts(record: &Fields) -> Vec<Cow<'_, str>> {
    let mut texts = Vec::with_capacity(24);
    for (key, value) in record.json().members() {
        let is_noise = matches!(
            &*key,
            "args_digest" | "conditions" | "digest" | "expires" | "policy" | "prev_hash" | "ts"
        );
        if !(is_noise || is_id(&key)) {
            gather(value, &mut texts);
        }
    }
    texts
}

/// Letter by letter, so that a part of a text folds to a part of the folded text.
pub(super) fn fold(text: &str) -> String {
    match text.is_ascii() {
        true => text.to_ascii_lowercase(),
        false => text.chars().flat_map(char::to_lowercase).collect(),
    }
}

fn is_id(key: &str) -> bool {
    matches!(key, "approval" | "correlation_id" | "decision" | "grant" | "id" | "spent_by")
}

fn gather<'a>(value: Json<'a>, texts: &mut Vec<Cow<'a, str>>) {
    match value.kind() {
        Kind::Array => value.items().for_each(|item| gather(item, texts)),
        Kind::Object => value.members().for_each(|(_, member)| gather(member, texts)),
        _ => texts.extend(value.as_str()),
    }
}
