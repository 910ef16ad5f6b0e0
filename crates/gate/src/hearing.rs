//! The ways in which `decide` can end. Each writes the decision's record and makes the answer.

use callgate_policy::{Action, Amount, Decision, Detection, Link, Ruling};
use callgate_store::{
    Change, Label, Object, Record, Request, State, StoreError, Transaction, sha256,
};
use jiff::Timestamp;

use crate::admission::Ids;
use crate::case::Case;
use crate::consent::{Lack, Question, Yes};
use crate::objection::Objection;
use crate::step_records::listed;
use crate::{Outcome, Refusal, Running, Safe, key, replay_facts, screen};

/// What the transaction made of a case. It holds only once that has committed.
pub(crate) enum Decided {
    Allowed(Running),
    /// With the text of the client's prompt.
    LeftToClient(Running, String),
    /// Nothing: another hook has had this very call decided.
    Repeated,
    /// With the request, if this call opened it.
    Refused(Refusal, Option<Box<Request>>),
    /// Nothing: the call was judged with other labels than these, which its session holds.
    Stale(Vec<String>),
}

pub(crate) struct Hearing<'a> {
    case: &'a Case<'a>,
    asking: Vec<Objection>,
    /// What observe mode set aside.
    observed: Option<Objection>,
    labels: Vec<Label>,
    /// What has changed about the tool since it was pinned.
    change: Option<Change>,
    /// See [`Tally::used`](crate::limits::Tally::used).
    used: Vec<Option<(String, Amount)>>,
}

impl<'a> Hearing<'a> {
    pub fn new(case: &'a Case<'a>, labels: Vec<Label>) -> Self {
        Self { case, asking: Vec::new(), observed: None, labels, change: None, used: Vec::new() }
    }

    pub fn note_use(&mut self, used: Vec<Option<(String, Amount)>>) {
        self.used = used;
    }

    pub fn note_change(
        &mut self,
        (change, objection): (Change, Option<Objection>),
    ) -> Option<Objection> {
        self.change = Some(change);
        objection
    }

    /// Returns the denial that lasts longest, so that the agent is not told to retry too soon.
    pub fn weigh(&mut self, objections: impl IntoIterator<Item = Objection>) -> Option<Objection> {
        let mut denial: Option<Objection> = None;
        let lasts = |objection: &Objection| objection.ends.unwrap_or(Timestamp::MAX);
        for objection in objections {
            if !objection.is_enforced {
                self.observed = self.observed.take().filter(|it| !it.asks()).or(Some(objection));
            } else if objection.asks() {
                self.asking.push(objection);
            } else if denial.as_ref().is_none_or(|longest| lasts(longest) < lasts(&objection)) {
                denial = Some(objection);
            }
        }
        denial
    }

    pub fn others_that_ask(&self) -> &[Objection] {
        &self.asking
    }

    pub fn refuse(
        self,
        objection: Objection,
        store: &mut Transaction<'_>,
    ) -> Result<Decided, StoreError> {
        let (ids, objection) = (self.case.ids(store.next_seq()?), self.explained(objection));
        self.commit(
            self.record(&ids, objection.outcome, &objection.ruling, &objection.reason),
            &ids,
            store,
        )?;
        Ok(Decided::Refused(Refusal::new(ids, objection), None))
    }

    /// Joins or opens a request. After a no, the call is refused.
    pub fn put_to_a_person(
        self,
        question: Question,
        lack: Lack,
        store: &mut Transaction<'_>,
    ) -> Result<Decided, StoreError> {
        if lack.request.is_none() && store.is_queue_full(&self.case.call.caller.session)? {
            let reason = "Too many calls of this session already wait for a person.".to_owned();
            let instead = "Stop, and ask the user to answer those.";
            return self.refuse(Objection::denial("queue full", reason, instead), store);
        }
        let ids = self.case.ids(store.next_seq()?);
        let mut objection = self.explained_question();
        let is_new = lack.request.is_none();
        let request = lack
            .request
            .unwrap_or_else(|| Box::new(question.into_request(self.case, &ids, &objection, store)));
        if request.state == State::Denied {
            objection.outcome = Outcome::Denied;
        }
        if let Some(fault) = lack.token_fault {
            objection.reason =
                format!("{} The approval token does not count: {fault}.", objection.reason)
                    .trim_start()
                    .to_owned();
        }
        let record = self.record(&ids, objection.outcome, &objection.ruling, &objection.reason);
        let record = record.with("approval", &request.id).maybe("approver", request.decided_by());
        self.commit(record, &ids, store)?;
        if is_new {
            store.open_request(&request)?;
        }
        let wait = self.case.settings().map(|settings| settings.wait);
        let refusal =
            Refusal::new(ids, objection).awaiting(&request, wait, store.is_inbox_watched()?);
        Ok(Decided::Refused(refusal, is_new.then_some(request)))
    }

    pub fn allow(
        self,
        yes: Option<&Yes>,
        store: &mut Transaction<'_>,
    ) -> Result<Running, StoreError> {
        let case = self.case;
        let ids = case.ids(store.next_seq()?);
        let question = self.question();
        let (ruling, reason) = question
            .as_ref()
            .map_or((&case.verdict.ruling, &case.verdict.reason), |it| (&it.ruling, &it.reason));
        let record = self.record(&ids, Outcome::Allowed, ruling, reason);
        self.commit(yes.into_iter().fold(record, |record, yes| yes.cite(record)), &ids, store)?;
        Ok(Running { has_spent_yes: yes.is_some(), ..Running::of(case, ids) })
    }

