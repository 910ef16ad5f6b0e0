//! What a client's message holds for the gate alone. It is taken out before the rest is judged, so
//! the server never sees it.

use callgate_gate::{TOKEN_ARGUMENT, approval_token};
use callgate_json::{Document, Json};
use callgate_policy::Call;

const DELEGATION_KEY: &str = "dev.callgate/delegation";

#[derive(Clone, Debug, Default)]
pub(super) struct Presented {
    approval_token: Option<String>,
    delegation: Option<String>,
    /// Whether the call comes back from a question of ours, and so is not to be asked about again.
    pub was_asked: bool,
    /// The one that came beside the message, in a header.
    pub trace_id: Option<String>,
}

impl Presented {
    /// An ambiguous message is left as it is, to be refused.
    pub fn take(mut message: Document) -> (Document, Self) {
        let Some(params) = message.root().get("params").filter(|_| message.flaw().is_none()) else {
            return (message, Self::default());
        };
        let delegation = params.dig(&["_meta", DELEGATION_KEY]);
        let presented = Self {
            approval_token: params.get("arguments").and_then(approval_token),
            delegation: delegation.map(|token| token.as_str().unwrap_or_default().into_owned()),
            ..Self::default()
        };
        if presented.approval_token.is_some() {
            message = without(message, &["params", "arguments"], TOKEN_ARGUMENT);
        }
        if presented.delegation.is_some() {
            message = without(message, &["params", "_meta"], DELEGATION_KEY);
        }
        (message, presented)
    }

    pub fn onto<'a>(&'a self, call: Call<'a>) -> Call<'a> {
        Call {
            approval_token: self.approval_token.as_deref(),
            delegation: self.delegation.as_deref(),
            ..call
        }
    }
}

/// The message without the member `key` of the object at `path`.
pub(super) fn without(message: Document, path: &[&str], key: &str) -> Document {
    let edit = |object: Json<'_>| Document::parse(message.without(object, key)?).ok();
    message.root().dig(path).and_then(edit).unwrap_or(message)
}
