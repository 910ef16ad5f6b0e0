//! Checks records one at a time and in constant memory, as a chain and against checkpoints.

use std::fmt::{Display, Write};
use std::sync::LazyLock;

use callgate_json::{Document, Json, Kind};
use memchr::memmem::Finder;
use sha2::{Digest, Sha256};
use tlog_tiles::Hash;

use super::tree::{Node, STORED_LEVEL, Span};
use super::{Break, Checkpoint, Fault, PublicKey, Verification};
use crate::Entry;
use crate::chain::{Head, is_named, named};

/// The keys of a record's place in the chain, and the type of a prune, as canonical text has them.
static MARKS: LazyLock<[Finder<'static>; 3]> =
    LazyLock::new(|| ["\"prev_hash\":\"", ",\"seq\":", ",\"type\":\"prune\""].map(Finder::new));

/// Nothing is proved until [`Self::conclude`].
#[derive(Default)]
pub struct Verifier {
    head: Head,
    /// How many records lie before the first one read. None until that is known.
    skipped: Option<u64>,
    key: Option<PublicKey>,
    span: Span,
    /// Whether `span` also holds the skipped records.
    is_whole: bool,
    /// Each with the span as it was at the checkpoint's size.
    claims: Vec<(Checkpoint, Option<Span>)>,
    may_outlive_claims: bool,
    /// The subtrees and the seal of the newest prune that ends where the records start.
    prune: Option<(Span, String)>,
    /// For a signer: the subtrees that are large enough to store.
    completed: Option<Vec<Node>>,
    digits: String,
}

impl Verifier {
    /// With no key, no checkpoint verifies, and a prune's seal is taken on trust.
    pub fn trusting(key: Option<PublicKey>) -> Self {
        Self { key, ..Self::default() }
    }

    /// For records that must start right after the first `skipped`.
    pub fn after(skipped: u64) -> Self {
        let mut verifier = Self::default();
        verifier.start_after(skipped);
        verifier
    }

    /// Goes on after the `skipped` records that `span` holds. Only a checkpoint shows that to be true.
    pub(super) fn resuming(skipped: u64, span: Span, claims: Vec<Checkpoint>) -> Self {
        let claims = claims.into_iter().map(|it| (it, None)).collect();
        let (completed, is_whole) = (Some(Vec::new()), true);
        let mut verifier = Self { span, claims, completed, is_whole, ..Self::default() };
        verifier.start_after(skipped);
        verifier
    }

    /// Before the first record: the checkpoints that were `given`, or if there are none, the ledger's
    /// `own`. Of those, one that a prune has left behind is no fault.
    pub fn expect<'a>(
        &mut self,
        given: &'a [String],
        own: impl IntoIterator<Item = &'a str>,
    ) -> Result<(), Break> {
        self.may_outlive_claims = given.is_empty();
        let own = own.into_iter().filter(|_| given.is_empty());
        for text in given.iter().map(String::as_str).chain(own) {
            self.claims.push((self.open(text)?, None));
        }
        Ok(())
    }

    pub fn records(&self) -> u64 {
        self.head.seq - self.skipped.unwrap_or(0)
    }

    pub fn last_hash(&self) -> &str {
        &self.head.hash
    }

    /// Checks the stored bytes themselves.
    pub fn check_entry(&mut self, entry: Entry) -> Result<(), Break> {
        if self.skipped.is_none() {
            self.start_after(entry.seq.saturating_sub(1));
        }
        if entry.seq != self.head.seq + 1 {
            return Err(self.broken(Fault::Gap(entry.seq)));
        }
        let digest = Sha256::digest(&entry.body).into();
        if !is_named(&digest, entry.hash.as_bytes()) {
            return Err(self.broken(Fault::Edited));
        }
        if !self.follows(entry.body.as_bytes()) {
            self.link(self.parse(entry.body.into_bytes())?.root())?;
        }
        self.advance(&digest, &entry.hash);
        Ok(())
    }

    /// Checks one line of an export, whatever its spacing and key order. A line break ends it, unless
    /// it is the last.
    pub fn check_line(&mut self, line: &[u8]) -> Result<(), Break> {
        if let Some((digest, hash)) = self.as_exported(line.trim_ascii()) {
            self.advance(&digest, hash);
            return Ok(());
        }
        let document = self.parse(line.to_vec()).map_err(|broken| match line.last() {
            Some(b'\n') => broken,
            _ => self.broken(Fault::Torn),
        })?;
        let record = document.root();
        if self.skipped.is_none() {
            self.start_after(number(record, "seq").saturating_sub(1));
        }
        let digest = digest_of(record).ok_or_else(|| self.broken(Fault::Edited))?;
        self.link(record)?;
        self.advance(&digest, &named(&digest));
        Ok(())
    }

    /// The verdict, once the records have ended or one of them has failed.
    pub fn conclude(&self, checked: Result<(), Break>) -> Verification {
        let verdict = match checked.and_then(|()| self.finish()) {
            Ok(_) => Verification {
                ok: true,
                head: Some(self.head.hash.clone()),
                checkpoint: self
                    .claims
                    .iter()
                    .filter(|it| it.1.is_some())
                    .map(|it| it.0.size)
                    .max(),
                pruned_to: self.skipped.filter(|skipped| *skipped > 0),
                ..Verification::default()
            },
            Err(broken) => broken.into(),
        };
        Verification { records: self.records(), ..verdict }
    }

    /// Returns the subtrees of the pruned records.
    pub(crate) fn finish(&self) -> Result<Span, Break> {
        let skipped = self.skipped.unwrap_or(0);
        let start = if skipped == 0 || self.is_whole { Span::default() } else { self.pruned()? };
        for (Checkpoint { size, root, .. }, span) in &self.claims {
            let found = match span {
                Some(span) => start.clone().followed_by(span).root(),
                None if *size == 0 => Span::default().root(),
                None if *size < skipped && self.may_outlive_claims => continue,
                None if *size < skipped => return Err(Fault::Pruned(*size).into()),
                None => return Err(self.broken(Fault::Cut(*size))),
            };
            if found != *root {
                return Err(Fault::Rewritten(*size).into());
            }
        }
        Ok(start)
    }

    /// For a signer: the size and root of the tree, and the subtrees to store.
    pub(super) fn into_tree(self) -> (u64, Hash, Vec<Node>) {
        (self.head.seq, self.span.root(), self.completed.unwrap_or_default())
    }

    fn pruned(&self) -> Result<Span, Break> {
        let skipped = self.skipped.unwrap_or(0);
        let beheaded = || Fault::Beheaded(skipped + 1).at(1);
        let (start, seal) = self.prune.as_ref().ok_or_else(beheaded)?;
        let seal = match &self.key {
            Some(key) => key.open(seal)?,
            None => Checkpoint::parse(seal)?,
        };
        let fits = seal.is_seal && seal.size == skipped && seal.root == start.root();
        fits.then(|| start.clone()).ok_or_else(beheaded)
    }

    fn open(&self, text: &str) -> Result<Checkpoint, Fault> {
        match &self.key {
            Some(key) => key.open(text),
            None => Err(Fault::ForeignSignature(Checkpoint::parse(text)?.origin().to_owned())),
        }
    }

    fn start_after(&mut self, skipped: u64) {
        (self.skipped, self.head.seq) = (Some(skipped), skipped);
        if skipped > 0 {
            self.head.hash.clear();
        }
        self.mark_claims();
    }

    /// A line as `export` prints it is the hashed bytes with the hash put last, and needs no parsing.
    fn as_exported<'a>(&mut self, line: &'a [u8]) -> Option<([u8; 32], &'a str)> {
        let (start, hash) = line.strip_suffix(b"\"}")?.split_last_chunk::<71>()?;
        let open = start.strip_suffix(b",\"hash\":\"")?;
        let digest = Sha256::new().chain_update(open).chain_update("}").finalize().into();
        let hash = str::from_utf8(hash).ok().filter(|_| is_named(&digest, hash))?;
        (self.skipped.is_some() && self.follows(open)).then_some((digest, hash))
    }

    /// Whether canonical text plainly is the next record, and no prune. In a string a quote is escaped,
    /// so the marks are found only as keys. Where this says no, the record is parsed.
    fn follows(&mut self, body: &[u8]) -> bool {
        fn after<'a>(mark: &Finder<'_>, text: &'a [u8], value: &str) -> Option<&'a [u8]> {
            text.get(mark.find(text)? + mark.needle().len()..)?.strip_prefix(value.as_bytes())
        }
        let [previous, seq, prune] = &*MARKS;
        self.digits.clear();
        let _ = write!(self.digits, "{},", self.head.seq + 1);
        let rest = after(previous, body, &self.head.hash).filter(|rest| rest.starts_with(b"\""));
        let rest = rest.and_then(|rest| after(seq, rest, &self.digits));
        rest.is_some_and(|rest| prune.find(rest).is_none())
    }

    fn parse(&self, bytes: Vec<u8>) -> Result<Document, Break> {
        let unreadable = |cause: &dyn Display| self.broken(Fault::Unreadable(cause.to_string()));
        let document = Document::from_bytes(bytes).map_err(|(error, _)| unreadable(&error))?;
        match document.flaw() {
            Some(flaw) => Err(unreadable(flaw)),
            None if document.root().kind() != Kind::Object => {
                Err(unreadable(&"not a JSON object; an export has one record a line"))
            }
            None => Ok(document),
        }
    }

    fn link(&mut self, record: Json<'_>) -> Result<(), Break> {
        let seq = number(record, "seq");
        if seq != self.head.seq + 1 {
            return Err(self.broken(Fault::Gap(seq)));
        }
        // What the first record after a prune follows is not here to compare with.
        let is_first = self.head.hash.is_empty() && self.records() == 0;
        if !is_first && record.text("prev_hash").as_deref() != Some(&self.head.hash) {
            return Err(self.broken(Fault::Relinked));
        }
        let through = number(record, "through");
        if record.text("type").as_deref() == Some("prune") && Some(through) == self.skipped {
            let subtrees = record.get("subtrees").into_iter().flat_map(Json::items);
            let subtrees: Vec<Hash> =
                subtrees.filter_map(|it| Hash::parse_hash(&it.as_str()?).ok()).collect();
            self.prune = Span::of(through, &subtrees).zip(record.text("seal").map(String::from));
        }
        Ok(())
    }

    fn advance(&mut self, digest: &[u8; 32], hash: &str) {
        self.head.seq += 1;
        hash.clone_into(&mut self.head.hash);
        self.span.push(Node::leaf(self.head.seq, digest), |node| {
            if let Some(completed) = self.completed.as_mut().filter(|_| node.level >= STORED_LEVEL)
            {
                completed.push(node);
            }
        });
        self.mark_claims();
    }

    fn mark_claims(&mut self) {
        for (_, span) in self.claims.iter_mut().filter(|(it, _)| it.size == self.head.seq) {
            *span = Some(self.span.clone());
        }
    }

    fn broken(&self, fault: Fault) -> Break {
        fault.at(self.head.seq + 1)
    }
}

/// None unless the record's content gives its `hash`.
pub(super) fn digest_of(record: Json<'_>) -> Option<[u8; 32]> {
    let mut body = String::with_capacity(record.raw().len());
    record.write_canonical_without("hash", &mut |part| body.push_str(part));
    let hash = record.text("hash")?;
    Some(Sha256::digest(body).into()).filter(|digest| is_named(digest, hash.as_bytes()))
}

/// 0 for what is no number that a record can hold.
pub(super) fn number(record: Json<'_>, key: &str) -> u64 {
    record.get(key).and_then(Json::as_u64).filter(|number| *number < 1 << 53).unwrap_or(0)
}
