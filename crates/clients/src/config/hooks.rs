//! Callgate's entries in a file of hooks.

use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use jsonc_parser::json;

use super::jsonc::{member, members, text};
use super::{Contents, Invocation, is_callgate};
use crate::hook::Dialect;

/// The first is the one before a tool.
fn events(dialect: Dialect) -> &'static [&'static str] {
    match dialect {
        Dialect::ClaudeCode => &["PreToolUse", "PostToolUse", "PostToolUseFailure", "SessionStart"],
        Dialect::Codex => &["PreToolUse", "PostToolUse", "SessionStart"],
        Dialect::CopilotCli | Dialect::Cursor | Dialect::VsCode => {
            &["preToolUse", "postToolUse", "postToolUseFailure"]
        }
        Dialect::Gemini => &["BeforeTool", "AfterTool", "SessionStart"],
    }
}

pub(super) fn read(dialect: Dialect, root: &CstRootNode) -> Contents {
    let (top, mut contents) = (root.object_value(), Contents::default());
    let hooks = top.as_ref().and_then(|top| top.object_value("hooks"));
    for event in events(dialect) {
        let entries =
            hooks.as_ref().and_then(|hooks| hooks.array_value(event)).map(|it| it.elements());
        let ours: Vec<String> =
            entries.iter().flatten().flat_map(handlers).filter_map(|it| command(&it)).collect();
        contents.unhooked.extend(ours.is_empty().then_some(event));
        contents.hooks.extend(ours.into_iter().map(|line| ((*event).to_owned(), line)));
    }
    let says = |object: Option<CstObject>, key, value| {
        object
            .and_then(|it| member(&it, key)?.as_boolean_lit())
            .is_some_and(|it| it.value() == value)
    };
    if says(top.clone(), "disableAllHooks", true) {
        contents.disabling = Some("disableAllHooks");
    } else if says(top.and_then(|top| top.object_value("hooksConfig")), "enabled", false) {
        contents.disabling = Some("hooksConfig.enabled");
    }
    contents
}

pub(super) fn rewrite(
    dialect: Dialect,
    root: &CstRootNode,
    callgate: Option<&Invocation<'_>>,
) -> Result<(), String> {
    let wanted = callgate.map(|callgate| command_line(dialect, callgate)).transpose()?;
    let found = read(dialect, root);
    let is_as_wanted = found.hooks.iter().all(|(_, line)| Some(line) == wanted.as_ref());
    if is_as_wanted && (wanted.is_none() || found.unhooked.is_empty()) {
        return Ok(());
    }
    let top = root.object_value_or_set();
    members(&top)?;
    if matches!(dialect, Dialect::Cursor | Dialect::CopilotCli | Dialect::VsCode)
        && top.get("version").is_none()
    {
        top.insert(0, "version", json!(1));
    }
    let hooks = top.object_value_or_create("hooks").ok_or("its `hooks` is not an object")?;
    members(&hooks)?;
    for (event, number) in events(dialect).iter().zip(0..) {
        let entries = hooks
            .array_value_or_create(event)
            .ok_or_else(|| format!("its `hooks.{event}` is not a list"))?;
        for entry in entries.elements() {
            let (ours, others): (Vec<_>, Vec<_>) =
                handlers(&entry).into_iter().partition(|it| command(it).is_some());
            let doomed = if others.is_empty() && !ours.is_empty() { vec![entry] } else { ours };
            doomed.into_iter().for_each(CstNode::remove);
        }
        match &wanted {
            Some(line) => drop(entries.append(entry(dialect, line, event, number == 0))),
            None if entries.elements().is_empty() => {
                hooks.get(event).into_iter().for_each(|it| it.remove())
            }
            None => {}
        }
    }
    if hooks.properties().is_empty() {
        top.get("hooks").into_iter().for_each(|property| property.remove());
    }
    Ok(())
}

/// Each timeout is longer than any hold, and where the client can fail closed it is told to.
fn entry(dialect: Dialect, line: &str, event: &str, is_before: bool) -> CstInputValue {
    let grouped = |handler: CstInputValue| {
        let matcher = match (event, dialect) {
            ("SessionStart", _) => "clear",
            (_, Dialect::ClaudeCode) => "*",
            _ => ".*",
        };
        json!({"matcher": matcher, "hooks": [handler]})
    };
    match dialect {
        Dialect::ClaudeCode if is_before => grouped(
            json!({"type": "command", "command": line, "timeout": 600, "onFailure": "block"}),
        ),
        Dialect::ClaudeCode | Dialect::Codex => {
            grouped(json!({"type": "command", "command": line, "timeout": 600}))
        }
        Dialect::Gemini => grouped(
            json!({"name": "callgate", "type": "command", "command": line, "timeout": 60_000}),
        ),
        Dialect::Cursor => json!({"command": line, "timeout": 30, "failClosed": is_before}),
        Dialect::CopilotCli | Dialect::VsCode => {
            let powershell = format!("& {line}");
            json!({"type": "command", "bash": line, "powershell": powershell, "timeoutSec": 30})
        }
    }
}

/// Clients give it to a shell, so each word is quoted. Windows takes forward slashes too.
fn command_line(dialect: Dialect, callgate: &Invocation<'_>) -> Result<String, String> {
    let flags = callgate.flags.iter().chain(callgate.hook_flags).map(String::as_str);
    let words = [callgate.program, "hook", dialect.argument()].into_iter().chain(flags);
    let words: Vec<String> = words
        .map(|word| if cfg!(windows) { word.replace('\\', "/") } else { word.to_owned() })
        .collect();
    shlex::try_join(words.iter().map(String::as_str)).map_err(|error| error.to_string())
}

/// An entry is a handler, or a group of them under one matcher.
fn handlers(entry: &CstNode) -> Vec<CstNode> {
    let group = entry.as_object().and_then(|entry| entry.array_value("hooks"));
    group.map_or_else(|| vec![entry.clone()], |handlers| handlers.elements())
}

/// The handler's command line, if that is Callgate's.
fn command(handler: &CstNode) -> Option<String> {
    let handler = handler.as_object()?;
    let line = text(&member(&handler, "command").or_else(|| member(&handler, "bash"))?)?;
    let words = shlex::split(&line)?;
    (is_callgate(words.first()?) && words.iter().any(|word| word == "hook")).then_some(line)
}
