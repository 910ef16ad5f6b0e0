//! The library's door to the gate.

pub mod builder;
pub mod gate;
pub mod refused;
mod upkeep;
