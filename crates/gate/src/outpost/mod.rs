//! A door on one machine whose gate is a gateway on another.
//!
//! The gateway decides, inspects and records. The outpost tells it where paths lead, and what the
//! organisation's, the project's and the guard's layers here have against the call.

mod desk;
mod disk;
mod wire;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Instant;

use callgate_json::{Document, Json};
use callgate_policy::{Action, Call, Caller, Decision, Project, ServerRequest};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

pub use self::desk::visit;
use self::disk::{Observations, Probe};
pub use self::wire::{DOOR_PATH, Dispatch};
use self::wire::{Described, Errand, LocalObjection, Reply};
use crate::gate::locked;
use crate::key::Key;
use crate::{
    Admission, Completion, Config, Fingerprint, Gate, GateError, Gateway, Hooked, Inbound, Permit,
    Progress, Refusal, Release, Report, Running, Sighting, Station,
};

/// Each link that leads to a further one takes a round.
const MAX_ROUNDS: usize = 12;
const MAX_REMEMBERED: usize = 512;
const RULE: &str = "gateway unavailable";

/// Its methods are those of [`Gate`].
pub struct Outpost {
    gateway: Gateway,
    caller: Caller,
    /// Judges under this machine's layers alone, and stores nothing.
    local: Gate,
    /// Fingerprints made with it only match a call's rounds within this process.
    key: Key,
    /// What the gateway has asked about the disk. Answering it unasked mostly saves a round.
    probes: Mutex<Vec<Probe>>,
    denied_tools: Mutex<HashSet<String>>,
}

impl Outpost {
    /// Of `caller`, the gateway is told only the session, the run and the delegation.
    pub fn open(
        gateway: Gateway,
        config: Config,
        caller: Caller,
        project: &Project,
    ) -> Result<Self, GateError> {
        let store = callgate_store::Location::File(config.home.store());
        let config = Config { station: Station::Outpost, is_dry_run: true, store, ..config };
        Ok(Self {
            local: Gate::open(config, Some(&caller.tenant), project)?,
            key: Key::fresh().map_err(GateError::Random)?,
            gateway,
            caller,
            probes: Mutex::default(),
            denied_tools: Mutex::default(),
        })
    }

    pub fn admit(&self, call: &Call<'_>, earlier: Option<Running>) -> Admission {
        let continues = earlier.map(|running| running.ids.decision);
        match self.put(call, Errand::Admit { continues }) {
            Ok(Reply::Allowed(ids)) => Admission::Allowed(Permit::committed(Running {
                ids,
                tenant: call.caller.tenant.clone(),
                agent: call.caller.agent.clone(),
                session: call.caller.session.clone(),
                server: call.server.to_owned(),
                tool: call.action.label().to_owned(),
                fingerprint: self.fingerprint(call),
                started: Instant::now(),
                rounds: 1,
                breaker: None,
                is_search: false,
                has_spent_yes: false,
                screening: None,
                detections: Vec::new(),
                reserved: Vec::new(),
                next_stage: None,
            })),
            other => Admission::Refused(self.refusal(other)),
        }
    }

    pub fn admit_hooked(&self, call: &Call<'_>, sighting: &Sighting<'_>) -> Hooked {
        let (id, hook) = (sighting.id.map(str::to_owned), sighting.hook.to_owned());
        match self.put(call, Errand::AdmitHooked { id, hook }) {
            Ok(Reply::Hooked(answer)) => answer,
            other => Hooked::Refused(self.refusal(other).into()),
        }
    }

    pub fn complete(&self, running: Running, completion: Completion) {
        if let Err(cause) = self
            .ask(Described::default(), Errand::Complete { call: running.ids.decision, completion })
        {
            self.warn(&format!("a result is not recorded: {cause}"));
        }
    }

    pub fn complete_hooked(&self, call: &Call<'_>, report: &Report<'_>) -> Release {
        let errand = Errand::CompleteHooked {
            id: report.id.map(str::to_owned),
            message: report.message.text().to_owned(),
            error: report.error.map(str::to_owned),
            can_edit: report.can_edit,
        };
        release(self.put(call, errand), None)
    }

