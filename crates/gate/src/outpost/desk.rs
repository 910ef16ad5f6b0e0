//! The gateway's side: runs an outpost's errand on the real gate.

use callgate_json::{Document, Json, Kind};
use callgate_policy::{Abroad, Action, Call, Caller, Decision, Project, is_trace_id};

use super::disk::{DescribedDisk, Observations};
use super::wire::{Dispatch, Errand, Reply};
use crate::{
    Admission, Gate, GateError, Inbound, Refusal, Release, Report, Sighting, Status, catalog,
};

const MAX_NAME: usize = 256;
/// More than a session may have waiting.
const MAX_LOOKED_AT: usize = 2048;

impl Gate {
    /// Returns the reply, as JSON. No result counts as larger than `max_message`.
    pub fn run_errand(
        &self,
        caller: &Caller,
        Dispatch { call: described, mut errand }: Dispatch,
        max_message: usize,
    ) -> Result<String, GateError> {
        let arguments = parse(&described.arguments)?;
        if arguments.flaw().is_some()
            || arguments.root().kind() != Kind::Object
            || described.server.len() > MAX_NAME
            || described.objection.as_ref().is_some_and(|it| it.rule.len() > MAX_NAME)
        {
            return Err(GateError::Garbled);
        }
        match &mut errand {
            Errand::Complete { completion, .. } => {
                completion.bytes = completion.bytes.min(max_message);
                // The agent's word gives no limit back.
                if completion.status == Status::Unsent {
                    completion.status = Status::Lost;
                }
            }
            Errand::Progress(requests) if requests.len() > MAX_LOOKED_AT => {
                return Err(GateError::Garbled);
            }
            _ => {}
        }
        let (disk, project) = (
            DescribedDisk::new(&described.observations),
            Project { roots: described.roots.clone() },
        );
        let objection = described.objection.as_ref().map(|it| {
            (if it.denies { Decision::Deny } else { Decision::Ask }, &*it.rule, &*it.reason)
        });
        let abroad = Abroad { machine: disk.machine(), objection };
        // Neither a yes nor a pin may pass between this agent's own server and any other.
        let own = |name: &str| {
            blake3::hash(format!("{:?}", [&caller.agent, name]).as_bytes()).to_string()
        };
        let instance = own(&described.instance);
        let launch =
            if described.launch.is_empty() { String::new() } else { own(&described.launch) };
        let call = Call {
            instance: &instance,
            launch: &launch,
            server_folders: &described.server_folders,
            trace_id: described.trace_id.as_deref().filter(|id| is_trace_id(id)),
            approval_token: described.approval_token.as_deref(),
            delegation: described.delegation.as_deref(),
            abroad: Some(&abroad),
            ..Call::new(
                caller,
                &described.server,
                described.action(),
                arguments.root(),
                &described.cwd,
                &project,
            )
        };
        if matches!(
            errand,
            Errand::Admit { .. } | Errand::AdmitHooked { .. } | Errand::CompleteHooked { .. }
        ) {
            // Any fault comes up again in earnest, where it is recorded.
            let _ = self.check(&call);
        }
        let reply = match disk.take_missing() {
            probes if probes.is_empty() => self.reply_to(errand, &call)?,
            probes => Reply::Probes(probes),
        };
        serde_json::to_string(&reply).map_err(|_| GateError::Garbled)
    }

