//! The policy as a person looks it up: its rules as they are written, and its allowances.

use std::sync::Arc;

use crate::{Call, Charge, Layer, Policy, Ruling};

/// The allowance of one limit that a caller draws on.
pub struct Allowance {
    /// Of nothing.
    pub charge: Charge,
    /// What it is an allowance of, such as `agent` and that agent's name.
    pub by: Vec<(&'static str, String)>,
}

impl Layer {
    /// What the layer says when no rule matches.
    pub fn default_ruling(&self) -> Option<&Arc<Ruling>> {
        self.contents.default.as_ref()
    }

    pub fn rules(&self) -> impl Iterator<Item = &Arc<Ruling>> {
        self.contents.rules.iter().map(|rule| &rule.ruling)
    }

    pub fn limits(&self) -> impl Iterator<Item = &Arc<Ruling>> {
        self.contents.limits.iter().map(|limit| &limit.ruling)
    }
}

impl Policy {
    /// One for each limit, whether or not it selects the call.
    pub fn allowances<'a>(&'a self, call: &'a Call<'_>) -> impl Iterator<Item = Allowance> + 'a {
        self.layers_with_modes().iter().flat_map(move |(layer, mode)| {
            layer.contents.limits.iter().map(move |limit| limit.allowance(call, *mode))
        })
    }
}
