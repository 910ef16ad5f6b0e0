//! Puts a Rust program's own tools behind Callgate: under the same policy, limits, approvals and
//! ledger as the `callgate` command.
//!
//! ```no_run
//! use callgate::{Gate, Refused};
//! use serde_json::json;
//!
//! let gate = Gate::builder("billing").agent("refund-bot").open()?;
//! match gate.invoke("create_refund", json!({"amount": 250}), |arguments| {
//!     Ok::<_, std::io::Error>(format!("refunded {}", arguments["amount"]))
//! }) {
//!     Ok(result) => println!("{}", result?),
//!     Err(Refused::Pending(refusal)) => println!("waiting for {:?}", refusal.approval()),
//!     Err(other) => println!("{other}"),
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

mod library;

pub use library::builder::{Builder, OpenError};
pub use library::gate::Gate;
pub use library::refused::{Refusal, Refused};
