//! What Callgate knows of each agent: the dialect of its hooks, and where and how it is configured.

mod client;
pub mod config;
pub mod hook;

pub use client::{Client, Folders};
