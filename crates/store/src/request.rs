//! The life of an approval request. Each move is one conditional update and one ledger record.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Record, StoreError, Transaction};

/// `pending → approved | denied | expired | withdrawn`, and `approved → consumed | expired`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Pending,
    Approved,
    Denied,
    Expired,
    Withdrawn,
    Consumed,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub id: String,
    pub fingerprint: String,
    pub state: State,
    pub created: Timestamp,
    /// When the request lapses or, once it is approved, when the yes does.
    pub expires: Timestamp,
    pub details: Details,
    pub decided_by: Option<String>,
    pub note: Option<String>,
    /// The masked arguments, as JSON. Erased as soon as the request is no longer pending.
    pub preview: Option<String>,
}

/// What was asked, by whom and why.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    pub decision: String,
    pub correlation_id: String,
    pub agent: String,
    pub session: String,
    pub server: String,
    pub tool: String,
    pub target: Option<String>,
    pub cwd: String,
    pub rule: String,
    pub reason: String,
    pub risk: String,
    /// How long a yes lasts unspent.
    pub grant: Duration,
}

/// A person's yes or no.
#[derive(Clone, Copy, Debug)]
pub struct Answer<'a> {
    pub approve: bool,
    pub by: &'a str,
    /// The account that gave the answer. Unlike `by`, it is not a mere claim.
    pub os_user: Option<&'a str>,
    pub note: Option<&'a str>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AnswerError {
    #[error("there is no such request; `callgate approvals` lists those that are pending")]
    Unknown,
    #[error("the request is no longer pending: it is {}", .0.as_str())]
    NotPending(State),
}

impl State {
    const ALL: [Self; 6] = [
        Self::Pending,
        Self::Approved,
        Self::Denied,
        Self::Expired,
        Self::Withdrawn,
        Self::Consumed,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Denied => "denied",
            Self::Expired => "expired",
            Self::Withdrawn => "withdrawn",
            Self::Consumed => "consumed",
        }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.as_str() == text)
    }
}

impl Transaction<'_> {
    /// The request that an identical call joins, spends or is refused by.
    pub fn live_request(&mut self, fingerprint: &str) -> Result<Option<Request>, StoreError> {
        self.expire_requests()?;
        self.unexpired_request(fingerprint)
    }

    pub fn open_request(&mut self, request: &Request) -> Result<(), StoreError> {
        self.insert_request(request)?;
        self.append(record(request, &request.details.agent).with("expires", request.expires))
    }

    pub fn answer_request(
        &mut self,
        id: &str,
        answer: Answer<'_>,
    ) -> Result<Result<Request, AnswerError>, StoreError> {
        self.expire_requests()?;
        let Some(mut request) = self.request(id)? else { return Ok(Err(AnswerError::Unknown)) };
        if request.state != State::Pending {
            return Ok(Err(AnswerError::NotPending(request.state)));
        }
        request.decided_by = Some(answer.by.to_owned());
        request.note = answer.note.map(str::to_owned);
        if answer.approve {
            request.expires = self.after(request.details.grant);
        }
        self.move_request(
            &mut request,
            if answer.approve { State::Approved } else { State::Denied },
        )?;
        let record = record(&request, answer.by).with("expires", request.expires);
        self.append(record.maybe("os_user", answer.os_user).maybe("note", answer.note))?;
        Ok(Ok(request))
    }

    /// Spends an approved request on the call that `decision` admits.
    pub fn consume_request(
        &mut self,
        request: &mut Request,
        decision: &str,
    ) -> Result<(), StoreError> {
        self.move_request(request, State::Consumed)?;
        self.append(record(request, &request.details.agent).with("spent_by", decision))
    }

    /// Ends every request and unspent yes whose time is up.
    pub fn expire_requests(&mut self) -> Result<(), StoreError> {
        for mut request in self.overdue_requests()? {
            self.move_request(&mut request, State::Expired)?;
            self.append(record(&request, "callgate"))?;
        }
        Ok(())
    }
}

fn record(request: &Request, by: &str) -> Record {
    let details = &request.details;
    Record::new("approval")
        .with("approval", &request.id)
        .with("state", request.state.as_str())
        .with("by", by)
        .with("decision", &details.decision)
        .with("correlation_id", &details.correlation_id)
        .with("agent", &details.agent)
        .with("session", &details.session)
        .with("server", &details.server)
        .with("tool", &details.tool)
}
