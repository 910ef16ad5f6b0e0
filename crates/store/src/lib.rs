//! Callgate's durable state: the hash-chained ledger, approval requests, and what it remembers of
//! policies and tools.
//!
//! Every change goes through [`Store::write`], which holds one lock across all processes. When it
//! returns `Ok`, the change survives the death of the process.

mod chain;
mod error;
mod record;
mod request;
mod sqlite;

pub use chain::{Break, Entry, Fault, Verifier, sha256};
pub use error::StoreError;
pub use record::{Field, Object, Record, seq_of_id};
pub use request::{Answer, AnswerError, Details, Request, State};
pub use sqlite::{Clock, Order, Reader, Store, Transaction, create_private_folder, private_file};
