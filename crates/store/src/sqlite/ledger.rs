//! Appends to and reads a tenant's chain.

use std::ops::ControlFlow;

use rusqlite::types::ValueRef;
use rusqlite::{OptionalExtension, params};

use super::{Reader, Transaction};
use crate::chain::Head;
use crate::{Entry, Record, StoreError};

const SEQ_BITS: u32 = 40;
const MAX_SEQ: u64 = (1 << SEQ_BITS) - 1;
/// Reading in pages keeps a slow consumer from holding the write-ahead log open.
const PAGE: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

impl Reader<'_> {
    /// The number of the newest record, or 0.
    pub fn last_seq(&self) -> Result<u64, StoreError> {
        Ok(self.head()?.seq)
    }

    /// Visits the records numbered `first` to `last` until `visit` breaks.
    pub fn scan<B>(
        &self,
        mut first: u64,
        mut last: u64,
        order: Order,
        mut visit: impl FnMut(Entry) -> ControlFlow<B>,
    ) -> Result<Option<B>, StoreError> {
        let mut query = self.connection.prepare_cached(match order {
            Order::OldestFirst => "SELECT position, body, hash FROM ledger WHERE position BETWEEN ? AND ? ORDER BY position LIMIT ?",
            Order::NewestFirst => "SELECT position, body, hash FROM ledger WHERE position BETWEEN ? AND ? ORDER BY position DESC LIMIT ?",
        })?;
        loop {
            let rows = query.query_map(
                params![self.position(first), self.position(last), PAGE as i64],
                |row| {
                    Ok(Entry {
                        seq: seq(row.get(0)?),
                        body: text(row.get_ref(1)?),
                        hash: text(row.get_ref(2)?),
                    })
                },
            )?;
            let page: Vec<Entry> = rows.collect::<Result<_, _>>()?;
            let more = page.len() == PAGE;
            for entry in page {
                match order {
                    Order::OldestFirst => first = entry.seq + 1,
                    Order::NewestFirst => last = entry.seq.saturating_sub(1),
                }
                if let ControlFlow::Break(value) = visit(entry) {
                    return Ok(Some(value));
                }
            }
            if !more {
                return Ok(None);
            }
        }
    }

    fn head(&self) -> Result<Head, StoreError> {
        let mut query = self.connection.prepare_cached("SELECT position, hash FROM ledger WHERE position BETWEEN ? AND ? ORDER BY position DESC LIMIT 1")?;
        let head = query.query_row([self.position(1), self.position(MAX_SEQ)], |row| {
            Ok(Head { seq: seq(row.get(0)?), hash: text(row.get_ref(1)?) })
        });
        Ok(head.optional()?.unwrap_or_default())
    }

    fn position(&self, seq: u64) -> i64 {
        self.tenant << SEQ_BITS | seq.min(MAX_SEQ) as i64
    }
}

impl Transaction<'_> {
    /// The number that the next record will get.
    pub fn next_seq(&mut self) -> Result<u64, StoreError> {
        Ok(self.head_mut()?.seq + 1)
    }

    pub fn append(&mut self, record: Record) -> Result<(), StoreError> {
        let (now, start) = (self.now, self.position(0));
        let head = self.head_mut()?;
        let body = head.extend(record, now);
        let head = head.clone();
        let mut insert = self
            .connection
            .prepare_cached("INSERT INTO ledger (position, body, hash) VALUES (?, ?, ?)")?;
        insert.execute(params![start + head.seq as i64, body, head.hash])?;
        Ok(())
    }

    fn head_mut(&mut self) -> Result<&mut Head, StoreError> {
        let head = match self.memo.head.take() {
            Some(head) => head,
            None => self.reader.head()?,
        };
        Ok(self.memo.head.insert(head))
    }
}

fn seq(position: i64) -> u64 {
    position as u64 & MAX_SEQ
}

/// Damaged bytes must reach the verifier as a broken record, not stop the read.
fn text(value: ValueRef<'_>) -> String {
    let bytes = value.as_bytes().unwrap_or_default();
    str::from_utf8(bytes).map(str::to_owned).unwrap_or_default()
}
