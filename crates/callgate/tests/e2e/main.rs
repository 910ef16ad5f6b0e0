//! The built binary, end to end. Each test has a home of its own.

#![cfg(unix)]
#![allow(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod approvals;
mod authoring;
mod cases;
mod crashes;
mod effects;
mod gating;
mod ledger;
mod long_calls;
mod policy_files;
mod processes;
mod projects;
mod schema;
mod sdks;
mod store_faults;
mod support;
mod transport;
