//! Whether a call that must ask has its yes: an approved request, a token or standing grants.

use std::time::Duration;

use callgate_policy::{Ask, Decision, Link, shown};
use callgate_store::{
    Cover, Details, Grant, Need, Person, Reader, Record, Request, Scope, State, StoreError, Terms,
    Transaction,
};

use crate::admission::Ids;
use crate::case::Case;
use crate::objection::Objection;
use crate::{Running, key, scope, token};

/// How many paths and hosts an approver is shown.
const MAX_EFFECTS: usize = 40;

/// All that the rules and limits ask about one call.
pub(crate) struct Question {
    terms: Terms,
    scope: Scope,
    destinations: String,
    timeout: Duration,
}

pub(crate) enum Consent {
    Given(Yes),
    Lacking(Lack),
}

pub(crate) enum Yes {
    Request(Box<Request>),
    Token(Box<Grant>),
    Standing(Vec<Grant>),
}

pub(crate) struct Lack {
    /// The pending or denied request for this very call.
    pub request: Option<Box<Request>>,
    pub token_fault: Option<&'static str>,
}

impl Question {
    /// None if nothing asks.
    pub fn of(case: &Case<'_>, limits: &[Objection]) -> Option<Self> {
        let by_limits = limits.iter().map(|limit| Ask {
            ruling: limit.ruling.clone(),
            step: None,
            is_about_this_call: limit.is_about_this_call,
        });
        let asks: Vec<Ask> = case.verdict.asks.iter().cloned().chain(by_limits).collect();
        if asks.is_empty() && case.verdict.decision == Decision::Allow {
            return None;
        }
        let usual = case.settings().map(|settings| settings.timeout).unwrap_or_default();
        let timeout =
            asks.iter().map(|ask| ask.ruling.timeout.unwrap_or(usual)).min().unwrap_or(usual);

        let lists = asks.iter().map(|ask| ask.ruling.approvers.clone());
        let mut approvers: Vec<Vec<String>> = lists.filter(|list| !list.is_empty()).collect();
        approvers.sort_unstable();
        approvers.dedup();
        let mut requesters = Link::agents(&case.chain);
        requesters.extend(case.chain.is_empty().then(|| case.call.caller.agent.clone()));
        let out_of_band = !case.asks_in_client || asks.iter().any(|ask| ask.ruling.out_of_band);
        Some(Self {
            terms: Terms { approvers, out_of_band, requesters },
            scope: scope::of(case, &asks),
            destinations: scope::destinations(case, |_| true),
            timeout,
        })
    }

    /// Whether the client's own prompt may stand in for a request.
    pub fn suits_the_client(&self, lack: &Lack) -> bool {
        self.terms.admit_the_client()
            && lack.request.as_ref().is_none_or(|it| it.state != State::Denied)
    }

    /// A no to this very call outweighs a standing grant, and any token that was issued before it.
    pub fn consent(
        &self,
        case: &Case<'_>,
        store: &mut Transaction<'_>,
    ) -> Result<Consent, StoreError> {
        let request =
            store.live_request(&case.fingerprint.to_hex(), |request| self.fits(request))?;
        let refused_at = request
            .as_ref()
            .filter(|it| it.state == State::Denied)
            .map(|it| it.answered.as_ref().map(|no| no.at));
        let token = match case.call.approval_token {
            Some(token) => Some(self.token(token, case, refused_at.flatten(), store)?),
            None => None,
        };
        let lack = match (request, token) {
            (Some(request), _) if request.state == State::Approved => {
                return Ok(Consent::Given(Yes::Request(Box::new(request))));
            }
            (request, Some(Ok(token))) => {
                // Left in the inbox, it would invite a second yes.
                for mut request in request.into_iter().filter(|it| it.state == State::Pending) {
                    store.end_request(&mut request, State::Expired, &Person::callgate())?;
                }
                return Ok(Consent::Given(Yes::Token(Box::new(token))));
            }
            (request, token) => {
                Lack { request: request.map(Box::new), token_fault: token.and_then(Result::err) }
            }
        };
        let grants = store.grants_for(&self.scope.holder)?;
        let standing = self.scope.is_met_by(&grants, &case.call.caller.session, &self.terms);
        Ok(match standing.filter(|_| refused_at.is_none()) {
            Some(grants) => Consent::Given(Yes::Standing(grants.into_iter().cloned().collect())),
            None => Consent::Lacking(lack),
        })
    }

    /// Whether the request still shows all that is asked, and its yes still counts. A link may have
    /// moved since, or another rule or limit may have come to ask.
    fn fits(&self, Request { details, answered, .. }: &Request) -> bool {
        let was_shown =
            |need: &Need| details.scope.needs.iter().any(|it| it.rule_digest == need.rule_digest);
        details.destinations == self.destinations
            && self.scope.needs.iter().all(was_shown)
            && answered
                .as_ref()
                .map_or(details.terms == self.terms, |yes| self.terms.accept(&yes.by).is_ok())
    }

