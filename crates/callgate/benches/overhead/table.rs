//! How figures are printed: each beside its floor, and some beside their target.

/// The most that a figure may be, and the most that we aim for.
#[derive(Clone, Copy)]
pub enum Target {
    /// In multiples of the floor.
    Ratio { must: f64, goal: f64 },
    /// In the row's unit.
    Amount { must: f64, goal: f64 },
    /// In the row's unit, with nothing that it must reach.
    Aim(f64),
}

pub fn heading(title: &str, floor: &str, measured: &str) {
    println!("{title:<48}{floor:>14}{measured:>14}{:>9}", "ratio");
}

pub fn row(label: &str, floor: f64, measured: f64, unit: &str) {
    judged_row(label, floor, measured, unit, None);
}

pub fn judged_row(label: &str, floor: f64, measured: f64, unit: &str, target: Option<Target>) {
    let digits = if floor < 10.0 { 2 } else { 1 };

    // A multiple is a ratio already.
    let ratio = if unit == "×" { String::new() } else { format!("{:.2}×", measured / floor) };
    let verdicts = target.map(|it| it.judge(floor, measured, unit)).unwrap_or_default();
    println!(
        "  {label:<46}{floor:>10.digits$} {unit:<3}{measured:>10.digits$} {unit:<3}{ratio:>9}{verdicts}"
    );
}

impl Target {
    fn judge(self, floor: f64, measured: f64, unit: &str) -> String {
        let (figure, unit, must, goal) = match self {
            Self::Ratio { must, goal } => (measured / floor, "×", Some(must), goal),
            Self::Amount { must, goal } => (measured, unit, Some(must), goal),
            Self::Aim(goal) => (measured, unit, None, goal),
        };
        let verdict = |name: &str, most: f64| {
            let outcome = match figure {
                _ if figure.is_nan() => "not measured",
                _ if figure <= most => "met",
                _ => "MISSED",
            };
            format!("   {name} {most}{}{unit}: {outcome}", if unit == "×" { "" } else { " " })
        };
        must.map(|it| verdict("must reach", it)).unwrap_or_default() + &verdict("goal", goal)
    }
}
