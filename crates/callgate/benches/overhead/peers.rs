//! The benchmark's child processes: the cheapest possible server, and the floor for a proxy.
//!
//! The benchmark compiles this file by itself, so that the floor starts as fast as a program can.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

pub const SERVER: &str = "--as-server";
pub const RELAY: &str = "--as-relay";

#[allow(dead_code, reason = "used when this file is the whole program")]
fn main() -> io::Result<()> {
    if std::env::args().nth(1).as_deref() == Some(RELAY) { relay() } else { serve() }
}

/// Requests start `{"jsonrpc":"2.0","id":N,`, so a reply can reuse that much without parsing.
fn serve() -> io::Result<()> {
    let (mut input, mut output) =
        (BufReader::with_capacity(1 << 16, unbuffered(io::stdin())?), unbuffered(io::stdout())?);
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        let head: usize = line.split_inclusive(|&byte| byte == b',').take(2).map(<[u8]>::len).sum();
        line.truncate(head);
        line.extend_from_slice(
            b"\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"done\"}]}}\n",
        );
        output.write_all(&line)?;
        line.clear();
    }
    Ok(())
}

/// One thread a direction, and one read and one write a message.
fn relay() -> io::Result<()> {
    let mut server = Command::new(std::env::current_exe()?)
        .arg(SERVER)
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
