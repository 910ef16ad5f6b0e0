//! What the reader reports.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// Stands in a word for text that cannot be known. No real command can hold it.
pub(crate) const UNKNOWN: char = '\0';
/// The same for text that is surely a number, and so is safe in arithmetic.
pub(crate) const NUMBER: char = '\u{1}';

/// One simple command or one redirection.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// None for a redirection, and for syntax that was not understood.
    pub command: Option<Invocation>,
    pub effects: Vec<Effect>,
    pub class: Class,
    /// Why the step cannot be known from the text.
    pub opaque: Option<&'static str>,
    /// Why no `allow` rule may match it.
    pub unsure: Option<&'static str>,
    /// Whether it is only what another step probably leads to, as with `ssh host COMMAND`. Such a
    /// step can trigger `deny` and `ask` rules, but needs no `allow`.
    pub inferred: bool,
    /// SQL that it sends to a database.
    pub sql: Vec<String>,
    /// Whether it applies a patch in the agents' own format.
    pub applies_patch: bool,
}

/// A program and its arguments.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invocation {
    /// Without its folder.
    pub program: String,
    /// Where it lies, if it was named by a path outside the system's own folders.
    pub path: Option<String>,
    pub operands: Vec<Operand>,
    /// The operands that the program tables know as subcommands.
    pub subcommands: Vec<String>,
    pub flags: Vec<Flag>,
    /// Whether a word that cannot be known could be any flag.
    pub has_unknown_flags: bool,
    pub cwd: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operand {
    pub text: String,
    /// It follows a flag that the tables lack, so it may be that flag's value.
    pub may_be_value: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flag {
    /// The first spelling in the tables, so that `-R` and `--recursive` are both `-r`.
    pub name: Cow<'static, str>,
    pub value: Option<String>,
    /// False for the letters of a long unknown bundle, which may be an attached password.
    pub is_plain: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Effect {
    pub access: Access,
    /// A host name, or an absolute path that is not yet normalised.
    pub target: String,
    pub reach: Reach,
    /// False for an operand that the tables do not explain, which may be no path or host at all.
    pub explained: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
    Delete,
    /// A path that is used in some unknown way.
    Any,
    Host,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reach {
    Itself,
    /// The path and all beneath it.
    Tree,
    /// The last part is a name glob, sought at any depth in the folder before it.
    Search,
    /// Each `*` in the last part stands for some number.
    Numbered,
}

/// Ordered by how much harm a step may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Class {
    Read,
    Write,
    #[default]
    Unknown,
    Destructive,
}

/// A word after expansion.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Field {
    pub text: String,
    /// It holds an unquoted unknown, so it may be any number of words.
    pub may_split: bool,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Origin {
    #[default]
    Text,
    Glob,
    /// A match of a bare `*`, which together with its fellows empties a folder.
    Sweep,
    /// What `find` puts for `{}`.
    Found(Reach),
}

/// Whether the character marks a part of a word or path that cannot be known.
pub fn is_unknown(character: char) -> bool {
    character <= NUMBER
}

/// The text with `?` for what cannot be known.
pub fn shown(text: &str) -> String {
    text.replace(is_unknown, "?")
}

impl Step {
    pub fn opaque(why: &'static str) -> Self {
        Self { opaque: Some(why), ..Self::default() }
    }
}

impl Flag {
    /// Whether its value says the opposite of its name, as in `--force=false`.
    pub fn is_switched_off(&self) -> bool {
        matches!(self.value.as_deref(), Some("false" | "none" | "0"))
    }
}

impl Field {
    pub fn known(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }

    pub fn unknown() -> Self {
        Self { text: UNKNOWN.into(), may_split: true, origin: Origin::Text }
    }

    pub fn is_known(&self) -> bool {
        !self.text.contains(is_unknown)
    }
}

impl Access {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Delete => "delete",
            Self::Any => "path",
            Self::Host => "host",
        }
    }
}

impl Class {
    pub const ALL: [Self; 4] = [Self::Read, Self::Write, Self::Destructive, Self::Unknown];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Destructive => "destructive",
            Self::Unknown => "unknown",
        }
    }
}
