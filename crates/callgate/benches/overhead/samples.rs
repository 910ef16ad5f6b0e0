//! Timings, taken in turns, and their percentiles.

use std::io;
use std::time::Duration;

#[derive(Default)]
pub struct Samples(Vec<Duration>);

/// Times each of `things` in every turn, so that a change in the machine's speed falls on all alike.
pub fn in_turns<T, const N: usize>(
    mut things: [T; N],
    turns: usize,
    times_a_turn: usize,
    mut timed: impl FnMut(&mut T) -> io::Result<Duration>,
) -> io::Result<[Samples; N]> {
    let mut samples = [(); N].map(|()| Samples::default());
    for _ in 0..turns {
        for (thing, samples) in things.iter_mut().zip(&mut samples) {
            (0..times_a_turn).try_for_each(|_| timed(thing).map(|time| samples.push(time)))?;
        }
    }
    Ok(samples)
}

impl Samples {
    pub fn push(&mut self, sample: Duration) {
        self.0.push(sample);
    }

    pub fn micros(&mut self, percentile: usize) -> f64 {
        self.0.sort_unstable();
        self.0
            .get(self.0.len() * percentile / 100)
            .map_or(f64::NAN, |sample| sample.as_secs_f64() * 1e6)
    }

    pub fn millis(&mut self, percentile: usize) -> f64 {
        self.micros(percentile) / 1e3
    }

    pub fn mean_micros(&self) -> f64 {
        self.0.iter().sum::<Duration>().as_secs_f64() * 1e6 / self.0.len() as f64
    }
}
