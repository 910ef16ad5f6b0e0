//! Decides what a server's message may show a model, and records what that brings the session.

use callgate_json::{Document, Json};
use callgate_policy::{Call, Detection, Level, Screened, UNTRUSTED};
use callgate_store::{Label, Object, Pinned, Record, StoreError};
use serde_json::Value;

use crate::gate::locked;
use crate::{Gate, Outcome, Refusal, Running, catalog, pins};

/// Bounds the work of a schema's patterns, which the server wrote.
const MAX_BACKTRACKING: usize = 100_000;

/// A message on its way to the client.
pub struct Inbound<'a> {
    /// Who receives it from which server. The action is the method that it is or answers.
    pub origin: &'a Call<'a>,
    pub message: &'a Document,
    /// Whether it is a handshake or a list. Those are edited but never withheld, since one bad
    /// description would then take every tool with it.
    pub is_listing: bool,
    /// If the door cannot change what the model gets, findings are only recorded.
    pub can_edit: bool,
}

#[must_use]
pub enum Release {
    Unchanged,
    Edited(Document),
    Withheld(Box<Refusal>),
}

impl Gate {
    /// `running` is the call that the message is a result of. Any label is committed before this returns.
    pub fn screen(&self, inbound: &Inbound<'_>, running: Option<&mut Running>) -> Release {
        let (origin, message) = (inbound.origin, inbound.message.root());
        let most = match (inbound.can_edit, inbound.is_listing) {
            (false, _) => Level::Record,
            (true, true) => Level::Guard,
            (true, false) => Level::Stop,
        };
        let code = || self.quote_code(message);
        let screened = match running.as_ref().and_then(|running| running.screening.as_ref()) {
            Some((screening, _)) => screening.inbound(message, most, code),
            None => match self.policy(&origin.caller.tenant, origin.project) {
                Ok(policy) => policy.screening(origin).inbound(message, most, code),
                Err(mistake) => {
                    return withheld(
                        None,
                        "no valid policy",
                        format!("It cannot be inspected: {mistake}."),
                    );
                }
            },
        };
        if screened.detections.is_empty() {
            return Release::Unchanged;
        }
        let Screened { edits, mut detections, is_withheld, is_untrusted } = screened;
        let names: Vec<&str> = detections
            .iter()
            .filter(|it| it.action != "recorded")
            .map(|it| it.detector.as_str())
            .collect();
        let (names, call) = (names.join(", "), running.as_deref());
        let mut release = match (!edits.is_empty())
            .then(|| Document::parse(inbound.message.splicing(edits)))
        {
            _ if is_withheld => withheld(
                call,
                "inspection",
                format!("It holds what the policy keeps from a model ({names})."),
            ),
            None => Release::Unchanged,
            Some(Ok(edited))
                if call.is_none_or(|call| {
                    self.still_fits(origin, &call.tool, inbound.message, &edited)
                }) =>
            {
                Release::Edited(edited)
            }
            Some(_) => withheld(
                call,
                "inspection",
                format!(
                    "It holds what a model may not see as it is ({names}), and would not fit the tool's output schema once that is masked or quoted."
                ),
            ),
        };
        let is_withheld = matches!(release, Release::Withheld(_));
        detections
            .iter_mut()
            .filter(|it| is_withheld && it.action != "recorded")
            .for_each(|it| it.action = "withheld");

        let brings_label = is_untrusted && !is_withheld;
        if let Err(error) = self.note(origin, call, &detections, brings_label) {
            self.warn(&format!("a finding is not recorded: {error}"));
            // Calls are refused for as long as this lasts, but would not be once it is mended.
            if brings_label {
                release = withheld(
                    call,
                    "store unavailable",
                    format!("It addresses the model, which must be on record first, and {error}."),
                );
            }
        }
        if let Some(running) = running {
            detections.retain(|new| !running.detections.contains(new));
            running.detections.extend(detections);
        }
        release
    }

