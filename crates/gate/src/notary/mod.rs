//! A home's part in the evidence: the key that signs checkpoints, and the newest that it knows.

mod kept;
mod signing;

use std::io::ErrorKind;

use callgate_store::{Location, PublicKey, Signer, Store, Verification};

pub use self::kept::Kept;
pub(crate) use self::kept::write_whole;
use crate::key::Key;
use crate::{Config, GateError};

/// Reads one tenant's evidence. It needs no policy, and makes neither a store nor a key.
pub struct Notary<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
    pub tenant: &'a str,
}

impl Notary<'_> {
    /// None until the home has a secret key.
    pub fn public_key(&self) -> Result<Option<PublicKey>, GateError> {
        let path = self.config.secret_key.clone().unwrap_or_else(|| self.config.home.key());
        let config = Config { secret_key: Some(path.clone()), ..self.config.clone() };
        match Key::load(&config) {
            Ok(key) => Ok(signer(&key, self.tenant).public_key()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(source) => Err(GateError::Key { path, source }),
        }
    }

    /// The newest checkpoint that the home knows. Read it before the store, which is then no older.
    pub fn known(&self) -> Result<Option<String>, GateError> {
        let kept = self.kept();
        kept.read().map_err(|source| GateError::Kept { path: kept.path, source })
    }

    /// Without checkpoints `given`, it goes by the newest that the store and the home know. Without a
    /// `key` either, the verdict is remembered as the ledger's state.
    pub fn verify(
        &self,
        given: &[String],
        key: Option<PublicKey>,
        progress: &mut dyn FnMut(u64, u64),
    ) -> Result<Verification, GateError> {
        let is_own = given.is_empty() && key.is_none();
        let known = self.known()?;
        let key = key.map_or_else(|| self.public_key(), |key| Ok(Some(key)))?;
        let verdict =
            self.store.verify(self.tenant, key.as_ref(), (given, known.as_deref()), progress)?;
        let last = || self.store.read(self.tenant)?.last_seq();
        // A home without the key cannot judge, and a store that cannot be written can still be read.
        if is_own && key.is_some() && last().is_ok_and(|last| last > 0) {
            let _ = self.store.write(self.tenant, |store| store.keep_verdict(verdict.clone()));
        }
        Ok(verdict)
    }

    pub fn kept(&self) -> Kept {
        // The home's own store stays the same one when the home is moved.
        let Config { home, store, .. } = self.config;
        let is_own = *store == Location::File(home.store());
        Kept::new(home, &if is_own { String::new() } else { store.to_string() }, self.tenant)
    }
}

/// Replicas share the secret key, and so sign alike. Each tenant has a key and an origin of its own.
fn signer(key: &Key, tenant: &str) -> Signer {
    let plain = |it: char| if it.is_ascii_alphanumeric() || it == '-' { it } else { '_' };
    let readable: String = tenant.chars().take(40).map(plain).collect();
    let id = key.mac("checkpoint origin", [tenant]).to_hex();
    let origin = format!("callgate/{readable}/{}", id.get(..16).unwrap_or_default());
    Signer::new(origin, key.mac("checkpoint key", [tenant]).as_bytes())
}
