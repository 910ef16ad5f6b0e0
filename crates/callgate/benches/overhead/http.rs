//! A client's end of an MCP server on HTTP, and the processes that listen for it.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::peers;
use crate::program::PEERS;

const META: &str = r#","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}"#;

static NEXT_CALL: AtomicUsize = AtomicUsize::new(1);

/// A process that listens. It is ended when this is dropped.
pub struct Listening {
    pub process: Child,
    pub address: String,
}

/// It speaks 2026-07-28 on one kept-alive connection, unless it shakes hands.
pub struct Client {
    pub socket: BufReader<TcpStream>,
    pub calls: usize,
    head: String,
    revision_headers: String,
    meta: &'static str,
    tool: &'static str,
}

impl Listening {
    pub fn peer(arguments: &[&str]) -> io::Result<Self> {
        let mut process = Command::new(PEERS)
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let address = process.stdout.take().and_then(|out| BufReader::new(out).lines().next());
        Ok(Self { process, address: address.transpose()?.unwrap_or_default() })
    }

    pub fn relay_to(server: &Self) -> io::Result<Self> {
        Self::peer(&[peers::TCP_RELAY, &server.address])
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Client {
    /// Each of `headers` ends its line.
    pub fn connect(
        to: &Listening,
        path: &str,
        headers: &str,
        tool: &'static str,
    ) -> io::Result<Self> {
        let socket = TcpStream::connect(&to.address)?;
        socket.set_nodelay(true)?;
        let head = format!(
            "POST {path} HTTP/1.1\r\nhost: {}\r\n{headers}\
             content-type: application/json\r\naccept: application/json, text/event-stream\r\n",
            to.address
        );
        let revision_headers = format!(
            "mcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\nmcp-name: {tool}\r\n"
        );
        Ok(Self {
            socket: BufReader::new(socket),
            calls: 0,
            head,
            revision_headers,
            meta: META,
            tool,
        })
    }

    /// Goes on in a session of 2025-11-25.
    pub fn shake_hands(&mut self) -> io::Result<()> {
        (self.revision_headers, self.meta) = (String::new(), "");
        self.post(r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}"#)?;
        let (head, _) = peers::read_http(&mut self.socket)?;
        let session =
            head.split_inclusive('\n').find(|it| it.to_lowercase().starts_with("mcp-session-id:"));
        self.revision_headers =
            format!("mcp-protocol-version: 2025-11-25\r\n{}", session.unwrap_or_default());
        self.post(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#)?;
        peers::read_http(&mut self.socket).map(drop)
    }

    pub fn send(&mut self) -> io::Result<Instant> {
        self.calls += 1;
        // Each call differs, or the starter's breaker would pause the session.
        let (id, tool, meta) = (NEXT_CALL.fetch_add(1, Ordering::Relaxed), self.tool, self.meta);
        self.post(&format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"{tool}","arguments":{{"text":"{id:06} the quick brown fox jumps over"}}{meta}}}}}"#
        ))
    }

    pub fn call(&mut self) -> io::Result<Duration> {
        let started = self.send()?;
        let (_, reply) = peers::read_http(&mut self.socket)?;
        let (elapsed, reply) = (started.elapsed(), String::from_utf8_lossy(&reply));
        reply
            .contains(r#""done""#)
            .then_some(elapsed)
            .ok_or_else(|| io::Error::other(format!("the call did not run: {reply}")))
    }

    fn post(&mut self, body: &str) -> io::Result<Instant> {
        let Self { head, revision_headers, .. } = self;
        let request =
            format!("{head}{revision_headers}content-length: {}\r\n\r\n{body}", body.len());
        let started = Instant::now();
        self.socket.get_mut().write_all(request.as_bytes()).map(|()| started)
    }
}
