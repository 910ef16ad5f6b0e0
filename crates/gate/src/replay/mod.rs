//! Tries a policy on the calls in the ledger. Nothing is written.

mod allowances;
mod changes;
mod history;
mod labels;
mod learning;
mod recorded;
mod simulation;

use std::sync::Arc;

use callgate_policy::Layer;
use callgate_store::{Change as PinChange, StoreError};

use self::changes::Changes;
pub use self::changes::{Change, ChangeKind, Replayed, Target};
use self::history::{Court, scan};
use self::recorded::Found;
use self::simulation::Simulation;
use crate::{Gate, GateError};

impl Gate {
    /// What would have changed, had `candidate` been the user's layer from the record `first` on.
    /// Each group names up to `examples` decisions.
    pub fn replay(
        &self,
        tenant: &str,
        candidate: Arc<Layer>,
        first: u64,
        examples: usize,
    ) -> Result<Replayed, GateError> {
        let first_kept = match self.store.read(tenant) {
            Err(StoreError::Missing(_)) => None,
            store => store?.first_kept()?,
        };
        let mut simulation = Simulation::new(
            Court::new(self, tenant, candidate)?,
            Changes::with_examples(examples),
            first_kept,
        );
        let unreadable = scan(self, tenant, first, |record| simulation.take(record))?;
        Ok(simulation.changes.finish(unreadable))
    }
}

fn is_about_pins(finding: &Found) -> bool {
    [PinChange::NewTool, PinChange::Tool, PinChange::Instructions]
        .iter()
        .any(|change| change.as_str() == finding.detector)
}
