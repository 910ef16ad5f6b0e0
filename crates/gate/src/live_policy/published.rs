//! The policy that a tenant's administrator has published, which takes the place of the user's layer.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use callgate_policy::{Diagnostic, Layer, MAX_POLICY_BYTES, Sources, Tier};
use callgate_store::{Store, StoreError};

use crate::gate::locked;
use crate::{Config, Station};

const NAME: &str = "published";
/// At an outpost, whatever the user's layer would say is the gateway's to say.
const SILENT: &str = "default = 'allow'\nopaque = 'allow'\ninspect = { secrets_out = 'off' }";

pub(crate) struct Publication {
    pub number: u64,
    pub digest: blake3::Hash,
    pub layer: Result<Arc<Layer>, Diagnostic>,
}

/// What is known here may be out of date. Each decision's transaction checks that it is not.
pub(crate) struct Publications {
    pub are_followed: bool,
    fixed: Option<Arc<Publication>>,
    tenants: Mutex<HashMap<String, Known>>,
}

#[derive(Clone, Default)]
struct Known {
    publication: Option<Arc<Publication>>,
    is_sure: bool,
}

struct OneText<'a>(Option<&'a str>);

/// Checks all that a file's first load would.
pub fn load_published(text: &str) -> Result<Layer, Diagnostic> {
    let layer = Layer::load(Tier::User, Path::new(NAME), &mut OneText(Some(text)))?;
    layer.check_conditions().map(|()| layer)
}

impl Publication {
    fn new(number: u64, text: &str) -> Arc<Self> {
        let (digest, layer) = (blake3::hash(text.as_bytes()), load_published(text).map(Arc::new));
        Arc::new(Self { number, digest, layer })
    }
}

impl Publications {
    pub fn new(config: &Config) -> Self {
        let is_shared = config.station == Station::Gateway || config.store.file().is_none();
        // A file that is named for a dry run is the one to be tried.
        let is_trial = config.is_dry_run && config.policy.is_some();
        let fixed = (config.station == Station::Outpost).then(|| Publication::new(0, SILENT));
        Self { are_followed: is_shared && !is_trial, fixed, tenants: Mutex::default() }
    }

    pub fn of(&self, tenant: &str, store: &Store) -> Option<Arc<Publication>> {
        if !self.are_followed {
            return self.fixed.clone();
        }
        let known = locked(&self.tenants).get(tenant).cloned().unwrap_or_default();
        if known.is_sure {
            return known.publication;
        }
        let Ok(publication) = newest(tenant, store, known.publication.as_ref()) else {
            return known.publication;
        };
        let known = Known { publication: publication.clone(), is_sure: true };
        locked(&self.tenants).insert(tenant.to_owned(), known);
        publication
    }

    pub fn doubt(&self) {
        locked(&self.tenants).values_mut().for_each(|known| known.is_sure = false);
    }
}

fn newest(
    tenant: &str,
    store: &Store,
    known: Option<&Arc<Publication>>,
) -> Result<Option<Arc<Publication>>, StoreError> {
    let newest = store.read(tenant)?.published_policy(None)?;
    Ok(newest.map(|(published, text)| {
        let same = known.filter(|it| {
            it.number == published.number && it.digest == blake3::hash(text.as_bytes())
        });
        same.cloned().unwrap_or_else(|| Publication::new(published.number, &text))
    }))
}

impl Sources for OneText<'_> {
    fn read(&mut self, _: &Path) -> Result<String, String> {
        match self.0.take() {
            Some(text) if text.len() as u64 <= MAX_POLICY_BYTES => Ok(text.to_owned()),
            Some(text) => {
                Err(format!("it has {} bytes, and the limit for a policy is 4 MiB", text.len()))
            }
            None => Err("a published policy can include only built-in packs".to_owned()),
        }
    }

    fn home(&self) -> Option<&Path> {
        None
    }
}
