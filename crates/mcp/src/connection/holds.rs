//! Calls that wait for a person.

use std::time::{Duration, Instant};

use callgate_gate::{Admission, Progress, Refusal};
use callgate_json::Document;

use super::calls::Shape;
use super::{Connection, Pending, Setup, Stage};
use crate::Enforcer;
use crate::id::{Id, IdKey};
use crate::message::ClientMessage;

/// How often the store is asked whether someone has answered.
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub(super) struct Held {
    message: Document,
    setup: Setup,
    /// The answer if nobody decides in time.
    refusal: Refusal,
    shape: Shape,
    until: Instant,
}

impl Connection {
    pub(super) fn hold_or_refuse(
        &mut self,
        id: Id,
        refusal: Refusal,
        message: Document,
        shape: Shape,
        now: Instant,
    ) {
        let hold =
            refusal.waiting.as_ref().map(|waiting| waiting.hold).filter(|hold| !hold.is_zero());
        match hold.and_then(|hold| now.checked_add(hold)) {
            Some(until) => self.hold(
                id,
                Held { message, setup: self.setup.clone(), refusal, shape, until },
                now,
            ),
            None => self.answer(None, Some(shape.refusal(&id, &refusal))),
        }
    }

    fn hold(&mut self, id: Id, held: Held, now: Instant) {
        self.next_look.get_or_insert(now + LOOK_EVERY);
        self.held.push(id.key.clone());
        self.pending.insert(
            id.key.clone(),
            Pending { id, batch: None, stage: Stage::Held(Box::new(held)) },
        );
    }

    pub(super) fn look_at_holds(&mut self, now: Instant, gate: &impl Enforcer) {
        if self.next_look.take_if(|next| *next <= now).is_none() {
            return;
        }
        let holds = self.take_holds();
        let requests: Vec<&str> = holds
            .iter()
            .map(|(_, held)| held.refusal.approval.as_deref().unwrap_or_default())
            .collect();
        let progress = gate.progress(&self.setup.caller.tenant, &requests);
        for ((id, mut held), progress) in holds.into_iter().zip(progress) {
            match progress {
                Progress::Pending if now < held.until => self.hold(id, held, now),
                Progress::Pending => self.give_up(&id, &held),
                Progress::Answered => self.judge_again(id, held, now, gate),
                Progress::Lapsed => {
                    held.refusal.waiting = None;
                    self.give_up(&id, &held);
                }
            }
        }
    }

    pub(super) fn release_holds(&mut self) {
        for (id, held) in self.take_holds() {
            self.give_up(&id, &held);
        }
    }

    /// The yes is spent like that of any retry, so policy is evaluated again. If another process
    /// has spent it first, the call waits on for a yes of its own.
    fn judge_again(&mut self, id: Id, held: Held, now: Instant, gate: &impl Enforcer) {
        let judged = match ClientMessage::read(&held.message) {
            Ok(ClientMessage::Call(request)) => self.judge(&request, Some(&held.setup), gate).ok(),
            _ => None,
        };
        match judged.map(|judged| judged.admission) {
            Some(Admission::Allowed(permit)) => {
                self.forward(permit, held.message, Some(id), None, held.shape)
            }
            Some(Admission::Refused(refusal)) if refusal.waiting.is_some() => {
                self.hold(id, Held { refusal, ..held }, now)
            }
            Some(Admission::Refused(refusal)) => self.give_up(&id, &Held { refusal, ..held }),
            None => self.give_up(&id, &held),
        }
    }

    fn give_up(&mut self, id: &Id, held: &Held) {
        self.answer(None, Some(held.shape.refusal(id, &held.refusal)));
    }

    fn take_holds(&mut self) -> Vec<(Id, Held)> {
        let take = |key: IdKey| match self.pending.remove(&key)? {
            Pending { id, stage: Stage::Held(held), .. } => Some((id, *held)),
            _ => None,
        };
        std::mem::take(&mut self.held).into_iter().filter_map(take).collect()
    }
}
