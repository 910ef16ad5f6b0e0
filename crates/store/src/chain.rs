//! The hash chain: how a record joins it, and how it is verified.

use std::fmt;

use callgate_json::{Document, Json, Kind};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Record;

const GENESIS: &str = "sha256:0000000000000000000000000000000000000000000000000000000000000000";

/// A record as stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub seq: u64,
    /// The canonical record without its hash.
    pub body: String,
    pub hash: String,
}

/// The newest link of a chain.
#[derive(Clone, Debug)]
pub(crate) struct Head {
    pub seq: u64,
    pub hash: String,
}

/// Checks a chain one record at a time.
#[derive(Debug, Default)]
pub struct Verifier {
    head: Head,
}

/// The first record that does not verify.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Break {
    pub seq: u64,
    pub fault: Fault,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The content does not give the hash.
    Edited,
    /// An intact record with this other number stands in its place.
    Gap(u64),
    /// It is intact, but follows something other than the record before it.
    Relinked,
    Unreadable(String),
    /// The file ends in the middle of it.
    Torn,
}

/// `sha256:` and the digest in hex.
pub fn sha256(bytes: &[u8]) -> String {
    let mut digits = [0; 64];
    let _ = hex::encode_to_slice(Sha256::digest(bytes), &mut digits);
    ["sha256:", str::from_utf8(&digits).unwrap_or_default()].concat()
}

impl Entry {
    /// The whole record as one line of JSON.
    pub fn to_json(&self) -> String {
        let open = self.body.strip_suffix('}').unwrap_or(&self.body);
        format!("{open},\"hash\":{}}}", callgate_json::quoted(&self.hash))
    }
}

impl Default for Head {
    fn default() -> Self {
        Self { seq: 0, hash: GENESIS.to_owned() }
    }
}

impl Head {
    /// Makes `record` the newest link and returns its body.
    pub fn extend(&mut self, record: Record, now: Timestamp) -> String {
        self.seq += 1;
        let body =
            record.0.with("seq", self.seq).with("ts", now).with("prev_hash", &self.hash).to_json();
        self.hash = sha256(body.as_bytes());
        body
    }
}

impl Verifier {
    /// How many records have verified.
    pub fn records(&self) -> u64 {
        self.head.seq
    }

    pub fn last_hash(&self) -> &str {
        &self.head.hash
    }

    /// Checks the stored bytes themselves.
    pub fn check_entry(&mut self, entry: Entry) -> Result<(), Break> {
        if entry.seq != self.head.seq + 1 {
            return Err(self.broken(Fault::Gap(entry.seq)));
        }
        if sha256(entry.body.as_bytes()) != entry.hash {
            return Err(self.broken(Fault::Edited));
        }
        let record = self.parse(entry.body.into_bytes())?;
        self.link(record.root(), entry.hash)
    }

    /// Checks one line of an export, whatever its spacing and key order. `ended` says whether a
    /// line break followed it.
    pub fn check_line(&mut self, line: Vec<u8>, ended: bool) -> Result<(), Break> {
        let document = self
            .parse(line)
            .map_err(|broken| if ended { broken } else { self.broken(Fault::Torn) })?;
        let record = document.root();
        let mut body = String::with_capacity(document.text().len());
        record.write_canonical_without("hash", &mut |part| body.push_str(part));
        let hash = sha256(body.as_bytes());
        if record.text("hash").as_deref() != Some(&hash) {
            return Err(self.broken(Fault::Edited));
        }
        self.link(record, hash)
    }

    fn parse(&self, bytes: Vec<u8>) -> Result<Document, Break> {
        let unreadable =
            |cause: &dyn fmt::Display| self.broken(Fault::Unreadable(cause.to_string()));
        let document = Document::from_bytes(bytes).map_err(|(error, _)| unreadable(&error))?;
        match document.flaw() {
            Some(flaw) => Err(unreadable(flaw)),
            None if document.root().kind() != Kind::Object => {
                Err(unreadable(&"not a JSON object; an export has one record a line"))
            }
            None => Ok(document),
        }
    }

    fn link(&mut self, record: Json<'_>, hash: String) -> Result<(), Break> {
        let seq = record.get("seq").and_then(Json::as_u64).unwrap_or(0);
        if seq != self.head.seq + 1 {
            return Err(self.broken(Fault::Gap(seq)));
        }
        if record.text("prev_hash").as_deref() != Some(&self.head.hash) {
            return Err(self.broken(Fault::Relinked));
        }
        self.head = Head { seq, hash };
        Ok(())
    }

    fn broken(&self, fault: Fault) -> Break {
        Break { seq: self.head.seq + 1, fault }
    }
}

impl Fault {
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Edited => "edited",
            Self::Gap(_) => "gap",
            Self::Relinked => "relinked",
            Self::Unreadable(_) => "unreadable",
            Self::Torn => "torn",
        }
    }
}

impl fmt::Display for Break {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seq = self.seq;
        match &self.fault {
            Fault::Edited => {
                write!(f, "record {seq} was edited: its content does not give its hash")
            }
            Fault::Gap(found) => write!(
                f,
                "record {seq} is missing or out of order: record {found} stands in its place"
            ),
            Fault::Relinked => write!(
                f,
                "record {seq} does not follow the record before it: one of the two was replaced"
            ),
            Fault::Unreadable(cause) => write!(f, "record {seq} cannot be read: {cause}"),
            Fault::Torn => write!(
                f,
                "record {seq} is cut short: the file has a torn tail, as after an interrupted copy; export it again"
            ),
        }
    }
}
