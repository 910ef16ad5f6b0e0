//! A call, a start and a hook with the usual rules, sessions and records, and with ten times each.

use std::io;
use std::path::Path;

use crate::link::{self, Link};
use crate::payload::Payload;
use crate::program::{callgate, check_ledger, memory_mib, scratch_home, set_policy};
use crate::samples::in_turns;
use crate::table::{heading, row};
use crate::week::{self, Week};
use crate::{hook, rules};

/// Those that are live. A week's own have ended.
const USUAL_SESSIONS: usize = 100;
const TURNS: usize = 20;
const CALLS_A_TURN: usize = 500;
const STARTS: usize = 100;
const CALLS: usize = TURNS * CALLS_A_TURN + 2 * STARTS;
const CASES: [&str; 3] = ["usual", "ten times all three", "500 rules, new store"];

pub fn report(large: &mut Week) -> io::Result<()> {
    let (mut usual, many_rules) =
        (Week::new(week::RECORDS / 10)?, rules::policy(10 * rules::USUAL, ""));
    println!(
        "Usual is {} rules beyond the starter, {USUAL_SESSIONS} live sessions and {} records.",
        rules::USUAL,
        usual.records
    );
    let only_rules = scratch_home(&many_rules)?;
    usual.lend(&rules::usual(), |usual| {
        open_sessions(usual, USUAL_SESSIONS)?;
        large.lend(&rules::usual(), |large| {
            open_sessions(large, 10 * USUAL_SESSIONS)?;
            set_policy(large, &many_rules)?;
            measure([usual, large, only_rules.path()]).map(|()| CALLS + 10 * USUAL_SESSIONS)
        })?;
        Ok(CALLS + USUAL_SESSIONS)
    })?;
    check_ledger(callgate(only_rules.path()), CALLS)
}

fn open_sessions(home: &Path, count: usize) -> io::Result<()> {
    (0..count).try_for_each(|number| {
        link::first_reply(link::gate(home).env("CALLGATE_SESSION", format!("live-{number}")))
            .map(drop)
    })
}

fn measure([usual, large, only_rules]: [&Path; 3]) -> io::Result<()> {
    let homes = [None, Some(usual), Some(large), Some(only_rules)];
    let mut commands = homes.map(|home| home.map_or_else(link::relay, link::gate));
    let starts = in_turns(commands.each_mut(), STARTS, 1, |it| link::first_reply(it))?;
    let hooks = in_turns(homes, STARTS, 1, |home| hook::before_or_floor(*home))?;
    let [relay, first, second, third] = commands.each_mut().map(Link::start);
    let (mut links, payload) = ([relay?, first?, second?, third?], Payload::small());
    let mut calls = in_turns(links.each_mut(), TURNS, CALLS_A_TURN, |it| it.call(&payload))?;

    heading("rules, sessions and records", "floor", "callgate");
    rows("200 B call, p50", calls.each_mut().map(|it| it.micros(50)), "µs");
    rows("200 B call, p99", calls.each_mut().map(|it| it.micros(99)), "µs");
    rows("start to first reply", starts.map(|mut it| it.millis(50)), "ms");
    rows("hook", hooks.map(|mut it| it.millis(50)), "ms");
    rows("resident memory", links.each_ref().map(|it| memory_mib(&it.process, "VmRSS:")), "MiB");
    links.into_iter().try_for_each(|it| it.stop().map(drop))
}

fn rows(label: &str, [floor, figures @ ..]: [f64; 4], unit: &str) {
    for (case, figure) in CASES.iter().zip(figures) {
        row(&format!("{label}, {case}"), floor, figure, unit);
    }
}
