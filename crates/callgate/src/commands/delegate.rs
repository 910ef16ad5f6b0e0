//! `callgate delegate`

use std::time::Duration;

use callgate_gate::{GateError, Handover};
use callgate_policy::parse_duration;
use clap::Args;

use super::grants::hand_over;
use crate::failure::Failure;
use crate::options::{By, Options, name};

#[derive(Args)]
pub struct Delegate {
    /// The agent that receives the authority
    #[arg(long, value_name = "AGENT", value_parser = name)]
    to: String,
    /// The tools that it covers; repeat it, or separate globs with commas [default: all that --agent holds]
    #[arg(long, alias = "tool", value_name = "GLOB", value_delimiter = ',', value_parser = name)]
    tools: Vec<String>,
    /// The servers that it covers [default: all that --agent holds]
    #[arg(long, alias = "server", value_name = "GLOB", value_delimiter = ',', value_parser = name)]
    servers: Vec<String>,
    /// How long it holds
    #[arg(long = "for", value_name = "DURATION", default_value = "1h", value_parser = life)]
    life: Duration,
    #[command(flatten)]
    by: By,
}

impl Delegate {
    pub fn execute(self, options: &Options) -> Result<(), Failure> {
        options
            .agent()
            .ok_or_else(|| Failure::usage("name the agent that delegates with --agent"))?;
        let Self { to, tools, servers, life, by } = self;
        let advice =
            format!("Start it with CALLGATE_DELEGATION set to the token, and --agent {to}.");
        let handover = Handover { to, tools, servers, life };
        let ((gate, place), from) = (options.gate_here()?, options.caller());
        gate.policy(&from.tenant, &place.project)?
            .unknown_role(&from)
            .map_or(Ok(()), |fault| Err(Failure::usage(fault)))?;
        match gate.delegate(&from, handover, by.person(options)?) {
            Ok((token, grant)) => hand_over(&token, &grant, &advice, options),
            Err(GateError::Delegation(fault)) => Err(Failure::Refused(fault.to_string())),
            Err(error) => Err(error.into()),
        }
    }
}

fn life(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text).filter(|life| !life.is_zero()).ok_or("write a duration such as 30m or 8h")
}
