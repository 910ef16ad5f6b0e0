//! The one enforcement path. Every door turns its protocol into a [`Call`], and forwards it only
//! with the [`Permit`] that [`Gate::admit`] gives once the decision is on the record.
//!
//! [`Call`]: callgate_policy::Call

mod admission;
mod admit;
mod case;
mod catalog;
mod complete;
mod gate;
mod home;
mod key;
mod live_policy;
mod preview;
mod project;
mod refusal;
mod session;
mod step_records;
mod system;

pub use admission::{Admission, Outcome, Permit, Running};
pub use complete::{Completion, Status};
pub use gate::{Config, Gate, GateError, Progress};
pub use home::Home;
pub use key::Fingerprint;
pub use project::RootError;
pub use refusal::{Refusal, Waiting};
pub use session::derive_session;
pub use system::{System, real_path};
