//! Turns signals into an orderly end.

use std::io;

/// Install this before the store is first written.
pub struct Signals {
    #[cfg(unix)]
    signals: signal_hook::iterator::Signals,
}

#[cfg(unix)]
impl Signals {
    pub fn install() -> io::Result<Self> {
        use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
        Ok(Self {
            signals: signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGHUP, SIGXFSZ])?,
        })
    }

    /// Catching SIGXFSZ makes a file size limit an error that calls are refused with, not a crash.
    pub(super) fn forward(mut self, stop: impl Fn(i32)) {
        self.signals
            .forever()
            .filter(|&signal| signal != signal_hook::consts::SIGXFSZ)
            .for_each(stop);
    }
}

#[cfg(not(unix))]
impl Signals {
    pub fn install() -> io::Result<Self> {
        Ok(Self {})
    }

    pub(super) fn forward(self, _stop: impl Fn(i32)) {}
}
