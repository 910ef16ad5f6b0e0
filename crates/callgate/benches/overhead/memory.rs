//! What `callgate run` holds when idle, and how far one large message takes it above that.

use std::path::Path;
use std::time::Duration;
use std::{io, thread};

use crate::link::{self, Link};
use crate::payload::{Content, MIB, Payload};
use crate::program::{callgate, check_ledger, memory_mib, scratch_home};
use crate::rules;
use crate::samples::in_turns;
use crate::table::{Target, heading, judged_row};

const IDLE: Target = Target::Amount { must: 12.0, goal: 8.0 };
const PEAK: Target = Target::Amount { must: 3.0, goal: 2.0 };
const BURST: usize = 20_000;
/// More than one, to show what a message leaves behind for the next.
const LARGE_MESSAGES: usize = 3;

pub fn report() -> io::Result<()> {
    let home = scratch_home(&rules::usual())?;
    // Making the store is no part of an ordinary start.
    link::first_reply(&mut link::gate(home.path()))?;
    heading("memory of a stdio proxy", "byte relay", "callgate");
    let mut pair = Link::pair(home.path(), None)?;
    for (label, calls) in [("idle, after its first call", 1), ("idle, after 20,000 more", BURST)] {
        let [floor, measured] = idle_after(&mut pair, calls)?;
        judged_row(label, floor, measured, "MiB", Some(IDLE));
    }
    let mut calls = 1 + link::stop(pair)?;
    for (name, content, mib) in [
        ("text", Content::Text, 4),
        ("text", Content::Text, 32),
        ("small values", Content::Rows, 4),
    ] {
        let (result, file) = Payload::result(content, mib * MIB, home.path())?;
        for (way, payload) in [("call", Payload::request(content, mib * MIB)), ("result", result)] {
            let (peaks, made) = peak_above_idle(home.path(), &file, &payload)?;
            let [floor, measured] = peaks.map(|peak| peak / mib as f64);
            let label = format!("peak above idle, {mib} MiB {way} of {name}");
            judged_row(&label, floor, measured, "×", Some(PEAK));
            calls += made;
        }
    }
    println!("  A peak is in multiples of the message.");
    check_ledger(callgate(home.path()), calls)
}

fn idle_after(pair: &mut [Link; 2], calls: usize) -> io::Result<[f64; 2]> {
    let payload = Payload::small();
    in_turns(pair.each_mut(), 1, calls, |it| it.call(&payload))?;
    // By then the last result is written.
    thread::sleep(Duration::from_millis(300));
    Ok(pair.each_ref().map(|it| memory_mib(&it.process, "VmRSS:")))
}

/// In new processes, since a peak is never forgotten. Also returns how many calls the gate was given.
fn peak_above_idle(home: &Path, result: &Path, payload: &Payload) -> io::Result<([f64; 2], usize)> {
    let mut pair = Link::pair(home, Some(result))?;
    let [relay_idle, gate_idle] = idle_after(&mut pair, 1)?;
    in_turns(pair.each_mut(), LARGE_MESSAGES, 1, |it| it.call(payload))?;
    let [relay, gate] = pair.each_ref().map(|it| memory_mib(&it.process, "VmHWM:"));
    Ok(([relay - relay_idle, gate - gate_idle], link::stop(pair)?))
}
