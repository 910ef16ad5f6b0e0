//! One layer that follows its files, and falls back on their last good versions.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use callgate_policy::{Diagnostic, Layer, Source, Tier};
use callgate_store::Store;

use super::files::{PolicyFiles, Watch};

const STARTER: &str = "builtin:starter";

pub(super) struct Slot {
    tier: Tier,
    path: PathBuf,
    /// Whether it is a fault for the file to be absent.
    required: bool,
    watch: Option<Watch>,
    pub layer: Result<Option<Arc<Layer>>, Diagnostic>,
    /// The mistake that an earlier version is standing in for.
    mistake: Option<Diagnostic>,
}

/// What a slot needs from the gate while it loads.
pub(crate) struct Surroundings<'a> {
    pub store: &'a Store,
    pub tenant: &'a str,
    pub warn: &'a dyn Fn(&str),
    /// Whether a broken file is an error even if it has a good version. Nothing is then stored.
    pub strict: bool,
}

impl Slot {
    pub fn new(tier: Tier, path: PathBuf, required: bool) -> Self {
        Self { tier, path, required, watch: None, layer: Ok(None), mistake: None }
    }

    /// Loads the layer again if its files may have changed, and says whether it did.
    pub fn refresh(&mut self, around: &mut Surroundings<'_>) -> bool {
        if self.watch.as_ref().is_some_and(|watch| !watch.changed()) {
            return false;
        }
        let mut files = PolicyFiles::new();
        let present = self.required || files.watch.add(&self.path);
        let name = match (present, self.tier) {
            (true, _) => Some(self.path.clone()),
            (false, Tier::User) => Some(PathBuf::from(STARTER)),
            (false, _) => None,
        };
        self.layer =
            name.map(|name| self.load(&name, &mut files, around).map(Arc::new)).transpose();
        // Some editors save by moving the old file away, so once a file has loaded, its absence is
        // a broken edit like any other.
        self.required |= present && self.layer.is_ok();
        self.watch = Some(files.watch);
        true
    }

    fn load(
        &mut self,
        name: &Path,
        files: &mut PolicyFiles,
        around: &mut Surroundings<'_>,
    ) -> Result<Layer, Diagnostic> {
        let mistake = match self.attempt(name, files, around) {
            Err(mistake) if !around.strict => mistake,
            settled => {
                self.mistake = None;
                return settled;
            }
        };
        let layer =
            self.fall_back(name, mistake.clone(), files, around).ok_or_else(|| mistake.clone())?;
        if self.mistake.as_ref().is_none_or(|known| known.to_string() != mistake.to_string()) {
            (around.warn)(&format!(
                "the policy has a mistake, so its last good version stays in force\n{}",
                mistake.render(false)
            ));
        }
        self.mistake = Some(mistake);
        Ok(layer)
    }

    /// Replaces the file at fault, so that edits to the others still apply. If that is not enough,
    /// the mistake lies between files, and all of them are replaced.
    fn fall_back(
        &self,
        name: &Path,
        mut mistake: Diagnostic,
        files: &mut PolicyFiles,
        around: &mut Surroundings<'_>,
    ) -> Option<Layer> {
        loop {
            let culprits = files.unreadable.take().into_iter().chain(mistake.source.path.clone());
            let suspects: Vec<PathBuf> = culprits.chain(files.watch.paths().cloned()).collect();
            let (path, text) = suspects
                .into_iter()
                .filter(|path| !files.substitutes.contains_key(path))
                .find_map(|path| self.good_text(&path, around).map(|text| (path, text)))?;
            files.substitutes.insert(path, text);
            match self.attempt(name, files, around) {
                Ok(layer) => return Some(layer),
                Err(next) => mistake = next,
            }
        }
    }

    fn attempt(
        &self,
        name: &Path,
        files: &mut PolicyFiles,
        around: &mut Surroundings<'_>,
    ) -> Result<Layer, Diagnostic> {
        let layer = Layer::load(self.tier, name, files)?;
        if around.strict {
            return layer.check_conditions().map(|()| layer);
        }
        let is_new = |source: &&Arc<Source>| {
            source.path.is_some()
                && stored_text(&source.name, around).as_ref() != Some(&source.text)
        };
        let new: Vec<&Arc<Source>> = layer.sources().iter().filter(is_new).collect();
        if !new.is_empty() {
            layer.check_conditions()?;
            // If this fails so will the next call, which reports the cause.
            let _ = around.store.write(around.tenant, |store| {
                new.iter().try_for_each(|source| store.keep_good_policy(&source.name, &source.text))
            });
        }
        Ok(layer)
    }

    /// The store comes first, since another process may have seen a later good version.
    fn good_text(&self, path: &Path, around: &mut Surroundings<'_>) -> Option<String> {
        stored_text(&path.display().to_string(), around).or_else(|| {
            let sources = self.layer.as_ref().ok()?.as_ref()?.sources();
            sources
                .iter()
                .find(|source| source.path.as_deref() == Some(path))
                .map(|source| source.text.clone())
        })
    }
}

fn stored_text(name: &str, around: &mut Surroundings<'_>) -> Option<String> {
    around.store.read(around.tenant).ok()?.good_policy(name).ok()?
}
