//! A judged call: all that is known about it before the store is locked.

use std::borrow::Cow;
use std::sync::Arc;

use callgate_policy::{Call, Link, Policy, Settings, StepVerdict, Verdict};
use callgate_store::{StoreError, Transaction};

use crate::admission::Ids;
use crate::gate::locked;
use crate::kept::KeptCall;
use crate::key::Key;
use crate::live_policy::Version;
use crate::{Fingerprint, Gate, GateError, delegation};

pub(crate) struct Case<'a> {
    pub call: &'a Call<'a>,
    /// The delegation that it is made under, as signed.
    pub chain: Vec<Link>,
    /// None if no valid policy exists, in which case the verdict is a denial.
    pub version: Option<Arc<Version>>,
    /// The number of the published policy that it was judged under, if the gate follows those.
    pub published: Option<u64>,
    pub asks_in_client: bool,
    pub verdict: Verdict,
    /// The action's label, with any secret in it masked.
    pub tool: Cow<'a, str>,
    pub key: Key,
    /// Of the arguments.
    pub digest: blake3::Hash,
    pub fingerprint: Fingerprint,
    /// What `keep_arguments` keeps, not yet encrypted.
    pub kept: Option<Vec<u8>>,
    /// Where the policy's patterns started from, if the call has paths.
    pub anchors: Option<(Option<String>, Vec<String>)>,
    correlation: u128,
    salt: u32,
}

impl Gate {
    pub(crate) fn judge<'a>(&self, call: &'a Call<'a>) -> Result<Case<'a>, GateError> {
        let tenant = &call.caller.tenant;
        let annotated = self.catalog.annotated_class(&self.store, call)?;
        let publication = self.publications.of(tenant, &self.store);
        let version = self.version_under(publication.as_ref(), tenant, call.project);
        let key = self.key()?;
        let chain = delegation::chain(call, &key);
        let verdict = match (&version, &chain) {
            (Err(mistake), _) => Verdict::without_policy(mistake),
            (_, Err(fault)) => Verdict::unjudged("delegation", fault.to_string()),
            (Ok(version), Ok(chain)) => {
                version.policy.judge(call, chain, annotated, &self.config.system.machine_of(call))
            }
        };
        let (chain, version) = (chain.unwrap_or_default(), version.ok());
        let digest = key.digest(call.arguments);
        let (masking, tool) =
            (version.as_ref().filter(|_| verdict.holds_secret), call.action.label());
        let tool = masking.map_or(tool.into(), |it| it.policy.inspection().redact(tool).into());
        let fingerprint = key.fingerprint(call, &chain, &digest);
        let has_paths = |it: &StepVerdict| {
            !it.step.effects.is_empty()
                || it.step.command.as_ref().is_some_and(|it| it.path.is_some())
        };
        let anchors = verdict.steps.iter().any(has_paths).then(|| {
            let machine = self.config.system.machine_of(call);
            (machine.home.map(str::to_owned), machine.temp.to_vec())
        });
        let mut ids = locked(&self.ids);
        let case = Case {
            kept: None,
            anchors,
            published: self
                .publications
                .are_followed
                .then(|| publication.map_or(0, |it| it.number)),
            asks_in_client: self.config.asks_in_client && call.abroad.is_none(),
            correlation: ids.u128(1..),
            salt: ids.u32(..1 << 24),
            tool,
            call,
            chain,
            version,
            verdict,
            key,
            digest,
            fingerprint,
        };
        drop(ids);
        Ok(Case { kept: KeptCall::text_of(&case, annotated), ..case })
    }
}

impl Case<'_> {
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
