//! Reads the ledger: in pages, as a whole to verify it, and along one decision.

use std::ops::ControlFlow;

use callgate_json::{Document, Json};
use callgate_store::{
    Break, Entry, Order, Reader, Request, Right, StoreError, Verifier, seq_of_id,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::operation::{PEOPLE, id, public, unusable};
use crate::{Context, Fault, Operation, Outcome};

pub const MAX_PAGE: usize = 1000;
const DEFAULT_PAGE: usize = 100;
/// A page ends early once it holds this much.
const MAX_PAGE_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadLedger {
    /// Only records with a higher `seq`.
    pub after: Option<u64>,
    /// Only records with a lower `seq`.
    pub before: Option<u64>,
    /// The default is 100.
    #[schemars(range(min = 1, max = MAX_PAGE))]
    pub limit: Option<usize>,
    #[serde(default)]
    pub newest_first: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VerifyLedger {}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Explain {
    /// Of a decision or an approval request.
    pub id: String,
}

#[derive(Serialize, Deserialize)]
pub struct Page {
    pub entries: Vec<Entry>,
    pub last: u64,
    pub more: bool,
}

/// A decision and what came of it.
#[derive(Serialize, Deserialize)]
pub struct Story {
    pub decision: Entry,
    /// The moves of its approval request, later rounds, and the result.
    pub history: Vec<Entry>,
    pub request: Option<Request>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Verification {
    pub ok: bool,
    /// How many verified.
    pub records: u64,
    /// The last record's hash, if all is intact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head: Option<String>,
    /// The first broken record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Page")]
pub struct PageRow {
    records: Vec<RecordRow>,
    /// The `seq` of the ledger's newest record, or 0.
    last: u64,
    /// Whether further records lie in the range that was asked for.
    more: bool,
}

/// A ledger record, as `audit export` prints it. One that is no longer JSON has `seq` and `damaged`.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Record")]
pub struct RecordRow(#[schemars(with = "Map<String, Value>")] Option<Box<RawValue>>);

/// A decision's record, with its `result` record or null, and the `history` of records that follow from it.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Story")]
pub struct StoryRow(RecordRow);

impl Operation for ReadLedger {
    const METHOD: &str = "GET";
    const PATH: &str = "/v1/ledger";
    const SUMMARY: &str = "Read a page of the ledger";
    const RIGHTS: &[Right] = PEOPLE;
    type Outcome = Page;

    fn perform(self, context: &Context<'_>) -> Result<Page, Fault> {
        let limit = self.limit.unwrap_or(DEFAULT_PAGE);
        if !(1..=MAX_PAGE).contains(&limit) {
            return Err(unusable("limit", &format!("it must be from 1 to {MAX_PAGE}")));
        }
        let order = if self.newest_first { Order::NewestFirst } else { Order::OldestFirst };
        Ok(context.read(|store| {
            let (last, mut entries, mut bytes) = (store.last_seq()?, Vec::new(), 0);
            let from = self.after.unwrap_or(0).min(last) + 1;
            let to = self.before.map_or(last, |before| before.saturating_sub(1).min(last));
            let left_out = store.scan(from, to, order, |entry| {
                if entries.len() == limit || bytes >= MAX_PAGE_BYTES {
                    return ControlFlow::Break(());
                }
                bytes += entry.body.len();
                entries.push(entry);
                ControlFlow::Continue(())
            })?;
            Ok(Page { entries, last, more: left_out.is_some() })
        })?)
    }
}

impl Operation for VerifyLedger {
    const METHOD: &str = "GET";
    const PATH: &str = "/v1/ledger/verify";
    const SUMMARY: &str = "Check the hash chain, and name the first broken record";
    const RIGHTS: &[Right] = PEOPLE;
    type Outcome = Verification;

    fn perform(self, context: &Context<'_>) -> Result<Verification, Fault> {
        let mut verifier = Verifier::default();
        let broken = context.read(|store| {
            store.scan(1, store.last_seq()?, Order::OldestFirst, |entry| {
                verifier.check_entry(entry).map_or_else(ControlFlow::Break, ControlFlow::Continue)
            })
        })?;
        Ok(Verification::of(&verifier, broken.as_ref()))
    }
}

impl Operation for Explain {
    const METHOD: &str = "GET";
    const PATH: &str = "/v1/ledger/decisions/{id}";
    const SUMMARY: &str = "Show one decision and what came of it";
    const RIGHTS: &[Right] = PEOPLE;
    type Outcome = Story;

    fn perform(self, context: &Context<'_>) -> Result<Story, Fault> {
        let id = id(&self.id);
        context.peek(|store| Story::find(store, &id))?.ok_or_else(|| {
            Fault::not_found(format!("no decision has the id {id}; `callgate log` lists them"))
        })
    }
}

impl Verification {
    pub fn of(verifier: &Verifier, broken: Option<&Break>) -> Self {
        Self {
            ok: broken.is_none(),
            records: verifier.records(),
            head: broken.is_none().then(|| verifier.last_hash().to_owned()),
            seq: broken.map(|broken| broken.seq),
            fault: broken.map(|broken| broken.fault.as_str().to_owned()),
            message: broken.map(Break::to_string),
        }
    }
}

impl Story {
    pub fn result(&self) -> Option<&Entry> {
        self.history.iter().find(|entry| Fields::of(entry).is("type", "result"))
    }

    fn find(store: &Reader<'_>, id: &str) -> Result<Option<Self>, StoreError> {
        let Some(seq) = seq_of_id(id) else { return Ok(None) };
        let Some(decision) = store.scan(seq, seq, Order::OldestFirst, ControlFlow::Break)? else {
            return Ok(None);
        };
        let fields = Fields::of(&decision);
        if !(fields.is("id", id) || fields.is("approval", id)) {
            return Ok(None);
        }
        let request = store.request(&fields.text("approval").unwrap_or_default())?;
        Ok(Some(Self { history: history(store, seq, &fields)?, decision, request }))
    }
}

impl Outcome for Page {
    type Row = PageRow;

    fn row(&self) -> PageRow {
        let records = self.entries.iter().map(|entry| RecordRow::new(entry.seq, entry.to_json()));
        PageRow { records: records.collect(), last: self.last, more: self.more }
    }
}

impl Outcome for Story {
    type Row = StoryRow;

    fn row(&self) -> StoryRow {
        let decision = self.decision.to_json();
        let result = self.result().map_or_else(|| "null".to_owned(), Entry::to_json);
        let history: Vec<String> = self.history.iter().map(Entry::to_json).collect();
        let json = format!(
            r#"{},"result":{result},"history":[{}]}}"#,
            decision.strip_suffix('}').unwrap_or(&decision),
            history.join(",")
        );
        StoryRow(RecordRow::new(self.decision.seq, json))
    }
}

public!(Verification);

impl RecordRow {
    fn new(seq: u64, json: String) -> Self {
        let damaged = |_| serde_json::value::to_raw_value(&json!({"seq": seq, "damaged": json}));
        Self(serde_json::from_str(&json).or_else(damaged).ok())
    }
}

/// A record's fields. A damaged record has none.
struct Fields(Option<Document>);

impl Fields {
    fn of(entry: &Entry) -> Self {
        Self(Document::parse(entry.body.as_str()).ok())
    }

    fn get(&self, key: &str) -> Option<Json<'_>> {
        self.0.as_ref()?.root().get(key)
    }

    fn text(&self, key: &str) -> Option<String> {
        self.get(key)?.as_str().map(String::from)
    }

    fn is(&self, key: &str, value: &str) -> bool {
        self.get(key).and_then(Json::as_str).is_some_and(|own| own == value)
    }
}

/// Reads on from where the decision's story starts until it ends.
fn history(store: &Reader<'_>, seq: u64, decision: &Fields) -> Result<Vec<Entry>, StoreError> {
    let approval = decision.text("approval");
    let is_admitted = decision.is("outcome", "allowed") || decision.get("in_client").is_some();
    let mut admitted = decision.text("id").filter(|_| is_admitted);
    let mut entries = Vec::new();
    if approval.is_none() && admitted.is_none() {
        return Ok(entries);
    }
    let first = approval.as_deref().and_then(seq_of_id).unwrap_or(seq);
    store.scan(first, store.last_seq()?, Order::OldestFirst, |entry| {
        if !approval.iter().chain(&admitted).any(|id| entry.body.contains(id)) {
            return ControlFlow::Continue(());
        }
        let fields = Fields::of(&entry);
        let names = |key, id: &Option<String>| id.as_ref().is_some_and(|id| fields.is(key, id));
        let ended = match fields.text("type").unwrap_or_default().as_str() {
            "approval" if names("approval", &approval) => {
                !["pending", "approved", "consumed"].iter().any(|state| fields.is("state", state))
            }
            kind @ ("approval" | "round" | "result" | "label" | "server_request")
                if names("decision", &admitted) =>
            {
                kind == "result"
            }
            _ => return ControlFlow::Continue(()),
        };
        admitted = fields.text("spent_by").or(admitted.take());
        entries.push(entry);
        if ended { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(entries)
}
