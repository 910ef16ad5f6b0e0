//! Running calls that wait in the store, so that whichever replica hears of them next can go on.

use std::time::{Duration, Instant};

use callgate_policy::{Call, Caller, Detection, Project};
use callgate_store::{StoreError, Transaction, WorkflowRun};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::admission::Ids;
use crate::admit::{Via, decide};
use crate::hearing::Decided;
use crate::limits::Reserved;
use crate::{Admission, Completion, Fingerprint, Gate, Running, Status};

/// A call that is not taken up again by then keeps "outcome unknown".
const LIFE: Duration = Duration::from_secs(7 * 86_400);
const ACTIONS: [&str; 3] = ["masked", "quoted", "withheld"];

#[derive(Serialize, Deserialize)]
struct Parked {
    ids: Ids,
    session: String,
    server: String,
    tool: String,
    fingerprint: String,
    since: Timestamp,
    rounds: u64,
    is_search: bool,
    /// The policy's digest, and which of its exemptions hold.
    exemptions: Option<(String, Vec<usize>)>,
    /// Detector, action and count.
    detections: Vec<(String, String, u64)>,
    reserved: Vec<Reserved>,
    next_stage: Option<WorkflowRun>,
}

impl Gate {
    /// [`Self::admit`] for a caller that runs the tool itself. An allowed call is parked under its
    /// decision's id. `continues` is such an id, of the call that this is a further round of.
    pub fn admit_parked(&self, call: &Call<'_>, continues: Option<&str>) -> Admission {
        let earlier = continues.and_then(|id| self.claim(call.caller, id).ok()?);
        let admission = self.admit_with(call, |case, store| {
            let decided =
                decide(case, Via { earlier: earlier.as_ref(), can_prompt: false }, store)?;
            if let Decided::Allowed(running) = &decided {
                store.expect_another_write(false);
                park(running, &running.ids.decision, store)?;
            }
            Ok(decided)
        });
        if let (Some(earlier), Admission::Refused(_)) = (earlier, &admission) {
            self.complete(earlier, Completion::without_result(Status::Abandoned));
        }
        admission
    }

    /// Leaves the call under `name`, where only its own agent finds it.
    pub fn park(&self, running: Running, name: &str) -> Result<(), StoreError> {
        self.store.write(&running.tenant, |store| park(&running, name, store))
    }

    /// Takes a parked call. Of all who try, one gets it.
    pub fn claim(&self, caller: &Caller, name: &str) -> Result<Option<Running>, StoreError> {
        let key = key("call", &caller.agent, name);
        let found =
            self.store.write(&caller.tenant, |store| Ok((store.unpark(&key)?, store.now())))?;
        let (Some(state), now) = found else { return Ok(None) };
        Ok(self.revive(serde_json::from_str(&state)?, caller, now))
    }

    /// Notes that something which a shared server has made, such as a task, is this agent's.
    pub fn note_owner(&self, caller: &Caller, name: &str) -> Result<(), StoreError> {
        self.store.write(&caller.tenant, |store| {
            store.park(&key("owner", &caller.agent, name), 0, LIFE, "")
        })
    }

    pub fn is_owner(&self, caller: &Caller, name: &str) -> Result<bool, StoreError> {
        Ok(!self.store.read(&caller.tenant)?.parked(&key("owner", &caller.agent, name))?.is_empty())
    }

    /// If the policy has changed meanwhile, the call's exemptions no longer hold.
    fn revive(&self, parked: Parked, caller: &Caller, now: Timestamp) -> Option<Running> {
        let version = self.version(&caller.tenant, &Project::default()).ok();
        let screening =
            version.clone().zip(parked.exemptions).and_then(|(version, (digest, places))| {
                (version.digest == digest).then(|| (version.policy.screening_at(&places), version))
            });
        let detection = |(detector, action, count): (String, String, u64)| Detection {
            detector,
            action: ACTIONS.into_iter().find(|known| *known == action).unwrap_or("recorded"),
            count,
        };
        let age = Duration::try_from(now.duration_since(parked.since)).unwrap_or_default();
        Some(Running {
            ids: parked.ids,
            tenant: caller.tenant.clone(),
            agent: caller.agent.clone(),
            session: parked.session,
            server: parked.server,
            tool: parked.tool,
            fingerprint: Fingerprint::from_hex(&parked.fingerprint)?,
            started: Instant::now().checked_sub(age).unwrap_or_else(Instant::now),
            rounds: parked.rounds,
            breaker: version.and_then(|version| version.policy.settings().breaker),
            is_search: parked.is_search,
            has_spent_yes: false,
            screening,
            detections: parked.detections.into_iter().map(detection).collect(),
            reserved: parked.reserved,
            next_stage: parked.next_stage,
        })
    }
}

fn park(running: &Running, name: &str, store: &mut Transaction<'_>) -> Result<(), StoreError> {
    let detection = |it: &Detection| (it.detector.clone(), it.action.to_owned(), it.count);
    let parked = Parked {
        ids: running.ids.clone(),
        session: running.session.clone(),
        server: running.server.clone(),
        tool: running.tool.clone(),
        fingerprint: running.fingerprint.to_hex(),
        since: store.now().checked_sub(running.started.elapsed()).unwrap_or(store.now()),
        rounds: running.rounds,
        is_search: running.is_search,
        exemptions: running
            .screening
            .as_ref()
            .map(|(it, version)| (version.digest.clone(), it.places())),
        detections: running.detections.iter().map(detection).collect(),
        reserved: running.reserved.clone(),
        next_stage: running.next_stage.clone(),
    };
    store.park(&key("call", &running.agent, name), 0, LIFE, &serde_json::to_string(&parked)?)
}

fn key(kind: &str, agent: &str, name: &str) -> String {
    blake3::hash(format!("{kind} {} {agent}{name}", agent.len()).as_bytes()).to_string()
}
