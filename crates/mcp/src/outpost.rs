//! A connection whose gate is a gateway.

use std::path::PathBuf;
use std::time::Instant;

use callgate_gate::{
    Admission, ClientQuestion, ClientReply, Completion, Fingerprint, Inbound, Outpost, Progress,
    Refusal, Release, Running, Ticket,
};
use callgate_json::Json;
use callgate_policy::{Call, Caller, Project, ServerRequest};

use crate::Enforcer;

impl Enforcer for Outpost {
    fn admit(&self, call: &Call<'_>) -> Admission {
        self.admit(call, None)
    }

    fn resume(&self, running: Running, call: &Call<'_>) -> Admission {
        self.admit(call, Some(running))
    }

    fn complete(&self, running: Running, completion: Completion) {
        self.complete(running, completion);
    }

    fn fingerprint(&self, call: &Call<'_>) -> Option<Fingerprint> {
        Some(self.fingerprint(call))
    }

    fn progress(&self, _: &str, requests: &[&str]) -> Vec<Progress> {
        self.progress(requests)
    }

    fn always_denies(&self, call: &Call<'_>) -> bool {
        self.always_denies(call)
    }

    /// Whoever holds the agent's key could answer, so the client is never asked.
    fn client_question(&self, _: &str, _: &str) -> Option<ClientQuestion> {
        None
    }

    fn take_client_reply(&self, _: &str, _: &Ticket, _: ClientReply) {}

    fn seal(&self, _: &Call<'_>, _: &Ticket, _: &str) -> Option<String> {
        None
    }

    fn unseal(&self, _: &Call<'_>, _: &str) -> Option<(Ticket, String)> {
        None
    }

    fn review_tools(
        &self,
        listing: &Call<'_>,
        tools: Json<'_>,
        completes: bool,
    ) -> Vec<Option<String>> {
        self.review_tools(listing, tools, completes)
    }

    fn review_instructions(
        &self,
        handshake: &Call<'_>,
        instructions: Option<Json<'_>>,
    ) -> Option<String> {
        self.review_instructions(handshake, instructions)
    }

    fn has_accepted(&self, listing: &Call<'_>, tools: &[String]) -> bool {
        self.has_accepted(listing, tools)
    }

    fn screen(&self, inbound: &Inbound<'_>, running: Option<&mut Running>) -> Release {
        self.screen(inbound, running.as_deref())
    }

    fn refuse_request(
        &self,
        kind: ServerRequest,
        request: &Call<'_>,
        _: Option<&Running>,
    ) -> Option<Refusal> {
        self.refuse_request(kind, request)
    }

    fn redact(&self, origin: &Call<'_>, text: &str) -> String {
        self.redact(origin, text)
    }

    fn adopt_roots(&self, _: &Caller, _: &str, offered: &[PathBuf], cwd: &str) -> Project {
        self.adopt_roots(offered, cwd)
    }

    fn note_rejection(&self, _: &Caller, server: &str, _: &'static str) {
        self.note_rejection(server);
    }

    fn warn(&self, message: &str) {
        self.warn(message);
    }

    /// Each result is sent as it comes.
    fn results_due(&self) -> Option<Instant> {
        None
    }

    fn write_results(&self) {}

    fn tidy(&self, _: &str, busy: Option<&str>) {
        busy.into_iter().for_each(|_| self.touch_session());
    }

    fn close(&self) {}
}
