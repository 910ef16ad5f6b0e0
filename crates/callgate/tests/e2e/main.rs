//! The built binary, end to end. Each test has a home of its own.

#![cfg(unix)]
#![allow(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod approvals;
mod crashes;
mod gating;
mod ledger;
mod long_calls;
mod policy_files;
mod processes;
mod schema;
mod sdks;
mod store_faults;
mod support;
mod transport;
