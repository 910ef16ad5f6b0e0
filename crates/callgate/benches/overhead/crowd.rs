//! Eight proxies that share one store, each under a steady load, beside eight relays.

use std::time::{Duration, Instant};
use std::{io, thread};

use crate::link::{self, Link};
use crate::payload::Payload;
use crate::program::{callgate, check_ledger, scratch_home};
use crate::rules;
use crate::samples::Samples;
use crate::table::{Target, heading, judged_row, row};

const PROXIES: u64 = 8;
const TURNS: u64 = 5;
const CALLS_A_TURN: u32 = 500;
/// Each call is due at a random moment of its slot, so that proxies collide as independent ones do.
const SLOT: Duration = Duration::from_millis(2);

#[derive(Default)]
struct Crowd {
    links: Vec<Link>,
    round_trips: Samples,
    /// These include the wait behind a slow call, which round trips hide.
    since_due: Samples,
    elapsed: Duration,
}

pub fn report() -> io::Result<()> {
    let home = scratch_home(&rules::usual())?;
    let (mut relays, mut gates) = (Crowd::default(), Crowd::default());
    for number in 0..PROXIES {
        relays.join(Link::start(&mut link::relay())?)?;
        let session = format!("session-{number}");
        gates.join(Link::start(link::gate(home.path()).env("CALLGATE_SESSION", session))?)?;
    }
    for turn in 0..TURNS {
        relays.run(turn).and_then(|()| gates.run(turn))?;
    }
    heading("8 proxies, 500 calls a second each", "8 relays", "callgate");
    let (floor, measured) = (&mut relays.round_trips, &mut gates.round_trips);
    row("200 B call, p50", floor.micros(50), measured.micros(50), "µs");
    let aim = Some(Target::Aim(1000.0));
    judged_row("200 B call, p99", floor.micros(99), measured.micros(99), "µs", aim);
    row("from when it was due, p99", relays.since_due.micros(99), gates.since_due.micros(99), "µs");
    row("calls a second that each made", relays.rate(), gates.rate(), "");
    let [_, calls] =
        [relays, gates].map(|it| it.links.into_iter().map(Link::stop).sum::<io::Result<_>>());
    check_ledger(callgate(home.path()), calls?)
}

impl Crowd {
    fn join(&mut self, mut link: Link) -> io::Result<()> {
        link.call(&Payload::small()).map(|_| self.links.push(link))
    }

    fn run(&mut self, turn: u64) -> io::Result<()> {
        let started = Instant::now();
        let outcomes: Vec<_> = thread::scope(|scope| {
            let links = self.links.iter_mut().zip(turn * PROXIES..);
            let threads: Vec<_> =
                links.map(|(link, seed)| scope.spawn(move || paced(link, started, seed))).collect();
            threads.into_iter().map(|it| it.join()).collect()
        });
        self.elapsed += started.elapsed();
        for outcome in outcomes {
            let times = outcome.map_err(|_| io::Error::other("a client panicked"))??;
            for (round_trip, since_due) in times {
                self.round_trips.push(round_trip);
                self.since_due.push(since_due);
            }
        }
        Ok(())
    }

    fn rate(&self) -> f64 {
        TURNS as f64 * f64::from(CALLS_A_TURN) / self.elapsed.as_secs_f64()
    }
}

fn paced(link: &mut Link, start: Instant, seed: u64) -> io::Result<Vec<(Duration, Duration)>> {
    let (payload, mut random) = (Payload::small(), fastrand::Rng::with_seed(seed));
    let call = |slot| {
        let due = start + SLOT * slot + SLOT.mul_f64(random.f64());
        thread::sleep(due.saturating_duration_since(Instant::now()));
        Ok((link.call(&payload)?, due.elapsed()))
    };
    (0..CALLS_A_TURN).map(call).collect()
}
