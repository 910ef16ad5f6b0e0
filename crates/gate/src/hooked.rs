//! Calls that the agent's client runs itself. One short process asks before the tool and another
//! reports after it, so what the first decided waits in the store.

use std::time::{Duration, Instant};

use callgate_json::Document;
use callgate_policy::{Call, Decision, Verdict};
use callgate_store::{StoreError, Transaction, WorkflowRun};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::admission::Ids;
use crate::admit::{Via, decide};
use crate::case::Case;
use crate::hearing::Decided;
use crate::in_client::client_user;
use crate::limits::Reserved;
use crate::{Completion, Gate, GateError, Inbound, Refusal, Release, Running, Status};

/// No hook comes after a call that the user declined, so what waits for one expires.
const PARKED_FOR: Duration = Duration::from_secs(24 * 3600);

/// One hook's sight of a call.
pub struct Sighting<'a> {
    /// The client's own id for the call.
    pub id: Option<&'a str>,
    /// Tells apart the hooks that one client may run for the same call.
    pub hook: &'a str,
    pub can_prompt: bool,
}

/// What the client is told, once that is on the record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Hooked {
    /// With the rule, if explicit `allow` rules cover every step.
    Passes(Option<String>),
    /// With the text of the client's prompt.
    AsksInClient(String),
    Refused(Box<Refusal>),
}

/// What a tool gave, as its client reports it.
pub struct Report<'a> {
    pub id: Option<&'a str>,
    pub message: &'a Document,
    pub error: Option<&'a str>,
    pub can_edit: bool,
}

#[derive(Serialize, Deserialize)]
struct Noted {
    fingerprint: String,
    hooks: Vec<String>,
    answer: Hooked,
    /// Whether no person or limit's question had a part in it.
    is_plain: bool,
    /// None for a refusal.
    parked: Option<Parked>,
    is_reported: bool,
}

#[derive(Serialize, Deserialize)]
struct Parked {
    ids: Ids,
    since: Timestamp,
    reserved: Vec<Reserved>,
    next_stage: Option<WorkflowRun>,
}

impl Gate {
    /// [`Self::admit`] for a hook. A second hook that sees the same call gets the same answer, and
    /// nothing is asked, charged or recorded again.
    pub fn admit_hooked(&self, call: &Call<'_>, sighting: &Sighting<'_>) -> Hooked {
        let mut answer = None;
        let heard = self.hear(call, |case, store| {
            let (key, fingerprint) = (key(case, sighting.id), case.fingerprint.to_hex());
            let earlier = sighting
                .id
                .map(|_| noted(&key, store))
                .transpose()?
                .and_then(|it| it.into_iter().next());
            let number =
                earlier.as_ref().map_or_else(|| store.next_seq(), |(number, _)| Ok(*number))?;
            if let Some((_, mut twin)) =
                earlier.filter(|(_, it)| it.fingerprint == fingerprint && !it.is_reported)
                && twin.stands_for(sighting.hook, case, store)?
            {
                twin.hooks.push(sighting.hook.to_owned());
                store.park(&key, number, PARKED_FOR, &serde_json::to_string(&twin)?)?;
                answer = Some(twin.answer);
                return Ok(Decided::Repeated);
            }
            let decided =
                decide(case, Via { earlier: None, can_prompt: sighting.can_prompt }, store)?;
            let (told, running) = match &decided {
                Decided::Allowed(running) => {
                    (Hooked::Passes(explicit_rule(&case.verdict)), Some(running))
                }
                Decided::LeftToClient(running, prompt) => {
                    (Hooked::AsksInClient(prompt.clone()), Some(running))
                }
                Decided::Refused(refusal, _) => (Hooked::Refused(Box::new(refusal.clone())), None),
                Decided::Stale(_) | Decided::Repeated => return Ok(decided),
            };
            let noted = Noted {
                fingerprint,
                hooks: vec![sighting.hook.to_owned()],
                answer: answer.insert(told).clone(),
                is_plain: running.is_some_and(|running| !running.has_spent_yes),
                parked: running.map(|it| Parked {
                    ids: it.ids.clone(),
                    since: store.now(),
                    reserved: it.reserved.clone(),
                    next_stage: it.next_stage.clone(),
                }),
                is_reported: false,
            };
            // The session's row must not wait for a write that this process will never make.
            store.expect_another_write(false);
            store.park(&key, number, PARKED_FOR, &serde_json::to_string(&noted)?).map(|()| decided)
        });
        match heard.and_then(|_| answer.ok_or(StoreError::Locked.into())) {
            Ok(answer) => answer,
            Err(error) => Hooked::Refused(Box::new(self.refuse_unrecorded(&error))),
        }
    }

