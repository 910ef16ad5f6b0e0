//! A running `callgate serve`, and plain HTTP to it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use ureq::http::HeaderMap;

use super::*;

pub const STATELESS: &str = "2026-07-28";

pub struct Gateway {
    pub process: Child,
    pub url: String,
    lines: Arc<Mutex<Vec<String>>>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

/// An answer whose events are read as they come.
pub struct Events {
    pub status: u16,
    pub headers: HeaderMap,
    reader: BufReader<ureq::BodyReader<'static>>,
}

/// Settings that serve [`RECORDING_SERVER`] as `mock`.
pub fn recording_settings() -> String {
    format!("[server.mock]\ncommand = ['sh', '-c', {}]\n", json!(RECORDING_SERVER))
}

/// A request of 2026-07-28.
pub fn stateless(id: impl Into<Value>, method: &str, mut params: Value) -> String {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!(STATELESS);
    if params["_meta"].get("io.modelcontextprotocol/clientCapabilities").is_none() {
        params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    }
    request(id, method, params)
}

/// The headers that a client sends with this message.
pub fn headers_for(message: &str) -> Vec<(String, String)> {
    let message: Value = serde_json::from_str(message).unwrap_or_default();
    let params = &message["params"];
    let mut headers = vec![("accept", json!("application/json, text/event-stream"))];
    if params["_meta"]["io.modelcontextprotocol/protocolVersion"] == STATELESS {
        headers.extend([
            ("mcp-protocol-version", json!(STATELESS)),
            ("mcp-method", message["method"].clone()),
        ]);
        headers.extend(
            params.get("name").or(params.get("taskId")).map(|name| ("mcp-name", name.clone())),
        );
    }
    headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect()
}

impl World {
    /// Listens on a free port of loopback.
    pub fn serve(&self, settings: &str, flags: &[&str]) -> Gateway {
        Gateway::start(self.serve_command(settings, flags))
    }

    pub fn serve_command(&self, settings: &str, flags: &[&str]) -> Command {
        let file = self.write("gateway.toml", settings);
        let listen: &[&str] =
            if flags.contains(&"--listen") { &[] } else { &["--listen", "127.0.0.1:0"] };
        self.command(&[&["serve", "--config", &file], listen, flags].concat())
    }

    pub fn key(&self, flags: &[&str]) -> String {
        text(&self.json(&[&["key", "create"], flags].concat())[0]["key"])
    }
}

impl Gateway {
    pub fn start(mut command: Command) -> Self {
        let mut process = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let (errors, lines) =
            (process.stderr.take().unwrap(), Arc::<Mutex<Vec<String>>>::default());
        let sink = lines.clone();
        std::thread::spawn(move || {
            BufReader::new(errors)
                .lines()
                .map_while(Result::ok)
                .for_each(|line| sink.lock().unwrap().push(line))
        });
        let mut gateway = Self { process, url: String::new(), lines };
        gateway.url = eventually(|| {
            assert!(gateway.process.try_wait().unwrap().is_none(), "{:?}", gateway.lines);
            gateway
                .log()
                .iter()
                .find(|line| line["message"] == "listening")
                .map(|line| format!("http://{}", text(&line["address"])))
        });
        gateway
    }

    /// Every line must be JSON.
    pub fn log(&self) -> Vec<Value> {
        self.lines.lock().unwrap().iter().map(parse).collect()
    }

    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    /// An empty `key` or `body` stands for none. A later header replaces an earlier one, and an empty one removes it.
    pub fn try_open(
        &self,
        method: &str,
        path: &str,
        key: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Result<Events, ureq::Error> {
        let settings = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .timeout_global(Some(PATIENCE));
        let mut request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .body(body.to_owned())
            .unwrap();
        let bearer = if key.is_empty() { String::new() } else { format!("Bearer {key}") };
        for (name, value) in
            [("authorization", bearer.as_str()), ("content-type", "application/json")]
                .iter()
                .chain(headers)
        {
            let name: ureq::http::HeaderName = name.parse().unwrap();
            match value.is_empty() {
                true => request.headers_mut().remove(name),
                false => request.headers_mut().insert(name, value.parse().unwrap()),
            };
        }
        let agent = ureq::Agent::from(settings.build());
        let response = if body.is_empty() && method != "POST" {
            agent.run(request.map(drop))
        } else {
            agent.run(request)
        }?;
        let (head, body) = response.into_parts();
        Ok(Events {
            status: head.status.as_u16(),
            headers: head.headers,
            reader: BufReader::new(body.into_reader()),
        })
    }

    pub fn send(
        &self,
        method: &str,
        path: &str,
        key: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Answer {
        self.try_open(method, path, key, headers, body).unwrap().finish()
    }

    /// Posts a message to the server `mock`, with the headers that it needs and then `more`.
    pub fn try_post(
        &self,
        key: &str,
        more: &[(&str, &str)],
        message: &str,
    ) -> Result<Events, ureq::Error> {
        let own = headers_for(message);
        let headers: Vec<(&str, &str)> = own
            .iter()
            .map(|(name, value)| (&**name, &**value))
            .chain(more.iter().copied())
            .collect();
        self.try_open("POST", "/mcp/mock", key, &headers, message)
    }

    pub fn post(&self, key: &str, more: &[(&str, &str)], message: &str) -> Answer {
        self.try_post(key, more, message).unwrap().finish()
    }

    /// Makes a stateless call.
    pub fn call(&self, key: &str, tool: &str, arguments: Value) -> Value {
        self.post(
            key,
            &[],
            &stateless(1, "tools/call", json!({"name": tool, "arguments": arguments})),
        )
        .json()
    }

    /// Returns the session's id.
    pub fn initialize(&self, key: &str) -> String {
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}, "clientInfo": {"name": "claimed", "version": "1"}});
        let answer = self.post(key, &[], &request(0, "initialize", params));
        assert!(answer.json().get("result").is_some(), "{answer:?}");
        answer.headers["mcp-session-id"].to_str().unwrap().to_owned()
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.process), signal)
            .unwrap();
    }

    /// Lets it drain, and returns its exit code.
    pub fn stop(&mut self) -> i32 {
        self.signal(rustix::process::Signal::TERM);
        eventually(|| self.process.try_wait().unwrap()).code().unwrap_or(-1)
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Answer {
    /// The body, or its last event.
    pub fn json(&self) -> Value {
        parse(
            self.body
                .lines()
                .filter_map(|line| line.strip_prefix("data: "))
                .next_back()
                .unwrap_or(&self.body),
        )
    }
}

impl Events {
    /// The id and the data of the next event, which is null in a priming one. None at the end.
    pub fn next(&mut self) -> Option<(String, Value)> {
        let mut id = String::new();
        for line in (&mut self.reader).lines().map_while(Result::ok) {
            match line.split_once(": ") {
                Some(("id", value)) => value.clone_into(&mut id),
                Some(("data", value)) => {
                    return Some((id, if value.is_empty() { Value::Null } else { parse(value) }));
                }
                _ => {}
            }
        }
        None
    }

    pub fn finish(self) -> Answer {
        self.try_finish().unwrap()
    }

    pub fn try_finish(self) -> Option<Answer> {
        let body = std::io::read_to_string(self.reader).ok()?;
        Some(Answer { status: self.status, headers: self.headers, body })
    }
}
