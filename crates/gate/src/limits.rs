//! Checks a call against its limits, reserves its share, and settles that when it has ended.

use callgate_policy::{Amount, Charge, Decision, Per, Unit};
use callgate_store::{Counter, Reader, Receipt, StoreError, Transaction};

use crate::case::Case;
use crate::objection::Objection;
use crate::{Completion, Outcome, Status};

#[derive(Default)]
pub(crate) struct Tally {
    pub objections: Vec<Objection>,
    pub dues: Dues,
    /// For each charge that could be counted: its counter, and how much of that was in use.
    pub used: Vec<Option<(String, Amount)>>,
}

/// What the call takes from each counter, if it runs.
#[derive(Default)]
pub(crate) struct Dues(Vec<(Counter, Unit, Amount)>);

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Reserved {
    counter: Counter,
    unit: Unit,
    receipt: Receipt,
}

/// Where the charge is counted, if it is made in `session`.
pub fn counter_of(charge: &Charge, session: &str) -> Counter {
    Counter {
        session: if charge.ends_with_session { session.to_owned() } else { String::new() },
        name: counter_name(charge),
        window: if let Per::Sliding(window) = charge.per { Some(window) } else { None },
    }
}

impl Tally {
    pub fn take(case: &Case<'_>, store: &Reader<'_>) -> Result<Self, StoreError> {
        let mut tally = Self::default();
        for charge in &case.verdict.charges {
            let counter = counter_of(charge, &case.call.caller.session);
            let amount = match &charge.amount {
                Ok(amount) => *amount,
                Err(cause) => {
                    let reason = format!("What it would use cannot be counted: {cause}.");
                    tally.objections.push(objection(charge, Outcome::BudgetDenied, reason));
                    tally.used.push(None);
                    continue;
                }
            };
            let used = store.used(&counter)?;
            tally.used.push(Some((format!("{:.12}", counter.name), used)));
            if used + amount > charge.max {
                tally.objections.push(exceeded(charge, &counter, used, amount, store)?);
            }
            if tally.dues.0.iter().all(|(due, ..)| *due != counter) {
                tally.dues.0.push((counter, charge.unit, amount));
            }
        }
        Ok(tally)
    }
}

impl Dues {
    pub fn reserve(self, store: &mut Transaction<'_>) -> Result<Vec<Reserved>, StoreError> {
        let reserve = |(counter, unit, amount): (Counter, Unit, Amount)| {
            Ok(Reserved { receipt: store.charge(&counter, amount)?, counter, unit })
        };
        self.0.into_iter().map(reserve).collect()
    }
}

impl Reserved {
    /// A result's size is known only now, so it can take a counter past its limit.
    pub fn settle(
        &self,
        completion: &Completion,
        store: &mut Transaction<'_>,
    ) -> Result<(), StoreError> {
        match self.unit.of_text(completion.bytes) {
            _ if completion.status == Status::Unsent => store.release(&self.counter, self.receipt),
            Amount::ZERO => Ok(()),
            more => store.charge(&self.counter, more).map(drop),
        }
    }
}

/// Not keyed, so that a new key resets no limit.
pub(crate) fn counter_name(charge: &Charge) -> String {
    format!("{:.32}", blake3::hash(charge.counter.as_bytes()).to_hex().as_str())
}

fn exceeded(
    charge: &Charge,
    counter: &Counter,
    used: Amount,
    amount: Amount,
    store: &Reader<'_>,
) -> Result<Objection, StoreError> {
    let Charge { max, per, unit, .. } = *charge;
    let ends = if amount > max { None } else { store.freed_to(counter, max - amount)? };
    let prospect = match (ends, per) {
        _ if amount > max => "It would not fit even if nothing were used.".to_owned(),
        (Some(time), _) => {
            let seconds = time.duration_since(store.now()).as_secs_f64().ceil();
            format!(
                "Enough frees up in {:#}, at {time}.",
                jiff::SignedDuration::from_secs(seconds as i64)
            )
        }
        (None, Per::Run) => "It frees up only in a new run.".to_owned(),
        (None, _) => "It frees up only in a new session.".to_owned(),
    };
    let noun = match unit {
        Unit::Calls => " calls",
        Unit::Tokens => " estimated tokens",
        Unit::Bytes => " bytes",
        Unit::Other => "",
    };
    let outcome = match (charge.ruling.decision, unit, per) {
        (Decision::Ask, ..) => Outcome::ApprovalRequired,
        (_, Unit::Calls, Per::Sliding(_)) => Outcome::RateLimited,
        _ => Outcome::BudgetDenied,
    };
    let reason =
        format!("Used {used} of {max}{noun} {per}, and this call needs {amount}. {prospect}");
    Ok(Objection { ends, ..objection(charge, outcome, reason) })
}

fn objection(charge: &Charge, outcome: Outcome, figures: String) -> Objection {
    let reason =
        charge.ruling.reason.iter().fold(figures, |figures, own| format!("{own} {figures}"));
    Objection {
        outcome,
        ruling: charge.ruling.clone(),
        reason,
        ends: None,
        is_enforced: charge.is_enforced,
        // A yes to one sum of money is none to another.
        is_about_this_call: charge.unit == Unit::Other,
    }
}
