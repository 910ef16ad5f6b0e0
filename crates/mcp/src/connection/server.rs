//! What the server sends.

use std::time::Instant;

use callgate_json::{Document, Json, Kind};
use callgate_policy::{Action, Call};

use super::labels::labelled;
use super::{Connection, Output, Pending, Presented, Stage, client};
use crate::frame::Unreadable;
use crate::id::{Id, IdKey};
use crate::reply::{self, Code};
use crate::{Enforcer, Frame};

impl Connection {
    pub fn handle_server(&mut self, frame: Frame, now: Instant, gate: &impl Enforcer) {
        match frame.0 {
            Ok(document)
                if document.root().items().any(|member| member.get("jsonrpc").is_some()) =>
            {
                for member in
                    document.root().items().filter_map(|member| Document::parse(member.raw()).ok())
                {
                    self.server_message(member, now, gate);
                }
            }
            Ok(document) => self.server_message(document, now, gate),
            Err(unreadable) => self.unreadable_from_server(unreadable, gate),
        }
    }

    fn server_message(&mut self, document: Document, now: Instant, gate: &impl Enforcer) {
        let (mut is_rpc, mut id, mut method, mut has_result, mut has_error) =
            (false, None, None, false, false);
        let mut has_others = false;
        for (key, value) in document.root().members() {
            match &*key {
                "jsonrpc" => is_rpc = true,
                "id" => id = IdKey::read(value),
                "method" => method = value.as_str(),
                "result" => has_result = true,
                "error" => has_error = true,
                _ => has_others = true,
            }
        }
        // A JSON log line may well have an `id`, a `method`, a `result` or an `error`.
        let is_reply = (has_result || has_error) && (is_rpc || !(has_others || method.is_some()));
        if (is_reply || (is_rpc && method.is_none()))
            && let Some(pending) = id.as_ref().and_then(|id| self.take_forwarded(id))
        {
            return match is_reply {
                true => self.server_reply(pending, document, now, gate),
                false => {
                    self.fail(pending, Code::NoReply, "the server's reply has no result", gate)
                }
            };
        }
        // The client's answer to it would count as an answer to us.
        if is_rpc
            && method.is_some()
            && id
                .as_ref()
                .is_some_and(|id| self.is_question_id(id) || self.roots_request(id).is_some())
        {
            let id = document.root().get("id").and_then(Id::read);
            return self.send(reply::error(
                id.as_ref(),
                Code::InvalidRequest,
                "Callgate is using this id; choose another.",
            ));
        }
        let is_for_client = match method {
            Some(method) if is_rpc && !is_reply => {
                self.server_notice(&method, document.root(), gate);
                true
            }
            // Only an error that is about no request in particular may pass unasked.
            _ => is_rpc && is_reply && !has_result && id.is_none_or(|id| id == IdKey::Null),
        };
        match is_for_client {
            true => {
                self.outputs.push_back(Output::ToClient(labelled(document, &self.setup.server)))
            }
            // Mostly the late reply to a cancelled call, whose content belongs in no log.
            false if is_rpc && is_reply => {}
            false => self.outputs.push_back(Output::Noise(document.into_text().into_bytes())),
        }
    }

    fn server_reply(
        &mut self,
        pending: Pending,
        document: Document,
        now: Instant,
        gate: &impl Enforcer,
    ) {
        let reply = document.root();
        let mut edited = None;
        match pending.stage {
            Stage::Running { running, asked_for_task, .. } => {
                self.unfinished.note_reply(*running, reply, asked_for_task, now, gate)
            }
            Stage::AboutTask { task, fetches_result: true } => {
                self.unfinished.note_task_result(&task, reply, gate)
            }
            Stage::AboutTask { task, .. } => reply
                .get("result")
                .into_iter()
                .for_each(|state| self.unfinished.note_task_state(&task, state, gate)),
            Stage::ListingTools(presented) => {
                edited = self.without_denied_tools(&document, &presented, gate)
            }
            Stage::Held(_) | Stage::Subscription | Stage::Other => {}
        }
        self.answer(
            pending.batch,
            Some(edited.unwrap_or_else(|| labelled(document, &self.setup.server))),
        );
    }

    fn server_notice(&mut self, method: &str, message: Json<'_>, gate: &impl Enforcer) {
        let Some(params) = message.get("params") else { return };
        match (method, params.text("taskId"), params.get("requestId").and_then(IdKey::read)) {
            ("notifications/tasks" | "notifications/tasks/status", Some(task), _) => {
                self.unfinished.note_task_state(&task, params, gate)
            }
            ("notifications/cancelled", _, Some(key))
                if self
                    .pending
                    .get(&key)
                    .is_some_and(|pending| matches!(pending.stage, Stage::Subscription)) =>
            {
                let batch = self.pending.remove(&key).and_then(|pending| pending.batch);
                self.answer(batch, None);
            }
            _ => {}
        }
    }

    /// None if the listing can pass as it is.
    fn without_denied_tools(
        &self,
        reply: &Document,
        presented: &Presented,
        gate: &impl Enforcer,
    ) -> Option<String> {
        let tools =
            reply.root().dig(&["result", "tools"]).filter(|tools| tools.kind() == Kind::Array)?;
        let listing =
            presented.onto(self.setup.call(Action::Method("tools/list"), Json::EMPTY_OBJECT));
        gate.remember_tools(&listing, tools);
        let is_denied =
            |name: &str| gate.always_denies(&Call { action: Action::Tool(name), ..listing });
        let kept: Vec<&str> = tools
            .items()
            .filter(|tool| !tool.text("name").is_some_and(|name| is_denied(&name)))
            .map(Json::raw)
            .collect();
        (kept.len() < tools.items().count())
            .then(|| reply.replacing(tools, &format!("[{}]", kept.join(","))))
    }

    fn unreadable_from_server(&mut self, unreadable: Unreadable, gate: &impl Enforcer) {
        let code = match client::code(&unreadable.cause) {
            Code::Parse => Code::NoReply,
            code => code,
        };
        let cause = format!("the server's message was dropped, because {}", unreadable.cause);
        let is_noise = unreadable.envelopes.is_empty() && !unreadable.bytes.is_empty();
        for envelope in unreadable.envelopes {
            if envelope.has_method {
                self.send(reply::error(envelope.id.as_ref(), code, &format!("Callgate: {cause}.")));
            } else if envelope.has_outcome
                && let Some(pending) = envelope.id.and_then(|id| self.take_forwarded(&id.key))
            {
                self.fail(pending, code, &cause, gate);
            }
        }
        self.outputs.push_back(Output::Noise(if is_noise {
            unreadable.bytes
        } else {
            format!("callgate: {cause}").into_bytes()
        }));
    }

    /// The server cannot answer for a call that it was never sent.
    fn take_forwarded(&mut self, id: &IdKey) -> Option<Pending> {
        let (key, pending) = self
            .pending
            .get_key_value(id)
            .or_else(|| self.pending.iter().find(|(key, _)| key.is_mangled_as(id)))?;
        let key = (!matches!(pending.stage, Stage::Held(_))).then(|| key.clone())?;
        self.pending.remove(&key)
    }
}
