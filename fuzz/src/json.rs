//! The JSON reader agrees with serde_json, and its spans and edits are exact.

use callgate_json::{Document, Json, Kind, ParseError, quoted};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::Target;

pub const TARGET: Target = Target {
    check,
    seeds,
    words: r#"{ } [ ] " : , \" \\ \/ \n \u0061 \ud83d \ude00 "a": true false null -0 1.5e+3 é 😀"#,
};

fn seeds() -> Vec<String> {
    let own = [r#" {"a": [1.50e+3, -0, null], "\u0062": {"é": "x\ud83d\ude00\n\/"}, "": true} "#];
    own.map(String::from).into_iter().chain(crate::framing::seeds()).collect()
}

fn check(input: &[u8]) {
    let is_json =
        str::from_utf8(input).is_ok_and(|it| serde_json::from_str::<IgnoredAny>(it).is_ok());
    let document = match Document::from_bytes(input.to_vec()) {
        Ok(document) => document,
        Err((error, bytes)) => {
            assert!(!is_json || error == ParseError::TooDeep, "{error}");
            return assert_eq!(bytes, input);
        }
    };
    assert!(is_json);
    let root = document.root();
    assert_eq!(root.raw(), document.text().trim_ascii());
    let canonical = root.canonical();
    assert_eq!(Document::parse(&*canonical).unwrap().root().canonical(), canonical);

    // serde_json has no value for a huge number, a lone surrogate or the deepest nesting.
    let Ok(expected) = serde_json::from_slice::<Value>(input) else { return };
    if document.text().contains("$serde_json::private") {
        return;
    }
    assert_eq!(value_of(root), expected);
    assert_eq!(serde_json::from_str::<Value>(&canonical).unwrap(), expected);
    if document.flaw().is_none() {
        check_edits(&document, expected);
    }
}

/// Built only through the cursor, with each member looked up by its key.
fn value_of(json: Json<'_>) -> Value {
    match json.kind() {
        Kind::Null => Value::Null,
        Kind::Bool => json.as_bool().unwrap().into(),
        Kind::Number => Value::Number(json.raw().parse().unwrap()),
        Kind::String => json.as_str().unwrap().into(),
        Kind::Array => json.items().map(value_of).collect(),
        Kind::Object => {
            let keys: std::collections::BTreeSet<_> = json.members().map(|(key, _)| key).collect();
            keys.iter().map(|key| (key.to_string(), value_of(json.get(key).unwrap()))).collect()
        }
    }
}

fn check_edits(document: &Document, expected: Value) {
    let root = document.root();
    for (key, _) in root.members().take(4) {
        let mut rest = expected.clone();
        rest.as_object_mut().unwrap().remove(&*key);
        let edited = document.without(root, &key).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&edited).unwrap(), rest);
    }
    for (_, string) in root.strings().take(4) {
        let text = string.as_str().unwrap();
        assert_eq!(quoted(&text), serde_json::to_string(&text).unwrap());
        let Some((at, character)) = text.char_indices().nth(text.chars().count() / 2) else {
            continue;
        };
        let span = at..at + character.len_utf8();
        let edited = document.splicing(string.edits_within(vec![(span.clone(), "*".to_owned())]));
        let mut masked = text.into_owned();
        masked.replace_range(span, "*");
        let mut values = serde_json::Deserializer::from_str(&edited[string.span().start..])
            .into_iter::<String>();
        assert_eq!(values.next().unwrap().unwrap(), masked);
    }
}
