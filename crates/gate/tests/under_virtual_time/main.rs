//! Real gates on each real store, under a clock of the test's own.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "a test fails by panicking")]

mod admitting;
mod asking;
mod lifetimes;
mod model;
#[path = "../../../../tests/support/postgres.rs"]
mod postgres;
mod replay;
mod rig;
mod upkeep;
