//! The policy in force, checked against its files before every call.

mod candidate;
mod draft;
mod files;
mod published;
mod slot;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use callgate_policy::{Diagnostic, Layer, Policy, Project, Source, Tier};
use callgate_store::{Object, Record, Store, StoreError, Transaction, sha256};

pub use self::candidate::{load_candidate, read_candidate};
pub use self::published::load_published;
pub(crate) use self::published::{Publication, Publications};
use self::slot::Slot;
pub(crate) use self::slot::Surroundings;
use crate::Config;
use crate::system::{native_path, policy_path};

/// A client can change its roots without end, so only this many are followed.
const MAX_PROJECTS: usize = 256;
const MAX_VERSIONS: usize = 1024;

pub(crate) struct LivePolicy {
    organisation: Slot,
    user: Slot,
    /// By root.
    projects: HashMap<String, Slot>,
    flags: Option<Arc<Layer>>,
    /// What the guard protects besides the policy files that were loaded.
    own_files: Vec<PathBuf>,
    secrets: Vec<PathBuf>,
    project: Option<Project>,
    /// For `project`, by the digest of the published policy, if any.
    versions: HashMap<Option<blake3::Hash>, Arc<Version>>,
}

/// One state of all the policy files.
#[derive(Debug)]
pub(crate) struct Version {
    pub policy: Arc<Policy>,
    pub digest: String,
    /// The tenants whose ledgers are known to name this version, with the store's generation then.
    announced: Mutex<HashMap<String, u64>>,
}

/// A layer as the store remembers it.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct LayerFiles {
    pub tier: Tier,
    /// Of its first file.
    pub name: String,
    /// Of its texts, in the order of loading.
    pub digests: Vec<String>,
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
            organisation: Slot::new(Tier::Organisation, config.organisation_policy.clone(), false),
            user,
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
                    config.home.gateway(),
                    config.home.checkpoints(),
                    config.organisation_policy.clone(),
                ])
                .chain(running_program())
                .collect(),
            secrets: [
                config.home.key(),
                config.home.webhook_secret(),
                config.home.gateway_key(),
                config.home.tokens(),
            ]
            .into_iter()
            .chain(config.secret_key.clone())
            .collect(),
            project: None,
            versions: HashMap::new(),
        }
    }

    /// The one that was last asked for.
    pub fn project(&self) -> Project {
        self.project.clone().unwrap_or_default()
    }

    pub fn current(
        &mut self,
        project: &Project,
        publication: Option<&Arc<Publication>>,
        around: &mut Surroundings<'_>,
    ) -> Result<Arc<Version>, Diagnostic> {
        let mut changed = self.project.as_ref() != Some(project);
        if changed {
            self.project = Some(project.clone());
            self.follow(project);
        }
        changed |= self.organisation.refresh(around);
        changed |= self.user.refresh(around);
        for root in &project.roots {
            changed |= self.projects.get_mut(root).is_some_and(|slot| slot.refresh(around));
        }
        if changed || self.versions.len() > MAX_VERSIONS {
            self.versions.clear();
        }
        let digest = publication.map(|it| it.digest);
        if let Some(version) = self.versions.get(&digest) {
            return Ok(version.clone());
        }
        let version = Arc::new(Version::new(self.assemble(project, publication)?));
        self.versions.insert(digest, version.clone());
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

    fn assemble(
        &self,
        project: &Project,
        publication: Option<&Arc<Publication>>,
    ) -> Result<Policy, Diagnostic> {
        let layer = |slot: &Slot| slot.layer.clone().transpose();
        let user = publication.map(|it| it.layer.clone()).or_else(|| layer(&self.user));
        let projects = project.roots.iter().filter_map(|root| layer(self.projects.get(root)?));
        let mut layers = layer(&self.organisation)
            .into_iter()
            .chain(user)
            .chain(projects)
            .collect::<Result<Vec<_>, _>>()?;
        let loaded = layers
            .iter()
            .flat_map(|layer| layer.sources())
            .filter_map(|source| source.path.as_ref().filter(|path| path.is_absolute()));
        let unwritable: Vec<String> =
            loaded.chain(&self.own_files).map(|path| policy_path(path)).collect();
        layers.push(Arc::new(Layer::guard(
            &unwritable,
            &self.secrets.iter().map(|path| policy_path(path)).collect::<Vec<_>>(),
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
            let layers = self.policy.layers().map(|layer| LayerFiles {
                tier: layer.tier(),
                name: layer.sources().first().map(|top| top.name.clone()).unwrap_or_default(),
                digests: layer.sources().iter().map(|it| sha256(it.text.as_bytes())).collect(),
            });
            let layers = serde_json::to_string(&layers.collect::<Vec<_>>())?;
            store.keep_policy_layers(&self.digest, &layers)?;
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
