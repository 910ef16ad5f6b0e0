//! The desktop's own notifications. They only tell; the answer is given elsewhere.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use notify_rust::Notification;

use super::{Notice, without_markup};
use crate::{Safe, summary};

/// Requests that come this soon after a notification get none of their own.
const QUIET: Duration = Duration::from_secs(3);

pub(super) fn show_all(notices: &Receiver<Arc<Notice>>) {
    let mut shown: Option<Instant> = None;
    for Notice { request, .. } in notices.iter().map(Arc::unwrap_or_clone) {
        if shown.is_some_and(|shown| shown.elapsed() < QUIET) {
            continue;
        }
        let text = format!(
            "{} ({}, request {})",
            summary::headline(&request),
            request.details.rule,
            request.id
        );
        let has_markup = cfg!(all(unix, not(target_os = "macos")));
        let body = if has_markup { without_markup(&text) } else { Safe(text).to_string() };
        // Many machines have no desktop, which is no fault.
        let _ = Notification::new()
            .appname("Callgate")
            .summary("A call waits for you")
            .body(&body)
            .show();
        shown = Some(Instant::now());
    }
}
