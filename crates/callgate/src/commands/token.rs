//! `callgate token`

use callgate_gate::TOKEN_ARGUMENT;
use callgate_store::TokenScope;
use clap::{Args, Subcommand};

use super::grants::hand_over;
use crate::failure::Failure;
use crate::options::{By, Options, name};
use crate::place::parse_arguments;

#[derive(Subcommand)]
pub enum Token {
    /// Say yes in advance to one call of a tool, within five minutes; --agent binds it to an agent
    Issue(Issue),
}

#[derive(Args)]
pub struct Issue {
    /// The tool's exact name
    #[arg(value_parser = name)]
    tool: String,
    /// Only with exactly these arguments
    #[arg(long, value_name = "JSON")]
    args: Option<String>,
    /// Only on this server
    #[arg(long, value_name = "NAME", value_parser = name)]
    server: Option<String>,
    #[command(flatten)]
    by: By,
}

impl Token {
    pub fn execute(self, options: &Options) -> Result<(), Failure> {
        let Self::Issue(Issue { tool, args, server, by }) = self;
        let arguments = args.map(parse_arguments).transpose()?;
        let scope = TokenScope {
            tool,
            server,
            agent: options.agent().map(str::to_owned),
            args_digest: None,
        };
        let (token, grant) = options.gate_here()?.0.issue_token(
            options.tenant(),
            scope,
            arguments.as_ref().map(|arguments| arguments.root()),
            by.person(options)?,
        )?;
        hand_over(
            &token,
            &grant,
            &format!("The call presents it as the argument `{TOKEN_ARGUMENT}`."),
            options,
        )
    }
}
