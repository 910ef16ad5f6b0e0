//! The policy language: what a call is, which rules select it, and the verdict that follows.
//!
//! Nothing here does I/O. Files arrive through [`Sources`].

mod call;
mod condition;
mod facts;
mod index;
mod layer;
mod load;
mod name;
mod policy;
mod rule;
mod selector;
mod settings;
mod truth;
mod verdict;

pub use call::{Action, Call, Caller};
pub use facts::{Class, Facts, Step};
pub use layer::{Layer, Tier};
pub use load::{Diagnostic, MAX_POLICY_BYTES, Source, Sources, parse_duration};
pub use name::fold;
pub use policy::Policy;
pub use rule::{Decision, Risk, Ruling};
pub use settings::{Durability, Settings, Wait};
pub use truth::Truth;
pub use verdict::{ConditionResult, Verdict};
