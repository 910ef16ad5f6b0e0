//! Looks at the requests behind held calls.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use callgate_store::{State, Store, StoreError};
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

/// Each tenant's pending requests, as of the last [`Gate::look_again`]. Only a gateway keeps them, so
/// that a thousand held calls cost one query. Nobody waits for the store while holding this.
#[derive(Default)]
pub(crate) struct PendingIds(Mutex<HashMap<String, HashSet<String>>>);

impl PendingIds {
    pub fn add(&self, tenant: &str, request: &str) {
        locked(&self.0).entry(tenant.to_owned()).or_default().insert(request.to_owned());
    }

    pub fn refresh(&self, store: &Store) {
        let tenants: Vec<String> = locked(&self.0).keys().cloned().collect();
        for tenant in tenants {
            match store.read(&tenant).and_then(|store| store.pending_ids()) {
                Ok(ids) if ids.is_empty() => drop(locked(&self.0).remove(&tenant)),
                Ok(ids) => drop(locked(&self.0).insert(tenant, ids.into_iter().collect())),
                Err(_) => return,
            }
        }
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
        let among = |pending: Option<&HashSet<String>>| {
            requests.iter().map(|id| pending.is_some_and(|it| it.contains(*id))).collect()
        };
        Ok(match self.config.station {
            Station::Gateway => among(locked(&self.pending.0).get(tenant)),
            _ => among(Some(&self.store.read(tenant)?.pending_ids()?.into_iter().collect())),
        })
    }
}
