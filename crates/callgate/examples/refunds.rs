//! A program that gates its own refund tool, in a temporary home.
//!
//! Run it with `cargo run --example refunds`.

use std::error::Error;
use std::{fs, io};

use callgate::{Gate, Refused};
use serde_json::{Value, json};

const POLICY: &str = r#"
default = "allow"
approvals = { desktop = false }

[[rule]]
name = "large refunds"
decision = "ask"
when = "args.amount > 500"

[[limit]]
name = "refunds a day"
count = "args.amount"
max = 1000
per = "24h"
"#;

fn refund(arguments: Value) -> io::Result<String> {
    let amount = arguments.get("amount").ok_or(io::ErrorKind::InvalidInput)?;
    Ok(format!("refunded {amount}"))
}

fn main() -> Result<(), Box<dyn Error>> {
    let home = tempfile::tempdir()?;
    fs::write(home.path().join("policy.toml"), POLICY)?;
    let gate = Gate::builder("billing").agent("refund-bot").home(home.path()).open()?;

    for amount in [900, 400, 400, 400] {
        match gate.invoke("create_refund", json!({"amount": amount}), refund) {
            Ok(result) => println!("{}", result?),
            Err(Refused::Pending(refusal)) => {
                println!("{amount} waits for a person: {}", refusal.approval().unwrap_or_default())
            }
            Err(refused) => println!("{refused}"),
        }
    }
    Ok(())
}
