//! The home's secret key, and the digests and seals made with it.
//!
//! Digests are keyed so that a copy of the ledger does not let anyone test guesses of an argument.

use std::io;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use blake3::{Hash, Hasher};
use callgate_json::Json;
use callgate_policy::{Call, Link};
use callgate_store::{Location, Store, StoreError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Config;

#[derive(Clone, Copy)]
pub(crate) struct Key([u8; 32]);

/// Equal for two calls exactly when one approval would cover both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(Hash);

impl Config {
    /// Ties a copy of the home's own store to the home's key, so that no gate with another key can
    /// come first and claim it.
    pub fn claim_copy(&self, copy: &Store) -> Result<(), StoreError> {
        let is_own = self.store == Location::File(self.home.store()) && self.home.key().exists();
        let key = is_own.then(|| Key::load(self)).transpose()?;
        key.map_or(Ok(()), |key| key.claim(copy).map(drop))
    }
}

impl Key {
    pub fn load(Config { home, secret_key, .. }: &Config) -> io::Result<Self> {
        let bytes = match secret_key {
            Some(path) => std::fs::read(path),
            None => home.read_or_create(&home.key(), || random::<32>().map(Vec::from)),
        }?;
        bytes.try_into().map(Self).map_err(|_| {
            io::Error::other("it is damaged, as a key has 32 bytes; restore it, or delete it to have a new one made")
        })
    }

    /// One that is never stored.
    pub fn fresh() -> io::Result<Self> {
        random().map(Self)
    }

    /// Whether the store belongs to this key, as it does from now on if it belonged to none. What is
    /// stored tells this key from any other, and reveals nothing of it.
    pub fn claim(&self, store: &Store) -> Result<bool, StoreError> {
        store.agree_on("secret key", &self.mac("proof", [""]).to_string())
    }

    /// Key order and escapes do not count; every digit of a number does.
    pub fn digest(&self, arguments: Json<'_>) -> Hash {
        let mut hasher = Hasher::new_keyed(&self.0);
        // BLAKE3 is fast only on long runs, so short parts are gathered first.
        let mut gathered = String::with_capacity(256);
        arguments.write_canonical(&mut |part| {
            if gathered.len() + part.len() < 32_768 {
                gathered.push_str(part);
            } else {
                hasher.update(gathered.as_bytes()).update(part.as_bytes());
                gathered.clear();
            }
        });
        hasher.update(gathered.as_bytes()).finalize()
    }

    pub fn fingerprint(&self, call: &Call<'_>, chain: &[Link], arguments: &Hash) -> Fingerprint {
        let caller = call.caller;
        let names = [
            caller.tenant.as_str(),
            &caller.agent,
            caller.role.as_deref().unwrap_or_default(),
            // A link's id stands for the whole chain that leads to it.
            chain.last().map_or("", |link| &link.id),
            &caller.session,
            call.server,
            call.instance,
            call.cwd,
            call.action.method(),
            call.action.name(),
        ];
        let parts = names.map(str::as_bytes).into_iter().chain([arguments.as_bytes().as_slice()]);
        Fingerprint(self.mac("fingerprint", parts))
    }

    /// No two lists of parts, and no two purposes, give the same input. Nor does any JSON text.
    pub fn mac(&self, purpose: &str, parts: impl IntoIterator<Item: AsRef<[u8]>>) -> Hash {
        let mut input = Vec::with_capacity(256);
        input.push(0);
        input.extend_from_slice(purpose.as_bytes());
        input.push(0);
        for part in parts {
            input.extend_from_slice(&(part.as_ref().len() as u64).to_le_bytes());
            input.extend_from_slice(part.as_ref());
        }
        blake3::keyed_hash(&self.0, &input)
    }

    /// Text that anyone can read, but that opens only unchanged and in the same `context`.
    pub fn seal(&self, purpose: &str, context: &str, value: &impl Serialize) -> String {
        let body = BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(value).unwrap_or_default());
        format!("{body}.{}", self.mac(purpose, [context, &body]))
    }

    pub fn unseal<T: DeserializeOwned>(
        &self,
        purpose: &str,
        context: &str,
        sealed: &str,
    ) -> Option<T> {
        let (body, mac) = sealed.split_once('.')?;
        // Hashes are compared in constant time.
        (Hash::from_hex(mac).ok()? == self.mac(purpose, [context, body])).then_some(())?;
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(body).ok()?).ok()
    }
}

impl Fingerprint {
    pub(crate) fn as_bytes(&self) -> &[u8; 32] {
        self.0.as_bytes()
    }

    pub(crate) fn from_hex(text: &str) -> Option<Self> {
        Hash::from_hex(text).ok().map(Self)
    }

    pub(crate) fn to_hex(self) -> String {
        self.0.to_string()
    }
}

/// A digest of arguments, as records and tokens hold it.
pub(crate) fn named(digest: &Hash) -> String {
    ["blake3:", digest.to_hex().as_str()].concat()
}

pub(crate) fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}
