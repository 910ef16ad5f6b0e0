//! `callgate grants` and `callgate revoke`

use std::io::Write;

use callgate_store::{Cover, Grant};
use clap::Args;
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::options::{By, Options};
use crate::terminal::{self, FAINT, Painted, STRONG, Safe, rfc3339, time_left};

#[derive(Args)]
pub struct Revoke {
    /// A grant, token or delegation from `callgate grants`, or a request with any grant that it led to
    id: String,
    #[command(flatten)]
    by: By,
}

pub fn execute(options: &Options) -> Result<(), Failure> {
    let (grants, mut out) = (options.look(|store| store.grants())?, terminal::out());
    for grant in &grants {
        if options.json {
            terminal::json_line(&mut out, to_json(grant))?;
        } else {
            let terms =
                format!("{}, from {}, {}", grant.cover.kind(), grant.by.name, lifetime(grant));
            writeln!(out, "{}  {}", Painted(STRONG, &grant.id), Painted(FAINT, terms))?;
            writeln!(out, "  {}", Safe(grant.cover.describe()))?;
        }
    }
    if grants.is_empty() && !options.json {
        writeln!(out, "No grant, token or delegation is in force.")?;
    }
    Ok(out.flush()?)
}

impl Revoke {
    pub fn execute(self, options: &Options) -> Result<(), Failure> {
        let (id, by) = (self.id.trim().to_ascii_lowercase(), self.by.person(options)?);
        let ended = options.amend(|store| {
            store.sweep()?;
            match store.request(&id)? {
                Some(mut request) => {
                    match request.answered.as_ref().and_then(|it| it.grant.as_ref()) {
                        Some(grant) => store.revoke_grant(grant, &by),
                        None => store.revoke_request(&mut request, &by).map(usize::from),
                    }
                }
                None => store.revoke_grant(&id, &by),
            }
        })?;
        let stemming = ended.and_then(|ended| ended.checked_sub(1)).ok_or_else(|| {
            Failure::Refused(format!(
                "nothing in force has the id {id}; see `callgate grants` and `callgate approvals`"
            ))
        })?;
        let more = if stemming > 0 {
            format!(", and {stemming} more that stem from it")
        } else {
            String::new()
        };
        options.report(json!({"id": id, "state": "revoked"}), format!("Revoked {id}{more}."))
    }
}

/// A new credential goes to standard output alone, so that a script can capture it.
pub fn hand_over(
    token: &str,
    grant: &Grant,
    advice: &str,
    options: &Options,
) -> Result<(), Failure> {
    let mut fields = to_json(grant);
    fields.as_object_mut().map(|fields| fields.insert("token".to_owned(), token.into()));
    if !options.json {
        terminal::note(format!(
            "{}, {}: {}. {advice}",
            grant.id,
            lifetime(grant),
            grant.cover.describe()
        ));
    }
    options.report(fields, token)
}

pub fn lifetime(grant: &Grant) -> String {
    match (&grant.session, grant.expires) {
        (Some(session), _) => format!("for the session {session}"),
        (None, Some(expires)) => format!("for {}", time_left(expires)),
        (None, None) => "until revoked".to_owned(),
    }
}

fn to_json(grant: &Grant) -> Value {
    let project =
        if let Cover::Standing(scope) = &grant.cover { Some(&scope.project) } else { None };
    json!({
        "id": grant.id,
        "kind": grant.cover.kind(),
        "agent": grant.cover.agent(),
        "project": project,
        "scope": grant.cover.describe(),
        "by": grant.by.name,
        "session": grant.session,
        "created": rfc3339(grant.created),
        "expires": grant.expires.map(rfc3339),
    })
}
