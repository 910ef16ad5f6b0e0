//! Decides and records what a server asks of the client.

use callgate_policy::{Call, ServerRequest};
use callgate_store::{Object, Record};

use crate::objection::Objection;
use crate::{Gate, Outcome, Refusal, Running};

impl Gate {
    /// Returns the refusal, if it may not pass. The call's arguments are the request's parameters, and
    /// `running` is the call that it came with, where that is known.
    pub fn refuse_request(
        &self,
        kind: ServerRequest,
        request: &Call<'_>,
        running: Option<&Running>,
    ) -> Option<Refusal> {
        let (caller, refusal) = (request.caller, |rule: &str, reason| {
            Some(Refusal::withholding(running, rule, reason))
        });
        let policy = match self.policy(&caller.tenant, request.project) {
            Ok(policy) => policy,
            Err(mistake) => return refusal("no valid policy", format!("{mistake}.")),
        };
        let decided = self.store.write(&caller.tenant, |store| {
            let held =
                store.session_mut(&caller.session)?.into_iter().flat_map(|session| &session.labels);
            let labels: Vec<String> = held.map(|label| label.name.clone()).collect();
            let by_rule = policy.refusal_of(kind, &Call { labels: &labels, ..*request }).map(
                |(ruling, is_enforced)| {
                    let reason = ruling.reason.clone().unwrap_or_default();
                    Objection { ruling, is_enforced, ..Objection::denial("", reason, "") }
                },
            );
            let by_pause =
                store.pause_of(&caller.session)?.filter(|_| kind != ServerRequest::Roots);
            let objection = by_pause.as_ref().map(Objection::paused).or(by_rule);
            let observed = objection
                .as_ref()
                .filter(|it| !it.is_enforced)
                .map(|it| Object::default().with("decision", "deny").with("rule", &it.ruling.name));
            let objection = objection.filter(|it| it.is_enforced);
            let record = Record::new("server_request")
                .with("agent", &caller.agent)
                .maybe("decision", running.map(|running| &running.ids.decision))
                .maybe("observed", observed)
                .with(
                    "outcome",
                    objection.as_ref().map_or(Outcome::Allowed, |it| it.outcome).as_str(),
                )
                .with("request", kind.as_str())
                .maybe("rule", objection.as_ref().map(|it| &it.ruling.name))
                .with("server", request.server)
                .with("session", &caller.session);
            store.append(record).map(|()| objection)
        });
        let asked = format!("The server asked the client for {}, which is refused.", kind.as_str());
        match decided {
            Ok(objection) => objection.and_then(|it| {
                refusal(&it.ruling.name, format!("{asked} {}", it.reason).trim_end().to_owned())
            }),
            Err(error) => refusal(
                "store unavailable",
                format!("{asked} It must be on record first, and {error}."),
            ),
        }
    }
}
