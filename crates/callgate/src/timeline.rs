//! Ledger records, as people read them.

use std::borrow::Cow;
use std::io::{self, Write};

use anstyle::Style;
use callgate_json::{Document, Json};
use callgate_store::Entry;
use jiff::Timestamp;

use crate::terminal::{BAD, FAINT, GOOD, Painted, Safe, WAITING, local_time};

/// A stored record. If it is damaged, all its fields read as empty.
pub struct Line {
    pub entry: Entry,
    document: Option<Document>,
}

impl Line {
    pub fn new(entry: Entry) -> Self {
        Self { document: Document::parse(entry.body.as_str()).ok(), entry }
    }

    pub fn json(&self) -> Json<'_> {
        self.document.as_ref().map_or(Json::EMPTY_OBJECT, Document::root)
    }

    pub fn text(&self, key: &str) -> Cow<'_, str> {
        self.json().text(key).unwrap_or_default()
    }

    pub fn list(&self, key: &str) -> Vec<Cow<'_, str>> {
        self.json().get(key).into_iter().flat_map(Json::items).filter_map(Json::as_str).collect()
    }

    pub fn findings(&self) -> String {
        let findings = self.json().get("findings").into_iter().flat_map(Json::items);
        let words = findings
            .filter_map(|it| Some(format!("{} {}", it.text("detector")?, it.text("action")?)));
        words.collect::<Vec<_>>().join(", ")
    }

    pub fn time(&self) -> Option<Timestamp> {
        self.text("ts").parse().ok()
    }

    /// The word for what happened.
    pub fn event(&self) -> Cow<'_, str> {
        match &*self.text("type") {
            "decision" => self.text("outcome"),
            "result" => self.text("status"),
            "approval" | "pause" => self.text("state"),
            "server_request" => self.text("outcome"),
            kind @ ("grant" | "label" | "pin") => format!("{kind} {}", self.text("state")).into(),
            "workflow" => format!("workflow {}", self.text("event")).into(),
            "" => "damaged".into(),
            _ => self.text("type"),
        }
    }

    pub fn style(&self) -> Style {
        match &*self.event() {
            "allowed" | "approved" | "grant issued" | "resumed" => GOOD,
            "approval_required" | "pending" | "tool_error" | "error" | "lost" | "finding"
            | "pin new" | "pin changed" => WAITING,
            "denied" | "rate_limited" | "budget_denied" | "paused" | "rejection" | "damaged" => BAD,
            _ => FAINT,
        }
    }

    pub fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let time = self.time().map(|time| local_time(time).to_string()).unwrap_or_default();
        let id = ["id", "approval", "grant", "decision"]
            .into_iter()
            .find_map(|key| self.json().text(key))
            .unwrap_or_default();
        writeln!(
            out,
            "{:19}  {:12}  {:17}  {}",
            Painted(FAINT, time),
            Safe(id),
            Painted(self.style(), self.event()),
            Safe(self.summary())
        )
    }

    fn summary(&self) -> String {
        let text = |key| self.text(key);
        let number = |key| self.json().get(key).and_then(Json::as_u64).unwrap_or_default();
        let optional = |prefix: &str, key| {
            self.json().text(key).map(|value| format!("{prefix}{value}")).unwrap_or_default()
        };
        let call = format!("{} → {} {}", text("agent"), text("server"), text("tool"));
        match &*text("type") {
            "decision" => format!("{call}{}  [{}]", optional(" ", "target"), self.grounds()),
            "result" => format!(
                "{call}  {:.1} ms, {} bytes  {}",
                number("duration_us") as f64 / 1000.0,
                number("size"),
                self.findings()
            )
            .trim_end()
            .to_owned(),
            "finding" => format!(
                "{} → {} {}  {}",
                text("agent"),
                text("server"),
                text("method"),
                self.findings()
            ),
            "label" => format!("{}  {}{}", text("session"), text("label"), optional("  by ", "by")),
            "pin" => {
                format!("{}{}{}", text("server"), optional(" ", "tool"), optional("  by ", "by"))
            }
            "server_request" => format!(
                "{} asks {} for {}{}",
                text("server"),
                text("agent"),
                text("request"),
                optional("  by the rule ", "rule")
            ),
            "approval" if text("state") == "approved" || text("state") == "denied" => {
                format!("{call}  by {}{}", text("by"), optional(": ", "note"))
            }
            "policy_version" => {
                format!("version {}  by {}  {}", number("version"), text("by"), text("digest"))
            }
            "grant" => format!("{}: {}  by {}", text("kind"), text("scope"), text("by")),
            "pause" => {
                let session = self.json().text("session").unwrap_or("every session".into());
                format!("{session}  by {}{}", text("by"), optional(": ", "reason"))
            }
            "workflow" => format!(
                "{}  {}{}",
                text("session"),
                text("workflow"),
                optional(", state ", "state")
            ),
            "roots" => format!(
                "{} → {}  project {}",
                text("agent"),
                text("server"),
                self.json().text("project").unwrap_or("none".into())
            ),
            "round" => format!("{call}  sent again with input"),
            "rejection" => format!(
                "{} → {}  {}",
                text("agent"),
                text("server"),
                text("cause").replace('_', " ")
            ),
            "policy" => {
                let files = self.json().get("files").into_iter().flat_map(Json::items);
                files.filter_map(|file| file.text("name")).collect::<Vec<_>>().join(", ")
            }
            "" => format!("record {} cannot be read; run `callgate audit verify`", self.entry.seq),
            _ => call,
        }
    }

    fn grounds(&self) -> String {
        let observed = self
            .json()
            .get("observed")
            .and_then(|observed| observed.text("decision").zip(observed.text("rule")));
        match (observed, self.json().text("approver")) {
            (Some((decision, rule)), _) => format!("observed: would {decision} by {rule}"),
            (None, Some(person)) => format!("{}; decided by {person}", self.text("rule")),
            (None, None) => self.text("rule").into_owned(),
        }
    }
}
