//! How far a tenant's ledger is signed, pruned and verified.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tlog_tiles::{stored_hash_count, stored_hash_index};

use super::{Reader, Transaction};
use crate::evidence::tree::Node;
use crate::sql::values;
use crate::{Checkpoint, StoreError, Verification};

/// None of it is trusted: the checkpoint is checked when it is used, and a prune by its record.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    /// The `seq` of the newest record. It is read last, so the checkpoint is never ahead of it.
    pub last: u64,
    pub checkpoint: Option<String>,
    pub signed: Option<Timestamp>,
    pub pruned_to: u64,
    /// Of the last time that all of it was read.
    pub verified: Option<Finding>,
    /// Why signing has stopped.
    pub alarm: Option<Finding>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub time: Timestamp,
    pub verdict: Verification,
}

impl Standing {
    pub(crate) fn has_tree_of(&self, other: &Self) -> bool {
        self.checkpoint == other.checkpoint && self.pruned_to == other.pruned_to
    }
}

impl Reader<'_> {
    pub fn standing(&self) -> Result<Standing, StoreError> {
        let finding = |text: Option<String>| serde_json::from_str(&text?).ok();
        let mut found = self.db.query(
            "SELECT checkpoint, signed, pruned_to, verified, alarm FROM evidence WHERE tenant = ?",
            values![self.tenant],
            |row| {
                let checkpoint: Option<String> = row.get(0)?;
                Ok(Standing {
                    last: 0,
                    signed: Some(row.get(1)?).filter(|_| checkpoint.is_some()),
                    checkpoint,
                    pruned_to: row.get(2)?,
                    verified: finding(row.get(3)?),
                    alarm: finding(row.get(4)?),
                })
            },
        )?;
        Ok(Standing { last: self.last_seq()?, ..found.pop().unwrap_or_default() })
    }
}

impl Transaction<'_> {
    pub fn keep_verdict(&mut self, verdict: Verification) -> Result<(), StoreError> {
        let finding = serde_json::to_string(&Finding { time: self.now, verdict })?;
        self.open_evidence()?;
        self.db.defer(
            "UPDATE evidence SET verified = ? WHERE tenant = ?",
            values![finding, self.tenant],
        )
    }

    pub fn set_alarm(&mut self, verdict: Option<Verification>) -> Result<(), StoreError> {
        let finding = verdict.map(|verdict| Finding { time: self.now, verdict });
        let finding = finding.as_ref().map(serde_json::to_string).transpose()?;
        self.open_evidence()?;
        self.db
            .defer("UPDATE evidence SET alarm = ? WHERE tenant = ?", values![finding, self.tenant])
    }

    /// `nodes` replace every stored subtree that reaches beyond the first `start` records.
    pub(crate) fn keep_tree(
        &mut self,
        start: u64,
        nodes: &[Node],
        checkpoint: Option<&Checkpoint>,
    ) -> Result<(), StoreError> {
        self.db.defer(
            "DELETE FROM subtrees WHERE tenant = ? AND number >= ?",
            values![self.tenant, stored_hash_count(start)],
        )?;
        self.keep_subtrees(nodes)?;
        self.db.defer(
            "UPDATE evidence SET checkpoint = ?, signed = ? WHERE tenant = ?",
            values![checkpoint.map(|it| &it.text), self.now, self.tenant],
        )
    }

    pub(crate) fn keep_pruned(&mut self, through: u64, nodes: &[Node]) -> Result<(), StoreError> {
        self.keep_subtrees(nodes)?;
        self.db.defer(
            "UPDATE evidence SET pruned_to = ? WHERE tenant = ?",
            values![through, self.tenant],
        )
    }

    fn keep_subtrees(&mut self, nodes: &[Node]) -> Result<(), StoreError> {
        self.open_evidence()?;
        nodes.iter().try_for_each(|Node { level, index, hash }| {
            self.db.defer(
                "INSERT INTO subtrees (tenant, number, hash) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
                values![self.tenant, stored_hash_index(*level, *index), hash.to_string()],
            )
        })
    }

    fn open_evidence(&mut self) -> Result<(), StoreError> {
        let insert = "INSERT INTO evidence (tenant) VALUES (?) ON CONFLICT DO NOTHING";
        self.db.defer(insert, values![self.tenant])
    }
}
