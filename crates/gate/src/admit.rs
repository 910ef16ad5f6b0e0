//! Decides a call and records the decision, in one transaction.

use callgate_policy::{Call, Decision};
use callgate_store::{StoreError, Transaction};

use crate::case::Case;
use crate::consent::{Consent, Question};
use crate::hearing::{Decided, Hearing};
use crate::limits::Tally;
use crate::objection::Objection;
use crate::{Admission, Completion, Gate, GateError, Permit, Refusal, Running, Status};
use crate::{delegation, pins, workflow};

const MAX_READINGS: usize = 8;

impl Gate {
    /// Any failure on the way is a refusal that names its cause.
    pub fn admit(&self, call: &Call<'_>) -> Admission {
        self.try_admit(call, None).unwrap_or_else(|error| self.refuse_unrecorded(&error))
    }

    /// Admits a further round of a call that the server answered with a request for input. The
    /// rounds share one decision, one approval and one charge, but a `deny`, a pause, a workflow or a
    /// revocation that has come since ends them.
    pub fn resume(&self, running: Running, call: &Call<'_>) -> Admission {
        let admission = self
            .try_admit(call, Some(&running))
            .unwrap_or_else(|error| self.refuse_unrecorded(&error));
        if matches!(admission, Admission::Refused(_)) {
            self.complete(running, Completion::without_result(Status::Abandoned));
        }
        admission
    }

    /// Rules are read outside the transaction, with the labels that the session last had. If it turns
    /// out to have others, they are read again.
    fn try_admit(
        &self,
        call: &Call<'_>,
        earlier: Option<&Running>,
    ) -> Result<Admission, GateError> {
        let (tenant, inner) = (&call.caller.tenant, &mut *self.lock());
        for _ in 0..MAX_READINGS {
            let labels = inner.labels.clone();
            let call = Call { labels: &labels, ..*call };
            let case = inner.judge(&self.config, &call)?;
            let earlier = earlier.filter(|earlier| earlier.fingerprint == case.fingerprint);

            let mut generation = 0;
            let decided = inner.store.write(tenant, |store| {
                inner.unwritten.append(tenant, store)?;
                inner.unsaved.save(tenant, store)?;
                case.announce_policy(store, &*self.config.warn)?;
                generation = store.generation();
                decide(&case, earlier, store)
            })?;
            inner.unwritten.forget(tenant);
            inner.unsaved.forget(tenant);
            case.mark_policy_announced(generation);

            match decided {
                Decided::Allowed(running) => {
                    return Ok(Admission::Allowed(Permit::committed(running)));
                }
                Decided::Refused(refusal, opened) => {
                    if let Some((request, settings)) = opened.zip(case.settings()) {
                        inner.notifier.tell(*request, tenant, settings, &self.config);
                    }
                    return Ok(Admission::Refused(refusal));
                }
                Decided::Stale(labels) => inner.labels = labels,
            }
        }
        Err(StoreError::Locked.into())
    }

    fn refuse_unrecorded(&self, error: &GateError) -> Admission {
        self.warn(&format!("a call was refused: {error}"));
        Admission::Refused(Refusal {
            instead: Some("Tell the user; calls work again as soon as this is mended.".to_owned()),
            ..Refusal::unrecorded(
                "store unavailable",
                format!("No call runs unrecorded, and {error}."),
            )
        })
    }
}

/// Runs under the store's write lock, so nothing that it reads can change before it commits.
fn decide(
    case: &Case<'_>,
    earlier: Option<&Running>,
    store: &mut Transaction<'_>,
) -> Result<Decided, StoreError> {
    let (call, caller) = (case.call, case.call.caller);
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
    if let Some(earlier) = earlier {
        return hearing.continue_with(earlier, store);
    }

    let tally = Tally::take(case, store)?;
    let change = pins::check(case, store)?.and_then(|change| hearing.note_change(change));
    if let Some(denial) = hearing.weigh(change.into_iter().chain(tally.objections)) {
        return hearing.refuse(denial, store);
    }
    let yes = match Question::of(case, hearing.others_that_ask()) {
        None => None,
        Some(question) => match question.consent(case, store)? {
            Consent::Given(yes) => Some(yes),
            Consent::Lacking(lack) => return hearing.put_to_a_person(question, lack, store),
        },
    };

    let mut running = hearing.allow(yes.as_ref(), store)?;
    if let Some(yes) = yes {
        yes.spend(&running, store)?;
    }
    running.reserved = tally.dues.reserve(store)?;
    running.next_stage = next_stage;
    for name in &case.verdict.labels {
        store.add_label(&caller.session, running.label(name))?;
    }
    store.expect_another_write();
    Ok(Decided::Allowed(running))
}
