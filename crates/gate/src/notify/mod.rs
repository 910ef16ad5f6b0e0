//! Tells people of a new request, and copies checkpoints. Each channel has a thread and a bounded queue of its own, so none
//! can delay or fail a call, or hold up another.

mod copies;
mod desktop;
mod webhook;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread;
use std::time::Duration;

use callgate_policy::Settings;
use callgate_store::Request;

pub(crate) use self::copies::{Copy, Destination};
use crate::{Config, Station};

const QUEUE: usize = 128;
/// How long a gate that is closing waits for what is still on its way.
const LAST_CHANCE: Duration = Duration::from_millis(700);

#[derive(Default)]
pub(crate) struct Notifier {
    /// By webhook address. None is the desktop.
    channels: HashMap<Option<String>, SyncSender<Arc<Notice>>>,
    copies: HashMap<Destination, SyncSender<Copy>>,
    threads: Threads,
}

/// Each thread holds a sender, so the receiver wakes when the last has ended.
#[derive(Default)]
struct Threads(Option<(Sender<()>, Receiver<()>)>);

/// It has no arguments, since it leaves the store.
#[derive(Clone)]
struct Notice {
    tenant: String,
    request: Request,
}

impl Notifier {
    pub fn tell(&mut self, request: &Request, tenant: &str, settings: &Settings, config: &Config) {
        let request = Request { preview: None, ..request.clone() };
        let notice = Arc::new(Notice { tenant: tenant.to_owned(), request });
        let webhooks = settings.webhooks.iter().cloned().map(Some);
        let has_desktop = settings.desktop && config.station != Station::Gateway;
        for address in webhooks.chain(has_desktop.then_some(None)) {
            let channel = self.channels.entry(address.clone()).or_insert_with_key(|address| {
                let (address, config) = (address.clone(), config.clone());
                self.threads.start(move |notices| match address {
                    Some(address) => webhook::deliver_all(&address, notices, &config),
                    None => desktop::show_all(notices),
                })
            });
            if channel.try_send(notice.clone()).is_err() && address.is_some() {
                (config.warn)(&format!(
                    "a webhook is too far behind to be told of {}",
                    notice.request.id
                ));
            }
        }
    }

    /// A copy that is dropped is made up for by the next, which covers the same records.
    pub fn copy(&mut self, copy: &Copy, destinations: Vec<Destination>, config: &Config) {
        for destination in destinations {
            let channel = self.copies.entry(destination).or_insert_with_key(|destination| {
                let (destination, config) = (destination.clone(), config.clone());
                self.threads.start(move |copies| destination.deliver_all(copies, &config))
            });
            if channel.try_send(copy.clone()).is_err() {
                (config.warn)(
                    "a folder or webhook is too far behind to get a copy of a checkpoint",
                );
            }
        }
    }

    pub fn close(&mut self) {
        self.channels.clear();
        self.copies.clear();
        if let Some((sender, ended)) = self.threads.0.take() {
            drop(sender);
            let _ = ended.recv_timeout(LAST_CHANCE);
        }
    }
}

impl Threads {
    fn start<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Receiver<T>) + Send + 'static,
    ) -> SyncSender<T> {
        let alive = self.0.get_or_insert_with(mpsc::channel).0.clone();
        let (sender, queue) = mpsc::sync_channel(QUEUE);
        let _ = thread::Builder::new().spawn(move || {
            work(&queue);
            drop(alive);
        });
        sender
    }
}

/// Slack and the Linux desktop both read these three as markup.
fn without_markup(text: &str) -> String {
    crate::Safe(text).to_string().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