    /// Inspects the result, and ends the call that a hook admitted. If the client was to ask its
    /// user, that the tool has run is their yes.
    pub fn complete_hooked(&self, call: &Call<'_>, report: &Report<'_>) -> Release {
        let mut reclaimed = self.reclaim(call, report.id).unwrap_or_else(|error| {
            self.warn(&format!("a result is not recorded: {error}"));
            None
        });
        let inbound = Inbound {
            origin: call,
            message: report.message,
            is_listing: false,
            can_edit: report.can_edit,
        };
        let release = self.screen(&inbound, reclaimed.as_mut().map(|(running, _)| running));
        if let Some((running, true)) = reclaimed {
            let status = if report.error.is_some() { Status::ToolError } else { Status::Ok };
            self.complete(
                running,
                Completion::new(status, report.message.text(), report.error.unwrap_or_default()),
            );
            self.write_results();
        }
        release
    }

    /// The call, and whether this hook is the first to report it.
    fn reclaim(
        &self,
        call: &Call<'_>,
        id: Option<&str>,
    ) -> Result<Option<(Running, bool)>, GateError> {
        let case = self.judge(call)?;
        let key = key(&case, id);
        Ok(self.store.write(&call.caller.tenant, |store| {
            let mut rows = noted(&key, store)?.into_iter();
            let Some((number, mut noted)) =
                rows.find(|(_, it)| it.parked.is_some() && (id.is_some() || !it.is_reported))
            else {
                return Ok(None);
            };
            let is_first = !std::mem::replace(&mut noted.is_reported, true);
            store.park(&key, number, PARKED_FOR, &serde_json::to_string(&noted)?)?;
            let Some(Parked { ids, since, reserved, next_stage }) = noted.parked else {
                return Ok(None);
            };
            let age = Duration::try_from(store.now().duration_since(since)).unwrap_or_default();
            let started = Instant::now().checked_sub(age).unwrap_or_else(Instant::now);
            let running = Running { started, reserved, next_stage, ..Running::of(&case, ids) };
            if is_first && matches!(noted.answer, Hooked::AsksInClient(_)) {
                store.append(
                    client_user().sign(running.record("approval")).with("state", "approved"),
                )?;
            }
            Ok(Some((running, is_first)))
        })?)
    }
}

impl Noted {
    /// The same hook sees a call again if it is installed twice, or once a person has answered. That
    /// must not repeat a yes, nor pass a pause or a rule that has come since.
    fn stands_for(
        &self,
        hook: &str,
        case: &Case<'_>,
        store: &mut Transaction<'_>,
    ) -> Result<bool, StoreError> {
        let may_pass = case.verdict.decision != Decision::Deny
            && store.pause_of(&case.call.caller.session)?.is_none();
        let is_other_hook = self.hooks.iter().all(|seen| seen != hook);
        Ok(match self.answer {
            Hooked::Refused(_) => is_other_hook,
            _ => may_pass && (is_other_hook || (self.is_plain && self.hooks.len() < 4)),
        })
    }
}

/// Without an id, the hook after the tool knows the call by its content.
fn key(case: &Case<'_>, id: Option<&str>) -> String {
    let (call, digest) = (case.call, case.digest.to_hex());
    let parts = id.map_or([call.server, call.action.name(), digest.as_str()], |id| [id, "", ""]);
    format!(
        "{:.32}",
        case.key
            .mac("hook call", parts.into_iter().chain([&*call.caller.session]))
            .to_hex()
            .as_str()
    )
}

fn noted(key: &str, store: &Transaction<'_>) -> Result<Vec<(u64, Noted)>, StoreError> {
    let read = |(number, state): (u64, String)| Ok((number, serde_json::from_str(&state)?));
    store.parked(key)?.into_iter().map(read).collect()
}

fn explicit_rule(verdict: &Verdict) -> Option<String> {
    let mut rulings =
        verdict.steps.iter().filter(|it| !it.step.inferred).map(|it| it.strictest.as_ref());
    let is_explicit = rulings.all(|it| {
        it.is_some_and(|(decision, ruling)| *decision == Decision::Allow && !ruling.is_default())
    });
    (is_explicit && verdict.decision == Decision::Allow && verdict.observed.is_none())
        .then(|| verdict.ruling.name.clone())
}
