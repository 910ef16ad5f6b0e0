//! The public interface as one fact a line, compared with `tests/fixtures/interface.txt`.

use std::collections::BTreeSet;

use super::{files, fixtures, read};
use crate::support::*;

type Facts = BTreeSet<String>;

#[test]
fn nothing_public_is_removed_or_changed() {
    let (world, mut facts) = (World::new(ALLOW), Facts::new());
    let common = options(&world.run(&["-h"]).out);
    facts.extend(common.iter().map(|option| format!("command callgate: {option}")));
    commands(&world, &[], &common, &mut facts);
    variables(&mut facts);
    routes(&world, &mut facts);
    gateway_settings(&world, &mut facts);
    schema("policy ", &parse(world.run(&["policy", "schema"]).out), &mut facts);
    library(&mut facts);

    let path = fixtures().join("interface.txt");
    let promised: Facts = read(&path).lines().map(str::to_owned).collect();
    let lines = |facts: &mut dyn Iterator<Item = &String>| -> String {
        facts.map(|fact| format!("{fact}\n")).collect()
    };
    let (lost, new) =
        (lines(&mut promised.difference(&facts)), lines(&mut facts.difference(&promised)));
    assert!(
        lost.is_empty(),
        "Users rely on these, so they must stay:\n{lost}\nThese are new:\n{new}"
    );
    if std::env::var_os("ACCEPT_ADDITIONS").is_some() {
        return std::fs::write(path, lines(&mut facts.iter())).unwrap();
    }
    let accept = "ACCEPT_ADDITIONS=1 scripts/test --test e2e compatibility::interface";
    assert!(new.is_empty(), "These are new:\n{new}\nIf they are to stay for good, run: {accept}");
}

fn commands(world: &World, words: &[&str], common: &Facts, facts: &mut Facts) {
    let (help, name) = (world.run(&[words, &["-h"]].concat()).out, words.join(" "));
    facts.extend(
        options(&help).difference(common).map(|option| format!("command {name}: {option}")),
    );
    let entries = help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for word in entries.filter(|word| word.starts_with(char::is_alphabetic) && *word != "help") {
        let words = [words, &[word]].concat();
        facts.insert(format!("command {}", words.join(" ")));
        commands(world, &words, common, facts);
    }
}

/// The flags and arguments in a help text, with their defaults and the values that they take.
fn options(help: &str) -> Facts {
    let mut entries: Vec<String> = Vec::new();
    for line in help.lines().filter(|line| line.starts_with("  ")) {
        let is_start =
            line.trim_start().starts_with(['-', '<', '[']) && !line.starts_with("       ");
        match entries.last_mut() {
            Some(entry) if !is_start => *entry += &format!("  {}", line.trim()),
            _ if is_start => entries.push(line.trim().to_owned()),
            _ => {}
        }
    }
    let mut facts = Facts::new();
    for entry in &entries {
        let (usage, rest) = entry.split_once("  ").unwrap_or((entry, ""));
        let rest = rest.replace("  ", " ");
        let note = |label| Some(rest.split_once(label)?.1.split_once(']')?.0);
        let values = note("[possible values: ").into_iter().flat_map(|list| list.split(", "));
        facts.extend(values.map(|value| format!("{usage} takes {value}")));
        facts.extend(note("[default: ").map(|value| format!("{usage} defaults to {value}")));
        facts.insert(usage.to_owned());
    }
    facts
}

/// From the source, since some belong to no flag.
fn variables(facts: &mut Facts) {
    let crates = std::fs::read_dir(repository().join("crates")).unwrap().flatten();
    for file in crates.flat_map(|folder| files(&folder.path().join("src"))) {
        let source = read(file);
        let names = source.split("\"CALLGATE_").skip(1).filter_map(|rest| rest.split('"').next());
        let is_name = |name: &&str| name.bytes().all(|it| it.is_ascii_uppercase() || it == b'_');
        let names = names.filter(is_name).filter(|name| !name.is_empty());
        facts.extend(names.map(|name| format!("variable CALLGATE_{name}")));
    }
}

