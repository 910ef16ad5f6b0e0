//! What people may ask of Callgate.
//!
//! Each [`Operation`] is written once. The CLI performs it on a local store, and a gateway serves
//! it as a [`Route`], so the two cannot differ.

mod context;
pub mod dry_run;
mod fault;
mod openapi;
mod operation;
mod operations;
mod route;
mod wire;

pub use callgate_store::Right;
pub use context::{Context, Principal};
pub use fault::Fault;
pub use openapi::{Described, openapi};
pub use operation::{Operation, Outcome, life};
pub use operations::keys::key_holder;
pub use operations::{approvals, grants, keys, ledger, pins, policies, sessions, workflows};
pub use route::{Route, routes};
pub use wire::{Input, encode};
