//! Authority that was given ahead of a call.

use callgate_api::grants::{ListGrants, Revoke};
use callgate_api::timeline::Tone;
use callgate_api::wording::lifetime;
use maud::html;

use crate::frame::done;
use crate::parts::{Text, badge, empty, heading, time};
use crate::{Answer, Visit};

pub fn page(visit: &Visit<'_>) -> Answer {
    let mut grants = visit.context.perform(ListGrants {})?;
    grants.sort_by_key(|grant| std::cmp::Reverse(grant.created));
    let content = html! {
        (heading("Grants", "What may run without asking again. None overrides a denial or a pause.", html! {}))
        @if grants.is_empty() {
            (empty("No grant, token or delegation is in force", html! {
                "A yes for the session, for an hour or for always appears here, and can be taken back."
            }))
        } @else {
            .card.flush { ol.rows {
                @for grant in &grants {
                    li.led {
                        span { (badge(Tone::Quiet, grant.cover.kind())) }
                        div {
                            div { (Text(grant.cover.describe())) }
                            small {
                                span.id { (grant.id) } " · from " (Text(&grant.by.name)) ", " (time(grant.created))
                                " · " (Text(lifetime(grant)))
                            }
                        }
                        (visit.post("revoke", &[("id", &grant.id)], html! {
                            button.danger aria-label={ "Revoke " (grant.id) } { "Revoke" }
                        }))
                    }
                }
            } }
        }
    };
    visit.page("grants", "Grants", content)
}

pub fn revoke(visit: &Visit<'_>) -> Answer {
    visit.context.perform(Revoke { id: visit.form.text("id").to_owned() })?;
    done("grants", "", "revoked")
}
