//! One file a subject.

pub mod approvals;
pub mod grants;
pub mod keys;
pub mod ledger;
pub mod pins;
pub mod policies;
pub mod sessions;
pub mod workflows;
