//! The policy in force, checked against its files before every call.

mod files;
mod published;
mod slot;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use callgate_policy::{Diagnostic, Layer, Policy, Project, Source, Tier};
use callgate_store::{Object, Record, Store, StoreError, Transaction, sha256};

pub use self::published::load_published;
use self::slot::Slot;
pub(crate) use self::slot::Surroundings;
use crate::Config;
use crate::system::{native_path, policy_path};

/// A client can change its roots without end, so only this many are followed.
const MAX_PROJECTS: usize = 256;

pub(crate) struct LivePolicy {
    /// The organisation's layer and the user's.
    slots: [Slot; 2],
    /// By root.
    projects: HashMap<String, Slot>,
    flags: Option<Arc<Layer>>,
    /// What the guard protects besides the policy files that were loaded.
    own_files: Vec<PathBuf>,
    secrets: [PathBuf; 3],
    current: Option<(Project, Arc<Version>)>,
}

/// One state of all the policy files.
pub(crate) struct Version {
    pub policy: Arc<Policy>,
    pub digest: String,
    /// The tenants whose ledgers are known to name this version, with the store's generation then.
    announced: Mutex<HashMap<String, u64>>,
}

impl LivePolicy {
    pub fn new(config: &Config) -> Self {
        let user = Slot::new(
            Tier::User,
            config.policy.clone().unwrap_or_else(|| config.home.policy()),
            config.policy.is_some(),
        );
        let has_flags =
            !(config.allow_tools.is_empty() && config.deny_tools.is_empty()) || config.observes;
        Self {
            slots: [Slot::new(Tier::Organisation, config.organisation_policy.clone(), false), user],
            projects: HashMap::new(),
            flags: has_flags.then(|| {
                Arc::new(Layer::from_flags(
                    &config.allow_tools,
                    &config.deny_tools,
                    config.observes,
                ))
            }),
            own_files: config
                .store
                .file()
                .into_iter()
                .flat_map(Store::files)
                .chain([
                    config.home.policy(),
                    config.home.program(),
                    config.organisation_policy.clone(),
                ])
                .chain(running_program())
                .collect(),
            secrets: [config.home.key(), config.home.webhook_secret(), config.home.tokens()],
            current: None,
        }
    }

    pub fn current(
        &mut self,
        project: &Project,
        around: &mut Surroundings<'_>,
    ) -> Result<Arc<Version>, Diagnostic> {
        if self.current.as_ref().is_none_or(|(known, _)| known != project) {
            self.current = None;
            self.follow(project);
        }
        let mut changed =
            self.slots.iter_mut().fold(false, |changed, slot| slot.refresh(around) | changed);
        for root in &project.roots {
            changed |= self.projects.get_mut(root).is_some_and(|slot| slot.refresh(around));
        }
        if let Some((_, version)) = self.current.as_ref().filter(|_| !changed) {
            return Ok(version.clone());
        }
        self.current = None;
        let version = Arc::new(Version::new(self.assemble(project)?));
        self.current = Some((project.clone(), version.clone()));
        Ok(version)
    }

    fn follow(&mut self, project: &Project) {
        if self.projects.len() > MAX_PROJECTS {
            self.projects.clear();
        }
        for root in &project.roots {
            self.projects.entry(root.clone()).or_insert_with(|| {
                Slot::new(Tier::Project, native_path(root).join(".callgate/policy.toml"), false)
            });
        }
    }

    fn assemble(&self, project: &Project) -> Result<Policy, Diagnostic> {
        let slots = self
            .slots
            .iter()
            .chain(project.roots.iter().filter_map(|root| self.projects.get(root)));
        let mut layers = slots
            .filter_map(|slot| slot.layer.clone().transpose())
            .collect::<Result<Vec<_>, _>>()?;
        let loaded = layers
            .iter()
            .flat_map(|layer| layer.sources())
            .filter_map(|source| source.path.as_ref());
        let unwritable: Vec<String> =
            loaded.chain(&self.own_files).map(|path| policy_path(path)).collect();
        layers.push(Arc::new(Layer::guard(
            &unwritable,
            &self.secrets.each_ref().map(|path| policy_path(path)),
        )?));
        layers.extend(self.flags.clone());
        Ok(Policy::new(layers))
    }
}

impl Version {
    fn new(policy: Policy) -> Self {
        let digests: String =
            sources(&policy).map(|source| sha256(source.text.as_bytes())).collect();
        Self {
            digest: sha256(digests.as_bytes()),
            policy: Arc::new(policy),
            announced: Mutex::default(),
        }
    }

    /// Records this version before the first decision made under it, unless it is no change.
    pub fn announce(
        &self,
        tenant: &str,
        store: &mut Transaction<'_>,
        warn: &dyn Fn(&str),
    ) -> Result<(), StoreError> {
        match self.announced.lock().unwrap_or_else(PoisonError::into_inner).get(tenant) {
            Some(generation) if *generation == store.generation() => return Ok(()),
            Some(_) => warn("the store was deleted or replaced; earlier records may be gone"),
            None => {}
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
    pub fn mark_announced(&self, tenant: &str, generation: u64) {
        let mut announced = self.announced.lock().unwrap_or_else(PoisonError::into_inner);
        if announced.get(tenant) != Some(&generation) {
            announced.insert(tenant.to_owned(), generation);
        }
    }
}

/// Whoever replaces it turns every hook off. A program that only uses the library is not meant.
fn running_program() -> Option<PathBuf> {
    std::env::current_exe().ok().filter(|path| path.file_stem().is_some_and(|it| it == "callgate"))
}

fn sources(policy: &Policy) -> impl Iterator<Item = &Arc<Source>> {
    policy.layers().flat_map(|layer| layer.sources())
}