    fn token(
        &self,
        token: &str,
        case: &Case<'_>,
        refused_at: Option<jiff::Timestamp>,
        store: &Reader<'_>,
    ) -> Result<Result<Grant, &'static str>, StoreError> {
        let Some(grant) = store.grants_for(&token::lookup(token))?.pop() else {
            return Ok(Err("it is unknown, used up, revoked or expired"));
        };
        let call = case.call;
        let allows =
            |bound: &Option<String>, actual: &str| bound.as_ref().is_none_or(|it| it == actual);
        let fits = matches!(&grant.cover, Cover::Token(scope)
            if call.action == callgate_policy::Action::Tool(&scope.tool)
                && allows(&scope.server, call.server)
                && allows(&scope.agent, &call.caller.agent)
                && allows(&scope.args_digest, &key::named(&case.digest)));
        Ok(if !fits {
            Err("it was issued for another call")
        } else if self.terms.accept(&grant.by).is_err() {
            Err("its issuer may not approve this call")
        } else if refused_at >= Some(grant.created) {
            Err("this call was refused after it was issued")
        } else {
            Ok(grant)
        })
    }

    pub fn into_request(
        self,
        case: &Case<'_>,
        ids: &Ids,
        objection: &Objection,
        store: &Reader<'_>,
    ) -> Request {
        let (call, verdict) = (case.call, &case.verdict);
        Request {
            id: ids.decision.replacen('d', "a", 1),
            fingerprint: case.fingerprint.to_hex(),
            state: State::Pending,
            created: store.now(),
            expires: store.after(self.timeout),
            details: Details {
                decision: ids.decision.clone(),
                correlation_id: ids.correlation.clone(),
                session: call.caller.session.clone(),
                tool: case.tool.to_string(),
                target: asking_command(case).or_else(|| verdict.target.clone()),
                cwd: call.cwd.to_owned(),
                effects: effects(case),
                destinations: self.destinations,
                rule: objection.ruling.name.clone(),
                reason: objection.reason.clone(),
                risk: objection.ruling.risk.unwrap_or(verdict.risk).as_str().to_owned(),
                grant: case.settings().map(|settings| settings.grant).unwrap_or_default(),
                terms: self.terms,
                scope: self.scope,
            },
            answered: None,
            round: 0,
            preview: case.policy().map(|policy| policy.inspection().preview(call.arguments)),
        }
    }
}

impl Yes {
    /// Adds what let the call through to its decision's record.
    pub fn cite(&self, record: Record) -> Record {
        let grants = match self {
            Self::Request(request) => {
                return record.with("approval", &request.id).with("approver", request.decided_by());
            }
            Self::Token(token) => std::slice::from_ref(&**token),
            Self::Standing(grants) => grants,
        };
        let ids: Vec<&String> = grants.iter().map(|grant| &grant.id).collect();
        record.with("grants", ids).with("approver", grants.first().map(|grant| &grant.by.name))
    }

    pub fn spend(self, running: &Running, store: &mut Transaction<'_>) -> Result<(), StoreError> {
        match self {
            Self::Request(mut request) => {
                store.consume_request(&mut request, &running.ids.decision)
            }
            Self::Token(token) => {
                store.consume_token(&token, &running.agent, &running.ids.decision)
            }
            Self::Standing(_) => Ok(()),
        }
    }
}

/// The deciding command with its flags, so that a long script cannot hide what it is asked for.
fn asking_command(case: &Case<'_>) -> Option<String> {
    let verdict = &case.verdict;
    let ask = verdict.asks.iter().find(|ask| ask.ruling == verdict.ruling)?;
    let step = &verdict.steps.get(ask.step?)?.step;
    let flags = step.command.as_ref()?.flags.iter().filter(|flag| flag.is_plain).take(MAX_EFFECTS);
    Some(flags.fold(step.target()?, |words, flag| format!("{words} {}", shown(&flag.name))))
}

/// Those of the steps that ask come first, so that harmless ones cannot crowd them out.
fn effects(case: &Case<'_>) -> Vec<(String, String)> {
    let (steps, asks) = (&case.verdict.steps, &case.verdict.asks);
    let asking = asks.iter().filter_map(|ask| steps.get(ask.step?));
    let mut seen = std::collections::HashSet::new();
    let mut effects: Vec<(String, String)> = asking
        .chain(steps)
        .flat_map(|verdict| &verdict.step.effects)
        .filter(|effect| {
            effect.explained && seen.insert((effect.access.as_str(), &effect.target.exact))
        })
        .map(|effect| (effect.access.as_str().to_owned(), shown(&effect.target.exact)))
        .collect();
    let more = effects.len().saturating_sub(MAX_EFFECTS);
    effects.truncate(MAX_EFFECTS);
    effects.extend((more > 0).then(|| ("and".to_owned(), format!("{more} more"))));
    effects
}
