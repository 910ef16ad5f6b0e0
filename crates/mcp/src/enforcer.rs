//! All that the protocol logic asks of the world.

use std::path::PathBuf;

use callgate_gate::{
    Admission, ClientQuestion, ClientReply, Completion, Fingerprint, Gate, Progress, Running,
    Ticket,
};
use callgate_json::Json;
use callgate_policy::{Call, Caller, Project};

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
    fn remember_tools(&self, listing: &Call<'_>, tools: Json<'_>);
    fn adopt_roots(&self, caller: &Caller, server: &str, offered: &[PathBuf], cwd: &str)
    -> Project;
    fn note_rejection(&self, caller: &Caller, server: &str, cause: &'static str);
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

    fn remember_tools(&self, listing: &Call<'_>, tools: Json<'_>) {
        self.remember_tools(listing, tools);
    }

    fn note_rejection(&self, caller: &Caller, server: &str, cause: &'static str) {
        self.note_rejection(caller, server, cause);
    }
}
