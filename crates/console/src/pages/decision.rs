//! One decision: why it fell as it did, and what came of it.

use callgate_api::story::Explain;
use callgate_api::timeline::{Line, Tone};
use callgate_store::State;
use maud::{Markup, html};

use super::{inbox, timeline};
use crate::form::address;
use crate::parts::{Text, badge, facts, link, listing, notice, steps, time};
use crate::{Answer, HOME, Visit};

pub fn page(visit: &Visit<'_>) -> Answer {
    let story = visit.context.perform(Explain { id: visit.form.text("id").to_owned() })?;
    let decision = Line::new(story.decision.clone());
    let (id, judged) = (decision.text("id"), decision.steps());
    let pending = story.request.as_ref().filter(|request| request.state == State::Pending);
    let rows = decision.facts().into_iter().filter(|(label, _)| *label != "call");
    let content = html! {
        header.top {
            div {
                h1 { (Text(decision.text("server"))) " " code { (Text(decision.text("tool"))) } }
                p.line {
                    (badge(decision.tone(), &decision.event()))
                    span.id { (Text(&id)) }
                    @if let Some(at) = decision.time() { (time(at)) }
                }
            }
            @if pending.is_some() { a.button.primary href=(HOME) { "Answer in the inbox" } }
        }
        @if decision.is("outcome", "allowed") && story.result().is_none() {
            (notice(Tone::Waiting, "No result is on record: outcome unknown. The call may still be running, or may have run."))
        }
        section.card {
            @if let Some(request) = pending { (inbox::arguments(request)) }
            (facts(rows.map(|(label, value)| (label, fact(label, &value)))))
        }
        @if let Some(rule) = &story.rule_text {
            section { h2 { "The rule, as it was then" } (listing(rule)) }
        }
        @if !judged.is_empty() { section { h2 { "Steps" } .card.flush { (steps(&judged)) } } }
        @if !story.history.is_empty() {
            section { h2 { "What followed" } .card.flush { (timeline::records(story.history.clone())) } }
        }
        details { summary { "The record" } (listing(&story.decision.to_json())) }
    };
    visit.page("timeline", &id, content)
}

fn fact(label: &str, value: &str) -> Markup {
    let search =
        |field| html! { a href=(address("timeline", &[(field, value)])) { (Text(value)) } };
    match label {
        "session" => link("session", value),
        "agent" | "rule" => search(label),
        "correlation" => html! { span.id { (search("words")) } },
        "policy" | "approval" | "grants" => html! { span.id { (Text(value)) } },
        _ => html! { (Text(value)) },
    }
}
