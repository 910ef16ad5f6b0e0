//! An HTTP server on loopback whose every response the test writes itself.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use super::*;

pub struct Web {
    pub origin: String,
    visits: Receiver<Visit>,
}

/// One request. Dropping it closes the connection, which ends the response.
pub struct Visit {
    pub method: String,
    pub target: String,
    pub body: String,
    headers: Vec<(String, String)>,
    stream: TcpStream,
}

impl Web {
    pub fn start() -> Self {
        Self::answering(Some)
    }

    /// `routine` sees each request first, and returns those that it leaves to the test.
    pub fn answering(mut routine: impl FnMut(Visit) -> Option<Visit> + Send + 'static) -> Self {
        let (listener, (sender, visits)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let origin = format!("http://{}", listener.local_addr().unwrap());
        thread::spawn(move || {
            let visits = listener.incoming().flatten().filter_map(Visit::read);
            visits.filter_map(&mut routine).try_for_each(|visit| sender.send(visit))
        });
        Self { origin, visits }
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.origin)
    }

    /// The next request, which must have this HTTP method or be a POST of this JSON-RPC method.
    #[track_caller]
    pub fn gets(&self, method: &str) -> Visit {
        let visit = self.visits.recv_timeout(PATIENCE).unwrap();
        let is_it =
            visit.method == method || (visit.method == "POST" && visit.json()["method"] == method);
        assert!(is_it, "not {method}: {} {} {:.300}", visit.method, visit.target, visit.body);
        visit
    }

    pub fn is_quiet(&self) -> bool {
        self.visits.try_recv().is_err()
    }
}

impl Visit {
    fn read(stream: TcpStream) -> Option<Self> {
        stream.set_read_timeout(Some(PATIENCE)).ok()?;
        let mut reader = BufReader::new(&stream);
        let mut lines = (&mut reader).lines().map_while(Result::ok).take_while(|it| !it.is_empty());
        let first = lines.next()?;
        let split = |line: String| {
            line.split_once(": ").map(|(name, it)| (name.to_lowercase(), it.to_owned()))
        };
        let headers: Vec<_> = lines.filter_map(split).collect();
        let length = headers.iter().find(|(name, _)| name == "content-length");
        let mut body = String::new();
        reader
            .take(length.map_or(0, |(_, it)| it.parse().unwrap()))
            .read_to_string(&mut body)
            .ok()?;
        let mut words = first.split(' ').map(str::to_owned);
        Some(Self { method: words.next()?, target: words.next()?, body, headers, stream })
    }

    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub fn json(&self) -> Value {
        parse(&self.body)
    }

    pub fn write(&self, text: impl AsRef<str>) {
        let _ = (&self.stream).write_all(text.as_ref().as_bytes());
    }

    pub fn begin(self, status: u16, headers: &[&str]) -> Self {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        self.write(format!("HTTP/1.1 {status} Mock\r\nConnection: close\r\n{headers}\r\n"));
        self
    }

    pub fn begin_events(self) -> Self {
        self.begin(200, &["Content-Type: text/event-stream"])
    }

    pub fn end(self, status: u16) {
        self.begin(status, &[]);
    }

    pub fn end_with(self, status: u16, body: impl ToString) {
        self.begin(status, &["Content-Type: application/json"]).write(body.to_string());
    }

    pub fn reply(self, value: Value) {
        let id = self.json()["id"].take();
        self.end_with(200, result(id, value));
    }

    /// Whether the client still waits for the response.
    pub fn is_awaited(&self) -> bool {
        self.stream.set_nonblocking(true).unwrap();
        let is_open = self.stream.peek(&mut [0]).is_err();
        self.stream.set_nonblocking(false).unwrap();
        is_open
    }

    /// Waits for the client to close the connection.
    pub fn is_abandoned(&self) -> bool {
        matches!((&self.stream).read(&mut [0]), Ok(0))
    }
}
