//! What an edit would have made of the calls on record.

use callgate_api::authoring::Review;
use callgate_api::replay::{Change, ChangeKind, Replayed};
use callgate_api::timeline::Tone;
use maud::{Markup, html};

use crate::Visit;
use crate::parts::{Text, badge, counted, link, notice, number, sentence, verdict};

/// The periods on offer, the default first.
pub const PERIODS: [(&str, &str); 3] =
    [("7d", "the last week"), ("24h", "the last day"), ("30d", "the last 30 days")];
const MAX_CHANGES: usize = 100;

/// A replay that fails is said to have, and keeps nobody from mending the policy.
pub fn of(visit: &Visit<'_>, review: &Review) -> Markup {
    let [usual, ..] = PERIODS;
    let (since, period) =
        PERIODS.into_iter().find(|(it, _)| *it == visit.form.text("since")).unwrap_or(usual);
    html! {
        section #replay .card {
            h2 { "Replay of " (period) }
            @match visit.context.perform(review.replay(since.parse().ok())) {
                Ok(replayed) => (changes(&replayed)),
                Err(fault) => (notice(Tone::Bad, sentence(&format!("the replay failed: {fault}")))),
            }
        }
    }
}

fn changes(replayed: &Replayed) -> Markup {
    let Replayed { calls, loosened, tightened, undetermined, .. } = *replayed;
    html! {
        p {
            @if calls == 0 { "No call is on record for this time." }
            @else if loosened + tightened + undetermined == 0 { "Of " (counted(calls, "call")) ", none changes." }
            @else {
                "Of " (counted(calls, "call")) ": " strong { (number(loosened)) " loosened" } ", "
                (number(tightened)) " tightened, " (number(undetermined)) " undetermined."
            }
        }
        @if !replayed.changes.is_empty() {
            .card.flush { ol.rows { @for one in replayed.changes.iter().take(MAX_CHANGES) { (change(one)) } } }
        }
        @if replayed.changes.len() > MAX_CHANGES { p.aside { code { "callgate policy replay" } " lists the rest." } }
        @for note in &replayed.notes { p.aside { (Text(note)) } }
    }
}

fn change(change: &Change) -> Markup {
    let (tone, kind) = match change.kind {
        ChangeKind::Loosened => (Tone::Bad, "loosened"),
        ChangeKind::Tightened => (Tone::Quiet, "tightened"),
        ChangeKind::Undetermined => (Tone::Waiting, "undetermined"),
    };
    html! {
        li.led.wide {
            span { (badge(tone, kind)) }
            div {
                (verdict(&change.from)) " " (Text(&change.from_rule)) " → "
                @for (at, to) in change.to.iter().enumerate() { @if at > 0 { "… " } (verdict(to)) " " }
                (Text(&change.rule))
                @if let Some(cause) = &change.cause { div { small { (Text(cause)) } } }
                @for it in &change.targets {
                    div {
                        code { (Text(&it.server)) " " (Text(&it.tool)) " " (Text(it.target.as_deref().unwrap_or_default())) }
                        small { " ×" (number(it.calls)) }
                    }
                }
                div { @for id in &change.examples { (link("decision", id)) " " } }
            }
            span { (counted(change.calls, "call")) }
        }
    }
}
