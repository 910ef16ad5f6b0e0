//! The copy of a call's arguments that an approver sees.

use callgate_json::{Json, Kind};
use callgate_policy::names_secret;

/// The arguments' own text, with each string under a key that names a secret masked.
pub(crate) fn masked(arguments: Json<'_>) -> String {
    let mut secrets: Vec<Json<'_>> = arguments
        .descendants()
        .flat_map(Json::members)
        .filter(|(key, value)| value.kind() == Kind::String && names_secret(key))
        .map(|(_, value)| value)
        .collect();
    secrets.sort_by_key(|secret| secret.span().start);

    let (text, offset) = (arguments.raw(), arguments.span().start);
    let (mut preview, mut copied) = (String::with_capacity(text.len()), 0);
    for secret in secrets {
        preview.push_str(text.get(copied..secret.span().start - offset).unwrap_or_default());
        preview.push_str("\"[masked]\"");
        copied = secret.span().end - offset;
    }
    preview + text.get(copied..).unwrap_or_default()
}