    /// The client will run the call if its user says yes. Returns the text to ask them with.
    pub fn leave_to_client(
        self,
        store: &mut Transaction<'_>,
    ) -> Result<(Running, String), StoreError> {
        let ids = self.case.ids(store.next_seq()?);
        let Objection { ruling, reason, .. } = self.explained_question();
        let record = self.record(&ids, Outcome::ApprovalRequired, &ruling, &reason);
        self.commit(record.with("in_client", true), &ids, store)?;
        let prompt =
            Safe(format!("Callgate asks (rule \"{}\"). {reason}", ruling.name)).to_string();
        Ok((Running::of(self.case, ids), prompt))
    }

    pub fn continue_with(
        self,
        earlier: &Running,
        store: &mut Transaction<'_>,
    ) -> Result<Decided, StoreError> {
        let running = earlier.next_round();
        store.append(running.record("round").with("round", running.rounds))?;
        Ok(Decided::Allowed(running))
    }

    /// What the person is asked about: the deciding rule, and whatever else asks.
    fn question(&self) -> Option<Objection> {
        let verdict = &self.case.verdict;
        let by_rule = (verdict.decision == Decision::Ask).then(|| Objection::of(verdict));
        by_rule.into_iter().chain(self.asking.iter().cloned()).reduce(|first, limit| {
            let reason =
                format!("{} Also, \"{}\": {}", first.reason, limit.ruling.name, limit.reason);
            Objection { reason: reason.trim_start().to_owned(), ..first }
        })
    }

    fn explained_question(&self) -> Objection {
        self.explained(self.question().unwrap_or_else(|| Objection::of(&self.case.verdict)))
    }

    fn labels_behind<'r>(&'r self, ruling: &'r Ruling) -> impl Iterator<Item = &'r Label> {
        self.labels.iter().filter(|label| ruling.after.contains(&label.name))
    }

    /// Adds where the session got the labels that the rule waits for.
    fn explained(&self, mut objection: Objection) -> Objection {
        for label in self.labels_behind(&objection.ruling) {
            objection.reason +=
                &format!(" The session has \"{}\" from {}.", label.name, label.origin());
        }
        Objection { reason: objection.reason.trim_start().to_owned(), ..objection }
    }

    fn commit(
        &self,
        record: Record,
        ids: &Ids,
        store: &mut Transaction<'_>,
    ) -> Result<(), StoreError> {
        store.append(replay_facts::add(record, self.case))?;
        self.case.keep_arguments(&ids.decision, store)
    }

    fn record(&self, ids: &Ids, outcome: Outcome, ruling: &Ruling, reason: &str) -> Record {
        let (case, verdict) = (self.case, &self.case.verdict);
        let (call, caller) = (case.call, case.call.caller);
        let conditions = verdict.conditions.iter().map(|condition| {
            let result = condition
                .result
                .as_ref()
                .map_or("error", |&holds| if holds { "true" } else { "false" });
            Object::default()
                .with("when", sha256(condition.source.as_bytes()))
                .with("result", result)
        });
        let amounts = verdict.charges.iter().enumerate().map(|(at, charge)| {
            let used = self.used.get(at).and_then(Option::as_ref);
            let amount = charge.amount.as_ref().ok().map(ToString::to_string);
            Object::default()
                .with("amount", amount)
                .maybe("counter", used.map(|(counter, _)| counter))
                .with("limit", &charge.ruling.name)
                .maybe("used", used.map(|(_, used)| used.to_string()))
        });
        let by_rule = verdict.observed.as_ref().map(|(decision, ruling)| (*decision, ruling));
        let by_state = self.observed.as_ref().map(|it| (it.ruling.decision, &it.ruling));
        let observed = by_state.into_iter().chain(by_rule).max_by_key(|(decision, _)| *decision);
        let observed = observed.map(|(decision, ruling)| {
            Object::default().with("decision", decision.as_str()).with("rule", &ruling.name)
        });
        let telling = verdict.observed.as_ref().map_or(ruling, |(_, ruling)| ruling);
        let after = self.labels_behind(telling).map(|it| {
            Object::default()
                .with("decision", &it.decision)
                .with("label", &it.name)
                .with("server", &it.server)
                .with("tool", &it.tool)
        });
        let change = self.change.map(|it| Detection {
            detector: it.as_str().to_owned(),
            action: "recorded",
            count: 1,
        });
        let detections: Vec<Detection> = verdict.detections.iter().cloned().chain(change).collect();
        Record::new("decision")
            .maybe("after", listed(after))
            .with("agent", &caller.agent)
            .maybe("amounts", listed(amounts))
            .with("args_digest", key::named(&case.digest))
            .with("args_size", call.arguments.raw().len() as u64)
            .maybe("chain", case.chain.first().map(|_| Link::agents(&case.chain)))
            .with("class", verdict.class.as_str())
            .maybe("conditions", listed(conditions))
            .with("correlation_id", &ids.correlation)
            .maybe("delegation", case.chain.last().map(|link| &link.id))
            .maybe("findings", listed(screen::findings(&detections)))
            .with("id", &ids.decision)
            .with(
                "method",
                if matches!(call.action, Action::Method(_)) {
                    &case.tool
                } else {
                    call.action.method()
                },
            )
            .maybe("observed", observed)
            .with("outcome", outcome.as_str())
            .with("policy", case.version.as_ref().map(|version| &version.digest))
            .with("project", call.project.roots.first())
            .with("reason", reason)
            .maybe("reported", call.abroad.map(|_| true))
            .with("risk", verdict.risk.as_str())
            .with("role", &caller.role)
            .with("rule", &ruling.name)
            .maybe("run", caller.run.as_ref())
            .with("server", call.server)
            .with("session", &caller.session)
            .maybe("source", ruling.source.as_ref())
            .with("target", &verdict.target)
            .with("tenant", &caller.tenant)
            .with("tool", &*case.tool)
    }
}
