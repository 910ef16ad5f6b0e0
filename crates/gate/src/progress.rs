//! Looks at the requests behind held calls.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use callgate_store::{State, StoreError};
use serde::{Deserialize, Serialize};

use crate::gate::locked;
use crate::{Gate, Station};

/// Where the request behind a held call stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Progress {
    Pending,
    /// The call should be admitted again, to run or be refused.
    Answered,
    /// It ended without an answer.
    Lapsed,
}

/// Each tenant's pending requests. A gateway keeps them until [`Gate::look_again`], so that a
/// thousand held calls cost one query.
#[derive(Default)]
pub(crate) struct PendingIds(Mutex<HashMap<String, HashSet<String>>>);

impl PendingIds {
    pub fn add(&self, tenant: &str, request: &str) {
        locked(&self.0).get_mut(tenant).map(|ids| ids.insert(request.to_owned()));
    }

    pub fn forget(&self) {
        locked(&self.0).clear();
    }
}

impl Gate {
    /// If the store cannot be read, they stay pending.
    pub fn progress(&self, tenant: &str, requests: &[&str]) -> Vec<Progress> {
        let look = || -> Result<Vec<Progress>, StoreError> {
            let listed = self.listed_as_pending(tenant, requests)?;
            let progress = |(id, is_listed): (&&str, bool)| {
                if is_listed {
                    return Ok(Progress::Pending);
                }
                let store = self.store.read(tenant)?;
                Ok(match store.request(id)?.map(|it| (it.state, it.expires > store.now())) {
                    Some((State::Pending, true)) => Progress::Pending,
                    Some((State::Approved | State::Denied | State::Consumed, _)) => {
                        Progress::Answered
                    }
                    _ => Progress::Lapsed,
                })
            };
            requests.iter().zip(listed).map(progress).collect()
        };
        look().unwrap_or_else(|_| vec![Progress::Pending; requests.len()])
    }

    fn listed_as_pending(&self, tenant: &str, requests: &[&str]) -> Result<Vec<bool>, StoreError> {
        let mut tenants = locked(&self.pending.0);
        let pending = match tenants.remove(tenant) {
            Some(pending) => pending,
            None => self.store.read(tenant)?.pending_ids()?.into_iter().collect(),
        };
        let listed = requests.iter().map(|id| pending.contains(*id)).collect();
        if self.config.station == Station::Gateway {
            tenants.insert(tenant.to_owned(), pending);
        }
        Ok(listed)
    }
}
