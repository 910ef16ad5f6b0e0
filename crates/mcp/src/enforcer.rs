//! All that the protocol logic asks of the world.

use std::path::PathBuf;
use std::time::Instant;

use callgate_gate::{
    Admission, ClientQuestion, ClientReply, Completion, Fingerprint, Gate, Inbound, Progress,
    Refusal, Release, Running, Ticket,
};
use callgate_json::Json;
use callgate_policy::{Call, Caller, Project, ServerRequest};

/// The gate, as a connection sees it. Each method is documented on [`Gate`].
pub trait Enforcer {
    fn admit(&self, call: &Call<'_>) -> Admission;
    fn resume(&self, running: Running, call: &Call<'_>) -> Admission;
    fn complete(&self, running: Running, completion: Completion);
    fn fingerprint(&self, call: &Call<'_>) -> Option<Fingerprint>;
    fn progress(&self, tenant: &str, requests: &[&str]) -> Vec<Progress>;
    fn always_denies(&self, call: &Call<'_>) -> bool;
    fn client_question(&self, tenant: &str, request: &str) -> Option<ClientQuestion>;
    fn take_client_reply(&self, tenant: &str, ticket: &Ticket, reply: ClientReply);
    fn seal(&self, call: &Call<'_>, ticket: &Ticket, cargo: &str) -> Option<String>;
    fn unseal(&self, call: &Call<'_>, sealed: &str) -> Option<(Ticket, String)>;
    fn review_tools(
        &self,
        listing: &Call<'_>,
        tools: Json<'_>,
        completes: bool,
    ) -> Vec<Option<String>>;
    fn review_instructions(
        &self,
        handshake: &Call<'_>,
        instructions: Option<Json<'_>>,
    ) -> Option<String>;
    fn has_accepted(&self, listing: &Call<'_>, tools: &[String]) -> bool;
    fn screen(&self, inbound: &Inbound<'_>, running: Option<&mut Running>) -> Release;
    fn refuse_request(
        &self,
        kind: ServerRequest,
        request: &Call<'_>,
        running: Option<&Running>,
    ) -> Option<Refusal>;
    fn redact(&self, origin: &Call<'_>, text: &str) -> String;
    fn adopt_roots(&self, caller: &Caller, server: &str, offered: &[PathBuf], cwd: &str)
    -> Project;
    fn note_rejection(&self, caller: &Caller, server: &str, cause: &'static str);
    fn warn(&self, message: &str);
    fn results_due(&self) -> Option<Instant>;
    fn write_results(&self);
    fn tidy(&self, tenant: &str, busy: Option<&str>);
    fn close(&self);
}

impl Enforcer for Gate {
    fn adopt_roots(
        &self,
        caller: &Caller,
        server: &str,
        offered: &[PathBuf],
        cwd: &str,
    ) -> Project {
        self.adopt_roots(caller, server, offered, cwd)
    }

    fn admit(&self, call: &Call<'_>) -> Admission {
        self.admit(call)
    }

    fn resume(&self, running: Running, call: &Call<'_>) -> Admission {
        self.resume(running, call)
    }

    fn complete(&self, running: Running, completion: Completion) {
        self.complete(running, completion);
    }

    fn fingerprint(&self, call: &Call<'_>) -> Option<Fingerprint> {
        self.fingerprint(call)
    }

    fn progress(&self, tenant: &str, requests: &[&str]) -> Vec<Progress> {
        self.progress(tenant, requests)
    }

    fn always_denies(&self, call: &Call<'_>) -> bool {
        self.always_denies(call)
    }

    fn client_question(&self, tenant: &str, request: &str) -> Option<ClientQuestion> {
        self.client_question(tenant, request)
    }

    fn take_client_reply(&self, tenant: &str, ticket: &Ticket, reply: ClientReply) {
        self.take_client_reply(tenant, ticket, reply);
    }

    fn seal(&self, call: &Call<'_>, ticket: &Ticket, cargo: &str) -> Option<String> {
        self.seal(call, ticket, cargo)
    }

    fn unseal(&self, call: &Call<'_>, sealed: &str) -> Option<(Ticket, String)> {
        self.unseal(call, sealed)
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
        self.screen(inbound, running)
    }

    fn refuse_request(
        &self,
        kind: ServerRequest,
        request: &Call<'_>,
        running: Option<&Running>,
    ) -> Option<Refusal> {
        self.refuse_request(kind, request, running)
    }

    fn redact(&self, origin: &Call<'_>, text: &str) -> String {
        self.redact(origin, text)
    }

    fn note_rejection(&self, caller: &Caller, server: &str, cause: &'static str) {
        self.note_rejection(caller, server, cause);
    }

    fn warn(&self, message: &str) {
        self.warn(message);
    }

    fn results_due(&self) -> Option<Instant> {
        self.results_due()
    }

    fn write_results(&self) {
        self.write_results();
    }

    fn tidy(&self, tenant: &str, busy: Option<&str>) {
        self.tidy(tenant, busy);
    }

    fn close(&self) {
        self.close();
    }
}
