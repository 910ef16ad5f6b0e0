//! The policy language: what a call is, which rules select it, and the verdict that follows.
//!
//! Nothing here does I/O. Files arrive through [`Sources`], and paths are resolved through [`Disk`].

mod call;
mod condition;
mod facts;
mod index;
mod layer;
mod links;
mod lint;
mod load;
mod machine;
mod name;
mod packs;
mod policy;
mod rule;
mod selector;
mod settings;
mod truth;
mod verdict;

pub use call::{Action, Call, Caller};
use facts::Facts;
pub use facts::{Access, Class, Effect, Invocation, Step, annotated_class, shown};
pub use layer::{Layer, Tier};
pub use lint::KnownTool;
pub use load::{
    Diagnostic, Example, MAX_POLICY_BYTES, NoFiles, Request, Source, Sources, parse_duration,
};
pub use machine::{Disk, Entry, Files, Machine, Project, with_slashes};
pub use name::fold;
pub use packs::{PACKS, POLICY_SCHEMA};
pub use policy::Policy;
pub use rule::{Decision, Risk, Ruling};
pub use settings::{Durability, Settings, Wait};
pub use truth::Truth;
pub use verdict::{ConditionResult, StepVerdict, Verdict};