    pub fn screen(&self, inbound: &Inbound<'_>, running: Option<&Running>) -> Release {
        let errand = Errand::Screen {
            call: running.map(|running| running.ids.decision.clone()),
            message: inbound.message.text().to_owned(),
            is_listing: inbound.is_listing,
        };
        release(self.ask(Described::of(inbound.origin), errand), running)
    }

    pub fn refuse_request(&self, kind: ServerRequest, request: &Call<'_>) -> Option<Refusal> {
        match release(self.ask(Described::of(request), Errand::RefuseRequest { kind }), None) {
            Release::Withheld(refusal) => Some(*refusal),
            _ => None,
        }
    }

    pub fn progress(&self, requests: &[&str]) -> Vec<Progress> {
        let errand = Errand::Progress(requests.iter().map(|id| (*id).to_owned()).collect());
        match self.ask(Described::default(), errand) {
            Ok(Reply::Progress(progress)) if progress.len() == requests.len() => progress,
            _ => vec![Progress::Pending; requests.len()],
        }
    }

    /// Unreviewed, a tool keeps only its name.
    pub fn review_tools(
        &self,
        listing: &Call<'_>,
        tools: Json<'_>,
        completes: bool,
    ) -> Vec<Option<String>> {
        let errand = Errand::ReviewTools { tools: tools.raw().to_owned(), completes };
        let names = || tools.items().map(|tool| tool.text("name").unwrap_or_default().into_owned());
        match self.ask(Described::of(listing), errand) {
            Ok(Reply::Reviewed { substitutes, denied }) if substitutes.len() == names().count() => {
                let mut known = locked(&self.denied_tools);
                names().for_each(|name| _ = known.remove(&name));
                known.extend(denied);
                substitutes
            }
            _ => names()
                .map(|name| Some(crate::pins::stub(&callgate_store::Pinned::Tool(name))))
                .collect(),
        }
    }

    pub fn review_instructions(
        &self,
        handshake: &Call<'_>,
        instructions: Option<Json<'_>>,
    ) -> Option<String> {
        let errand = Errand::ReviewInstructions(instructions.map(|it| it.raw().to_owned()));
        match self.ask(Described::of(handshake), errand) {
            Ok(Reply::Nothing) => None,
            Ok(Reply::Edited(pinned)) => Some(pinned),
            _ => Some(callgate_json::quoted("")),
        }
    }

    pub fn always_denies(&self, call: &Call<'_>) -> bool {
        locked(&self.denied_tools).contains(call.action.name()) || self.local.always_denies(call)
    }

    pub fn has_accepted(&self, listing: &Call<'_>, tools: &[String]) -> bool {
        matches!(
            self.ask(Described::of(listing), Errand::HasAccepted(tools.to_vec())),
            Ok(Reply::Yes)
        )
    }

    /// Whether a proxy of this agent, or the gateway itself, has listed the tool.
    pub fn has_listed(&self, server: &str, tool: &str) -> bool {
        let method = Action::Tool(tool).method().to_owned();
        let call = Described {
            server: server.to_owned(),
            method,
            name: tool.to_owned(),
            ..Described::default()
        };
        matches!(self.ask(call, Errand::HasListed), Ok(Reply::Yes))
    }

    pub fn note_rejection(&self, server: &str) {
        let _ = self.ask(
            Described { server: server.to_owned(), ..Described::default() },
            Errand::NoteRejection,
        );
    }

    pub fn touch_session(&self) {
        let _ = self.ask(Described::default(), Errand::Touch);
    }

    pub fn end_session(&self) -> Result<(), String> {
        self.ask(Described::default(), Errand::EndSession).map(drop)
    }

    pub fn fingerprint(&self, call: &Call<'_>) -> Fingerprint {
        self.key.fingerprint(call, &[], &self.key.digest(call.arguments))
    }

    pub fn adopt_roots(&self, offered: &[PathBuf], cwd: &str) -> Project {
        let system = &self.local.config.system;
        system.accepted_or_found(system.accept_roots(offered).0, cwd)
    }

