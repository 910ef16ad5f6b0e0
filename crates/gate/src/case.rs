//! A judged call, and the records, requests and answers that are made from it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use callgate_policy::{Call, Verdict, Wait};
use callgate_store::{
    Details, Object, Reader, Record, Request, State, StoreError, Transaction, sha256,
};

use crate::admission::Ids;
use crate::key::Key;
use crate::live_policy::Version;
use crate::{Fingerprint, Outcome, Refusal, Running, Waiting, preview, step_records};

/// All that is known about a call before the store is locked.
pub(crate) struct Case<'a> {
    call: &'a Call<'a>,
    /// None if no valid policy exists, in which case the verdict is a denial.
    version: Option<Arc<Version>>,
    pub verdict: Verdict,
    digest: blake3::Hash,
    pub fingerprint: Fingerprint,
    correlation: u128,
    salt: u32,
}

/// What the transaction made of a case.
pub(crate) struct Standing {
    pub ids: Ids,
    pub outcome: Outcome,
    pub request: Option<Request>,
}

impl<'a> Case<'a> {
    pub fn new(
        call: &'a Call<'a>,
        verdict: Verdict,
        version: Option<Arc<Version>>,
        key: &Key,
        ids: &mut fastrand::Rng,
    ) -> Self {
        let digest = key.digest(call.arguments);
        let fingerprint = key.fingerprint(call, &digest);
        Self {
            call,
            version,
            verdict,
            digest,
            fingerprint,
            correlation: ids.u128(1..),
            salt: ids.u32(..1 << 24),
        }
    }

    pub fn announce_policy(
        &self,
        store: &mut Transaction<'_>,
        warn: &dyn Fn(&str),
    ) -> Result<(), StoreError> {
        self.version
            .iter()
            .try_for_each(|version| version.announce(&self.call.caller.tenant, store, warn))
    }

    pub fn mark_policy_announced(&self, generation: u64) {
        self.version
            .iter()
            .for_each(|version| version.mark_announced(&self.call.caller.tenant, generation));
    }

    /// The salt keeps a mistyped id from naming another call.
    pub fn ids(&self, seq: u64) -> Ids {
        let correlation =
            self.call.trace_id.map_or_else(|| format!("{:032x}", self.correlation), str::to_owned);
        Ids { decision: format!("d{seq}-{:06x}", self.salt), correlation }
    }

    pub fn decision_record(&self, standing: &Standing) -> Record {
        let (call, caller, verdict) = (self.call, self.call.caller, &self.verdict);
        let conditions = verdict.conditions.iter().map(|condition| {
            let result = condition
                .result
                .as_ref()
                .map_or("error", |&holds| if holds { "true" } else { "false" });
            Object::default()
                .with("when", sha256(condition.source.as_bytes()))
                .with("result", result)
        });
        let observed = verdict.observed.as_ref().map(|(decision, ruling)| {
            Object::default().with("decision", decision.as_str()).with("rule", &ruling.name)
        });
        Record::new("decision")
            .with("agent", &caller.agent)
            .maybe("approval", standing.request.as_ref().map(|request| &request.id))
            .maybe(
                "approver",
                standing.request.as_ref().and_then(|request| request.decided_by.as_ref()),
            )
            .with("args_digest", ["blake3:", self.digest.to_hex().as_str()].concat())
            .with("class", verdict.class.as_str())
            .maybe(
                "conditions",
                (!verdict.conditions.is_empty()).then(|| conditions.collect::<Vec<_>>()),
            )
            .with("correlation_id", &standing.ids.correlation)
            .with("id", &standing.ids.decision)
            .with("method", call.action.method())
            .maybe("observed", observed)
            .with("outcome", standing.outcome.as_str())
            .with("policy", self.version.as_ref().map(|version| &version.digest))
            .with("project", call.project.roots.first())
            .with("reason", &verdict.reason)
            .with("risk", verdict.risk.as_str())
            .with("role", &caller.role)
            .with("rule", &verdict.ruling.name)
            .maybe("run", caller.run.as_ref())
            .with("server", call.server)
            .with("session", &caller.session)
            .maybe("source", verdict.ruling.source.as_ref())
            .maybe("steps", step_records::of(&verdict.steps))
            .with("target", &verdict.target)
            .with("tenant", &caller.tenant)
            .with("tool", call.action.label())
    }

    pub fn record_round(
        &self,
        earlier: &Running,
        store: &mut Transaction<'_>,
    ) -> Result<Standing, StoreError> {
        store.append(earlier.record("round").with("round", earlier.rounds + 1))?;
        Ok(Standing { ids: earlier.ids.clone(), outcome: Outcome::Allowed, request: None })
    }

    pub fn request(&self, ids: &Ids, store: &Reader<'_>) -> Request {
        let (call, verdict) = (self.call, &self.verdict);
        let settings = self.version.as_ref().map(|version| version.policy.settings());
        Request {
            id: ids.decision.replacen('d', "a", 1),
            fingerprint: self.fingerprint.to_hex(),
            state: State::Pending,
            created: store.now(),
            expires: store.after(settings.map(|settings| settings.timeout).unwrap_or_default()),
            details: Details {
                decision: ids.decision.clone(),
                correlation_id: ids.correlation.clone(),
                agent: call.caller.agent.clone(),
                session: call.caller.session.clone(),
                server: call.server.to_owned(),
                tool: call.action.label().to_owned(),
                target: verdict.target.clone(),
                cwd: call.cwd.to_owned(),
                rule: verdict.ruling.name.clone(),
                reason: verdict.reason.clone(),
                risk: verdict.risk.as_str().to_owned(),
                grant: settings.map(|settings| settings.grant).unwrap_or_default(),
            },
            decided_by: None,
            note: None,
            preview: Some(preview::masked(call.arguments)),
        }
    }

    pub fn running(&self, standing: Standing, earlier: Option<&Running>) -> Running {
        let caller = self.call.caller;
        Running {
            ids: standing.ids,
            tenant: caller.tenant.clone(),
            agent: caller.agent.clone(),
            session: caller.session.clone(),
            server: self.call.server.to_owned(),
            tool: self.call.action.label().to_owned(),
            fingerprint: self.fingerprint,
            started: earlier.map_or_else(Instant::now, |earlier| earlier.started),
            rounds: earlier.map_or(0, |earlier| earlier.rounds) + 1,
        }
    }

    pub fn refusal(&self, standing: Standing) -> Refusal {
        let hold = match self.version.as_ref().map(|version| version.policy.settings().wait) {
            Some(Wait::For(hold)) => hold,
            Some(Wait::Auto) | None => Duration::ZERO,
        };
        let request = standing.request.as_ref();
        let in_state = |state| request.filter(|request| request.state == state);
        Refusal {
            id: Some(standing.ids.decision),
            correlation_id: Some(standing.ids.correlation),
            outcome: standing.outcome,
            rule: self.verdict.ruling.name.clone(),
            reason: self.verdict.reason.clone(),
            instead: self.verdict.ruling.instead.clone(),
            approval: request.map(|request| request.id.clone()),
            waiting: in_state(State::Pending)
                .map(|request| Waiting { expires: request.expires, hold }),
            declined: in_state(State::Denied).map(|request| {
                (request.decided_by.clone().unwrap_or_default(), request.note.clone())
            }),
        }
    }
}
