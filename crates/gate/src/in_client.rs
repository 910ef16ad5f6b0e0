//! Asks the person who sits at the agent's client, and takes their answer.

use callgate_policy::Call;
use callgate_store::{Answer, Life, Person, State, StoreError};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Gate, os_user, summary};

/// Nobody reads a question this fast, so a decline within it is the client's own.
const REFLEX: SignedDuration = SignedDuration::from_millis(250);

/// The right to answer one request, once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ticket {
    pub request: String,
    round: u32,
    asked: Timestamp,
}

pub struct ClientQuestion {
    pub ticket: Ticket,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientReply {
    Yes {
        for_session: bool,
    },
    No,
    /// A no, unless it came too fast to be a person's.
    Declined,
    /// The question was closed, or the reply made no sense.
    Dismissed,
}

impl Gate {
    /// None unless the request is pending, and its rules let the client answer.
    pub fn client_question(&self, tenant: &str, request: &str) -> Option<ClientQuestion> {
        let store = self.store.read(tenant).ok()?;
        let request = store.request(request).ok()??;
        (request.state == State::Pending && request.details.terms.admit_the_client()).then(|| {
            ClientQuestion {
                message: summary::question(&request),
                ticket: Ticket { request: request.id, round: request.round, asked: store.now() },
            }
        })
    }

    /// Uses up the ticket. Unless a person answered, the request stays in the queue.
    pub fn take_client_reply(&self, tenant: &str, ticket: &Ticket, reply: ClientReply) {
        let by = client_user();
        let taken: Result<(), StoreError> = self.store.write(tenant, |store| {
            let answer = match reply {
                _ if !store.end_round(&ticket.request, ticket.round)? => return Ok(()),
                ClientReply::Yes { for_session } => {
                    Answer::Yes(for_session.then_some(Life::Session))
                }
                ClientReply::Declined if store.now().duration_since(ticket.asked) < REFLEX => {
                    return Ok(());
                }
                ClientReply::No | ClientReply::Declined => Answer::No { note: None },
                ClientReply::Dismissed => return Ok(()),
            };
            store.answer_request(&ticket.request, answer, &by).map(drop)
        });
        taken.unwrap_or_else(|error| self.warn(&format!("the client's answer is lost: {error}")));
    }

    /// Makes a ticket and `cargo` into text that only this very call can bring back.
    pub fn seal(&self, call: &Call<'_>, ticket: &Ticket, cargo: &str) -> Option<String> {
        let context = self.fingerprint(call)?.to_hex();
        Some(self.key().ok()?.seal("request state", &context, &(ticket, cargo)))
    }

    pub fn unseal(&self, call: &Call<'_>, sealed: &str) -> Option<(Ticket, String)> {
        let context = self.fingerprint(call)?.to_hex();
        self.key().ok()?.unseal("request state", &context, sealed)
    }
}

pub(crate) fn client_user() -> Person {
    Person { os_user: os_user(), in_client: true, ..Person::named("the user in the client") }
}
