//! The gate's state, and the questions that a door may ask without admitting anything.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use callgate_policy::{
    Call, Caller, DEFAULT_TENANT, Diagnostic, Durability, Link, Policy, Project, Verdict,
};
use callgate_store::{Clock, EvidenceError, Location, Record, Store, StoreError};
use jiff::Timestamp;

use crate::catalog::Catalog;
use crate::complete::Unwritten;
use crate::key::Key;
use crate::live_policy::{LivePolicy, Publication, Publications, Surroundings, Version};
use crate::notify::Notifier;
use crate::pins::Unsaved;
use crate::progress::PendingIds;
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
    pub station: Station,
    /// Whether an answer that comes through the agent's own client can count as a person's.
    pub asks_in_client: bool,
    /// The secret key's file, if it is not the home's own. Such a one is never made.
    pub secret_key: Option<PathBuf>,
    pub system: System,
    pub clock: Clock,
    /// Tells the user of trouble that stops no call.
    pub warn: Arc<dyn Fn(&str) + Send + Sync>,
}

/// Where a gate stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Station {
    /// Beside its agent, under that user's and that project's policy.
    Local,
    /// It serves many callers, so no project or desktop is its own.
    Gateway,
    /// Beside an agent whose calls a gateway decides. The gateway's policy is the user's layer.
    Outpost,
}

/// Threads may share it. None of its locks is held while the store commits, except the policy's.
pub struct Gate {
    pub(crate) config: Config,
    pub(crate) store: Store,
    pub(crate) catalog: Catalog,
    pub(crate) unwritten: Mutex<Unwritten>,
    pub(crate) unsaved: Mutex<Unsaved>,
    pub(crate) notifier: Mutex<Notifier>,
    /// What each labelled session last held, by tenant and session.
    pub(crate) labels: Mutex<HashMap<[String; 2], Vec<String>>>,
    pub(crate) pending: PendingIds,
    pub(crate) publications: Publications,
    /// Ids need only be distinct, not secret.
    pub(crate) ids: Mutex<fastrand::Rng>,
    pub(crate) has_failed_to_keep: AtomicBool,
    /// The one that it was opened for. A gateway serves others too.
    tenant: String,
    policy: Mutex<LivePolicy>,
    key: OnceLock<Key>,
}

