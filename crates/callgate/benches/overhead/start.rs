//! From starting `callgate run` to the reply to its first call, with few records stored and with many.

use std::io;

use crate::link;
use crate::program::{callgate, check_ledger, scratch_home};
use crate::rules;
use crate::samples::in_turns;
use crate::table::{Target, heading, judged_row, row};
use crate::week::Week;

const STARTS: usize = 200;
const TARGET: Target = Target::Amount { must: 5.0, goal: 3.0 };

pub fn report(week: &mut Week) -> io::Result<()> {
    let (home, label) =
        (scratch_home(&rules::usual())?, format!("{} records stored", week.records));
    heading("start to first reply", "byte relay", "callgate");
    week.lend(&rules::usual(), |full| {
        let commands = [link::relay(), link::gate(home.path()), link::gate(full)];
        let [mut floor, mut few, mut many] = in_turns(commands, STARTS, 1, link::first_reply)?;
        row("few records stored, p50", floor.millis(50), few.millis(50), "ms");
        judged_row(&format!("{label}, p50"), floor.millis(50), many.millis(50), "ms", Some(TARGET));
        row(&format!("{label}, p90"), floor.millis(90), many.millis(90), "ms");
        Ok(STARTS)
    })?;
    check_ledger(callgate(home.path()), STARTS)
}
