//! What the index keeps of one block of records.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::sieve::{Bits, Sieve};
use super::terms::{self, NAMES, fold};
use crate::Fields;

/// Every time zone's hours start on a quarter of an hour.
pub const SLOT_SECONDS: i64 = 15 * 60;

#[derive(Clone)]
pub(crate) struct Summary {
    /// Not always those of its first and last records, since clocks go back.
    pub earliest: Timestamp,
    pub latest: Timestamp,
    pub sieve: Sieve,
    /// A [`Tally`] as JSON, which few readers need parsed.
    pub tally: String,
}

/// Decisions, counted.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// By the Unix second at which their quarter of an hour starts.
    pub slots: BTreeMap<i64, Outcomes>,
    pub rules: BTreeMap<String, Outcomes>,
}

pub type Outcomes = BTreeMap<String, u64>;

impl Summary {
    pub fn of(records: &[Fields]) -> Self {
        let (mut sieve, mut tally, mut seen) = (Sieve::empty(), Tally::default(), HashSet::new());
        let (mut earliest, mut latest) = (None::<Timestamp>, None);
        for record in records {
            let time = record.time();
            (earliest, latest) = (earliest.into_iter().chain(time).min(), latest.max(time));
            tally.count(record);
            terms::ids(record).for_each(|id| sieve.add(&Bits::of_term("id", &id)));
            let names = NAMES.iter().filter_map(|key| Some((*key, record.json().text(key)?)));
            for (key, text) in names.chain(terms::texts(record).into_iter().map(|it| ("", it))) {
                if seen.insert((key, text.clone())) {
                    sieve.add(&match key {
                        "" => Bits::of_text([&*fold(&text)]),
                        _ => Bits::of_term(key, &fold(&text)),
                    });
                }
            }
        }
        Self {
            earliest: earliest.unwrap_or_default(),
            latest: latest.unwrap_or_default(),
            tally: serde_json::to_string(&tally).unwrap_or_default(),
            sieve,
        }
    }
}

impl Tally {
    pub(super) fn count(&mut self, record: &Fields) {
        let Some(time) = record.is("type", "decision").then(|| record.time()).flatten() else {
            return;
        };
        let slot = time.as_second() - time.as_second().rem_euclid(SLOT_SECONDS);
        let (rule, outcome) = (record.text("rule").into_owned(), record.text("outcome"));
        for outcomes in [self.slots.entry(slot).or_default(), self.rules.entry(rule).or_default()] {
            *outcomes.entry(outcome.to_string()).or_default() += 1;
        }
    }

    pub(super) fn add(&mut self, other: Self) {
        merge(&mut self.slots, other.slots);
        merge(&mut self.rules, other.rules);
    }
}

fn merge<K: Ord>(sum: &mut BTreeMap<K, Outcomes>, more: BTreeMap<K, Outcomes>) {
    for (key, outcomes) in more {
        let sum = sum.entry(key).or_default();
        for (outcome, count) in outcomes {
            let sum = sum.entry(outcome).or_default();
            *sum = sum.saturating_add(count);
        }
    }
}
