//! The flags that every command takes.

use std::sync::Arc;

use callgate_gate::{Config, Home, derive_session};
use callgate_policy::Caller;
use callgate_store::Store;
use clap::Args;

use crate::failure::Failure;
use crate::terminal;

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Options {
    /// A policy file or built-in pack to use in place of your own
    #[arg(long, global = true, env = "CALLGATE_POLICY", value_name = "FILE")]
    policy: Option<String>,
    /// The store [default: store.db in CALLGATE_HOME]
    #[arg(long, global = true, env = "CALLGATE_STORE", value_name = "FILE")]
    store: Option<String>,
    /// The acting agent [default: the client's own name]
    #[arg(long, global = true, env = "CALLGATE_AGENT", value_name = "NAME")]
    agent: Option<String>,
    /// The agent's role
    #[arg(long, global = true, env = "CALLGATE_ROLE", value_name = "NAME")]
    role: Option<String>,
    /// Whose ledger and requests to use [default: local]
    #[arg(long, global = true, env = "CALLGATE_TENANT", value_name = "NAME")]
    tenant: Option<String>,
    /// The agent's stretch of work [default: derived from the client process]
    #[arg(long, global = true, env = "CALLGATE_SESSION", value_name = "ID")]
    session: Option<String>,
    /// The job that the work belongs to
    #[arg(long, global = true, env = "CALLGATE_RUN", value_name = "ID")]
    run: Option<String>,
    /// Print one JSON object a line
    #[arg(long, global = true)]
    pub json: bool,
}

impl Options {
    pub fn agent(&self) -> Option<&str> {
        given(&self.agent)
    }

    pub fn session(&self) -> Option<&str> {
        given(&self.session)
    }

    pub fn tenant(&self) -> &str {
        given(&self.tenant).unwrap_or("local")
    }

    pub fn caller(&self) -> Caller {
        Caller {
            tenant: self.tenant().to_owned(),
            agent: self.agent().unwrap_or("agent").to_owned(),
            role: given(&self.role).map(str::to_owned),
            session: self.session().map_or_else(derive_session, str::to_owned),
            run: given(&self.run).map(str::to_owned),
        }
    }

    pub fn config(&self) -> Result<Config, Failure> {
        let homeless = || Failure::usage("cannot find a home folder; set CALLGATE_HOME");
        let absolute = |path: &str| Home::absolute(path.into()).ok_or_else(homeless);
        let mut config = Config::new(Home::find().ok_or_else(homeless)?);
        config.warn = Arc::new(terminal::warn);
        config.policy = match given(&self.policy) {
            Some(pack) if pack.starts_with("builtin:") => Some(pack.into()),
            path => path.map(absolute).transpose()?,
        };
        match given(&self.store) {
            Some(url) if url.contains("://") => {
                return Err(Failure::usage("--store takes the path of a SQLite file"));
            }
            Some(path) => config.store = absolute(path)?,
            None => {}
        }
        Ok(config)
    }

    pub fn store(&self) -> Result<Store, Failure> {
        Ok(Store::new(self.config()?.store))
    }
}

/// A variable that is set but empty counts as not given.
fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}
