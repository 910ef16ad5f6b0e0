//! The home's secret key, and the digests made with it.
//!
//! Digests are keyed so that a copy of the ledger does not let anyone test guesses of an argument.

use std::fs;
use std::io::{self, Write};

use blake3::{Hash, Hasher};
use callgate_json::Json;
use callgate_policy::Call;
use callgate_store::create_private_folder;

use crate::Home;

#[derive(Clone, Copy)]
pub(crate) struct Key([u8; 32]);

/// Equal for two calls exactly when one approval would cover both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(Hash);

impl Key {
    pub fn load_or_create(home: &Home) -> io::Result<Self> {
        let bytes = match fs::read(home.key()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                create(home)?;
                fs::read(home.key())?
            }
            other => other?,
        };
        bytes.try_into().map(Self).map_err(|_| {
            io::Error::other("it is damaged; restore it, or delete it to have a new one made")
        })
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

    pub fn fingerprint(&self, call: &Call<'_>, arguments: &Hash) -> Fingerprint {
        let caller = call.caller;
        let role = caller.role.as_deref().unwrap_or_default();
        let names = [
            &caller.tenant,
            &caller.agent,
            role,
            &caller.session,
            call.server,
            call.instance,
            call.cwd,
            call.action.method(),
            call.action.name(),
        ];
        let mut hasher = Hasher::new_keyed(&self.0);
        hasher.update(b"\0fingerprint");
        for part in names.map(str::as_bytes).into_iter().chain([arguments.as_bytes().as_slice()]) {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        Fingerprint(hasher.finalize())
    }
}

impl Fingerprint {
    pub(crate) fn to_hex(self) -> String {
        self.0.to_string()
    }
}

/// The key appears whole or not at all, and of two racing processes the first wins.
fn create(home: &Home) -> io::Result<()> {
    create_private_folder(&home.folder)?;
    let mut key = [0; 32];
    getrandom::fill(&mut key)?;
    let mut file = tempfile::NamedTempFile::new_in(&home.folder)?;
    file.write_all(&key)?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(home.key()) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
