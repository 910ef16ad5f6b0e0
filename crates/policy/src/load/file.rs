//! Reads the keys and tables of one policy file.

use std::sync::Arc;

use super::selectors::{self, SELECTOR_KEYS};
use super::table::{Field, Table};
use super::{Diagnostic, examples, tools};
use crate::layer::{Contents, default_ruling};
use crate::rule::Rule;
use crate::settings::{Mode, Stated};
use crate::{Decision, Durability, Risk, Ruling, Wait};

pub(super) const SETTING_KEYS: &[&str] =
    &["version", "default", "mode", "include", "opaque", "trust", "durability"];
const TABLE_KEYS: &[&str] = &["rule", "override", "approvals", "tool", "test"];
const RULE_KEYS: &[&str] = &["name", "decision", "reason", "instead", "risk"];

/// Checked first, since a newer version's keys would be unknown here.
pub(super) fn check_shape(root: &Table<'_>) -> Result<(), Diagnostic> {
    if let Some(version) = root.get("version")
        && version.count()? != 1
    {
        return Err(version.error(
            "this Callgate reads policies of version 1",
            "write version = 1, or upgrade Callgate",
        ));
    }
    root.only(&[SETTING_KEYS, TABLE_KEYS])
}

/// Lays the file numbered `file` over `contents`, which holds what it includes.
pub(super) fn apply(
    root: &Table<'_>,
    file: usize,
    contents: &mut Contents,
) -> Result<(), Diagnostic> {
    if let Some(overrides) = root.optional("override", Field::table)? {
        overrides.fields().try_for_each(|field| apply_override(field, contents))?;
    }
    if let Some(field) = root.get("default") {
        let source = Some(root.source.location(field.span().start));
        contents.default = Some(Arc::new(Ruling { source, ..default_ruling(decision(field)?) }));
    }
    contents.stated = settings(root)?.or(&contents.stated);
    for table in root.list("rule", Field::table)? {
        table.only(&[RULE_KEYS, SELECTOR_KEYS])?;
        let ruling = Arc::new(ruling(&table)?);
        let selector = selectors::read(&table, &mut contents.conditions)?;
        contents.rules.push(Rule {
            ruling,
            selector,
            file,
            place: Some((root.source.clone(), table.span)),
        });
    }
    contents.trust.extend(root.list("trust", selectors::name_glob)?);
    contents.declarations.extend(root.list("tool", |field| tools::read(&field.table()?))?);
    root.list("test", |field| examples::read(&field.table()?))?;
    Ok(())
}

pub(super) fn decision(field: Field<'_>) -> Result<Decision, Diagnostic> {
    field.choice(&Decision::ALL.map(|decision| (decision.as_str(), decision)))
}

fn ruling(table: &Table<'_>) -> Result<Ruling, Diagnostic> {
    let unnamed = || format!("rule at line {}", table.source.line(table.span.start));
    Ok(Ruling {
        name: table.optional("name", Field::string)?.unwrap_or_else(unnamed),
        decision: decision(table.required("decision", "\"ask\"")?)?,
        reason: table.optional("reason", Field::string)?,
        instead: table.optional("instead", Field::string)?,
        risk: table
            .optional("risk", |field| field.choice(&Risk::ALL.map(|risk| (risk.as_str(), risk))))?,
        source: Some(table.location()),
    })
}

fn settings(root: &Table<'_>) -> Result<Stated, Diagnostic> {
    let mut stated = Stated {
        mode: root.optional("mode", |field| {
            field.choice(&[("enforce", Mode::Enforce), ("observe", Mode::Observe)])
        })?,
        durability: root.optional("durability", |field| {
            field.choice(&[("normal", Durability::Normal), ("full", Durability::Full)])
        })?,
        opaque: root.optional("opaque", decision)?,
        ..Stated::default()
    };
    if let Some(approvals) = root.optional("approvals", Field::table)? {
        approvals.only(&[&["wait", "timeout", "grant"]])?;
        stated.wait = approvals.optional("wait", |field| {
            field.choice(&[("auto", Wait::Auto)]).or_else(|_| field.duration().map(Wait::For))
        })?;
        stated.timeout = approvals.optional("timeout", Field::lifetime)?;
        stated.grant = approvals.optional("grant", Field::lifetime)?;
    }
    Ok(stated)
}

fn apply_override(field: Field<'_>, contents: &mut Contents) -> Result<(), Diagnostic> {
    let table = field.table()?;
    table.only(&[&["except", "enabled"]])?;
    let name = crate::fold(field.key);
    let is_named = |rule: &Rule| crate::fold(&rule.ruling.name) == name;
    if !contents.rules.iter().any(is_named) {
        let names: Vec<&str> =
            contents.rules.iter().map(|rule| rule.ruling.name.as_str()).collect();
        let help = if names.is_empty() {
            "an override loosens a rule from `include`".to_owned()
        } else {
            super::suggest(field.key, &names)
        };
        return Err(table.error(&format!("no included rule is named \"{}\"", field.key), &help));
    }
    let except = selectors::exceptions(&table, &mut contents.conditions)?;
    if table.optional("enabled", Field::boolean)? == Some(false) {
        contents.rules.retain(|rule| !is_named(rule));
    }
    for rule in contents.rules.iter_mut().filter(|rule| is_named(rule)) {
        rule.selector.except.extend(except.iter().cloned());
    }
    Ok(())
}
