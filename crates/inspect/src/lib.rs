//! Finds secrets, instructions to a model, and Callgate's own markers in text.
//!
//! One pass sieves the text for the literals that every built-in format starts with. Only then is a
//! format's expression compiled and tried, so clean text costs little and start-up nothing.

mod checks;
mod encoded;
mod formats;
mod hidden;
mod markers;
mod pattern;
mod pem;
mod personal;
mod runs;
mod scanner;
mod sieve;

pub use markers::{MARKER, Masks, quote_marks};
pub use pattern::Pattern;
pub use personal::Personal;
pub use scanner::{Hit, Kind, Scanner};
