//! The ledger as one sequence, read a page at a time.

use std::vec;

use callgate_api::ledger::{MAX_PAGE, ReadLedger};
use callgate_store::Entry;

use crate::desk::Desk;
use crate::failure::Failure;

/// Leaves out what is written after the first page was read, so that it ends.
pub struct Records<'a> {
    desk: &'a Desk<'a>,
    page: vec::IntoIter<Entry>,
    next: Option<ReadLedger>,
}

impl<'a> Records<'a> {
    pub fn after(desk: &'a Desk<'a>, seq: u64) -> Self {
        Self::new(desk, ReadLedger { after: Some(seq), ..ReadLedger::default() })
    }

    pub fn newest_first(desk: &'a Desk<'a>) -> Self {
        Self::new(desk, ReadLedger { newest_first: true, ..ReadLedger::default() })
    }

    fn new(desk: &'a Desk<'a>, range: ReadLedger) -> Self {
        let next = Some(ReadLedger { limit: Some(MAX_PAGE), ..range });
        Self { desk, page: vec::IntoIter::default(), next }
    }

    fn turn_page(&mut self, range: ReadLedger) -> Result<(), Failure> {
        let page = self.desk.perform(range)?;
        let before = range.before.or(Some(page.last.saturating_add(1)));
        self.next = page.entries.last().filter(|_| page.more).map(|end| match range.newest_first {
            true => ReadLedger { before: Some(end.seq), ..range },
            false => ReadLedger { after: Some(end.seq), before, ..range },
        });
        self.page = page.entries.into_iter();
        Ok(())
    }
}

impl Iterator for Records<'_> {
    type Item = Result<Entry, Failure>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.page.len() == 0 {
            let range = self.next.take()?;
            if let Err(failure) = self.turn_page(range) {
                return Some(Err(failure));
            }
        }
        self.page.next().map(Ok)
    }
}
