//! `callgate log`

use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;
use std::thread;
use std::time::Duration;

use callgate_gate::Outcome;
use callgate_policy::parse_duration;
use callgate_store::{Order, Reader, StoreError};
use clap::Args;
use clap::builder::PossibleValuesParser;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use wildmatch::WildMatch;

use crate::failure::Failure;
use crate::options::Options;
use crate::terminal::{self, Out};
use crate::timeline::Line;

const SCREENFUL: usize = 50;
const FOLLOW_EVERY: Duration = Duration::from_millis(100);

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
        let (store, mut out) = (options.store()?, terminal::out());
        let (mut next, mut printed) = (None, 0);
        loop {
            match store.read(options.tenant()) {
                Err(StoreError::Missing(_)) => next = Some(1),
                reader => {
                    let reader = reader?;
                    let last = reader.last_seq()?;
                    let first = next.map_or_else(
                        || filter.start(&reader, last, self.limit.or(screenful)),
                        Ok,
                    )?;
                    if next.is_none() && self.limit.is_none() && first > 1 {
                        terminal::note(format!("The last {SCREENFUL} records; -n shows more."));
                    }
                    printed += filter.print(&reader, first, last, options.json, &mut out)?;
                    next = Some(last + 1);
                }
            }
            out.flush()?;
            if !self.follow {
                break;
            }
            thread::sleep(FOLLOW_EVERY);
        }
        if printed == 0 && !options.json {
            terminal::note(if next == Some(1) { "No records yet." } else { "No record matches." });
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

    /// The record to start from, so as to print at most `limit`.
    fn start(
        &self,
        reader: &Reader<'_>,
        last: u64,
        limit: Option<usize>,
    ) -> Result<u64, StoreError> {
        let Some(mut room) = limit else { return Ok(1) };
        let left_out = reader.scan(1, last, Order::NewestFirst, |entry| {
            let seq = entry.seq;
            match room.checked_sub(usize::from(self.matches(&Line::new(entry)))) {
                Some(left) => room = left,
                None => return ControlFlow::Break(seq),
            }
            ControlFlow::Continue(())
        })?;
        Ok(left_out.unwrap_or(0) + 1)
    }

    fn print(
        &self,
        reader: &Reader<'_>,
        first: u64,
        last: u64,
        json: bool,
        out: &mut Out,
    ) -> Result<usize, Failure> {
        let mut printed = 0;
        let failure = reader.scan(first, last, Order::OldestFirst, |entry| {
            let line = Line::new(entry);
            if !self.matches(&line) {
                return ControlFlow::Continue(());
            }
            printed += 1;
            let written =
                if json { terminal::json_line(out, line.entry.to_json()) } else { line.print(out) };
            written.map_or_else(ControlFlow::Break, ControlFlow::Continue)
        })?;
        failure.map_or(Ok(printed), |error| Err(error.into()))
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
