//! Output for people. Whatever an agent or a server wrote goes through [`Safe`] first.

use std::fmt::{self, Display, Write as _};
use std::io::{self, BufWriter, StdoutLock, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use jiff::tz::TimeZone;

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const WAITING: Style = AnsiColor::Yellow.on_default();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();

/// Shows control, bidirectional and invisible characters as JSON escapes, so that text cannot
/// redraw the screen or hide a part of itself. Compact JSON keeps its meaning.
pub struct Safe<T>(pub T);

/// Text in a style, if standard output takes colours.
pub struct Painted<T>(pub Style, pub T);

pub type Out = BufWriter<StdoutLock<'static>>;

pub fn out() -> Out {
    BufWriter::new(io::stdout().lock())
}

pub fn json_line(out: &mut impl Write, json: impl Display) -> io::Result<()> {
    writeln!(out, "{}", Safe(json))
}

pub fn warn(message: &str) {
    let lines: Vec<String> = message.lines().map(|line| Safe(line).to_string()).collect();
    let _ = writeln!(io::stderr(), "callgate: warning: {}", lines.join("\n"));
}

pub fn error(message: &str) {
    let style = BAD.bold();
    let _ = writeln!(anstream::stderr(), "{style}error{style:#}: {}", Safe(message));
}

/// For text that is already rendered, with its quotations escaped.
pub fn diagnostic(rendered: &str) {
    let _ = writeln!(anstream::stderr(), "{rendered}");
}

/// A remark beside the output, which a script that reads the output does not see.
pub fn note(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", Safe(message));
}

pub fn local_time(time: Timestamp) -> impl Display {
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// A length of time in its largest fitting unit.
pub fn roughly(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ 0..120 => format!("{seconds}s"),
        seconds @ 120..7200 => format!("{}m", (seconds + 30) / 60),
        seconds @ 7200..172_800 => format!("{}h", (seconds + 1800) / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

fn is_deceptive(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e01ef}')
}

impl<T: Display> Display for Safe<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0.to_string();
        if !text.contains(is_deceptive) {
            return f.pad(&text);
        }
        let mut escaped = String::with_capacity(text.len() + 16);
        for character in text.chars() {
            match character {
                '\n' => escaped.push_str("\\n"),
                _ if is_deceptive(character) => {
                    character
                        .encode_utf16(&mut [0; 2])
                        .iter()
                        .try_for_each(|unit| write!(escaped, "\\u{unit:04x}"))?;
                }
                _ => escaped.push(character),
            }
        }
        f.pad(&escaped)
    }
}

impl<T: Display> Display for Painted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        static COLOURS: std::sync::LazyLock<bool> =
            std::sync::LazyLock::new(|| AutoStream::choice(&io::stdout()) != ColorChoice::Never);
        let style = if *COLOURS { self.0 } else { Style::new() };
        write!(f, "{style}")?;
        Safe(&self.1).fmt(f)?;
        write!(f, "{style:#}")
    }
}
