//! Holds a server to the tools and instructions that it first showed.

use callgate_json::{Document, Json, quoted};
use callgate_policy::{Action, Call, Decision, Level, Ruling};
use callgate_store::{Change, Pin, PinKey, Pinned, Reader, StoreError, Transaction};

use crate::case::Case;
use crate::gate::locked;
use crate::objection::Objection;
use crate::{Gate, Outcome};

/// How many listings are kept while the store cannot be written.
const MAX_UNSAVED: usize = 64;

const NEW_TOOL: &str = "Callgate: this tool is new. Its description and arguments are withheld until the user has reviewed them.";

/// What one message of a server offered.
pub(crate) struct Offer {
    tenant: String,
    key: PinKey,
    items: Vec<(Pinned, String)>,
}

/// Offers that could not be recorded. The next decision's transaction takes them along, so that no
/// call runs on a change that went unnoticed.
#[derive(Default)]
pub(crate) struct Unsaved(Vec<Offer>);

impl Gate {
    /// Takes note of one page of a server's tools, and of the session that listed them. Returns what
    /// the client is to get in each one's place, if anything. `completes` says that the pages so far
    /// were a whole listing.
    pub fn review_tools(
        &self,
        listing: &Call<'_>,
        tools: Json<'_>,
        completes: bool,
    ) -> Vec<Option<String>> {
        let name =
            |tool: Json<'_>| Pinned::Tool(tool.text("name").unwrap_or_default().into_owned());
        let items = tools.items().map(|tool| (name(tool), tool));
        let items = items.chain(completes.then_some((Pinned::Baseline, Json::EMPTY_OBJECT)));
        let mut shown = self.review(listing, items);
        shown.resize(tools.items().count(), None);
        shown
    }

    /// The same for the instructions of a handshake, which are a JSON string.
    pub fn review_instructions(
        &self,
        handshake: &Call<'_>,
        instructions: Option<Json<'_>>,
    ) -> Option<String> {
        let none = Document::parse("\"\"").ok()?;
        let text = instructions.filter(|it| it.raw() != "null").unwrap_or(none.root());
        self.review(handshake, [(Pinned::Instructions, text)].into_iter()).pop()?
    }

    /// Whether the change to any of these tools has been accepted.
    pub fn has_accepted(&self, listing: &Call<'_>, tools: &[String]) -> bool {
        let key = key(listing);
        let Ok(store) = self.store.read(&listing.caller.tenant) else { return false };
        let pin = |tool: &String| store.pin(&key, &Pinned::Tool(tool.clone())).ok()?;
        tools.iter().filter_map(pin).any(|pin| pin.offered.is_none())
    }

    /// What is stored and compared has its secrets masked.
    fn review<'j>(
        &self,
        call: &Call<'_>,
        items: impl Iterator<Item = (Pinned, Json<'j>)>,
    ) -> Vec<Option<String>> {
        let tenant = &call.caller.tenant;
        // With no valid policy, the whole message is withheld.
        let Ok(version) = self.version(tenant, call.project) else { return Vec::new() };
        let inspection = version.policy.inspection();
        let items = items.map(|(what, text)| (what, inspection.preview(text))).collect();
        let (offer, level) = (
            Offer { tenant: tenant.clone(), key: key(call), items },
            inspection.changed_tools.in_force(),
        );
        let tools = offer.items.iter().filter_map(|(what, text)| {
            if let Pinned::Tool(name) = what { Some((name.as_str(), text.as_str())) } else { None }
        });
        self.catalog.remember(&self.store, call, &tools.collect::<Vec<_>>());
        if level == Level::Off {
            return Vec::new();
        }
        let saved = self.write_after_backlog(tenant, |store| offer.save(store));
        let shown = match self.store.read(tenant).and_then(|store| offer.substitutes(&store)) {
            _ if level < Level::Guard => Vec::new(),
            Ok(shown) => shown,
            Err(StoreError::Missing(_)) => Vec::new(),
            Err(_) => offer.items.iter().map(|(what, _)| Some(stub(what))).collect(),
        };
        if saved.is_err() {
            locked(&self.unsaved).keep(offer);
        }
        if shown.iter().any(Option::is_some) {
            self.warn(&format!(
                "the server {} has changed since it was pinned; `callgate pins` shows how",
                call.server
            ));
        }
        shown
    }
}

