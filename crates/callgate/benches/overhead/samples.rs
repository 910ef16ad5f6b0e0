//! Timings and their percentiles.

use std::time::Duration;

#[derive(Default)]
pub struct Samples(Vec<Duration>);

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

    pub fn mean_micros(&self) -> f64 {
        self.0.iter().sum::<Duration>().as_secs_f64() * 1e6 / self.0.len() as f64
    }
}

pub fn heading(title: &str, floor: &str, measured: &str) {
    println!("{title:<44}{floor:>14}{measured:>14}{:>9}", "ratio");
}

pub fn row(label: &str, floor: f64, measured: f64, unit: &str) {
    let digits = if floor < 10.0 { 2 } else { 1 };
    println!(
        "  {label:<42}{floor:>10.digits$} {unit:<3}{measured:>10.digits$} {unit:<3}{:>8.2}×",
        measured / floor
    );
}
