//! `keep_arguments`: a masked copy of each call's arguments, encrypted and outside the chain.

use base64::prelude::{BASE64_STANDARD, Engine};
use callgate_json::Document;
use callgate_policy::{Action, Kept, Step};
use callgate_store::{StoreError, Transaction, seq_of_id};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};

use crate::case::Case;
use crate::key::{Key, random};
use crate::{Gate, GateError};

/// Larger arguments are not kept, so that an agent cannot fill the disk with a few calls.
const MAX_ARGUMENTS: usize = 1 << 20;
const MAX_COPY: usize = 4 << 20;

/// With the steps as they were read, so that replay does not depend on today's disk.
#[derive(Serialize, Deserialize)]
pub(crate) struct KeptCall {
    /// JSON.
    pub arguments: String,
    /// The tool, URI or prompt.
    pub name: String,
    pub cwd: String,
    pub server_folders: Vec<String>,
    pub steps: Vec<Step>,
    pub about: Kept,
}

impl KeptCall {
    /// None unless the policy asks for it.
    pub fn text_of(case: &Case<'_>, annotated: Option<callgate_policy::Class>) -> Option<Vec<u8>> {
        case.settings()?.keep_arguments?;
        let (call, inspection) = (case.call, case.policy()?.inspection());
        (call.arguments.raw().len() <= MAX_ARGUMENTS).then_some(())?;
        let preview = Document::parse(inspection.preview(call.arguments)).ok()?;
        let pairs = call.arguments.members().zip(preview.root().members());
        let changed =
            pairs.filter(|((own, real), (key, shown))| own != key || real.raw() != shown.raw());
        let masked: Vec<String> = changed.map(|(_, (key, _))| key.into_owned()).collect();
        let mut steps: Vec<Step> = case.verdict.steps.iter().map(|it| it.step.clone()).collect();
        // A value that only its key gives away as a secret may have been taken for a path.
        let inferred = steps.iter_mut().filter(|step| step.inferred && !masked.is_empty());
        for guess in inferred.flat_map(|step| &mut step.effects).filter(|it| !it.explained) {
            (guess.target, guess.aliases) = (String::new().into(), Vec::new());
        }
        let copy = Self {
            arguments: preview.text().to_owned(),
            name: match call.action {
                Action::Resource(name) | Action::Prompt(name) => inspection.redact(name),
                Action::Tool(_) | Action::Method(_) => case.tool.to_string(),
            },
            cwd: call.cwd.to_owned(),
            server_folders: call.server_folders.to_vec(),
            steps,
            about: Kept { masked, annotated },
        };
        serde_json::to_vec(&copy).ok().filter(|text| text.len() <= MAX_COPY)
    }

    /// None if it was changed, moved to another decision or tenant, or sealed under another key.
    pub fn open(sealed: &str, key: &Key, tenant: &str, decision: &str) -> Option<Self> {
        let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, text) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let text = cipher(key, tenant, decision)?.open_in_place(nonce, Aad::empty(), text).ok()?;
        serde_json::from_slice(text).ok()
    }
}

impl Case<'_> {
    /// A copy that cannot be sealed is left out, and stops no call.
    pub fn keep_arguments(
        &self,
        decision: &str,
        store: &mut Transaction<'_>,
    ) -> Result<(), StoreError> {
        let Some(copy) = &self.kept else { return Ok(()) };
        let sealed = seal(copy.clone(), &self.key, &self.call.caller.tenant, decision);
        match (seq_of_id(decision), self.settings().and_then(|it| it.keep_arguments), sealed) {
            (Some(seq), Some(life), Some(sealed)) => store.keep_arguments(seq, life, &sealed),
            _ => Ok(()),
        }
    }
}

impl Gate {
    /// The masked arguments of a decision, as JSON, if they are kept.
    pub fn kept_arguments(
        &self,
        tenant: &str,
        decision: &str,
    ) -> Result<Option<String>, GateError> {
        let kept = self.kept_call(tenant, decision)?;
        Ok(kept.and_then(|kept| Some(Document::parse(kept.arguments).ok()?.root().canonical())))
    }

    pub(crate) fn kept_call(
        &self,
        tenant: &str,
        decision: &str,
    ) -> Result<Option<KeptCall>, GateError> {
        let Some(seq) = seq_of_id(decision) else { return Ok(None) };
        let sealed = match self.store.read(tenant) {
            Err(StoreError::Missing(_)) => None,
            store => store?.kept_arguments(seq)?,
        };
        let Some(sealed) = sealed else { return Ok(None) };
        Ok(KeptCall::open(&sealed, &self.key()?, tenant, decision))
    }
}

fn seal(mut text: Vec<u8>, key: &Key, tenant: &str, decision: &str) -> Option<String> {
    let nonce = random::<NONCE_LEN>().ok()?;
    cipher(key, tenant, decision)?
        .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut text)
        .ok()?;
    Some(BASE64_STANDARD.encode([nonce.as_slice(), &text].concat()))
}

/// Each decision has a key of its own.
fn cipher(key: &Key, tenant: &str, decision: &str) -> Option<LessSafeKey> {
    let own = key.mac("kept arguments", [tenant, decision]);
    UnboundKey::new(&CHACHA20_POLY1305, own.as_bytes()).ok().map(LessSafeKey::new)
}
