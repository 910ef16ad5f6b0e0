//! Who decides a hook's calls: the gate on this machine, or a gateway.

use callgate_gate::{Gate, Hooked, Outpost, Progress, Release, Report, Sighting};
use callgate_policy::Call;

pub enum Judge {
    Local(Box<Gate>),
    Remote(Box<Outpost>),
}

impl Judge {
    pub fn admit(&self, call: &Call<'_>, sighting: &Sighting<'_>) -> Hooked {
        match self {
            Self::Local(gate) => gate.admit_hooked(call, sighting),
            Self::Remote(outpost) => outpost.admit_hooked(call, sighting),
        }
    }

    pub fn progress(&self, tenant: &str, request: &str) -> Progress {
        let mut progress = match self {
            Self::Local(gate) => gate.progress(tenant, &[request]),
            Self::Remote(outpost) => outpost.progress(&[request]),
        };
        progress.pop().unwrap_or(Progress::Lapsed)
    }

    pub fn complete(&self, call: &Call<'_>, report: &Report<'_>) -> Release {
        match self {
            Self::Local(gate) => gate.complete_hooked(call, report),
            Self::Remote(outpost) => outpost.complete_hooked(call, report),
        }
    }

    pub fn leave(self) {
        if let Self::Local(gate) = self {
            gate.leave();
            // The client waits for the exit, which frees the policy faster than dropping it does.
            Box::leak(gate);
        }
    }
}
