//! One run of a local server.

use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use callgate_json::Json;
use callgate_mcp::Framer;
use callgate_mcp::stdio::{Family, spawn_command};
use callgate_policy::{Action, Call, Caller, Project};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::{Instant, sleep};

use super::served::Launch;
use crate::app::App;

pub(super) struct Process {
    pub child: std::process::Child,
    family: Family,
    pub input: ChildStdin,
    pub output: ChildStdout,
    pub framer: Framer,
    /// The line that is being written, and how much of it has been.
    pub line: (Vec<u8>, usize),
    pub awaits_handshake: bool,
    pub started: Instant,
}

impl Process {
    /// A `handshake` is sent first, and nothing else until it is answered.
    pub fn start(
        app: &Arc<App>,
        launch: &Arc<Launch>,
        caller: &Caller,
        handshake: Option<String>,
    ) -> io::Result<Self> {
        let (mut child, family) = spawn_command(launch.command().stderr(Stdio::piped()))?;
        let missing = || io::Error::from(io::ErrorKind::BrokenPipe);
        let errors = ChildStderr::from_std(child.stderr.take().ok_or_else(missing)?)?;
        tokio::spawn(relay_errors(app.clone(), launch.clone(), caller.clone(), errors));
        Ok(Self {
            input: ChildStdin::from_std(child.stdin.take().ok_or_else(missing)?)?,
            output: ChildStdout::from_std(child.stdout.take().ok_or_else(missing)?)?,
            framer: Framer::new(app.settings.max_message),
            awaits_handshake: handshake.is_some(),
            line: (handshake.map(|text| one_line(text.into_bytes())).unwrap_or_default(), 0),
            started: Instant::now(),
            child,
            family,
        })
    }

    /// Closes its input, then asks it to stop, then kills its whole group.
    pub async fn stop(self) {
        let Self { mut child, family, input, output, .. } = self;
        drop((input, output));
        for beat in 0..60 {
            if !matches!(child.try_wait(), Ok(None)) {
                break;
            } else if beat == 40 {
                family.ask_to_stop();
            }
            sleep(Duration::from_millis(25)).await;
        }
        let _ = tokio::task::spawn_blocking(move || {
            drop(family);
            child.kill().and_then(|()| child.wait())
        })
        .await;
    }
}

async fn relay_errors(app: Arc<App>, launch: Arc<Launch>, caller: Caller, errors: ChildStderr) {
    let (mut errors, mut line) = (BufReader::new(errors), Vec::new());
    while let Ok(1..) = (&mut errors).take(8192).read_until(b'\n', &mut line).await {
        app.at_gate(|_| {
            log_output(&app, &launch.server, &caller, String::from_utf8_lossy(&line).trim_end())
        })
        .await;
        line.clear();
    }
}

pub(super) fn log_output(app: &App, server: &str, caller: &Caller, line: &str) {
    let project = Project::default();
    let line = app.gate.redact(
        &Call::new(caller, server, Action::Method(""), Json::EMPTY_OBJECT, "/", &project),
        line,
    );
    app.telemetry.log.write(
        "info",
        "server output",
        json!({"server": server, "line": format!("{line:.2000}")}),
    );
}

/// Valid JSON can hold a line break only as spacing. Left in, it would let the server see a
/// message that was never judged.
pub(super) fn one_line(mut message: Vec<u8>) -> Vec<u8> {
    for byte in &mut message {
        *byte = if matches!(*byte, b'\r' | b'\n') { b' ' } else { *byte };
    }
    message.push(b'\n');
    message
}
