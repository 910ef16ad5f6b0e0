//! The gate's state, and the questions that a door may ask without admitting anything.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use callgate_policy::{
    Call, Caller, DEFAULT_TENANT, Diagnostic, Durability, Link, Policy, Project, Verdict,
};
use callgate_store::{Clock, Location, Record, State, Store, StoreError};
use jiff::Timestamp;

use crate::catalog::Catalog;
use crate::complete::Unwritten;
use crate::key::Key;
use crate::live_policy::{LivePolicy, Surroundings, Version};
use crate::notify::Notifier;
use crate::pins::Unsaved;
use crate::{DelegationFault, Fingerprint, Home, System, delegation};

#[derive(Clone)]
pub struct Config {
    pub home: Home,
    pub store: Location,
    /// A file or pack that replaces the user's policy.
    pub policy: Option<PathBuf>,
    pub organisation_policy: PathBuf,
    pub allow_tools: Vec<String>,
    pub deny_tools: Vec<String>,
    /// Whether observe mode takes the place of the user's own mode.
    pub observes: bool,
    /// A broken policy is then an error even if it has a good version, and nothing is stored.
    pub is_dry_run: bool,
    pub system: System,
    pub clock: Clock,
    /// Tells the user of trouble that stops no call.
    pub warn: Arc<dyn Fn(&str) + Send + Sync>,
}

pub struct Gate {
    pub(crate) config: Config,
    store: Store,
    inner: Mutex<Inner>,
}

pub(crate) struct Inner {
    pub store: Store,
    pub catalog: Catalog,
    pub unwritten: Unwritten,
    pub notifier: Notifier,
    pub unsaved: Unsaved,
    /// Those of the last call's session, which the next most likely shares.
    pub labels: Vec<String>,
    /// Ids need only be distinct, not secret.
    pub ids: fastrand::Rng,
    policy: LivePolicy,
    key: Option<Key>,
}

#[derive(Debug, thiserror::Error)]
pub enum GateError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Policy(#[from] Diagnostic),
    #[error("the key at {} cannot be read or made ({source}); make its folder writable, or set CALLGATE_HOME to one that is", path.display())]
    Key { path: PathBuf, source: io::Error },
    #[error("the policy requires a tenant; name one with --tenant or CALLGATE_TENANT")]
    NoTenant,
    #[error("the system gives no random numbers ({0})")]
    Random(io::Error),
    #[error(transparent)]
    Delegation(#[from] DelegationFault),
}

/// Where the request behind a held call stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Pending,
    /// The call should be admitted again, to run or be refused.
    Answered,
    /// It ended without an answer.
    Lapsed,
}

impl Config {
    pub fn new(home: Home) -> Self {
        Self {
            store: Location::File(home.store()),
            home,
            policy: None,
            organisation_policy: if cfg!(windows) {
                r"C:\ProgramData\callgate\policy.toml"
            } else {
                "/etc/callgate/policy.toml"
            }
            .into(),
            is_dry_run: false,
            observes: false,
            system: System::detect(),
            allow_tools: Vec::new(),
            deny_tools: Vec::new(),
            clock: Arc::new(Timestamp::now),
            warn: Arc::new(|_| {}),
        }
    }
}

impl Gate {
    /// Fails on what waiting cannot mend: no valid policy, or a store that is not ours to use.
    /// Other trouble with the store is a warning here, and refuses calls for as long as it lasts.
    /// With no tenant `named` it is the default one, unless the policy requires that one be named.
    pub fn open(config: Config, named: Option<&str>, project: &Project) -> Result<Self, GateError> {
        let tenant = named.unwrap_or(DEFAULT_TENANT);
        let store = Store::with_clock(config.store.clone(), config.clock.clone());
        let mut inner = Inner {
            store,
            catalog: Catalog::default(),
            unwritten: Unwritten::default(),
            notifier: Notifier::default(),
            unsaved: Unsaved::default(),
            labels: Vec::new(),
            ids: fastrand::Rng::with_seed(getrandom::u64().unwrap_or_else(|_| fastrand::u64(..))),
            policy: LivePolicy::new(&config),
            key: None,
        };
        match inner.store.read(tenant) {
            Ok(_) | Err(StoreError::Missing(_)) => {}
            Err(error @ (StoreError::Newer { .. } | StoreError::Foreign(_))) => {
                return Err(error.into());
            }
            Err(error) => (config.warn)(&format!("calls will be refused: {error}")),
        }
        if inner.policy(&config, tenant, project)?.policy.settings().require_tenant
            && named.is_none()
        {
            return Err(GateError::NoTenant);
        }
        let store = Store::with_clock(config.store.clone(), config.clock.clone());
        Ok(Self { config, store, inner: Mutex::new(inner) })
    }

