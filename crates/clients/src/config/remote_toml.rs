//! The entries of remote servers in Codex's TOML file.

use toml_edit::{Array, InlineTable, Item, TableLike, value};

use super::remote::{Environment, Pairs, Remote};

const REMOTE_KEYS: [&str; 4] = ["url", "bearer_token_env_var", "http_headers", "env_http_headers"];
/// Codex takes these only from a local server.
const LOCAL_KEYS: [&str; 5] = ["command", "args", "env", "env_vars", "cwd"];

/// With what keeps it from being wrapped, if anything does.
pub(super) fn read(entry: &dyn TableLike) -> Option<(Remote, Option<String>)> {
    let url = entry.get("url").filter(|_| !entry.contains_key("command"))?.as_str()?;
    let (headers, header_variables) =
        (pairs(entry, "http_headers"), pairs(entry, "env_http_headers"));
    let bearer = entry.get("bearer_token_env_var").map(Item::as_str);
    let is_unusual = headers.is_none()
        || header_variables.is_none()
        || bearer == Some(None)
        || LOCAL_KEYS.iter().chain(&["bearer_token"]).any(|key| entry.contains_key(key));
    let remote = Remote {
        url: url.to_owned(),
        headers: headers.unwrap_or_default(),
        header_variables: header_variables.unwrap_or_default(),
        bearer_variable: bearer.flatten().map(str::to_owned),
        form: "url".to_owned(),
    };
    let obstacle = match is_unusual {
        true => Some("its entry has a form that Callgate does not know".to_owned()),
        false => remote.obstacle(entry.iter().map(|(key, _)| key)),
    };
    Some((remote, obstacle))
}

pub(super) fn wrap(entry: &mut dyn TableLike, command: &[String], environment: Environment) {
    let Some((program, arguments)) = command.split_first() else { return };
    let Environment { variables, inherited } = environment;
    let settings = [
        ("command", Some(value(program))),
        ("args", Some(value(Array::from_iter(arguments)))),
        ("env", table(variables)),
        ("env_vars", (!inherited.is_empty()).then(|| value(Array::from_iter(inherited)))),
    ];
    replace(entry, &REMOTE_KEYS, settings);
}

pub(super) fn unwrap(entry: &mut dyn TableLike, remote: Remote) {
    let settings = [
        ("url", Some(value(remote.url))),
        ("bearer_token_env_var", remote.bearer_variable.map(value)),
        ("http_headers", table(remote.headers)),
        ("env_http_headers", table(remote.header_variables)),
    ];
    replace(entry, &LOCAL_KEYS, settings);
}

/// None unless the key is absent, or holds a table of strings.
pub(super) fn pairs(entry: &dyn TableLike, key: &str) -> Option<Pairs> {
    let Some(table) = entry.get(key) else { return Some(Vec::new()) };
    let members = table.as_table_like()?.iter();
    members.map(|(name, value)| Some((name.to_owned(), value.as_str()?.to_owned()))).collect()
}

fn table(pairs: Pairs) -> Option<Item> {
    (!pairs.is_empty()).then(|| value(InlineTable::from_iter(pairs)))
}

/// The first new key takes over the comments of the first old one.
fn replace(entry: &mut dyn TableLike, old: &[&str], new: [(&str, Option<Item>); 4]) {
    let first = old.first().and_then(|key| entry.get_key_value(key));
    let mut comments = first
        .and_then(|(key, item)| Some((key.leaf_decor().clone(), item.as_value()?.decor().clone())));
    old.iter().for_each(|key| drop(entry.remove(key)));
    for (key, item) in new.into_iter().filter_map(|(key, item)| Some((key, item?))) {
        entry.insert(key, item);
        if let Some(((above, beside), (mut key, item))) =
            comments.take().zip(entry.get_key_value_mut(key))
        {
            *key.leaf_decor_mut() = above;
            if let Some(value) = item.as_value_mut() {
                *value.decor_mut() = beside;
            }
        }
    }
}
