//! When a gate signs its ledger: between calls, and when a person asks.

use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use callgate_store::{
    Checkpoint, Entry, EvidenceError, Inclusion, Person, Signed, StoreError, Verification,
};

use super::{Notary, signer};
use crate::gate::locked;
use crate::notify::{Copy, Destination};
use crate::{Gate, GateError, Station};

/// How many records one signature takes in. Both bound the time that whoever signs is busy.
const PIECE: u64 = 1 << 16;
const HOOK_PIECE: u64 = 1 << 12;
const HOOK_INTERVAL: Duration = Duration::from_secs(60);
/// How many pruned records are deleted in one go.
const ERASURE: u64 = 50_000;

impl Gate {
    pub fn notary<'a>(&'a self, tenant: &'a str) -> Notary<'a> {
        Notary { config: &self.config, store: &self.store, tenant }
    }

    /// Signs every record so far, and waits for the copies to be made.
    pub fn checkpoint(&self, tenant: &str) -> Result<Checkpoint, GateError> {
        let checkpoint = loop {
            let signed = self.sign(tenant, PIECE)?;
            if !signed.is_behind {
                break signed.checkpoint;
            }
        };
        let copy = Copy { tenant: tenant.to_owned(), checkpoint };
        self.destinations(tenant).iter().for_each(|it| it.deliver_once(&copy, &self.config));
        Ok(copy.checkpoint)
    }

    /// Upkeep: signs a piece of what is new, and has it copied in the background. Says whether more is left.
    pub fn sign_news(&self, tenant: &str) -> bool {
        let Some(signed) = self.sign_if_new(tenant, PIECE) else { return false };
        let copy = Copy { tenant: tenant.to_owned(), checkpoint: signed.checkpoint };
        let destinations = self.destinations(tenant);
        locked(&self.notifier).copy(&copy, destinations, &self.config);
        signed.is_behind
    }

    /// Upkeep for a process that its client waits for: once a minute, or at a session's end. It makes no
    /// copies, and says whether any are wanted.
    pub fn sign_in_passing(&self, tenant: &str, is_end: bool) -> bool {
        let kept = self.notary(tenant).kept();
        let is_due = is_end || !kept.was_attempted_within(HOOK_INTERVAL);
        if !is_due || kept.note_attempt(SystemTime::now()).is_err() {
            return false;
        }
        // Where only hooks run, nothing else does this.
        let _ = self.store.sweep(tenant).and_then(|()| self.store.clear_away(tenant));
        let Some(signed) = self.sign_if_new(tenant, HOOK_PIECE) else { return false };
        if signed.is_behind {
            let _ = kept.note_attempt(SystemTime::UNIX_EPOCH);
        }
        !self.destinations(tenant).is_empty()
    }

    pub fn prove(&self, tenant: &str, entry: Entry) -> Result<Inclusion, GateError> {
        Ok(self.store.prove(tenant, entry, self.checkpoint(tenant)?)?)
    }

    /// Deletes the records up to `through`, whose `hash` shows that the caller has read them. Says
    /// whether it must be called again to delete more.
    pub fn prune(
        &self,
        tenant: &str,
        (through, hash): (u64, &str),
        by: &Person,
    ) -> Result<bool, GateError> {
        let pruned_to = self.store.read(tenant)?.standing()?.pruned_to;
        if through > pruned_to {
            self.checkpoint(tenant)?;
            self.store.prune(tenant, &signer(&self.key()?, tenant), (through, hash), by)?;
            self.checkpoint(tenant)?;
        }
        Ok(self.store.erase_pruned(tenant, ERASURE)?)
    }

    /// Accepts the ledger as it is now, whatever was signed before.
    pub fn restart_checkpoints(&self, tenant: &str, by: &Person) -> Result<Checkpoint, GateError> {
        let (kept, stored) = (self.notary(tenant).kept(), self.store.read(tenant)?.standing()?);
        let stored = stored.checkpoint.and_then(|text| Checkpoint::parse(&text).ok());
        let abandoned = kept.size().max(stored.map_or(0, |it| it.size));
        self.store.restart(tenant, &signer(&self.key()?, tenant), abandoned, by)?;
        kept.forget().map_err(|source| GateError::Kept { path: kept.path.clone(), source })?;
        self.checkpoint(tenant)
    }

    /// None if nothing new was signed.
    fn sign_if_new(&self, tenant: &str, most: u64) -> Option<Signed> {
        if self.config.is_dry_run || self.config.station == Station::Outpost {
            return None;
        }
        let known = self.notary(tenant).known().ok().flatten();
        let standing = self.store.read(tenant).and_then(|it| it.standing()).ok()?;
        let stored = standing.checkpoint.as_deref().and_then(|text| Checkpoint::parse(text).ok());
        let is_signed = stored.map_or(0, |it| it.size) == standing.last;
        if is_signed && known == standing.checkpoint && standing.alarm.is_none() {
            return None;
        }
        match self.sign(tenant, most) {
            Ok(signed) => return Some(signed).filter(|it| it.is_new),
            // Trouble with the store or the key also refuses calls, which tell of it.
            Err(GateError::Store(_) | GateError::Key { .. } | GateError::OtherKey(_)) => {}
            Err(GateError::Evidence(_)) if standing.alarm.is_some() => {}
            Err(error) => self.warn(&error.to_string()),
        }
        None
    }

    fn sign(&self, tenant: &str, most: u64) -> Result<Signed, GateError> {
        let (notary, signer) = (self.notary(tenant), signer(&self.key()?, tenant));
        let signed = self.store.sign(tenant, &signer, notary.known()?.as_deref(), most);
        let _ = match &signed {
            Ok(_) => self.raise_alarm(tenant, None),
            Err(EvidenceError::Broken(it)) => self.raise_alarm(tenant, Some(it.clone().into())),
            Err(_) => Ok(()),
        };
        let (signed, kept) = (signed?, notary.kept());
        if let Err(source) = kept.advance(&signed.checkpoint)
            && !self.has_failed_to_keep.swap(true, Ordering::Relaxed)
        {
            self.warn(&GateError::Kept { path: kept.path, source }.to_string());
        }
        Ok(signed)
    }

    /// An alarm keeps the time at which it was first raised.
    fn raise_alarm(&self, tenant: &str, verdict: Option<Verification>) -> Result<(), StoreError> {
        let raised = self.store.read(tenant)?.standing()?.alarm;
        if raised.map(|it| it.verdict.fault) == verdict.as_ref().map(|it| it.fault.clone()) {
            return Ok(());
        }
        self.store.write(tenant, |store| store.set_alarm(verdict))
    }

    fn destinations(&self, tenant: &str) -> Vec<Destination> {
        let Ok(policy) = self.policy(tenant, &self.last_project()) else { return Vec::new() };
        let folders = policy.settings().checkpoint_folders.iter().cloned().map(Destination::Folder);
        let webhooks = policy.settings().checkpoint_webhooks.iter().cloned();
        folders.chain(webhooks.map(Destination::Webhook)).collect()
    }
}
