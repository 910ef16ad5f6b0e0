//! Finds out who is asking. Agent, role and tenant come from the credential alone.

mod oidc;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use callgate_api::{Fault, Principal, key_holder};
use callgate_policy::Caller;
use callgate_store::{Right, sha256};
use jiff::Timestamp;

use self::oidc::Issuer;
use crate::account::Account;
use crate::app::{App, locked};
use crate::{Settings, SettingsError};

const KEY_PREFIX: &str = "cgk_";
const MAX_NAME: usize = 256;
const MAX_CACHED: usize = 10_000;

pub(crate) struct Authority {
    issuer: Option<Issuer>,
    rechecking: tokio::sync::Mutex<()>,
    /// By the credential's digest. Keys stay only until the store is next looked at.
    known: Mutex<(u64, HashMap<String, Arc<Identity>>)>,
}

pub(crate) struct Identity {
    pub who: Principal,
    pub account: Arc<Account>,
    /// Kept so that what it has opened can end when it is revoked.
    pub key: Option<String>,
    expires: Option<Timestamp>,
}

impl Authority {
    pub fn new(settings: &Settings) -> Result<Self, SettingsError> {
        Ok(Self {
            issuer: settings.oidc.clone().map(Issuer::new).transpose()?,
            rechecking: tokio::sync::Mutex::default(),
            known: Mutex::default(),
        })
    }

    pub fn forget_keys(&self) {
        let (round, known) = &mut *locked(&self.known);
        *round += 1;
        known.retain(|_, identity| identity.key.is_none() && identity.is_current());
    }
}

impl App {
    /// Checks the site, the credential, and that it has one of `rights`. With none, any will do.
    pub async fn admit(
        &self,
        headers: &HeaderMap,
        rights: &[Right],
    ) -> Result<Arc<Identity>, Fault> {
        self.site.check(headers)?;
        let identity = match (headers.get(AUTHORIZATION), &self.settings.anonymous) {
            (None, Some(who)) => Arc::new(self.identity(who.clone(), None, None)),
            (None, None) => {
                return Err(Fault::new(
                    401,
                    "unauthenticated",
                    "send a key or a token as `Authorization: Bearer …`",
                ));
            }
            (Some(value), _) => {
                let parts = value.to_str().ok().and_then(|value| value.split_once(' '));
                let bearer = parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
                self.identify(bearer.map_or("", |(_, credential)| credential.trim())).await?
            }
        };
        if !rights.is_empty() {
            identity.who.require(rights)?;
        }
        Ok(identity)
    }

    /// False only if its key is known to have ended.
    pub async fn still_admits(&self, identity: &Identity) -> bool {
        let Some(key) = &identity.key else { return true };
        // While the store is slow, a thousand open calls must not all queue up for it.
        let Ok(_turn) = self.authority.rechecking.try_lock() else { return true };
        !self.identify(key).await.is_err_and(|fault| fault.status == 401)
    }

    pub async fn identify(&self, credential: &str) -> Result<Arc<Identity>, Fault> {
        let digest = sha256(credential.as_bytes());
        let (round, known) = {
            let (round, known) = &*locked(&self.authority.known);
            (*round, known.get(&digest).cloned())
        };
        if let Some(identity) = known.filter(|identity| identity.is_current()) {
            return Ok(identity);
        }
        let invalid = |cause: &str| Fault::new(401, "invalid_token", cause);
        let identity = Arc::new(match &self.authority.issuer {
            Some(issuer) if !credential.starts_with(KEY_PREFIX) => {
                let (who, expires) = issuer.verify(credential, &self.telemetry.log).await?;
                self.identity(who, None, Some(expires))
            }
            _ => {
                let holder = self.at_gate(|gate| key_holder(gate.store(), credential)).await?;
                let (who, expires) =
                    holder.ok_or_else(|| invalid("the key is unknown, revoked or expired"))?;
                self.identity(who, Some(credential.to_owned()), expires)
            }
        });
        let (now, known) = &mut *locked(&self.authority.known);
        // A revocation may have come while the store was being read.
        if *now == round && known.len() < MAX_CACHED {
            known.insert(digest, identity.clone());
        }
        Ok(identity)
    }

    fn identity(
        &self,
        who: Principal,
        key: Option<String>,
        expires: Option<Timestamp>,
    ) -> Identity {
        Identity { account: self.accounts.of(&who), who, key, expires }
    }
}

impl Identity {
    fn is_current(&self) -> bool {
        self.expires.is_none_or(|expires| Timestamp::now() < expires)
    }

    pub fn is(&self, other: &Self) -> bool {
        let (one, other) = (&self.who, &other.who);
        (&one.tenant, &one.name, &one.role) == (&other.tenant, &other.name, &other.role)
    }

    /// A session's name starts with its agent's, so that no header can name another agent's.
    pub fn caller(&self, headers: &HeaderMap, settings: &Settings) -> Result<Caller, Fault> {
        let text = |name: &str, most: usize| {
            let value = headers
                .get(name)
                .map(|value| value.to_str().ok().map(str::trim).filter(|it| it.len() <= most));
            value
                .map(|text| {
                    text.map(str::to_owned).ok_or_else(|| {
                        Fault::new(
                            400,
                            "invalid",
                            format!("the header {name} takes up to {most} ASCII characters"),
                        )
                    })
                })
                .transpose()
        };
        let name = |header| {
            Ok::<_, Fault>(
                text(header, MAX_NAME)?
                    .filter(|it| settings.callers_name_sessions && !it.is_empty()),
            )
        };
        let Principal { tenant, name: agent, role, .. } = &self.who;
        let own = agent.replace('%', "%25").replace('/', "%2F");
        Ok(Caller {
            tenant: tenant.clone(),
            is_tenant_assumed: false,
            agent: agent.clone(),
            role: role.clone(),
            run: name("callgate-run")?,
            delegation: text("callgate-delegation", 16_384)?,
            session: name("callgate-session")?
                .into_iter()
                .fold(own, |own, part| format!("{own}/{part}")),
        })
    }
}
