//! The messages that the proxy writes itself.

use callgate_gate::Refusal;
use callgate_json::quoted;

use crate::id::Id;

/// JSON-RPC's own codes, and ours, which lie outside the range that it and MCP reserve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    Parse = -32700,
    InvalidRequest = -32600,
    InvalidParams = -32602,
    Refused = 4030,
    TooLarge = 4130,
    TooMany = 4290,
    NoReply = 5020,
}

/// MCP leaves out an id that is not known, where plain JSON-RPC would write null.
pub(crate) fn error(id: Option<&Id>, code: Code, message: &str) -> String {
    let id = id.map(|id| format!(r#""id":{},"#, id.raw)).unwrap_or_default();
    format!(
        r#"{{"jsonrpc":"2.0",{id}"error":{{"code":{},"message":{}}}}}"#,
        code as i32,
        quoted(message)
    )
}

/// A refusal that the model gets to read. It has no `structuredContent`, which some clients would
/// check against the tool's output schema.
pub(crate) fn tool_refusal(id: &Id, refusal: &Refusal) -> String {
    let content = format!(r#"[{{"type":"text","text":{}}}]"#, quoted(&refusal.to_string()));
    let meta = format!(r#"{{"dev.callgate/decision":{}}}"#, refusal.to_json());
    format!(
        r#"{{"jsonrpc":"2.0","id":{},"result":{{"resultType":"complete","isError":true,"content":{content},"_meta":{meta}}}}}"#,
        id.raw
    )
}

/// A refusal of a request whose result has no way to say "error".
pub(crate) fn error_refusal(id: &Id, refusal: &Refusal) -> String {
    let (code, message, data) =
        (Code::Refused as i32, quoted(&refusal.to_string()), refusal.to_json());
    format!(
        r#"{{"jsonrpc":"2.0","id":{},"error":{{"code":{code},"message":{message},"data":{data}}}}}"#,
        id.raw
    )
}
