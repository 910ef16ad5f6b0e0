//! Decides a call and records the decision, in one transaction.

use callgate_policy::{Call, Decision, Verdict};
use callgate_store::{State, StoreError, Transaction};

use crate::case::{Case, Standing};
use crate::{Admission, Completion, Gate, GateError, Outcome, Permit, Refusal, Running, Status};

impl Gate {
    /// Any failure on the way is a refusal that names its cause.
    pub fn admit(&self, call: &Call<'_>) -> Admission {
        self.try_admit(call, None).unwrap_or_else(|error| self.refuse_unrecorded(&error))
    }

    /// Admits a further round of a call that the server answered with a request for input. The
    /// rounds share one decision and one approval, but a `deny` that has appeared since ends them.
    pub fn resume(&self, running: Running, call: &Call<'_>) -> Admission {
        let admission = self
            .try_admit(call, Some(&running))
            .unwrap_or_else(|error| self.refuse_unrecorded(&error));
        if matches!(admission, Admission::Refused(_)) {
            self.complete(running, Completion::without_result(Status::Abandoned));
        }
        admission
    }

    fn try_admit(
        &self,
        call: &Call<'_>,
        earlier: Option<&Running>,
    ) -> Result<Admission, GateError> {
        let tenant = &call.caller.tenant;
        let inner = &mut *self.lock();
        let annotated = inner.catalog.annotated_class(&mut inner.store, call)?;
        let version = inner.policy(&self.config, tenant, call.project);
        let verdict = match &version {
            Ok(version) => version.policy.judge(call, annotated, &self.config.system.machine()),
            Err(mistake) => Verdict::without_policy(mistake),
        };
        let case =
            Case::new(call, verdict, version.ok(), &inner.key(&self.config)?, &mut inner.ids);
        let earlier = earlier.filter(|earlier| earlier.fingerprint == case.fingerprint);

        let mut generation = 0;
        let standing = inner.store.write(tenant, |store| {
            inner.unwritten.append(tenant, store)?;
            case.announce_policy(store, &*self.config.warn)?;
            generation = store.generation();
            match earlier {
                Some(earlier) if case.verdict.decision != Decision::Deny => {
                    case.record_round(earlier, store)
                }
                _ => decide(&case, store),
            }
        })?;
        inner.unwritten.forget(tenant);
        case.mark_policy_announced(generation);

        Ok(match standing.outcome {
            Outcome::Allowed => {
                Admission::Allowed(Permit::committed(case.running(standing, earlier)))
            }
            _ => Admission::Refused(case.refusal(standing)),
        })
    }

    fn refuse_unrecorded(&self, error: &GateError) -> Admission {
        self.warn(&format!("a call was refused: {error}"));
        Admission::Refused(Refusal::unrecorded(error))
    }
}

/// Runs under the store's write lock, so nothing that it reads can change before it commits.
fn decide(case: &Case<'_>, store: &mut Transaction<'_>) -> Result<Standing, StoreError> {
    let request = match case.verdict.decision {
        Decision::Ask => store.live_request(&case.fingerprint.to_hex())?,
        Decision::Allow | Decision::Deny => None,
    };
    let outcome = match (case.verdict.decision, request.as_ref().map(|request| request.state)) {
        (Decision::Allow, _) | (Decision::Ask, Some(State::Approved)) => Outcome::Allowed,
        (Decision::Ask, None | Some(State::Pending)) => Outcome::ApprovalRequired,
        (Decision::Deny, _) | (Decision::Ask, Some(_)) => Outcome::Denied,
    };
    let mut standing = Standing { ids: case.ids(store.next_seq()?), outcome, request };
    let is_new_request = outcome == Outcome::ApprovalRequired && standing.request.is_none();
    if is_new_request {
        standing.request = Some(case.request(&standing.ids, store));
    }

    store.append(case.decision_record(&standing))?;
    match &mut standing.request {
        Some(request) if is_new_request => store.open_request(request)?,
        Some(request) if outcome == Outcome::Allowed => {
            store.consume_request(request, &standing.ids.decision)?
        }
        _ => {}
    }
    Ok(standing)
}
