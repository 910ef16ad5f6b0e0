//! Ends whatever has run out of time, on the record, and deletes what is left of it.

use crate::rows::leftovers::{Leftover, MOST};
use crate::{Person, Store, StoreError, Transaction};

impl Store {
    /// Takes the write lock only if something is due. Nothing relies on this for safety: what is
    /// overdue has no effect, whether or not it has been swept.
    pub fn sweep(&self, tenant: &str) -> Result<(), StoreError> {
        let reader = self.read(tenant)?;
        let is_tidy = reader.overdue_requests()?.is_empty()
            && reader.overdue_grants()?.is_empty()
            && reader.lapsed_sessions()?.is_empty()
            && !reader.has_overdue_arguments()?;
        drop(reader);
        if is_tidy { Ok(()) } else { self.write(tenant, |store| store.sweep()) }
    }

    /// Deletes a batch of the rows that no longer have any effect, and says whether there may be more.
    pub fn clear_away(&self, tenant: &str) -> Result<bool, StoreError> {
        let mut has_more = false;
        for kind in Leftover::ALL {
            let count = self.read(tenant)?.leftovers(kind)?;
            if count > 0 {
                self.write(tenant, |store| store.delete_leftovers(kind))?;
            }
            has_more |= count == MOST;
        }
        Ok(has_more)
    }
}

impl Transaction<'_> {
    pub fn sweep(&mut self) -> Result<(), StoreError> {
        self.expire_requests()?;
        self.erase_overdue_arguments()?;
        for grant in self.overdue_grants()? {
            self.end_grant(&grant, "expired", &Person::callgate())?;
        }
        self.end_lapsed_sessions()
    }
}
