//! The counters behind limits.
//!
//! Each row holds what was charged in one millisecond, and the sum of all rows before it. So the
//! use in any window is the difference of two rows, however many calls lie between them.

use std::collections::BTreeMap;
use std::time::Duration;

use callgate_policy::Amount;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Reader, Transaction};
use crate::StoreError;
use crate::sql::{Row, values};

/// When a charge without a window is freed.
pub(super) const NEVER: i64 = i64::MAX;

const MAX_KEPT: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counter {
    /// The session that it ends with, or nothing.
    pub session: String,
    pub name: String,
    /// How long a charge counts. None is for as long as the counter lasts.
    pub window: Option<Duration>,
}

/// A charge that can be given back.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Receipt {
    frees: i64,
    amount: Amount,
}

/// The rows that each call of a limit reads, by session and name.
#[derive(Default)]
pub(super) struct KeptCounters(BTreeMap<(String, String), Ends>);

/// The outer None is for a row that has not been looked up.
#[derive(Default)]
struct Ends {
    /// A time, and the first row that is freed after it.
    first: Option<(i64, Option<Slice>)>,
    last: Option<Option<Slice>>,
}

#[derive(Clone, Copy)]
struct Slice {
    frees: i64,
    before: Amount,
    amount: Amount,
}

impl Reader<'_> {
    pub fn used(&self, counter: &Counter) -> Result<Amount, StoreError> {
        let Some(first) = self.first_slice(counter)? else { return Ok(Amount::ZERO) };
        let last = if first.frees == NEVER { None } else { self.last_slice(counter)? };
        Ok(last.as_ref().unwrap_or(&first).total() - first.before)
    }

    /// The first moment at which no more than `most` is in use. None if the counter has no window.
    pub fn freed_to(
        &self,
        counter: &Counter,
        most: Amount,
    ) -> Result<Option<Timestamp>, StoreError> {
        let Some(last) = self.last_slice(counter)?.filter(|last| last.frees != NEVER) else {
            return Ok(None);
        };
        let (mut early, mut late) = (self.now.as_millisecond(), last.frees);
        for probe in 0.. {
            if early >= late {
                break;
            }
            // Mostly the oldest charge frees enough, which two probes settle.
            let middle = if probe < 2 { early } else { early.midpoint(late) };
            match self.slices(counter, Which::First, middle)?.pop() {
                Some(first) if last.total() - first.before > most => early = first.frees,
                _ => late = middle,
            }
        }
        Ok(Timestamp::from_millisecond(early).ok())
    }

    /// The oldest that still counts.
    fn first_slice(&self, counter: &Counter) -> Result<Option<Slice>, StoreError> {
        let now = self.now.as_millisecond();
        if let Some((since, first)) = self.kept(counter, |ends| ends.first).flatten()
            && since <= now
            && first.is_none_or(|first| now < first.frees)
        {
            return Ok(first);
        }
        let first = self.slices(counter, Which::First, now)?.pop();
        self.kept(counter, |ends| ends.first = Some((now, first)));
        Ok(first)
    }

    fn last_slice(&self, counter: &Counter) -> Result<Option<Slice>, StoreError> {
        if let Some(last) = self.kept(counter, |ends| ends.last).flatten() {
            return Ok(last);
        }
        let last = self.slices(counter, Which::Last, i64::MIN)?.pop();
        self.kept(counter, |ends| ends.last = Some(last));
        Ok(last)
    }

    /// None outside a transaction.
    fn kept<T>(&self, counter: &Counter, visit: impl FnOnce(&mut Ends) -> T) -> Option<T> {
        let KeptCounters(kept) = &mut *self.counters?.borrow_mut();
        if kept.len() > MAX_KEPT {
            kept.clear();
        }
        Some(visit(kept.entry((counter.session.clone(), counter.name.clone())).or_default()))
    }

    fn slices(&self, counter: &Counter, which: Which, time: i64) -> Result<Vec<Slice>, StoreError> {
        let order = match which {
            Which::First => "LIMIT 1",
            Which::Last => "DESC LIMIT 1",
            Which::All => "",
        };
        let query = [
            "SELECT frees, before, amount FROM charges WHERE tenant = ? AND session IS ? AND counter IS ? AND frees > ? ORDER BY frees ",
            order,
        ];
        self.db.query(
            &query.concat(),
            values![self.tenant, counter.session, counter.name, time],
            slice,
        )
    }
}

