//! Claude Code's dialect, which Codex and VS Code speak with small differences.

use callgate_json::Json;
use serde_json::{Value, json};

use super::{Dialect, Event, Reply, Response, Tool, ToolUse, given, tool_name, value, words};

/// The members of a result that hold what the model reads.
const OUTPUT_KEYS: [&str; 7] =
    ["stdout", "stderr", "content", "text", "result", "originalFile", "lines"];

pub(super) fn read(dialect: Dialect, payload: Json<'_>) -> Result<Event, String> {
    let event = given(payload, "hook_event_name").or_else(|| given(payload, "hookEventName"));
    let tool_use = || {
        // Codex takes "ask" for an error and runs the tool. In these modes nobody is there to be asked.
        let is_unattended = matches!(
            payload.text("permission_mode").as_deref(),
            Some("bypassPermissions" | "dontAsk")
        );
        let tool = tool(dialect, tool_name(payload, "tool_name")?);
        ToolUse::new(
            tool,
            payload.get("tool_input"),
            payload,
            dialect != Dialect::Codex && !is_unattended,
        )
    };
    let result = payload.get("tool_response");
    Ok(match event.as_deref() {
        None | Some("PreToolUse") => Event::Before(tool_use()?),
        Some("PostToolUse") => Event::After(
            tool_use()?,
            Response::new(result, result.and_then(failure), dialect != Dialect::VsCode)?,
        ),
        Some("PostToolUseFailure")
            if payload.get("is_interrupt").and_then(Json::as_bool) != Some(true) =>
        {
            let error = payload.get("error");
            Event::After(
                tool_use()?,
                Response::new(error, Some(error.map(words).unwrap_or_default()), false)?,
            )
        }
        Some("SessionStart") if payload.text("source").as_deref() == Some("clear") => {
            Event::Cleared
        }
        Some(_) => Event::Other,
    })
}

fn tool(dialect: Dialect, name: String) -> Tool {
    match name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")) {
        Some((server, tool)) => {
            Tool::Mcp { server: Some(server.to_owned()), name: tool.to_owned(), launch: None }
        }
        None if dialect == Dialect::VsCode && name.starts_with("mcp_") => {
            Tool::Joined { whole: name, prefix: "mcp_", separator: "_" }
        }
        None => Tool::BuiltIn(name),
    }
}

fn failure(result: Json<'_>) -> Option<String> {
    let is_error = result.get("isError").and_then(Json::as_bool) == Some(true)
        || result.get("exit_code").is_some_and(|code| !matches!(code.raw(), "0" | "null"));
    is_error.then(|| words(result))
}

pub(super) fn write(dialect: Dialect, reply: Reply<'_>) -> Option<Value> {
    let (decision, reason) = match (reply, dialect) {
        // Codex takes a bare "allow" for an error.
        (Reply::NoOpinion | Reply::Done, _) | (Reply::Allow(_), Dialect::Codex) => return None,
        (Reply::Replace(result), Dialect::Codex) => {
            return Some(json!({"decision": "block", "reason": words(result)}));
        }
        (Reply::Withhold(notice, _), Dialect::Codex) => {
            return Some(json!({"decision": "block", "reason": notice}));
        }
        (Reply::Replace(result), _) => return Some(replacing(value(result))),
        (Reply::Withhold(notice, result), _) => {
            return Some(replacing(blanked(value(result), true, notice)));
        }
        (Reply::Allow(reason), _) => ("allow", reason),
        (Reply::Ask(reason), Dialect::Codex) | (Reply::Deny(reason), _) => ("deny", reason),
        (Reply::Ask(reason), _) => ("ask", reason),
    };
    let specific = json!({"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason});
    Some(match dialect {
        // Copilot's command line can send this payload too, but reads a flat reply.
        Dialect::VsCode => {
            json!({"hookSpecificOutput": specific, "permissionDecision": decision, "permissionDecisionReason": reason})
        }
        _ => json!({"hookSpecificOutput": specific}),
    })
}

fn replacing(output: Value) -> Value {
    json!({"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": output}})
}

/// Claude Code ignores a replacement of another shape, so only the texts are replaced. Short words
/// outside the output are the shape's own, such as a `type`.
fn blanked(result: Value, is_output: bool, notice: &str) -> Value {
    match result {
        Value::String(text) if !text.is_empty() && (is_output || text.len() > 18) => notice.into(),
        Value::Array(items) => {
            items.into_iter().map(|item| blanked(item, is_output, notice)).collect()
        }
        Value::Object(members) => {
            let member = |(key, value): (String, Value)| {
                let value = blanked(value, OUTPUT_KEYS.contains(&key.as_str()), notice);
                (key, value)
            };
            Value::Object(members.into_iter().map(member).collect())
        }
        other => other,
    }
}
