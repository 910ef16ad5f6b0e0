//! The HTTP gateway: MCP servers at `/mcp/NAME`, the API at `/v1`, and the console at `/console`.
//!
//! It holds no policy logic. Each MCP conversation drives the same `Connection` as the stdio proxy.

mod account;
mod app;
mod auth;
mod body;
mod chores;
mod console;
mod decisions;
mod impatient;
mod listener;
mod mcp;
mod routes;
mod settings;
mod site;
mod telemetry;

pub use console::{Invitation, LINKS_PATH, serve_console};
pub use listener::serve;
pub use settings::{Settings, SettingsError};
pub use telemetry::Log;