fn routes(world: &World, facts: &mut Facts) {
    let key = world.key(&["--admin", "lead"]);
    let gateway = world.serve(&gateway::recording_settings(), &[]);
    let document = gateway.send("GET", "/openapi.json", &key, &[], "").json();
    for (path, methods) in members(&document["paths"]) {
        for (method, route) in members(methods) {
            let name = format!("route {path} {}", method.to_uppercase());
            facts.extend(
                items(&route["x-rights"]).map(|it| format!("{name} is open to {}", text(it))),
            );
            for parameter in items(&route["parameters"]) {
                let need = if parameter["required"] == true { "!" } else { "" };
                schema(
                    &format!("{name} ?{}{need}", text(&parameter["name"])),
                    &parameter["schema"],
                    facts,
                );
            }
            let answers = members(&route["responses"]).map(|(status, it)| (status.as_str(), it));
            for (part, body) in answers.chain([("body", &route["requestBody"])]) {
                members(&body["content"])
                    .for_each(|(_, it)| schema(&format!("{name} {part} "), &it["schema"], facts));
            }
            facts.insert(name);
        }
    }
    members(&document["components"]["schemas"])
        .for_each(|(name, it)| schema(&format!("type {name}"), it, facts));
}

/// Each field with its types and values. `!` marks one that is required.
fn schema(name: &str, node: &Value, facts: &mut Facts) {
    for key in ["type", "$ref", "const", "enum"] {
        let values = node.get(key).map(|it| it.as_array().cloned().unwrap_or(vec![it.clone()]));
        for value in values.unwrap_or_default() {
            let shown =
                if matches!(key, "type" | "$ref") { text(&value) } else { value.to_string() };
            facts.insert(format!("{}: {}", name.trim_end(), shown.rsplit('/').next().unwrap()));
        }
    }
    for (key, field) in members(&node["properties"]) {
        let need = if items(&node["required"]).any(|it| it == key) { "!" } else { "" };
        let name = format!("{name}.{key}{need}");
        if members(field).all(|(key, _)| key == "description") {
            facts.insert(format!("{name}: any"));
        }
        schema(&name, field, facts);
    }
    for (key, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
        node.get(key).into_iter().for_each(|it| schema(&format!("{name}{suffix}"), it, facts));
    }
    let choices = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|key| items(&node[key]));
    choices.for_each(|choice| schema(name, choice, facts));
    members(&node["definitions"]).for_each(|(key, it)| schema(&format!("{name}{key}"), it, facts));
}

/// The error for an unknown key names the known ones.
fn gateway_settings(world: &World, facts: &mut Facts) {
    for table in ["", "tls.", "oidc.", "traces.", "server.NAME."] {
        let ran =
            Ran::from(world.serve_command(&format!("{table}unknown = 1"), &[]).output().unwrap());
        let known = ran.err.split_once("expected").unwrap_or_else(|| panic!("{ran:?}")).1;
        let keys = known.lines().next().unwrap().split('`').skip(1).step_by(2);
        facts.extend(keys.map(|key| format!("gateway setting {table}{key}")));
    }
}

/// Relies on rustfmt's layout of the library's source.
fn library(facts: &mut Facts) {
    let folder = repository().join("crates/callgate/src");
    let root = read(folder.join("lib.rs"));
    let exports =
        root.lines().filter_map(|line| line.strip_prefix("pub use ")?.rsplit("::").next());
    let exports: Vec<&str> = exports
        .flat_map(|it| it.split(|c: char| !c.is_alphanumeric()))
        .filter(|it| !it.is_empty())
        .collect();
    for source in files(&folder.join("library")).iter().map(read) {
        let (mut lines, mut owner, mut is_enum, mut derived) = (source.lines(), None, false, "");
        while let Some(line) = lines.next() {
            let mut item = line.trim().to_owned();
            if let Some(list) = line.strip_prefix("#[derive(") {
                derived = list.trim_end_matches(")]");
            } else if line.starts_with(char::is_alphabetic) {
                let mut words = line.split([' ', '(']);
                owner = words
                    .find(|word| exports.contains(word))
                    .filter(|_| line.starts_with("impl ") || line.starts_with("pub "));
                is_enum = line.starts_with("pub enum");
                let traits = std::mem::take(&mut derived).split(", ").filter(|it| !it.is_empty());
                let written =
                    line.strip_prefix("impl ").and_then(|it| Some(it.split_once(" for ")?.0));
                facts.extend(
                    traits
                        .chain(written)
                        .filter_map(|it| Some(format!("library {}: impl {it}", owner?))),
                );
            } else if let Some(owner) = owner
                && (line.starts_with("    pub ") || is_enum && item.starts_with(char::is_uppercase))
            {
                while item.contains("fn ") && !item.ends_with('{') {
                    item += &format!(" {}", lines.next().unwrap().trim());
                }
                let item = item
                    .replace("( ", "(")
                    .replace(", )", ")")
                    .replace("(mut self", "(self")
                    .replace(", mut ", ", ");
                facts
                    .insert(format!("library {owner}: {}", item.trim_end_matches([' ', '{', ','])));
            }
        }
    }
    facts.extend(exports.iter().map(|name| format!("library {name}")));
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
