//! Reads the selector keys that rules and their exceptions share.

use std::sync::Arc;

use super::Diagnostic;
use super::table::{Field, Table};
use crate::Class;
use crate::condition::Condition;
use crate::name::Glob;
use crate::selector::Selector;

pub(super) const SELECTOR_KEYS: &[&str] =
    &["server", "tool", "agent", "role", "tenant", "resource", "prompt", "class", "when", "except"];

/// Reads a table's selectors, and adds the conditions among them to `conditions`.
pub(super) fn read(
    table: &Table<'_>,
    conditions: &mut Vec<Arc<Condition>>,
) -> Result<Selector, Diagnostic> {
    refuse_empty_lists(table)?;
    refuse_two_kinds_of_request(table)?;
    let when = table.list("when", |field| {
        Ok(Arc::new(Condition::new(field.text()?, field.source.clone(), field.span())))
    })?;
    conditions.extend(when.iter().cloned());
    Ok(Selector {
        server: table.list("server", name_glob)?,
        tool: table.list("tool", name_glob)?,
        agent: table.list("agent", name_glob)?,
        role: table.list("role", name_glob)?,
        tenant: table.list("tenant", name_glob)?,
        resource: table.list("resource", |field| field.text().map(Glob::new))?,
        prompt: table.list("prompt", name_glob)?,
        class: table.list("class", class)?,
        when,
        except: exceptions(table, conditions)?,
    })
}

pub(super) fn exceptions(
    table: &Table<'_>,
    conditions: &mut Vec<Arc<Condition>>,
) -> Result<Vec<Selector>, Diagnostic> {
    table.list("except", |field| {
        let except = field.table()?;
        except.only(&[SELECTOR_KEYS])?;
        if except.fields().next().is_none() {
            return Err(field.error(
                "an empty `except` would exempt every call",
                "add a selector to it, or remove it",
            ));
        }
        read(&except, conditions)
    })
}

pub(super) fn class(field: Field<'_>) -> Result<Class, Diagnostic> {
    field.choice(&Class::ALL.map(|class| (class.as_str(), class)))
}

/// Syntax borrowed from other pattern languages would match nothing, and a `deny` would then
/// silently not hold.
pub(super) fn name_glob(field: Field<'_>) -> Result<Glob, Diagnostic> {
    let text = field.text()?;
    if text.contains([',', '|', '{', '[']) || text.starts_with(['^', '!']) || text.ends_with('$') {
        let help =
            "names take only the wildcards * and ?; for several, write a list: [\"a\", \"b\"]";
        return Err(field.error(&format!("`{text}` is not a name pattern"), help));
    }
    Ok(Glob::new(text))
}

fn refuse_empty_lists(table: &Table<'_>) -> Result<(), Diagnostic> {
    let mut selectors =
        table.fields().filter(|field| field.key != "except" && SELECTOR_KEYS.contains(&field.key));
    match selectors.find(|field| field.one_or_many().is_empty()) {
        Some(field) => Err(field.error(
            &format!("`{}` is an empty list", field.key),
            "name what it selects, or remove the rule",
        )),
        None => Ok(()),
    }
}

fn refuse_two_kinds_of_request(table: &Table<'_>) -> Result<(), Diagnostic> {
    let mut kinds = ["tool", "resource", "prompt"].into_iter().filter_map(|key| table.get(key));
    match (kinds.next(), kinds.next()) {
        (Some(first), Some(second)) => Err(second.error(
            &format!("no request is both a `{}` and a `{}`", first.key, second.key),
            "all keys of a rule must match, so write one rule for each",
        )),
        _ => Ok(()),
    }
}
