//! What every door hands to the gate.

use callgate_json::Json;

use crate::Project;

/// Who is acting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    pub tenant: String,
    pub agent: String,
    pub role: Option<String>,
    pub session: String,
    pub run: Option<String>,
}

/// One request for something to happen.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub caller: &'a Caller,
    pub server: &'a str,
    pub action: Action<'a>,
    /// Always an object.
    pub arguments: Json<'a>,
    /// Absolute, and without symbolic links.
    pub cwd: &'a str,
    pub project: &'a Project,
    /// Tells apart two servers of one name, such as one package started for two databases.
    pub instance: &'a str,
    /// The folders on the server's command line, which it may take relative paths from.
    pub server_folders: &'a [String],
    /// The caller's W3C trace id.
    pub trace_id: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action<'a> {
    Tool(&'a str),
    Resource(&'a str),
    Prompt(&'a str),
    /// A request method that Callgate does not know.
    Method(&'a str),
}

impl<'a> Action<'a> {
    pub fn method(self) -> &'a str {
        match self {
            Self::Tool(_) => "tools/call",
            Self::Resource(_) => "resources/read",
            Self::Prompt(_) => "prompts/get",
            Self::Method(method) => method,
        }
    }

    /// The tool, URI, prompt or method that is asked for.
    pub fn name(self) -> &'a str {
        let (Self::Tool(name) | Self::Resource(name) | Self::Prompt(name) | Self::Method(name)) =
            self;
        name
    }

    /// What records show as `tool`: the tool's name, or the method of any other request.
    pub fn label(self) -> &'a str {
        match self {
            Self::Tool(name) => name,
            other => other.method(),
        }
    }
}