    pub fn redact(&self, origin: &Call<'_>, text: &str) -> String {
        self.local.redact(origin, text)
    }

    pub fn warn(&self, message: &str) {
        self.local.warn(message);
    }

    /// Sends an errand for which the call is judged.
    fn put(&self, call: &Call<'_>, errand: Errand) -> Result<Reply, String> {
        let mut dispatch = Dispatch {
            call: Described { objection: self.objection(call), ..Described::of(call) },
            errand,
        };
        let mut probes = locked(&self.probes).clone();
        for _ in 0..MAX_ROUNDS {
            dispatch.call.observations = Observations::of(&self.local.config.system, &probes);
            match self.send(&dispatch)? {
                Reply::Probes(more) => probes.extend(more),
                reply => {
                    probes.retain(|probe| !matches!(probe, Probe::List(_)));
                    probes.truncate(MAX_REMEMBERED);
                    *locked(&self.probes) = probes;
                    return Ok(reply);
                }
            }
        }
        Err("its paths lead through too many links to follow".to_owned())
    }

    /// Role, tenant, delegation and inspection are the gateway's to judge.
    fn objection(&self, call: &Call<'_>) -> Option<LocalObjection> {
        let caller = Caller {
            role: None,
            delegation: None,
            is_tenant_assumed: false,
            ..call.caller.clone()
        };
        match self.local.check(&Call { caller: &caller, delegation: None, ..*call }) {
            Ok(verdict) if verdict.decision == Decision::Allow => None,
            Ok(verdict) => Some(LocalObjection {
                denies: verdict.decision == Decision::Deny,
                rule: verdict.ruling.name.clone(),
                reason: verdict.reason,
            }),
            Err(error) => Some(LocalObjection {
                denies: true,
                rule: "no valid policy".to_owned(),
                reason: error.to_string(),
            }),
        }
    }

    fn ask(&self, call: Described, errand: Errand) -> Result<Reply, String> {
        self.send(&Dispatch { call, errand })
    }

    fn send(&self, dispatch: &Dispatch) -> Result<Reply, String> {
        const KEPT: &percent_encoding::AsciiSet =
            &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        let encoded = |text: &str| utf8_percent_encode(text, KEPT).to_string();
        let (session, run) =
            (encoded(&self.caller.session), self.caller.run.as_deref().map(encoded));
        let headers = [
            ("callgate-session", Some(session.as_str())),
            ("callgate-run", run.as_deref()),
            ("callgate-delegation", self.caller.delegation.as_deref()),
        ];
        let headers: Vec<_> =
            headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let body = serde_json::to_string(dispatch).map_err(|error| error.to_string())?;
        let reply = self
            .gateway
            .send("POST", DOOR_PATH, &headers, Some(&body))
            .map_err(|error| error.to_string())?;
        serde_json::from_str(&reply).map_err(|_| {
            "the gateway's answer cannot be read; bring both to one version".to_owned()
        })
    }

    fn refusal(&self, reply: Result<Reply, String>) -> Refusal {
        let cause = match reply {
            Ok(Reply::Refused(refusal)) => return *refusal,
            other => other.err().unwrap_or_else(|| "the gateway gave no decision".to_owned()),
        };
        self.warn(&format!("a call was refused: {cause}"));
        Refusal {
            instead: Some("Tell the user; calls work again as soon as this is mended.".to_owned()),
            ..Refusal::unrecorded(
                RULE,
                format!("No call runs without the gateway's decision, and {cause}."),
            )
        }
    }
}

fn release(reply: Result<Reply, String>, running: Option<&Running>) -> Release {
    let cause = match reply {
        Ok(Reply::Nothing) => return Release::Unchanged,
        Ok(Reply::Refused(refusal)) => return Release::Withheld(refusal),
        Ok(Reply::Edited(text)) => match Document::parse(text) {
            Ok(edited) => return Release::Edited(edited),
            Err(error) => error.to_string(),
        },
        other => other.err().unwrap_or_else(|| "the gateway gave no answer".to_owned()),
    };
    Release::Withheld(
        Refusal::withholding(running, RULE, format!("It cannot be inspected: {cause}.")).into(),
    )
}
