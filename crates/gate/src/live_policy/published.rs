//! The policy that a tenant's administrator has published, which takes the place of the user's layer.

use std::path::Path;

use callgate_policy::{Diagnostic, Layer, MAX_POLICY_BYTES, Sources, Tier};

const NAME: &str = "published";

struct OneText<'a>(Option<&'a str>);

/// Checks all that a file's first load would.
pub fn load_published(text: &str) -> Result<Layer, Diagnostic> {
    let layer = Layer::load(Tier::User, Path::new(NAME), &mut OneText(Some(text)))?;
    layer.check_conditions().map(|()| layer)
}

impl Sources for OneText<'_> {
    fn read(&mut self, _: &Path) -> Result<String, String> {
        match self.0.take() {
            Some(text) if text.len() as u64 <= MAX_POLICY_BYTES => Ok(text.to_owned()),
            Some(text) => {
                Err(format!("it has {} bytes, and the limit for a policy is 4 MiB", text.len()))
            }
            None => Err("a published policy can include only built-in packs".to_owned()),
        }
    }

    fn home(&self) -> Option<&Path> {
        None
    }
}
