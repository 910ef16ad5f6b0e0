//! The HTTP gateway: MCP servers at `/mcp/NAME`, and the API at `/v1`.
//!
//! It holds no policy logic. Each MCP conversation drives the same `Connection` as the stdio proxy.

mod account;
mod app;
mod auth;
mod body;
mod chores;
mod decisions;
mod impatient;
mod listener;
mod mcp;
mod routes;
mod settings;
mod site;
mod telemetry;

pub use listener::serve;
pub use settings::{Settings, SettingsError};
pub use telemetry::Log;
