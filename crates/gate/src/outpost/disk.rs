//! Another machine's disk, as far as its caller has described it.
//!
//! The gateway judges a call with what it has been told, and notes what else it needed. The caller
//! looks that up and comes again, until nothing is missing.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};

use callgate_policy::{Disk, Entry, Files, Machine};
use serde::{Deserialize, Serialize};

use crate::System;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum Probe {
    Exists(String),
    IsFolder(String),
    List(String),
    Entry(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Sight {
    Yes,
    No,
    Link(String),
    Names(Vec<String>),
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Observations {
    pub home: Option<String>,
    pub temp: Vec<String>,
    pub sights: Vec<(Probe, Sight)>,
}

pub(super) struct DescribedDisk<'a> {
    observations: &'a Observations,
    sights: HashMap<&'a Probe, &'a Sight>,
    missing: RefCell<BTreeSet<Probe>>,
}

impl Observations {
    pub fn of(system: &System, probes: &[Probe]) -> Self {
        let disk = system.machine().disk;
        let flag = |holds| if holds { Sight::Yes } else { Sight::No };
        let look = |probe: &Probe| match probe {
            Probe::Exists(path) => flag(disk.exists(path)),
            Probe::IsFolder(path) => flag(disk.is_folder(path)),
            Probe::List(folder) => disk.list(folder).map_or(Sight::No, Sight::Names),
            Probe::Entry(path) => match disk.entry(path) {
                Entry::Link(target) => Sight::Link(target),
                entry => flag(entry == Entry::Present),
            },
        };
        let sights = probes.iter().map(|probe| (probe.clone(), look(probe))).collect();
        Self { home: system.home.clone(), temp: system.temp.clone(), sights }
    }
}

impl<'a> DescribedDisk<'a> {
    pub fn new(observations: &'a Observations) -> Self {
        let sights = observations.sights.iter().map(|(probe, sight)| (probe, sight)).collect();
        Self { observations, sights, missing: RefCell::default() }
    }

    pub fn machine(&self) -> Machine<'_> {
        // No two descriptions, nor this machine, may share what is cached by epoch.
        static EPOCH: AtomicU64 = AtomicU64::new(1 << 63);
        Machine {
            home: self.observations.home.as_deref(),
            temp: &self.observations.temp,
            disk: self,
            epoch: EPOCH.fetch_add(1, Ordering::Relaxed),
        }
    }

    pub fn take_missing(&self) -> Vec<Probe> {
        self.missing.take().into_iter().collect()
    }

    fn look(&self, probe: Probe) -> Option<&Sight> {
        let sight = self.sights.get(&probe).copied();
        self.missing.borrow_mut().extend(sight.is_none().then_some(probe));
        sight
    }
}

impl Files for DescribedDisk<'_> {
    fn exists(&self, path: &str) -> bool {
        !matches!(self.look(Probe::Exists(path.to_owned())), Some(Sight::No))
    }

    fn is_folder(&self, path: &str) -> bool {
        !matches!(self.look(Probe::IsFolder(path.to_owned())), Some(Sight::No))
    }

    fn list(&self, folder: &str) -> Option<Vec<String>> {
        match self.look(Probe::List(folder.to_owned()))? {
            Sight::Names(names) => Some(names.clone()),
            _ => None,
        }
    }
}

impl Disk for DescribedDisk<'_> {
    /// What is unknown counts as present, so that one round asks about a whole path.
    fn entry(&self, path: &str) -> Entry {
        match self.look(Probe::Entry(path.to_owned())) {
            Some(Sight::Link(target)) => Entry::Link(target.clone()),
            Some(Sight::No) => Entry::Absent,
            _ => Entry::Present,
        }
    }
}
