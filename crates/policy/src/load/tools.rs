//! Reads `[[tool]]` declarations.

use super::table::{Field, Table};
use super::{Diagnostic, selectors};
use crate::facts::{Declaration, Role};

pub(crate) const TOOL_KEYS: &[&str] = &["server", "name", "class", "needs"];

pub(super) fn read(table: &Table<'_>) -> Result<Declaration, Diagnostic> {
    table.only(&[TOOL_KEYS, &Role::KEYS])?;
    let name = table.required("name", "\"run\"")?;
    let mut declaration = Declaration {
        server: table.list("server", selectors::name_glob)?,
        name: table.list("name", selectors::name_glob)?,
        class: table.optional("class", selectors::class)?,
        needs: table.list("needs", Field::string)?,
        arguments: Vec::new(),
    };
    if declaration.name.is_empty() {
        return Err(name.error("`name` is an empty list", "name the tool"));
    }
    for (key, role) in Role::KEYS.into_iter().zip(Role::ALL) {
        declaration.arguments.extend(table.list(key, |field| {
            Ok((role, field.string()?.trim_start_matches("args.").to_owned()))
        })?);
    }
    Ok(declaration)
}
