//! Decides a call and records the decision, in one transaction.

use callgate_policy::{Action, Call, Decision, PROBE};
use callgate_store::{StoreError, Transaction};

use crate::case::Case;
use crate::consent::{Consent, Question};
use crate::gate::locked;
use crate::hearing::{Decided, Hearing};
use crate::limits::Tally;
use crate::objection::Objection;
use crate::{Admission, Completion, Gate, GateError, Permit, Refusal, Running, Station, Status};
use crate::{delegation, pins, workflow};

const MAX_READINGS: usize = 8;
const MAX_LABELLED: usize = 4096;

/// What the door brings besides the call.
#[derive(Clone, Copy, Default)]
pub(crate) struct Via<'a> {
    /// The call that this is a further round of.
    pub earlier: Option<&'a Running>,
    /// Whether the client can ask its user itself, and run the call only on a yes.
    pub can_prompt: bool,
}

impl Gate {
    /// Any failure on the way is a refusal that names its cause.
    pub fn admit(&self, call: &Call<'_>) -> Admission {
        self.admit_with(call, |case, store| decide(case, Via::default(), store))
    }

    /// Admits a further round of a call that the server answered with a request for input. The
    /// rounds share one decision, one approval and one charge, but a `deny`, a pause, a workflow or a
    /// revocation that has come since ends them.
    pub fn resume(&self, running: Running, call: &Call<'_>) -> Admission {
        let via = Via { earlier: Some(&running), can_prompt: false };
        let admission = self.admit_with(call, |case, store| decide(case, via, store));
        if matches!(admission, Admission::Refused(_)) {
            self.complete(running, Completion::without_result(Status::Abandoned));
        }
        admission
    }

    pub(crate) fn admit_with(
        &self,
        call: &Call<'_>,
        decide: impl FnMut(&Case<'_>, &mut Transaction<'_>) -> Result<Decided, StoreError>,
    ) -> Admission {
        match self.hear(call, decide) {
            Ok(Decided::Allowed(running)) => Admission::Allowed(Permit::committed(running)),
            Ok(Decided::Refused(refusal, _)) => Admission::Refused(refusal),
            other => Admission::Refused(
                self.refuse_unrecorded(&other.err().unwrap_or(StoreError::Locked.into())),
            ),
        }
    }

    /// Judges the call, and commits what `decide` makes of it. Rules are read outside the transaction,
    /// with the labels that the session last had and the policy that was last published. If either
    /// turns out to have changed, they are read again.
    pub(crate) fn hear(
        &self,
        call: &Call<'_>,
        mut decide: impl FnMut(&Case<'_>, &mut Transaction<'_>) -> Result<Decided, StoreError>,
    ) -> Result<Decided, GateError> {
        let (tenant, session) = (&call.caller.tenant, &call.caller.session);
        let name = || [tenant.clone(), session.clone()];
        let mut labels = Some(locked(&self.labels))
            .filter(|known| !known.is_empty())
            .and_then(|known| known.get(&name()).cloned())
            .unwrap_or_default();
        for _ in 0..MAX_READINGS {
            let call = Call { labels: &labels, ..*call };
            let case = self.judge(&call)?;

            let mut generation = None;
            let decided = self.write_after_backlog(tenant, |store| {
                if case.published.is_some() && case.published != Some(store.published_number()?) {
                    return Ok(None);
                }
                case.announce_policy(store, &*self.config.warn)?;
                generation = Some(store.generation());
                decide(&case, store).map(Some)
            })?;
            generation.into_iter().for_each(|it| case.mark_policy_announced(it));

            match decided {
                None => self.publications.doubt(),
                Some(Decided::Stale(held)) => {
                    let mut known = locked(&self.labels);
                    if known.len() >= MAX_LABELLED {
                        known.clear();
                    }
                    known.insert(name(), held.clone());
                    labels = held;
                }
                Some(Decided::Refused(refusal, Some(request))) => {
                    if self.config.station == Station::Gateway {
                        self.pending.add(tenant, &request.id);
                    }
                    if let Some(settings) = case.settings() {
                        locked(&self.notifier).tell(&request, tenant, settings, &self.config);
                    }
                    return Ok(Decided::Refused(refusal, None));
                }
                Some(decided) => return Ok(decided),
            }
        }
        Err(StoreError::Locked.into())
    }

    pub(crate) fn refuse_unrecorded(&self, error: &GateError) -> Refusal {
        self.warn(&format!("a call was refused: {error}"));
        Refusal {
            instead: Some("Tell the user; calls work again as soon as this is mended.".to_owned()),
            ..Refusal::unrecorded(
                "store unavailable",
                format!("No call runs unrecorded, and {error}."),
            )
        }
    }
}

/// Runs under the store's write lock, so nothing that it reads can change before it commits.
pub(crate) fn decide(
    case: &Case<'_>,
    via: Via<'_>,
    store: &mut Transaction<'_>,
) -> Result<Decided, StoreError> {
    let (call, caller) = (case.call, case.call.caller);
    // A probe is no agent at work, so it starts no session.
    if call.action == Action::Tool(PROBE) && case.verdict.decision == Decision::Deny {
        return Hearing::new(case, Vec::new()).refuse(Objection::of(&case.verdict), store);
    }
    let session = store.enter_session(&caller.session, &caller.agent, call.project_or_cwd())?;
    let labels = session.labels.iter().map(|label| &label.name);
    if labels.clone().ne(call.labels) {
        return Ok(Decided::Stale(labels.cloned().collect()));
    }
    let (run, mut hearing) = (session.workflow(), Hearing::new(case, session.labels.clone()));

    if let Some(pause) = store.pause_of(&caller.session)? {
        return hearing.refuse(Objection::paused(&pause), store);
    }
    if let Some(link) = delegation::ended_link(&case.chain, store)? {
        return hearing.refuse(Objection::delegation_ended(link), store);
    }
    if case.verdict.decision == Decision::Deny {
        return hearing.refuse(Objection::of(&case.verdict), store);
    }
    let (stage, next_stage) = workflow::check(case, run);
    if let Some(denial) = hearing.weigh(stage) {
        return hearing.refuse(denial, store);
    }
    if let Some(earlier) = via.earlier.filter(|it| it.fingerprint == case.fingerprint) {
        return hearing.continue_with(earlier, store);
    }

    let tally = Tally::take(case, store)?;
    hearing.note_use(tally.used);
    let change = pins::check(case, store)?.and_then(|change| hearing.note_change(change));
    if let Some(denial) = hearing.weigh(change.into_iter().chain(tally.objections)) {
        return hearing.refuse(denial, store);
    }
    let (mut running, prompt) = match Question::of(case, hearing.others_that_ask()) {
        None => (hearing.allow(None, store)?, None),
        Some(question) => match question.consent(case, store)? {
            Consent::Given(yes) => {
                let running = hearing.allow(Some(&yes), store)?;
                yes.spend(&running, store).map(|()| (running, None))?
            }
            Consent::Lacking(lack) if via.can_prompt && question.suits_the_client(&lack) => {
                hearing.leave_to_client(store).map(|(running, prompt)| (running, Some(prompt)))?
            }
            Consent::Lacking(lack) => return hearing.put_to_a_person(question, lack, store),
        },
    };

    running.reserved = tally.dues.reserve(store)?;
    running.next_stage = next_stage;
    for name in &case.verdict.labels {
        store.add_label(&caller.session, running.label(name))?;
    }
    store.expect_another_write(true);
    Ok(match prompt {
        None => Decided::Allowed(running),
        Some(prompt) => Decided::LeftToClient(running, prompt),
    })
}
