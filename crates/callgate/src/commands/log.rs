//! `callgate log`

use std::io::{self, IsTerminal, Write};
use std::thread;

use callgate_api::Fault;
use callgate_gate::Outcome;
use callgate_policy::parse_duration;
use clap::Args;
use clap::builder::PossibleValuesParser;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use wildmatch::WildMatch;

use crate::desk::Desk;
use crate::failure::Failure;
use crate::options::Options;
use crate::records::Records;
use crate::terminal::{self, Out};
use crate::timeline::Line;

const SCREENFUL: usize = 50;

#[derive(Args)]
pub struct Log {
    /// Only calls of these tools
    #[arg(long, value_name = "GLOB")]
    tool: Option<String>,
    /// Only calls to these servers
    #[arg(long, value_name = "GLOB")]
    server: Option<String>,
    /// Only decisions with this outcome
    #[arg(long, ignore_case = true, value_delimiter = ',', value_parser = PossibleValuesParser::new(Outcome::ALL.map(Outcome::as_str)))]
    outcome: Vec<String>,
    /// From this time on: an age (2h), a local date or time, or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = point_in_time)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = point_in_time)]
    until: Option<Timestamp>,
    /// Only the last N records [default: 50 on a terminal, else all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Keep printing records as they are written
    #[arg(long, short)]
    follow: bool,
}

struct Filter<'a> {
    log: &'a Log,
    names: Vec<(&'static str, WildMatch)>,
}

impl Log {
    pub fn execute(self, options: &Options) -> Result<(), Failure> {
        let filter = Filter::new(&self, options);
        let screenful = (io::stdout().is_terminal() && !options.json).then_some(SCREENFUL);
        let (desk, mut out) = (Desk::open(options)?, terminal::out());
        let mut read = match self.limit.or(screenful).map(|room| filter.left_out(&desk, room)) {
            Some(Err(failure)) if failure.is(Fault::STORE_MISSING) => 0,
            left_out => left_out.transpose()?.unwrap_or(0),
        };
        if self.limit.is_none() && read > 0 {
            terminal::note(format!("The last {SCREENFUL} records; -n shows more."));
        }
        let mut printed = 0;
        loop {
            match filter.print(&desk, &mut read, options.json, &mut out) {
                // Whatever store comes to be there starts a new ledger.
                Err(failure) if failure.is(Fault::STORE_MISSING) => read = 0,
                count => printed += count?,
            }
            out.flush()?;
            if !self.follow {
                break;
            }
            thread::sleep(desk.pace());
        }
        if printed == 0 && !options.json {
            terminal::note(if read == 0 { "No records yet." } else { "No record matches." });
        }
        Ok(())
    }
}

impl<'a> Filter<'a> {
    fn new(log: &'a Log, options: &Options) -> Self {
        let names = [
            ("session", options.session()),
            ("agent", options.agent()),
            ("tool", log.tool.as_deref()),
            ("server", log.server.as_deref()),
        ];
        let names = names
            .into_iter()
            .filter_map(|(key, glob)| Some((key, WildMatch::new_case_insensitive(glob?))));
        Self { log, names: names.collect() }
    }

    fn matches(&self, line: &Line) -> bool {
        let Log { outcome, since, until, .. } = self.log;
        self.names
            .iter()
            .all(|(key, glob)| line.json().text(key).is_some_and(|name| glob.matches(&name)))
            && (outcome.is_empty()
                || outcome
                    .iter()
                    .any(|outcome| outcome.eq_ignore_ascii_case(&line.text("outcome"))))
            && since.is_none_or(|since| line.time() >= Some(since))
            && until.is_none_or(|until| line.time() < Some(until))
    }

    /// The newest record to leave out, so as to print at most `room`. Else 0.
    fn left_out(&self, desk: &Desk<'_>, mut room: usize) -> Result<u64, Failure> {
        for entry in Records::newest_first(desk) {
            let line = Line::new(entry?);
            match room.checked_sub(usize::from(self.matches(&line))) {
                Some(left) => room = left,
                None => return Ok(line.entry.seq),
            }
        }
        Ok(0)
    }

    /// Goes on from the record `read`, and moves that along. Returns how many it printed.
    fn print(
        &self,
        desk: &Desk<'_>,
        read: &mut u64,
        json: bool,
        out: &mut Out,
    ) -> Result<usize, Failure> {
        let mut printed = 0;
        for entry in Records::after(desk, *read) {
            let line = Line::new(entry?);
            *read = line.entry.seq;
            if self.matches(&line) {
                printed += 1;
                if json {
                    terminal::json_line(out, line.entry.to_json())
                } else {
                    line.print(out)
                }?;
            }
        }
        Ok(printed)
    }
}

fn point_in_time(text: &str) -> Result<Timestamp, String> {
    let text = text.trim();
    let local = || {
        text.parse::<civil::DateTime>()
            .ok()?
            .to_zoned_datetime(TimeZone::system())
            .ok()
            .map(|time| time.timestamp())
    };
    let age = || Timestamp::now().checked_sub(parse_duration(text.trim_end_matches(" ago"))?).ok();
    text.parse().ok().or_else(local).or_else(age).ok_or_else(|| {
        "write an age such as 2h, a date such as 2026-03-01, or 2026-03-01T09:30:00Z".to_owned()
    })
}
