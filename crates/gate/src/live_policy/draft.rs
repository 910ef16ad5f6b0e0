//! A text that may become the user's layer, tried among the other layers.

use std::path::PathBuf;
use std::sync::Arc;

use callgate_policy::{Diagnostic, Layer, Policy, Project, Tier};

use super::files::PolicyFiles;
use super::load_published;
use crate::Gate;

impl Gate {
    /// The file or pack that is the user's layer. None where a published version takes its place.
    pub fn policy_file(&self) -> Option<PathBuf> {
        let file = || self.config.policy.clone().unwrap_or_else(|| self.config.home.policy());
        (!self.publications.are_followed).then(file)
    }

    /// The policy that would be in force if `text` were saved or published. Nothing is stored.
    pub fn policy_with(
        &self,
        text: &str,
        tenant: &str,
        project: &Project,
    ) -> Result<Policy, Diagnostic> {
        let draft = Arc::new(match self.policy_file() {
            None => load_published(text)?,
            Some(path) => {
                let mut files = PolicyFiles::new();
                files.substitutes.insert(path.clone(), text.to_owned());
                let layer = Layer::load(Tier::User, &path, &mut files)?;
                layer.check_conditions().map(|()| layer)?
            }
        });
        let current = self.policy(tenant, project)?;
        let layers = current.layers().map(|it| if it.tier() == Tier::User { &draft } else { it });
        Ok(Policy::new(layers.cloned().collect()))
    }
}
