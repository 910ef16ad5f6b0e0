//! `callgate pins`

use std::io::{self, Write};

use callgate_policy::same_name;
use callgate_store::{Pin, PinKey, Pinned, essence};
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use crate::difference::compare;
use crate::failure::Failure;
use crate::options::{By, Options};
use crate::terminal::{self, FAINT, Painted, STRONG, Safe, WAITING};

#[derive(Args)]
pub struct Pins {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Trust what a server now offers
    Accept {
        /// The server, as `callgate pins` lists it
        server: String,
        /// Only this tool; repeat it for several
        #[arg(long, value_name = "NAME")]
        tool: Vec<String>,
        #[command(flatten)]
        by: By,
    },
}

impl Pins {
    pub fn execute(self, options: &Options) -> Result<(), Failure> {
        let Some(Action::Accept { server, tool: tools, by }) = self.action else {
            return list(options);
        };
        let by = by.person(options)?;
        let is_meant = |pin: &Pin| {
            tools.is_empty() || matches!(&pin.what, Pinned::Tool(name) if tools.contains(name))
        };
        let accepted = options.amend(|store| {
            let mut pins = store.pins()?;
            pins.retain(|(key, pin)| {
                same_name(&key.server, &server) && pin.offered.is_some() && is_meant(pin)
            });
            pins.iter().try_for_each(|(key, pin)| store.accept_pin(key, pin, &by)).map(|()| pins)
        })?;
        let accepted = accepted.filter(|pins| !pins.is_empty()).ok_or_else(|| {
            Failure::Refused(format!(
                "no such change of {server} waits to be accepted; `callgate pins` lists them"
            ))
        })?;
        // The server may have changed again since the person looked, so this is shown once more.
        let mut out = terminal::out();
        if !options.json {
            accepted.iter().try_for_each(|(_, pin)| print_change(&mut out, pin))?;
            out.flush()?;
        }
        let changes: Vec<Value> =
            accepted.iter().filter_map(|(_, pin)| change_to_json(pin)).collect();
        options.report(
            json!({"server": server, "accepted": changes}),
            format!("Accepted for {server}: {} in all.", accepted.len()),
        )
    }
}

fn list(options: &Options) -> Result<(), Failure> {
    let (pins, mut out) = (options.look(|store| store.pins())?, terminal::out());
    for server in pins.chunk_by(|(one, _), (other, _)| one == other) {
        let Some((PinKey { server: name, launch }, _)) = server.first() else { continue };
        let pins = || server.iter().map(|(_, pin)| pin);
        let tools = pins()
            .filter(|pin| matches!(pin.what, Pinned::Tool(_)) && pin.accepted.is_some())
            .count();
        let is_complete = pins().any(|pin| pin.what == Pinned::Baseline);
        if options.json {
            let changes: Vec<Value> = pins().filter_map(change_to_json).collect();
            let row = json!({"server": name, "command": launch, "tools": tools, "complete": is_complete, "changes": changes});
            terminal::json_line(&mut out, row)?;
            continue;
        }
        let state = format!(
            "command #{launch:.8}, tools pinned: {tools}{}",
            if is_complete { "" } else { ", not yet listed whole" }
        );
        writeln!(out, "{}  {}", Painted(STRONG, name), Painted(FAINT, state))?;
        pins().try_for_each(|pin| print_change(&mut out, pin))?;
        if pins().any(|pin| pin.offered.is_some()) {
            writeln!(out, "  If this is as it should be: `callgate pins accept {}`", Safe(name))?;
        }
    }
    if pins.is_empty() && !options.json {
        writeln!(out, "No server is pinned yet. One is, when a client first lists its tools.")?;
    }
    Ok(out.flush()?)
}

fn print_change(out: &mut impl Write, pin: &Pin) -> io::Result<()> {
    let Some(change) = pin.change() else { return Ok(()) };
    writeln!(
        out,
        "  {} {}",
        Painted(WAITING, change.as_str().replace('-', " ")),
        Safe(tool(pin).unwrap_or_default())
    )?;
    let [before, after] = [&pin.accepted, &pin.offered].map(|text| match value(text) {
        Value::Null => String::new(),
        Value::String(text) => text + "\n",
        definition => format!("{definition:#}\n"),
    });
    compare(&before, &after)
        .into_iter()
        .try_for_each(|(style, line)| writeln!(out, "  {}", Painted(style, line)))
}

fn change_to_json(pin: &Pin) -> Option<Value> {
    Some(
        json!({"change": pin.change()?.as_str(), "tool": tool(pin), "before": value(&pin.accepted), "after": value(&pin.offered)}),
    )
}

fn tool(pin: &Pin) -> Option<&str> {
    if let Pinned::Tool(name) = &pin.what { Some(name) } else { None }
}

/// What is too deep to lay out is shown as it came.
fn value(text: &Option<String>) -> Value {
    text.as_deref()
        .map(essence)
        .map_or(Value::Null, |text| serde_json::from_str(&text).unwrap_or(Value::String(text)))
}
