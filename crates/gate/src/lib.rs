//! The one enforcement path. Every door turns its protocol into a [`Call`], and forwards it only
//! with the [`Permit`] that [`Gate::admit`] gives once the decision is on the record.
//!
//! [`Call`]: callgate_policy::Call

mod admission;
mod admit;
mod breaker;
mod case;
mod catalog;
mod complete;
mod consent;
mod delegation;
mod gate;
mod gateway;
mod hearing;
mod home;
mod hooked;
mod in_client;
mod kept;
mod key;
mod limits;
mod live_policy;
mod notary;
mod notify;
mod objection;
mod outpost;
mod parked;
mod pins;
mod progress;
mod project;
mod refusal;
pub mod replay;
mod replay_facts;
mod safe;
mod scope;
mod screen;
mod server_request;
mod session;
mod step_records;
pub mod summary;
mod system;
mod token;
mod workflow;

pub use admission::{Admission, Outcome, Permit, Running};
pub use complete::{Completion, Status};
pub use delegation::{DelegationFault, Handover};
pub use gate::{Config, Gate, GateError, Station};
pub use gateway::{Gateway, GatewayError};
pub use home::{Home, replace_file};
pub use hooked::{Hooked, Report, Sighting};
pub use in_client::{ClientQuestion, ClientReply, Ticket};
pub use key::Fingerprint;
pub use limits::counter_of;
pub use live_policy::{load_candidate, load_published, read_candidate};
pub use notary::{Kept, Notary};
pub use outpost::{DOOR_PATH, Dispatch, Outpost, visit};
pub use progress::Progress;
pub use project::RootError;
pub use refusal::{Refusal, Waiting};
pub use safe::Safe;
pub use screen::{Inbound, Release};
pub use session::{derive_session, os_user, own_session};
pub use system::{System, native_path, real_path};
pub use token::{TOKEN_ARGUMENT, approval_token};
