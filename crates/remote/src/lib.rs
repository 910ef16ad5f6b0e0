//! Reaches MCP servers over HTTP.
