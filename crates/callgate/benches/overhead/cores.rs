//! Where a section runs. Threads and processes inherit the choice of the thread that starts them.

use std::io;

#[derive(Clone, Copy)]
pub enum Cores {
    One,
    All,
}

impl Cores {
    /// Returns what it did, in words.
    #[cfg(target_os = "linux")]
    pub fn apply(self) -> io::Result<String> {
        use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
        static AT_START: std::sync::OnceLock<CpuSet> = std::sync::OnceLock::new();

        let now = sched_getaffinity(None)?;
        let all = AT_START.get_or_init(|| now);
        let (core, mut one) = (sched_getcpu(), CpuSet::new());
        one.set(core);
        let (chosen, words) = match self {
            Self::One => (&one, format!("pinned to core {core}")),
            Self::All => (all, format!("on {} cores", all.count())),
        };
        sched_setaffinity(None, chosen)?;
        Ok(words)
    }

    #[cfg(not(target_os = "linux"))]
    pub fn apply(self) -> io::Result<String> {
        Ok("not pinned on this platform, so the ratios differ from Linux's".to_owned())
    }
}
