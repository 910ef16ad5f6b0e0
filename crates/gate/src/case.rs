//! A judged call: all that is known about it before the store is locked.

use std::borrow::Cow;
use std::sync::Arc;

use callgate_policy::{Call, Link, Policy, Settings, Verdict};
use callgate_store::{StoreError, Transaction};

use crate::admission::Ids;
use crate::gate::Inner;
use crate::key::Key;
use crate::live_policy::Version;
use crate::{Config, Fingerprint, GateError, delegation};

pub(crate) struct Case<'a> {
    pub call: &'a Call<'a>,
    /// The delegation that it is made under, as signed.
    pub chain: Vec<Link>,
    /// None if no valid policy exists, in which case the verdict is a denial.
    pub version: Option<Arc<Version>>,
    pub verdict: Verdict,
    /// The action's label, with any secret in it masked.
    pub tool: Cow<'a, str>,
    pub key: Key,
    /// Of the arguments.
    pub digest: blake3::Hash,
    pub fingerprint: Fingerprint,
    correlation: u128,
    salt: u32,
}

impl Inner {
    pub fn judge<'a>(
        &mut self,
        config: &Config,
        call: &'a Call<'a>,
    ) -> Result<Case<'a>, GateError> {
        let annotated = self.catalog.annotated_class(&mut self.store, call)?;
        let version = self.policy(config, &call.caller.tenant, call.project);
        let key = self.key(config)?;
        let chain = delegation::chain(call, &key);
        let verdict = match (&version, &chain) {
            (Err(mistake), _) => Verdict::without_policy(mistake),
            (_, Err(fault)) => Verdict::unjudged("delegation", fault.to_string()),
            (Ok(version), Ok(chain)) => {
                version.policy.judge(call, chain, annotated, &config.system.machine())
            }
        };
        Ok(Case::new(call, chain.unwrap_or_default(), verdict, version.ok(), key, &mut self.ids))
    }
}

impl<'a> Case<'a> {
    fn new(
        call: &'a Call<'a>,
        chain: Vec<Link>,
        verdict: Verdict,
        version: Option<Arc<Version>>,
        key: Key,
        ids: &mut fastrand::Rng,
    ) -> Self {
        let digest = key.digest(call.arguments);
        let fingerprint = key.fingerprint(call, &chain, &digest);
        let (correlation, salt) = (ids.u128(1..), ids.u32(..1 << 24));
        let masking = version.as_ref().filter(|_| verdict.holds_secret);
        let tool = call.action.label();
        let tool = masking.map_or(tool.into(), |it| it.policy.inspection().redact(tool).into());
        Self { tool, call, chain, version, verdict, key, digest, fingerprint, correlation, salt }
    }

    pub fn policy(&self) -> Option<&Policy> {
        self.version.as_ref().map(|version| &*version.policy)
    }

    pub fn settings(&self) -> Option<&Settings> {
        self.policy().map(Policy::settings)
    }

    pub fn announce_policy(
        &self,
        store: &mut Transaction<'_>,
        warn: &dyn Fn(&str),
    ) -> Result<(), StoreError> {
        self.version
            .iter()
            .try_for_each(|version| version.announce(&self.call.caller.tenant, store, warn))
    }

    pub fn mark_policy_announced(&self, generation: u64) {
        self.version
            .iter()
            .for_each(|version| version.mark_announced(&self.call.caller.tenant, generation));
    }

    /// The salt keeps a mistyped id from naming another call.
    pub fn ids(&self, seq: u64) -> Ids {
        let correlation =
            self.call.trace_id.map_or_else(|| format!("{:032x}", self.correlation), str::to_owned);
        Ids { decision: format!("d{seq}-{:06x}", self.salt), correlation }
    }
}