impl Offer {
    pub fn save(&self, store: &mut Transaction<'_>) -> Result<(), StoreError> {
        self.items.iter().try_for_each(|(what, text)| store.offer(&self.key, what.clone(), text))
    }

    /// A changed text gives way to the accepted one, and a new tool keeps only its name.
    fn substitutes(&self, store: &Reader<'_>) -> Result<Vec<Option<String>>, StoreError> {
        let has_baseline = store.pin(&self.key, &Pinned::Baseline)?.is_some();
        let substitute = |(what, text): &(Pinned, String)| {
            Ok(match (store.pin(&self.key, what)?, what) {
                (Some(pin), _) if pin.accepts(text) => None,
                (Some(pin), Pinned::Instructions) => pin.accepted,
                // A tool that was accepted without ever being listed has only a name.
                (Some(Pin { accepted: Some(accepted), .. }), _)
                    if accepted.contains("\"inputSchema\"") =>
                {
                    Some(accepted)
                }
                (pin, Pinned::Tool(_)) if pin.is_some() || has_baseline => Some(stub(what)),
                _ => None,
            })
        };
        self.items.iter().map(substitute).collect()
    }
}

impl Unsaved {
    fn keep(&mut self, offer: Offer) {
        self.0.drain(..self.0.len().saturating_sub(MAX_UNSAVED));
        self.0.push(offer);
    }

    pub fn take(&mut self, tenant: &str) -> Vec<Offer> {
        self.0.extract_if(.., |offer| offer.tenant == tenant).collect()
    }

    pub fn put_back(&mut self, offers: Vec<Offer>) {
        self.0.splice(..0, offers);
    }
}

pub(crate) fn stub(what: &Pinned) -> String {
    let Pinned::Tool(name) = what else { return quoted("") };
    format!(
        r#"{{"name":{},"description":"{NEW_TOOL}","inputSchema":{{"type":"object"}}}}"#,
        quoted(name)
    )
}

pub(crate) fn key(call: &Call<'_>) -> PinKey {
    PinKey { server: call.server.to_owned(), launch: call.launch.to_owned() }
}

/// What has changed behind the call, and what stands in its way because of that.
pub(crate) fn check(
    case: &Case<'_>,
    store: &mut Transaction<'_>,
) -> Result<Option<(Change, Option<Objection>)>, StoreError> {
    let (call, treatment) =
        (case.call, case.policy().map(|policy| policy.inspection().changed_tools));
    let Some(treatment) = treatment.filter(|it| it.level > Level::Off && !call.launch.is_empty())
    else {
        return Ok(None);
    };
    let Action::Tool(_) = call.action else { return Ok(None) };
    let Some(change) = store.change_behind(call.server, call.launch, &case.tool)? else {
        return Ok(None);
    };
    let what = match change {
        Change::NewTool => "This tool is not among those that the server first listed.",
        Change::Tool => "The server has changed this tool's definition since it was pinned.",
        Change::Instructions => "The server has changed its instructions since they were pinned.",
    };
    let instead = "Tell the user, who can review the change with `callgate pins`.";
    let denial = Objection {
        is_enforced: treatment.is_enforced,
        ..Objection::denial("changed tools", what.to_owned(), instead)
    };
    let objection = match treatment.level {
        Level::Stop => Some(denial),
        Level::Guard => {
            let ruling = Ruling { decision: Decision::Ask, ..(*denial.ruling).clone() };
            Some(Objection { outcome: Outcome::ApprovalRequired, ruling: ruling.into(), ..denial })
        }
        Level::Off | Level::Record => None,
    };
    Ok(Some((change, objection)))
}
