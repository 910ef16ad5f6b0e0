//! What servers have said about their tools.
//!
//! Listings are also kept in the store, because a client that caches them calls without listing.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Mutex;

use callgate_json::Document;
use callgate_policy::{Action, Call, Class, annotated_class};
use callgate_store::{Store, StoreError};

use crate::gate::locked;

/// A client can name tools without end, so only this many are cached.
const MAX_CACHED: usize = 10_000;

/// Classes by tenant, shelf and tool.
#[derive(Default)]
pub(crate) struct Catalog(Mutex<HashMap<[String; 3], Option<Class>>>);

impl Catalog {
    /// `tools` are names with their definitions.
    pub fn remember(&self, store: &Store, listing: &Call<'_>, tools: &[(&str, &str)]) {
        let (caller, tenant, shelf) =
            (listing.caller, listing.caller.tenant.as_str(), shelf(listing));
        if tools.is_empty() {
            return;
        }
        for (name, text) in tools {
            self.keep([tenant, &shelf, name].map(str::to_owned), class(text));
        }
        // This process knows the tools either way, and its next call reports a broken store.
        let _ = store.write(tenant, |store| {
            // So that a person can find the session, and start a workflow, before its first call.
            store.enter_session(&caller.session, &caller.agent, listing.project_or_cwd())?;
            tools.iter().try_for_each(|(name, text)| store.keep_tool(&shelf, name, text))
        });
    }

    pub fn annotated_class(
        &self,
        store: &Store,
        call: &Call<'_>,
    ) -> Result<Option<Class>, StoreError> {
        let Action::Tool(tool) = call.action else { return Ok(None) };
        let shelf = shelf(call);
        let key = [call.caller.tenant.as_str(), &shelf, tool].map(str::to_owned);
        if let Some(class) = locked(&self.0).get(&key) {
            return Ok(*class);
        }
        let definition = match store.read(&call.caller.tenant) {
            Err(StoreError::Missing(_)) => None,
            store => store?.tool(&shelf, tool)?,
        };
        let class = definition.as_deref().and_then(class);
        if tool.len() <= 256 {
            self.keep(key, class);
        }
        Ok(class)
    }

    /// Another replica may have seen a later listing.
    pub fn forget(&self) {
        locked(&self.0).clear();
    }

    fn keep(&self, key: [String; 3], class: Option<Class>) {
        let mut classes = locked(&self.0);
        if classes.len() >= MAX_CACHED {
            classes.clear();
        }
        classes.insert(key, class);
    }
}

/// The name that a server's tools are kept under. What an agent reports of its own server must not
/// describe another's of the same name.
pub(crate) fn shelf<'a>(call: &Call<'a>) -> Cow<'a, str> {
    match call.abroad {
        Some(_) => format!(
            "{}\n{:.32}",
            call.server,
            blake3::hash(call.caller.agent.as_bytes()).to_hex().as_str()
        )
        .into(),
        None => call.server.into(),
    }
}

fn class(definition: &str) -> Option<Class> {
    annotated_class(Document::parse(definition).ok()?.root())
}