/// Of the rows that are freed after some time.
enum Which {
    First,
    Last,
    All,
}

impl Transaction<'_> {
    pub fn charge(&mut self, counter: &Counter, amount: Amount) -> Result<Receipt, StoreError> {
        let frees = counter.window.map_or(NEVER, |window| self.after(window).as_millisecond());
        let slice = match self.last_slice(counter)? {
            // A clock that was set back must not put rows out of order.
            Some(last) if last.frees >= frees => Slice { amount: last.amount + amount, ..last },
            last => {
                self.drop_some_freed(counter)?;
                Slice { frees, before: last.map_or(Amount::ZERO, |last| last.total()), amount }
            }
        };
        self.put_slice(counter, &slice)?;
        self.kept(counter, |ends| {
            ends.last = Some(Some(slice));
            ends.first.take_if(|(_, first)| first.is_none());
            if let Some((_, Some(first))) = &mut ends.first
                && first.frees == slice.frees
            {
                *first = slice;
            }
        });
        Ok(Receipt { frees: slice.frees, amount })
    }

    pub fn release(&mut self, counter: &Counter, receipt: Receipt) -> Result<(), StoreError> {
        let slices = self.slices(counter, Which::All, receipt.frees - 1)?;
        if slices.first().is_none_or(|own| own.frees != receipt.frees) {
            return Ok(());
        }
        self.kept(counter, std::mem::take);
        for mut slice in slices {
            let part =
                if slice.frees == receipt.frees { &mut slice.amount } else { &mut slice.before };
            *part = *part - receipt.amount;
            self.put_slice(counter, &slice)?;
        }
        Ok(())
    }

    pub(super) fn forget_counters(&mut self, session: &str) {
        if let Some(kept) = self.counters {
            kept.borrow_mut().0.retain(|(own, _), _| own != session);
        }
    }

    fn put_slice(&mut self, counter: &Counter, slice: &Slice) -> Result<(), StoreError> {
        let (before, amount) = (slice.before.to_string(), slice.amount.to_string());
        self.db.defer(
            "REPLACE INTO charges (tenant, session, counter, frees, before, amount, charged) VALUES (?, ?, ?, ?, ?, ?, ?)",
            values![self.tenant, counter.session, counter.name, slice.frees, before, amount, self.now],
        )
    }

    /// A few at a time, so that no one call pays for a long backlog.
    fn drop_some_freed(&mut self, counter: &Counter) -> Result<(), StoreError> {
        self.db.defer(
            "DELETE FROM charges WHERE tenant = ?1 AND session IS ?2 AND counter IS ?3 AND frees <= (
                SELECT frees FROM charges WHERE tenant = ?1 AND session IS ?2 AND counter IS ?3 AND frees <= ?4 ORDER BY frees LIMIT 1 OFFSET 15)",
            values![self.tenant, counter.session, counter.name, self.now],
        )
    }
}

impl Slice {
    fn total(&self) -> Amount {
        self.before + self.amount
    }
}

fn slice(row: Row<'_>) -> Result<Slice, StoreError> {
    let amount = |column: usize| {
        let text = row.get::<String>(column).unwrap_or_default();
        let amount = text.parse().ok().filter(|_| !text.is_empty());
        amount.ok_or_else(|| StoreError::Damaged("a limit's counter cannot be read".to_owned()))
    };
    Ok(Slice { frees: row.get(0)?, before: amount(1)?, amount: amount(2)? })
}
