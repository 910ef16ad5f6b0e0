//! What `durability = "full"` costs, beside the default and beside one wait for the same disk.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::time::{Duration, Instant};

use crate::link::{self, Link};
use crate::payload::Payload;
use crate::program::{callgate, check_ledger, scratch_home};
use crate::samples::in_turns;
use crate::table::{heading, row};
use crate::{hook, rules};

const TURNS: usize = 20;
const CALLS_A_TURN: usize = 50;
const HOOK_CALLS: usize = 100;

pub fn report() -> io::Result<()> {
    let normal = scratch_home(&rules::usual())?;
    let full = scratch_home(&rules::policy(rules::USUAL, "durability = 'full'"))?;
    let [mut relay, mut normal_gate] = Link::pair(normal.path(), None)?;
    let mut full_gate = Link::start(&mut link::gate(full.path()))?;
    let (mut file, payload) = (File::create(full.path().join("page"))?, Payload::small());
    let things: [&mut dyn FnMut() -> io::Result<Duration>; 4] = [
        &mut || relay.call(&payload),
        &mut || write_page(&mut file),
        &mut || normal_gate.call(&payload),
        &mut || full_gate.call(&payload),
    ];
    let [mut floor, mut disk, mut quick, mut safe] =
        in_turns(things, TURNS, CALLS_A_TURN, |it| it())?;
    heading("durability", "floor", "callgate");
    for p in [50, 99] {
        let (floor, safe) = (floor.micros(p), safe.micros(p));
        row(&format!("normal, 200 B call, p{p}, against a relay"), floor, quick.micros(p), "µs");
        row(&format!("full, 200 B call, p{p}, against a relay"), floor, safe, "µs");
        row("  against writing and syncing one page", disk.micros(p), safe, "µs");
    }
    let calls = link::stop([relay, normal_gate]).and(full_gate.stop())? + HOOK_CALLS;

    let homes = [None, Some(normal.path()), Some(full.path())];
    let hooks = in_turns(homes, HOOK_CALLS, 1, |home| hook::before_or_floor(*home))?;
    let [floor, quick, safe] = hooks.map(|mut it| it.millis(50));
    row("normal, hook, p50, against an empty process", floor, quick, "ms");
    row("full, hook, p50, against an empty process", floor, safe, "ms");
    [normal, full].iter().try_for_each(|home| check_ledger(callgate(home.path()), calls))
}

/// In place, since a file that grows must also sync its size.
fn write_page(file: &mut File) -> io::Result<Duration> {
    file.rewind()?;
    let started = Instant::now();
    file.write_all(&[1; 4096])?;
    file.sync_data().map(|()| started.elapsed())
}
