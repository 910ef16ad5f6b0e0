//! What `run` and `hook` say to a gateway, and what it answers.

use callgate_policy::{Action, Call, ServerRequest};
use serde::{Deserialize, Serialize};

use super::disk::{Observations, Probe};
use crate::admission::Ids;
use crate::{Completion, Hooked, Progress, Refusal};

pub const DOOR_PATH: &str = "/v1/door";

#[derive(Serialize, Deserialize)]
pub struct Dispatch {
    pub(super) call: Described,
    pub(super) errand: Errand,
}

/// A call, less who makes it: that comes from the credential.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Described {
    pub server: String,
    pub method: String,
    pub name: String,
    pub arguments: String,
    pub cwd: String,
    pub roots: Vec<String>,
    pub instance: String,
    pub launch: String,
    pub server_folders: Vec<String>,
    pub trace_id: Option<String>,
    pub approval_token: Option<String>,
    pub delegation: Option<String>,
    pub observations: Observations,
    pub objection: Option<LocalObjection>,
}

/// What the policy layers on the caller's own machine have against a call.
#[derive(Serialize, Deserialize)]
pub(super) struct LocalObjection {
    pub denies: bool,
    pub rule: String,
    pub reason: String,
}

/// Each stands for the gate's method of the same name. A `call` is the id of a parked one.
#[derive(Serialize, Deserialize)]
pub(super) enum Errand {
    Admit { continues: Option<String> },
    AdmitHooked { id: Option<String>, hook: String },
    Complete { call: String, completion: Completion },
    CompleteHooked { id: Option<String>, message: String, error: Option<String>, can_edit: bool },
    EndSession,
    HasAccepted(Vec<String>),
    HasListed,
    NoteRejection,
    Progress(Vec<String>),
    RefuseRequest { kind: ServerRequest },
    ReviewInstructions(Option<String>),
    ReviewTools { tools: String, completes: bool },
    Screen { call: Option<String>, message: String, is_listing: bool },
    Touch,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// Nothing was decided: the errand must come again with these answered.
    Probes(Vec<Probe>),
    Allowed(Ids),
    Refused(Box<Refusal>),
    Hooked(Hooked),
    Progress(Vec<Progress>),
    Reviewed {
        substitutes: Vec<Option<String>>,
        denied: Vec<String>,
    },
    Edited(String),
    Yes,
    /// Done, with nothing to change or object to.
    Nothing,
}

impl Described {
    pub fn of(call: &Call<'_>) -> Self {
        Self {
            server: call.server.to_owned(),
            method: call.action.method().to_owned(),
            name: call.action.name().to_owned(),
            arguments: call.arguments.raw().to_owned(),
            cwd: call.cwd.to_owned(),
            roots: call.project.roots.clone(),
            instance: call.instance.to_owned(),
            launch: call.launch.to_owned(),
            server_folders: call.server_folders.to_vec(),
            trace_id: call.trace_id.map(str::to_owned),
            approval_token: call.approval_token.map(str::to_owned),
            delegation: call.delegation.map(str::to_owned),
            ..Self::default()
        }
    }

    pub fn action(&self) -> Action<'_> {
        match self.method.as_str() {
            "tools/call" => Action::Tool(&self.name),
            "resources/read" => Action::Resource(&self.name),
            "prompts/get" => Action::Prompt(&self.name),
            other => Action::Method(other),
        }
    }
}
