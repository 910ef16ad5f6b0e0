//! The benchmark's child processes: the cheapest possible server, and the floor for a proxy.
//!
//! The benchmark compiles this file by itself, so that the floor starts as fast as a program can.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

/// One more argument to these two names a file, which holds the result of the tool `REPORT`.
pub const SERVER: &str = "--as-server";
pub const RELAY: &str = "--as-relay";
/// These two print their address, and end with their standard input.
pub const HTTP_SERVER: &str = "--as-http-server";
pub const TCP_RELAY: &str = "--as-tcp-relay";
pub const REPORT: &str = "report";
/// Room for what precedes `"result"`.
const HEAD: usize = 40;
/// These two are the rest of a reply.
const DONE: &str = concat!(r#""result":{"content":[{"type":"text","text":"done"}]}}"#, "\n");
const GREETING: &str = concat!(
    r#""result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"#,
    r#""serverInfo":{"name":"bench","version":"1"}}}"#,
    "\n"
);

#[allow(dead_code, reason = "used when this file is the whole program")]
fn main() -> io::Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some(RELAY) => relay(),
        Some(HTTP_SERVER) => listen(serve_http),
        Some(TCP_RELAY) => listen(relay_tcp),
        _ => serve(),
    }
}

fn listen(converse: fn(TcpStream) -> io::Result<()>) -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?);
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            std::thread::spawn(move || socket.set_nodelay(true).and_then(|()| converse(socket)));
        }
    });
    io::stdin().read(&mut [0]).map(drop)
}

fn serve_http(mut socket: TcpStream) -> io::Result<()> {
    let mut input = BufReader::new(socket.try_clone()?);
    loop {
        let (_, mut body) = read_http(&mut input)?;
        answer(&mut body);
        let head = format!(
            "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        socket.write_all(&[head.as_bytes(), &body].concat())?;
    }
}

/// The head and the body of the next message. A body in chunks keeps their line ends.
pub fn read_http(input: &mut impl BufRead) -> io::Result<(String, Vec<u8>)> {
    let (mut head, mut body) = (String::with_capacity(512), Vec::new());
    while !head.ends_with("\r\n\r\n") {
        if input.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let header = |name: &str| {
        head.lines().find_map(|line| {
            line.split_at_checked(name.len()).filter(|it| it.0.eq_ignore_ascii_case(name))
        })
    };
    if let Some((_, length)) = header("content-length:") {
        body.resize(length.trim().parse().map_err(io::Error::other)?, 0);
        input.read_exact(&mut body)?;
    } else if header("transfer-encoding:").is_some() {
        while read_chunk(input, &mut body)? > 0 {}
    }
    Ok((head, body))
}

fn read_chunk(input: &mut impl BufRead, body: &mut Vec<u8>) -> io::Result<u64> {
    let mut line = String::new();
    input.read_line(&mut line)?;
    let size = u64::from_str_radix(line.trim(), 16).map_err(io::Error::other)?;
    input.take(size + 2).read_to_end(body).map(|_| size)
}

fn relay_tcp(client: TcpStream) -> io::Result<()> {
    let server = TcpStream::connect(std::env::args().nth(2).unwrap_or_default())?;
    server.set_nodelay(true)?;
    let (from, to) = (client.try_clone()?, server.try_clone()?);
    std::thread::spawn(move || copy(from, to));
    copy(server, client)
}

/// Requests start `{"jsonrpc":"2.0","id":N,`, so a reply can reuse that much without parsing.
fn keep_head(request: &mut Vec<u8>) {
    request.truncate(request.split_inclusive(|&byte| byte == b',').take(2).map(<[u8]>::len).sum());
}

fn answer(request: &mut Vec<u8>) {
    keep_head(request);
    request.extend_from_slice(DONE.as_bytes());
}

fn serve() -> io::Result<()> {
    let (mut input, mut output) =
        (BufReader::with_capacity(1 << 16, unbuffered(io::stdin())?), unbuffered(io::stdout())?);
    let result = std::env::args_os().nth(2).map(std::fs::read).transpose()?;
    let mut large = result.map(|it| [&[b' '; HEAD][..], b"\"result\":", &it, b"}\n"].concat());
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        if let Some(reply) = large.as_mut().filter(|_| calls_report(&line)) {
            // The head changes in place, since a copy of the result would raise the floor.
            keep_head(&mut line);
            line.resize(HEAD, b' ');
            reply.iter_mut().zip(&line).for_each(|(to, from)| *to = *from);
            output.write_all(reply)?;
        } else if is_plain_call(&line) {
            answer(&mut line);
            output.write_all(&line)?;
        } else if let Some(reply) = answer_any(&String::from_utf8_lossy(&line)) {
            output.write_all(reply.as_bytes())?;
        }
        line.clear();
    }
    Ok(())
}

fn is_plain_call(request: &[u8]) -> bool {
    request.starts_with(br#"{"jsonrpc":"2.0","id":"#)
        && request.split(|&byte| byte == b',').nth(2) == Some(br#""method":"tools/call""#)
}

/// For a handshake, and for proxies that write a request anew. A notification has no answer.
fn answer_any(request: &str) -> Option<String> {
    let id = request.split_once(r#""id":"#)?.1.split([',', '}']).next()?;
    let result = if request.contains(r#""initialize""#) { GREETING } else { DONE };
    Some(format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},{result}"))
}

fn calls_report(request: &[u8]) -> bool {
    let name = request.split(|&byte| byte == b',').nth(3);
    name.and_then(|it| it.strip_suffix(b"\"")).is_some_and(|it| it.ends_with(REPORT.as_bytes()))
}

/// One thread a direction, and one read and one write a message.
fn relay() -> io::Result<()> {
    let mut server = Command::new(std::env::current_exe()?)
        .arg(SERVER)
        .args(std::env::args_os().nth(2))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (input, output) =
        server.stdin.take().zip(server.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    std::thread::spawn(move || copy(unbuffered(io::stdin())?, input));
    copy(output, unbuffered(io::stdout())?)?;
    server.wait().map(drop)
}

fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            count => to.write_all(buffer.get(..count).unwrap_or_default())?,
        }
    }
}

#[cfg(unix)]
fn unbuffered(stream: impl std::os::fd::AsFd) -> io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

#[cfg(windows)]
fn unbuffered(stream: impl std::os::windows::io::AsHandle) -> io::Result<File> {
    Ok(stream.as_handle().try_clone_to_owned()?.into())
}