    /// A call's findings go into its result's record instead.
    fn note(
        &self,
        origin: &Call<'_>,
        call: Option<&Running>,
        detections: &[Detection],
        brings_label: bool,
    ) -> Result<(), StoreError> {
        if call.is_some() && !brings_label {
            return Ok(());
        }
        let (caller, server) = (origin.caller, origin.server);
        let tool = call
            .map_or_else(|| self.redact(origin, origin.action.label()), |call| call.tool.clone());
        self.store.write(&caller.tenant, |store| {
            if call.is_none() {
                let record = Record::new("finding")
                    .with("agent", &caller.agent)
                    .with("session", &caller.session);
                store.append(
                    record
                        .with("server", server)
                        .with("method", &tool)
                        .with("findings", findings(detections)),
                )?;
            }
            if brings_label {
                store.enter_session(&caller.session, &caller.agent, origin.project_or_cwd())?;
                let decision = call.map(|call| call.ids.decision.clone());
                store.add_label(
                    &caller.session,
                    Label { name: UNTRUSTED.to_owned(), decision, server: server.to_owned(), tool },
                )?;
            }
            Ok(())
        })
    }

    /// Masks the secrets in a line that is about to be shown or logged.
    pub fn redact(&self, origin: &Call<'_>, text: &str) -> String {
        let policy = self.policy(&origin.caller.tenant, origin.project);
        policy.map_or_else(
            |_| "[withheld: no valid policy]".to_owned(),
            |it| it.inspection().redact(text),
        )
    }

    /// No text can hold its own digest, and the key keeps a masked secret from being guessed by it.
    fn quote_code(&self, message: Json<'_>) -> u64 {
        let digest = blake3::hash(message.raw().as_bytes());
        match self.key() {
            Ok(key) => key
                .mac("quote", [digest.as_bytes()])
                .as_bytes()
                .first_chunk()
                .map_or(0, |it| u64::from_le_bytes(*it)),
            Err(_) => locked(&self.ids).u64(..),
        }
    }

    /// Clients check structured content against the schema that they were shown, and fail if it is off.
    fn still_fits(
        &self,
        origin: &Call<'_>,
        tool: &str,
        original: &Document,
        edited: &Document,
    ) -> bool {
        let (before, after) = (structured(original), structured(edited));
        let Some(schema) = self.output_schema(origin, tool).filter(|_| before != after) else {
            return true;
        };
        let patterns = jsonschema::PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKING);
        let options =
            jsonschema::options().should_validate_formats(true).with_pattern_options(patterns);
        let Ok(validator) = options.build(&schema) else { return false };
        let fits = |text: Option<&str>| {
            text.and_then(|it| serde_json::from_str(it).ok()).map(|it| validator.is_valid(&it))
        };
        // What never fitted is no worse for the edit.
        fits(after) == Some(true) || fits(before) == Some(false)
    }

    fn output_schema(&self, origin: &Call<'_>, tool: &str) -> Option<Value> {
        let store = self.store.read(&origin.caller.tenant).ok()?;
        let pinned = store
            .pin(&pins::key(origin), &Pinned::Tool(tool.to_owned()))
            .ok()?
            .and_then(|pin| pin.accepted);
        let definition =
            Document::parse(pinned.or_else(|| store.tool(&catalog::shelf(origin), tool).ok()?)?)
                .ok()?;
        serde_json::from_str(definition.root().get("outputSchema")?.raw())
            .ok()
            .filter(Value::is_object)
    }
}

pub(crate) fn findings(detections: &[Detection]) -> Vec<Object> {
    let finding = |it: &Detection| {
        Object::default()
            .with("action", it.action)
            .with("count", it.count)
            .with("detector", &it.detector)
    };
    detections.iter().map(finding).collect()
}

/// In a reply, or in the state of a task that has ended.
fn structured(message: &Document) -> Option<&str> {
    let body = message.root().get("result").or_else(|| message.root().get("params"))?;
    body.get("structuredContent")
        .or_else(|| body.dig(&["result", "structuredContent"]))
        .map(Json::raw)
}

fn withheld(call: Option<&Running>, rule: &str, reason: String) -> Release {
    Release::Withheld(Box::new(Refusal::withholding(call, rule, reason)))
}

impl Refusal {
    /// With the outcome `Allowed`, it says that something did run but is not passed on.
    pub fn withholding(call: Option<&Running>, rule: &str, reason: String) -> Self {
        Self {
            id: call.map(|call| call.ids.decision.clone()),
            correlation_id: call.map(|call| call.ids.correlation.clone()),
            outcome: Outcome::Allowed,
            ..Self::unrecorded(rule, reason)
        }
    }
}
