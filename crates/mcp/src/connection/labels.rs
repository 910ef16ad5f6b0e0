//! Marks a server's questions to the user as its own, so that none can pass for Callgate's.

use callgate_gate::Safe;
use callgate_json::{Document, Json, Kind, quoted};

/// The message's text, with a label at the start of each question in it.
pub(super) fn labelled(message: Document, server: &str) -> String {
    let (root, mut questions) = (message.root(), Vec::new());
    for (key, body) in root.members() {
        match &*key {
            "error" => questions
                .extend(body.dig(&["data", "elicitations"]).into_iter().flat_map(Json::items)),
            "params" | "result" => {
                let nested = body.get("inputRequests").into_iter().flat_map(Json::members);
                questions.extend(nested.filter_map(|(_, request)| question(request)));
            }
            "method" => questions.extend(question(root)),
            _ => {}
        }
    }
    if questions.is_empty() {
        return message.into_text();
    }
    let label = quoted(&format!("[From the server {}, not from Callgate] ", Safe(server)));
    let texts = questions.into_iter().flat_map(Json::members);
    let texts = texts
        .filter(|(key, text)| key.eq_ignore_ascii_case("message") && text.kind() == Kind::String);
    // The label's opening quote replaces the text's, and its closing one is dropped.
    let opening = label.strip_suffix('"').unwrap_or(&label);
    let mut edits: Vec<_> = texts
        .map(|(_, text)| (text.span().start..text.span().start + 1, opening.to_owned()))
        .collect();
    edits.sort_by_key(|(span, _)| span.start);
    edits.dedup();
    message.splicing(edits)
}

fn question(request: Json<'_>) -> Option<Json<'_>> {
    request
        .get("params")
        .filter(|_| request.text("method").as_deref() == Some("elicitation/create"))
}
