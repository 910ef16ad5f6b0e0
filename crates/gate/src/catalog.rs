//! What servers have said about their tools.
//!
//! Listings are also kept in the store, because a client that caches them calls without listing.

use std::collections::HashMap;

use callgate_json::Document;
use callgate_policy::{Action, Call, Class, annotated_class};
use callgate_store::{Store, StoreError};

/// A client can name tools without end, so misses are cached only up to this many entries.
const MAX_CACHED: usize = 10_000;

/// Classes by tenant, server and tool.
#[derive(Default)]
pub(crate) struct Catalog(HashMap<[String; 3], Option<Class>>);

impl Catalog {
    /// `tools` are names with their definitions.
    pub fn remember(&mut self, store: &mut Store, listing: &Call<'_>, tools: &[(&str, &str)]) {
        let (caller, tenant, server) =
            (listing.caller, listing.caller.tenant.as_str(), listing.server);
        if tools.is_empty() {
            return;
        }
        self.0.extend(
            tools
                .iter()
                .map(|(name, text)| ([tenant, server, name].map(str::to_owned), class(text))),
        );
        // This process knows the tools either way, and its next call reports a broken store.
        let _ = store.write(tenant, |store| {
            // So that a person can find the session, and start a workflow, before its first call.
            store.enter_session(&caller.session, &caller.agent, listing.project_or_cwd())?;
            tools.iter().try_for_each(|(name, text)| store.keep_tool(server, name, text))
        });
    }

    pub fn annotated_class(
        &mut self,
        store: &mut Store,
        call: &Call<'_>,
    ) -> Result<Option<Class>, StoreError> {
        let Action::Tool(tool) = call.action else { return Ok(None) };
        let key = [&call.caller.tenant, call.server, tool].map(str::to_owned);
        if let Some(class) = self.0.get(&key) {
            return Ok(*class);
        }
        let definition = match store.read(&call.caller.tenant) {
            Err(StoreError::Missing(_)) => None,
            store => store?.tool(call.server, tool)?,
        };
        let class = definition.as_deref().and_then(class);
        if self.0.len() < MAX_CACHED && tool.len() <= 256 {
            self.0.insert(key, class);
        }
        Ok(class)
    }
}

fn class(definition: &str) -> Option<Class> {
    annotated_class(Document::parse(definition).ok()?.root())
}
