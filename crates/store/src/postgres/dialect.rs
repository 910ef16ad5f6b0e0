//! Translates statements and text for PostgreSQL.

use std::borrow::Cow;

/// The unique index of each table that a statement updates on conflict.
const KEYS: [(&str, &str); 7] = [
    ("announced_policies", "tenant, callgate_key(scope)"),
    ("charges", "tenant, callgate_key(session), callgate_key(counter), frees"),
    ("good_policies", "callgate_key(path)"),
    ("parked", "tenant, callgate_key(key), number"),
    ("pins", "tenant, callgate_key(server), callgate_key(launch), callgate_key(name)"),
    ("sessions", "tenant, callgate_key(id)"),
    ("tools", "tenant, callgate_key(server), callgate_key(name)"),
];

/// Statements are our own text, with no `?` that is not a parameter.
pub(super) fn statement(sqlite: &str) -> String {
    number_parameters(&name_conflict(sqlite))
}

/// An insert of one row as an insert of many, with an array for each column.
pub(super) fn batch(sqlite: &str) -> String {
    statement(sqlite).replacen("VALUES (", "SELECT * FROM unnest(", 1)
}

/// PostgreSQL's text cannot hold U+0000. It becomes U+0001 and `0`, and U+0001 becomes itself and `1`.
pub(super) fn escape(text: &str) -> Cow<'_, str> {
    match text.as_bytes().contains(&0) || text.as_bytes().contains(&1) {
        true => text.replace('\x01', "\x011").replace('\0', "\x010").into(),
        false => text.into(),
    }
}

pub(super) fn unescape(text: &str) -> String {
    match text.as_bytes().contains(&1) {
        true => text.replace("\x010", "\0").replace("\x011", "\x01"),
        false => text.to_owned(),
    }
}

/// SQLite's upserts need not say which index they mean.
fn name_conflict(sql: &str) -> String {
    let table = sql.split(' ').nth(2);
    let Some((_, key)) = KEYS.iter().find(|(name, _)| Some(*name) == table) else {
        return sql.to_owned();
    };
    let upsert = format!("ON CONFLICT ({key}) DO UPDATE");
    let Some(rest) = sql.strip_prefix("REPLACE ") else {
        return sql.replace("ON CONFLICT DO UPDATE", &upsert);
    };
    let columns = rest.split(['(', ')']).nth(1).unwrap_or_default().split(", ");
    let updates: Vec<String> = columns.map(|name| format!("{name} = excluded.{name}")).collect();
    format!("INSERT {rest} {upsert} SET {}", updates.join(", "))
}

/// `?` and `?2` become `$1` and `$2`, and `column IS ?` a comparison that the column's index serves.
fn number_parameters(sql: &str) -> String {
    let mut parts = sql.split('?');
    let mut out = parts.next().unwrap_or_default().to_owned();
    for (place, part) in (1_u32..).zip(parts) {
        let rest = part.trim_start_matches(|it: char| it.is_ascii_digit());
        let number = part.strip_suffix(rest).and_then(|it| it.parse().ok()).unwrap_or(place);
        out = match out.strip_suffix(" IS ").and_then(|start| start.rsplit_once(' ')) {
            Some((start, column)) => {
                format!("{start} callgate_key({column}) = callgate_key(${number}){rest}")
            }
            None => format!("{out}${number}{rest}"),
        };
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_keys_and_upserts_are_translated() {
        assert_eq!(
            statement("DELETE FROM t WHERE a = ?2 AND b IS ?1 AND c IS NULL"),
            "DELETE FROM t WHERE a = $2 AND callgate_key(b) = callgate_key($1) AND c IS NULL"
        );
        assert_eq!(
            batch("REPLACE INTO good_policies (path, digest) VALUES (?, ?)"),
            "INSERT INTO good_policies (path, digest) SELECT * FROM unnest($1, $2) ON CONFLICT (callgate_key(path)) DO UPDATE SET path = excluded.path, digest = excluded.digest"
        );
    }

    #[test]
    fn every_mix_of_escapes_reads_back() {
        for mix in 0..1 << 10 {
            let text: String =
                (0..5).map(|at| ['\0', '\x01', '0', '1'][mix >> (2 * at) & 3]).collect();
            assert!(!escape(&text).contains('\0'));
            assert_eq!(unescape(&escape(&text)), text);
        }
    }
}
