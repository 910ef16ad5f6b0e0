//! The one way by which anything from the server reaches the client.

use callgate_gate::{Inbound, Refusal, Release, Running};
use callgate_json::{Document, Json};
use callgate_policy::Action;

use super::Setup;
use super::server_requests::{labelled, requests};
use crate::Enforcer;

/// Their replies describe the server, and are no result of anything.
const LISTINGS: [&str; 6] = [
    "initialize",
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
];

/// What is to become of a message.
pub(super) enum Passage {
    Whole,
    Edited(Document),
    /// It holds a request of the server's that is refused.
    Barred(Box<Refusal>),
    Withheld(Box<Refusal>),
}

impl Setup {
    /// `method` is the one that the message is, or answers.
    pub(super) fn examine(
        &self,
        message: &Document,
        method: &str,
        running: Option<&mut Running>,
        gate: &impl Enforcer,
    ) -> Passage {
        for (kind, params) in requests(message.root()) {
            let call = self.call(Action::Method(method), params);
            if let Some(refusal) = gate.refuse_request(kind, &call, running.as_deref()) {
                return Passage::Barred(Box::new(refusal));
            }
        }
        let origin = self.call(Action::Method(method), Json::EMPTY_OBJECT);
        let inbound = Inbound {
            origin: &origin,
            message,
            is_listing: LISTINGS.contains(&method),
            can_edit: true,
        };
        match gate.screen(&inbound, running) {
            Release::Unchanged => Passage::Whole,
            Release::Edited(edited) => Passage::Edited(edited),
            Release::Withheld(refusal) => Passage::Withheld(refusal),
        }
    }

    /// The text that the client gets.
    pub(super) fn release(
        &self,
        message: Document,
        passage: Passage,
    ) -> Result<String, Box<Refusal>> {
        match passage {
            Passage::Whole => Ok(labelled(message, &self.server)),
            Passage::Edited(edited) => Ok(labelled(edited, &self.server)),
            Passage::Barred(refusal) | Passage::Withheld(refusal) => Err(refusal),
        }
    }
}