    fn reply_to(&self, errand: Errand, call: &Call<'_>) -> Result<Reply, GateError> {
        let (caller, flag) = (call.caller, |holds| if holds { Reply::Yes } else { Reply::Nothing });
        let refusal = |refusal: Option<Refusal>| {
            refusal.map_or(Reply::Nothing, |it| Reply::Refused(it.into()))
        };
        Ok(match errand {
            Errand::Admit { continues } => match self.admit_parked(call, continues.as_deref()) {
                Admission::Allowed(permit) => Reply::Allowed(permit.running().ids.clone()),
                Admission::Refused(refusal) => Reply::Refused(refusal.into()),
            },
            Errand::AdmitHooked { id, hook } => Reply::Hooked(self.admit_hooked(
                call,
                &Sighting { id: id.as_deref(), hook: &hook, can_prompt: false },
            )),
            Errand::Complete { call: id, completion } => {
                self.claim(caller, &id)?
                    .into_iter()
                    .for_each(|it| self.complete(it, completion.clone()));
                self.write_results();
                Reply::Nothing
            }
            Errand::CompleteHooked { id, message, error, can_edit } => {
                let (id, message, error) = (id.as_deref(), &parse(&message)?, error.as_deref());
                released(self.complete_hooked(call, &Report { id, message, error, can_edit }))
            }
            Errand::EndSession => {
                // A session that the agent named is no more than it could leave by naming another.
                self.store.write(&caller.tenant, |store| {
                    let session = store.session_mut(&caller.session)?;
                    let is_own =
                        session.is_some_and(|it| it.id.contains('/') && it.workflow().is_none());
                    if is_own { store.end_session(&caller.session) } else { Ok(()) }
                })?;
                Reply::Nothing
            }
            Errand::HasAccepted(tools) => flag(self.has_accepted(call, &tools)),
            Errand::HasListed => {
                let (store, tool) = (self.store.read(&caller.tenant)?, call.action.name());
                flag(
                    store
                        .tool(&catalog::shelf(call), tool)?
                        .or(store.tool(call.server, tool)?)
                        .is_some(),
                )
            }
            Errand::NoteRejection => {
                self.note_rejection(caller, call.server, "invalid_request");
                Reply::Nothing
            }
            Errand::Progress(requests) => {
                let requests: Vec<&str> = requests.iter().map(String::as_str).collect();
                Reply::Progress(self.progress(&caller.tenant, &requests))
            }
            Errand::RefuseRequest { kind } => refusal(self.refuse_request(kind, call, None)),
            Errand::ReviewInstructions(text) => {
                let text = text.as_deref().map(parse).transpose()?;
                self.review_instructions(call, text.as_ref().map(Document::root))
                    .map_or(Reply::Nothing, Reply::Edited)
            }
            Errand::ReviewTools { tools, completes } => {
                let tools = parse(&tools)?;
                let names = tools.root().items().filter_map(|tool| tool.text("name"));
                let denied = names.filter(|name| {
                    self.always_denies(&Call { action: Action::Tool(name), ..*call })
                });
                let denied = denied.map(String::from).collect();
                Reply::Reviewed {
                    substitutes: self.review_tools(call, tools.root(), completes),
                    denied,
                }
            }
            Errand::Screen { call: id, message, is_listing } => {
                let inbound = Inbound {
                    origin: call,
                    message: &parse(&message)?,
                    is_listing,
                    can_edit: true,
                };
                let mut running =
                    id.as_deref().map(|id| self.claim(caller, id)).transpose()?.flatten();
                let release = self.screen(&inbound, running.as_mut());
                running.zip(id).map_or(Ok(()), |(running, id)| self.park(running, &id))?;
                released(release)
            }
            Errand::Touch => {
                self.store.write(&caller.tenant, |store| store.touch_session(&caller.session))?;
                Reply::Nothing
            }
        })
    }
}

/// Hands `act` the call as made on a machine of which only the home folder is known, so that its
/// paths are taken as they are written.
pub fn visit<T>(call: &Call<'_>, home: Option<&str>, act: impl FnOnce(&Call<'_>) -> T) -> T {
    let observations = Observations {
        home: home.map(str::to_owned),
        temp: vec!["/tmp".to_owned()],
        sights: Vec::new(),
    };
    let disk = DescribedDisk::new(&observations);
    act(&Call {
        instance: "API",
        abroad: Some(&Abroad { machine: disk.machine(), objection: None }),
        ..*call
    })
}

fn released(release: Release) -> Reply {
    match release {
        Release::Unchanged => Reply::Nothing,
        Release::Edited(edited) => Reply::Edited(edited.into_text()),
        Release::Withheld(refusal) => Reply::Refused(refusal),
    }
}

fn parse(text: &str) -> Result<Document, GateError> {
    Document::parse(if text.is_empty() { Json::EMPTY_OBJECT.raw() } else { text })
        .map_err(|_| GateError::Garbled)
}
