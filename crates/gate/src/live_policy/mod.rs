//! The policy in force, checked against its files before every call.

mod files;
mod slot;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use callgate_policy::{Diagnostic, Layer, Policy, Source, Tier};
use callgate_store::{Object, Record, StoreError, Transaction, sha256};

pub use self::files::PolicyFiles;
use self::slot::Slot;
pub(crate) use self::slot::Surroundings;
use crate::Config;

pub(crate) struct LivePolicy {
    slots: Vec<Slot>,
    flags: Option<Arc<Layer>>,
    current: Option<Arc<Version>>,
}

/// One state of all the policy files.
pub(crate) struct Version {
    pub policy: Policy,
    pub digest: String,
    /// The tenants whose ledgers are known to name this version.
    announced: Mutex<HashSet<String>>,
}

impl LivePolicy {
    pub fn new(config: &Config) -> Self {
        let user = Slot::new(
            Tier::User,
            config.policy.clone().unwrap_or_else(|| config.home.policy()),
            config.policy.is_some(),
        );
        let has_flags = !(config.allow_tools.is_empty() && config.deny_tools.is_empty());
        let flags =
            has_flags.then(|| Arc::new(Layer::from_flags(&config.allow_tools, &config.deny_tools)));
        Self { slots: vec![user], flags, current: None }
    }

    pub fn current(&mut self, around: &mut Surroundings<'_>) -> Result<Arc<Version>, Diagnostic> {
        for slot in &mut self.slots {
            if slot.refresh(around) {
                self.current = None;
            }
        }
        if let Some(version) = &self.current {
            return Ok(version.clone());
        }
        let layers = self.slots.iter().filter_map(|slot| slot.layer.clone().transpose());
        let layers = layers.chain(self.flags.clone().map(Ok)).collect::<Result<_, _>>()?;
        Ok(self.current.insert(Arc::new(Version::new(Policy::new(layers)))).clone())
    }
}

impl Version {
    fn new(policy: Policy) -> Self {
        let digests: String =
            sources(&policy).map(|source| sha256(source.text.as_bytes())).collect();
        Self { digest: sha256(digests.as_bytes()), policy, announced: Mutex::default() }
    }

    /// Records this version before the first decision made under it, unless it is no change.
    pub fn announce(&self, tenant: &str, store: &mut Transaction<'_>) -> Result<(), StoreError> {
        if self.announced.lock().unwrap_or_else(PoisonError::into_inner).contains(tenant) {
            return Ok(());
        }
        let tops =
            self.policy.layers().filter_map(|layer| Some((layer.tier(), layer.sources().first()?)));
        let scope: Vec<&str> = tops
            .map(
                |(tier, top)| {
                    if tier == Tier::Flags { top.text.as_str() } else { top.name.as_str() }
                },
            )
            .collect();
        if store.announce_policy(&scope.join("\n"), &self.digest)? {
            let file = |source: &Arc<Source>| {
                Ok(Object::default()
                    .with("name", &source.name)
                    .with("digest", store.keep_policy_text(&source.text)?))
            };
            let files = sources(&self.policy).map(file).collect::<Result<Vec<_>, StoreError>>()?;
            store
                .append(Record::new("policy").with("policy", &self.digest).with("files", files))?;
        }
        Ok(())
    }

    /// To be called once the transaction that ran [`Self::announce`] has committed.
    pub fn mark_announced(&self, tenant: &str) {
        let mut announced = self.announced.lock().unwrap_or_else(PoisonError::into_inner);
        if !announced.contains(tenant) {
            announced.insert(tenant.to_owned());
        }
    }
}

fn sources(policy: &Policy) -> impl Iterator<Item = &Arc<Source>> {
    policy.layers().flat_map(|layer| layer.sources())
}