#[derive(Debug, thiserror::Error)]
pub enum GateError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Policy(#[from] Diagnostic),
    #[error("the key at {} cannot be read or made ({source}); make its folder writable, or set CALLGATE_HOME to one that is", path.display())]
    Key { path: PathBuf, source: io::Error },
    #[error("the store belongs to another secret key than {}; give every gate on it a copy of the same key file", .0.display())]
    OtherKey(PathBuf),
    #[error("the checkpoint at {} cannot be read or kept ({source}); make its folder writable, or set CALLGATE_HOME to one that is", path.display())]
    Kept { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Evidence(EvidenceError),
    #[error("the policy requires a tenant; name one with --tenant or CALLGATE_TENANT")]
    NoTenant,
    #[error("the request describes no call that can be judged")]
    Garbled,
    #[error("the system gives no random numbers ({0})")]
    Random(io::Error),
    #[error(transparent)]
    Delegation(#[from] DelegationFault),
}

impl From<EvidenceError> for GateError {
    fn from(error: EvidenceError) -> Self {
        match error {
            EvidenceError::Store(error) => Self::Store(error),
            other => Self::Evidence(other),
        }
    }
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
            station: Station::Local,
            asks_in_client: true,
            secret_key: None,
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
        let gate = Self {
            store: Store::with_clock(config.store.clone(), config.clock.clone()),
            catalog: Catalog::default(),
            unwritten: Mutex::default(),
            unsaved: Mutex::default(),
            notifier: Mutex::default(),
            labels: Mutex::default(),
            pending: PendingIds::default(),
            publications: Publications::new(&config),
            ids: Mutex::new(fastrand::Rng::with_seed(
                getrandom::u64().unwrap_or_else(|_| fastrand::u64(..)),
            )),
            policy: Mutex::new(LivePolicy::new(&config)),
            key: OnceLock::new(),
            has_failed_to_keep: false.into(),
            tenant: tenant.to_owned(),
            config,
        };
        match gate.store.read(tenant).map(drop) {
            Ok(()) | Err(StoreError::Missing(_)) => {}
            Err(error @ (StoreError::Newer { .. } | StoreError::Foreign(_))) => {
                return Err(error.into());
            }
            Err(error) => gate.warn(&format!("calls will be refused: {error}")),
        }
        if gate.policy(tenant, project)?.settings().require_tenant && named.is_none() {
            return Err(GateError::NoTenant);
        }
        Ok(gate)
    }

    /// Writes what is left, and leaves the store ready for a quick start.
    pub fn close(&self) {
        self.write_results();
        let tenants = match self.config.station {
            Station::Gateway => self.store.tenants().unwrap_or_default(),
            Station::Local | Station::Outpost => vec![self.tenant.clone()],
        };
        tenants.iter().for_each(|tenant| _ = self.sign_news(tenant));
        self.store.close();
        locked(&self.notifier).close();
    }

    /// [`Self::close`] for a process that its client waits for.
    pub fn leave(&self) {
        self.store.leave();
        locked(&self.notifier).close();
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn station(&self) -> Station {
        self.config.station
    }

    /// What `~` stands for on this machine.
    pub fn home_folder(&self) -> Option<&str> {
        self.config.system.home.as_deref()
    }

    pub fn warn(&self, message: &str) {
        (self.config.warn)(message);
    }

    /// Fails unless calls could be recorded now, under the key that the store's other gates use.
    pub fn check_health(&self) -> Result<(), GateError> {
        self.store.ping()?;
        self.key().map(drop)
    }

    pub fn fingerprint(&self, call: &Call<'_>) -> Option<Fingerprint> {
        let key = self.key().ok()?;
        Some(key.fingerprint(
            call,
            &delegation::chain(call, &key).ok()?,
            &key.digest(call.arguments),
        ))
    }

    /// The verdict that the call would get. Nothing is recorded, asked or spent.
    pub fn check(&self, call: &Call<'_>) -> Result<Verdict, GateError> {
        let policy = self.policy(&call.caller.tenant, call.project)?;
        let (chain, annotated) =
            (self.chain(call)?, self.catalog.annotated_class(&self.store, call)?);
        Ok(policy.judge(call, &chain, annotated, &self.config.system.machine_of(call)))
    }

    pub fn policy(&self, tenant: &str, project: &Project) -> Result<Arc<Policy>, Diagnostic> {
        Ok(self.version(tenant, project)?.policy.clone())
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
            Some(_) => Ok(delegation::chain(call, &self.key()?)?),
            None => Ok(Vec::new()),
        }
    }

    /// Tells a gateway's gate that another process may have answered a request, published a policy
    /// or seen a listing.
    pub fn look_again(&self) {
        self.publications.doubt();
        self.catalog.forget();
        self.pending.refresh(&self.store);
    }

    /// Ends what has run out of time, which also erases the arguments of requests.
    /// A `busy` session has a call in flight, and so is not idle.
    pub fn tidy(&self, tenant: &str, busy: Option<&str>) {
        self.write_results();
        let _ = busy.map(|session| self.store.write(tenant, |store| store.touch_session(session)));
        let _ = self.store.sweep(tenant);
        // A gateway may have more to catch up on than fits between its other chores.
        if self.config.station != Station::Gateway {
            self.catch_up(tenant);
        }
    }

    /// Does a piece each of the upkeep that grows with traffic, and says whether more is left.
    pub fn catch_up(&self, tenant: &str) -> bool {
        self.store.clear_away(tenant).unwrap_or(false)
            | self.store.summarise(tenant).unwrap_or(false)
            | self.sign_news(tenant)
    }

    /// Records that a message was turned away before it could be judged.
    pub fn note_rejection(&self, caller: &Caller, server: &str, cause: &'static str) {
        let record = Record::new("rejection")
            .with("agent", &caller.agent)
            .with("session", &caller.session)
            .with("server", server)
            .with("cause", cause);
        let _ = self.store.write(&caller.tenant, |store| store.append(record));
    }

    /// Asking for its policy again loads nothing.
    pub(crate) fn last_project(&self) -> Project {
        locked(&self.policy).project()
    }

    pub(crate) fn version(
        &self,
        tenant: &str,
        project: &Project,
    ) -> Result<Arc<Version>, Diagnostic> {
        self.version_under(self.publications.of(tenant, &self.store).as_ref(), tenant, project)
    }

    pub(crate) fn version_under(
        &self,
        publication: Option<&Arc<Publication>>,
        tenant: &str,
        project: &Project,
    ) -> Result<Arc<Version>, Diagnostic> {
        let (config, none) = (&self.config, Project::default());
        let mut around = Surroundings {
            store: &self.store,
            tenant,
            warn: &*config.warn,
            strict: config.is_dry_run,
        };
        let project = if config.station == Station::Gateway { &none } else { project };
        let version = locked(&self.policy).current(project, publication, &mut around)?;
        self.store.survive_power_loss(version.policy.settings().durability == Durability::Full);
        Ok(version)
    }

    pub(crate) fn key(&self) -> Result<Key, GateError> {
        if let Some(key) = self.key.get() {
            return Ok(*key);
        }
        let path = || self.config.secret_key.clone().unwrap_or_else(|| self.config.home.key());
        let key = Key::load(&self.config).map_err(|source| match source.kind() {
            io::ErrorKind::StorageFull => StoreError::Full.into(),
            _ => GateError::Key { path: path(), source },
        })?;
        // With two keys, a yes given through one gate would match no call at another.
        if self.config.store.file().is_none() && !key.claim(&self.store)? {
            return Err(GateError::OtherKey(path()));
        }
        Ok(*self.key.get_or_init(|| key))
    }
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
