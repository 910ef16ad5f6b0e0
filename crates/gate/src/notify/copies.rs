//! Copies checkpoints to where whoever can change the store cannot take them back.

use std::sync::mpsc::Receiver;
use std::time::Duration;
use std::{fs, io};

use callgate_store::Checkpoint;
use serde_json::json;

use super::webhook;
use crate::notary::write_whole;
use crate::{Config, Home};

#[derive(Clone)]
pub(crate) struct Copy {
    pub tenant: String,
    pub checkpoint: Checkpoint,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Destination {
    Folder(String),
    Webhook(String),
}

impl Destination {
    pub fn deliver_once(&self, copy: &Copy, config: &Config) {
        self.deliver(copy, &[], config);
    }

    pub(super) fn deliver_all(&self, copies: &Receiver<Copy>, config: &Config) {
        copies.iter().for_each(|copy| self.deliver(&copy, &webhook::BACK_OFF, config));
    }

    fn deliver(&self, Copy { tenant, checkpoint }: &Copy, waits: &[Duration], config: &Config) {
        let (size, text) = (checkpoint.size, &checkpoint.text);
        let missed = match self {
            Self::Folder(folder) => {
                save(folder, checkpoint).map_err(|error| format!("{folder}: {error}"))
            }
            Self::Webhook(address) => {
                // Slack shows `text`, and ignores the rest.
                let body = json!({
                    "text": text, "mrkdwn": false,
                    "type": "checkpoint", "tenant": tenant, "size": size, "checkpoint": text,
                });
                let message = (&*checkpoint.name(), &*body.to_string());
                webhook::deliver(&webhook::agent(), address, message, waits, config)
                    .map_err(|cause| format!("a webhook: {cause}"))
            }
        };
        if let Err(cause) = missed {
            (config.warn)(&format!("the checkpoint of {size} records was not copied to {cause}"));
        }
    }
}

/// Each has a name of its own, so a folder that only takes new files will do.
fn save(folder: &str, checkpoint: &Checkpoint) -> io::Result<()> {
    let folder = Home::absolute(folder.into()).ok_or(io::ErrorKind::NotFound)?;
    let path = folder.join(format!("{}.checkpoint", checkpoint.name()));
    fs::create_dir_all(&folder)?;
    if path.exists() { Ok(()) } else { write_whole(&path, &checkpoint.text) }
}
