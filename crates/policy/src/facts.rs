//! What a call does, as far as can be told before it runs.

use callgate_json::Json;
use url::Url;

use crate::{Action, Call, Risk};

#[derive(Clone, Debug)]
pub struct Facts {
    pub steps: Vec<Step>,
    /// What the call acts on, in a form that holds no payload.
    pub target: Option<String>,
}

/// The unit that is judged. A call gets the strictest verdict among its steps.
#[derive(Clone, Debug)]
pub struct Step {
    pub class: Class,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Read,
    Unknown,
    Write,
    Destructive,
}

impl Facts {
    /// `annotated` is the class that the server's own annotations give the tool, if it sent any.
    pub fn of(call: &Call<'_>, annotated: Option<Class>) -> Self {
        let (class, target) = match call.action {
            Action::Tool(_) => (annotated.unwrap_or(Class::Unknown), None),
            Action::Resource(uri) => (Class::Read, location(uri)),
            Action::Prompt(name) => (Class::Read, Some(name.to_owned())),
            Action::Method(_) => (Class::Unknown, None),
        };
        Self { steps: vec![Step { class }], target }
    }

    pub fn class(&self) -> Class {
        self.steps.iter().map(|step| step.class).max().unwrap_or(Class::Read)
    }
}

/// A URI without the parts that may carry credentials or data.
fn location(uri: &str) -> Option<String> {
    let url = Url::parse(uri).ok()?;
    let path = if url.cannot_be_a_base() { "" } else { url.path() };
    let slashes = if url.has_authority() { "//" } else { "" };
    Some(format!("{}:{slashes}{}{path}", url.scheme(), url.host_str().unwrap_or_default()))
}

impl Class {
    pub const ALL: [Self; 4] = [Self::Read, Self::Write, Self::Destructive, Self::Unknown];

    /// Reads the hints in an MCP tool definition. The protocol's defaults are not applied, since
    /// they would make every tool without annotations destructive.
    pub fn annotated(tool: Json<'_>) -> Option<Self> {
        let hint = |name| tool.dig(&["annotations", name]).and_then(Json::as_bool);
        match (hint("readOnlyHint"), hint("destructiveHint")) {
            (Some(true), _) => Some(Self::Read),
            (_, Some(true)) => Some(Self::Destructive),
            (Some(false), _) | (_, Some(false)) => Some(Self::Write),
            (None, None) => None,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Destructive => "destructive",
            Self::Unknown => "unknown",
        }
    }

    /// The risk of a call whose rule states none.
    pub fn risk(self) -> Risk {
        match self {
            Self::Read => Risk::Low,
            Self::Write | Self::Unknown => Risk::Medium,
            Self::Destructive => Risk::High,
        }
    }
}