    /// Writes what is left, and leaves the store ready for a quick start.
    pub fn close(&self) {
        self.write_results();
        let mut inner = self.lock();
        inner.store.close();
        inner.notifier.close();
    }

    /// [`Self::close`] for a process that its client waits for.
    pub fn leave(&self) {
        let mut inner = self.lock();
        inner.store.leave();
        inner.notifier.close();
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn warn(&self, message: &str) {
        (self.config.warn)(message);
    }

    pub fn fingerprint(&self, call: &Call<'_>) -> Option<Fingerprint> {
        let key = self.lock().key(&self.config).ok()?;
        Some(key.fingerprint(
            call,
            &delegation::chain(call, &key).ok()?,
            &key.digest(call.arguments),
        ))
    }

    /// The verdict that the call would get. Nothing is recorded, asked or spent.
    pub fn check(&self, call: &Call<'_>) -> Result<Verdict, GateError> {
        let policy = self.policy(&call.caller.tenant, call.project)?;
        let chain = self.chain(call)?;
        let inner = &mut *self.lock();
        Ok(policy.judge(
            call,
            &chain,
            inner.catalog.annotated_class(&mut inner.store, call)?,
            &self.config.system.machine(),
        ))
    }

    pub fn policy(&self, tenant: &str, project: &Project) -> Result<Arc<Policy>, Diagnostic> {
        Ok(self.lock().policy(&self.config, tenant, project)?.policy.clone())
    }

    /// Whether the call would be refused whatever its arguments.
    pub fn always_denies(&self, call: &Call<'_>) -> bool {
        let policy = self.policy(&call.caller.tenant, call.project);
        let chain = self.chain(call);
        policy.is_ok_and(|policy| chain.is_ok_and(|chain| policy.always_denies(call, &chain)))
    }

    /// Without a token, no key is read or made.
    fn chain(&self, call: &Call<'_>) -> Result<Vec<Link>, GateError> {
        match call.delegation.or(call.caller.delegation.as_deref()) {
            Some(_) => Ok(delegation::chain(call, &self.lock().key(&self.config)?)?),
            None => Ok(Vec::new()),
        }
    }

    /// Looks at the requests behind held calls. If the store cannot be read they stay pending.
    pub fn progress(&self, tenant: &str, requests: &[&str]) -> Vec<Progress> {
        let look = || -> Result<Vec<Progress>, StoreError> {
            let inner = self.lock();
            let store = inner.store.read(tenant)?;
            let mut pending = store.pending_ids()?;
            pending.sort_unstable();
            let progress = |id: &&str| {
                if pending.binary_search_by(|other| other.as_str().cmp(id)).is_ok() {
                    return Ok(Progress::Pending);
                }
                Ok(match store.request(id)?.map(|request| request.state) {
                    Some(State::Approved | State::Denied | State::Consumed) => Progress::Answered,
                    _ => Progress::Lapsed,
                })
            };
            requests.iter().map(progress).collect()
        };
        look().unwrap_or_else(|_| vec![Progress::Pending; requests.len()])
    }

    /// Ends what has run out of time, which also erases the arguments of requests.
    /// A `busy` session has a call in flight, and so is not idle.
    pub fn tidy(&self, tenant: &str, busy: Option<&str>) {
        self.write_results();
        let store = &mut self.lock().store;
        let _ = busy.map(|session| store.write(tenant, |store| store.touch_session(session)));
        let _ = store.sweep(tenant);
    }

    /// Records that a message was turned away before it could be judged.
    pub fn note_rejection(&self, caller: &Caller, server: &str, cause: &'static str) {
        let record = Record::new("rejection")
            .with("agent", &caller.agent)
            .with("session", &caller.session)
            .with("server", server)
            .with("cause", cause);
        let _ = self.lock().store.write(&caller.tenant, |store| store.append(record));
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Inner {
    pub fn policy(
        &mut self,
        config: &Config,
        tenant: &str,
        project: &Project,
    ) -> Result<Arc<Version>, Diagnostic> {
        let mut around = Surroundings {
            store: &mut self.store,
            tenant,
            warn: &*config.warn,
            strict: config.is_dry_run,
        };
        let version = self.policy.current(project, &mut around)?;
        self.store.survive_power_loss(version.policy.settings().durability == Durability::Full);
        Ok(version)
    }

    pub fn key(&mut self, config: &Config) -> Result<Key, GateError> {
        let key =
            self.key.map_or_else(|| Key::load_or_create(&config.home), Ok).map_err(|source| {
                match source.kind() {
                    io::ErrorKind::StorageFull => StoreError::Full.into(),
                    _ => GateError::Key { path: config.home.key(), source },
                }
            })?;
        Ok(*self.key.insert(key))
    }
}
