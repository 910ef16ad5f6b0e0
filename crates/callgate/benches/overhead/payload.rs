//! What the measured calls and their results hold.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::peers;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
/// About what a message has around its content.
const ENVELOPE: usize = 110;

#[derive(Clone, Copy)]
pub enum Content {
    /// One long string.
    Text,
    /// Rows of small values, some 10 bytes to a value.
    Rows,
}

/// A call, but for its number.
pub struct Payload {
    tool: &'static str,
    members: String,
    /// A shorter reply has lost something on its way.
    pub least_reply: usize,
}

impl Payload {
    pub fn small() -> Self {
        Self::request(Content::Text, 200)
    }

    pub fn request(content: Content, size: usize) -> Self {
        let members = match content {
            Content::Text => format!(r#""text":"{}""#, text(size)),
            Content::Rows => format!(r#""rows":[{}]"#, rows(size)),
        };
        Self { tool: "echo", members, least_reply: 0 }
    }

    /// A small call, and the file with which a server must start to give it a large result.
    pub fn result(content: Content, size: usize, folder: &Path) -> io::Result<(Self, PathBuf)> {
        let (text, rest) = match content {
            Content::Text => {
                (format!(r#",{{"type":"text","text":"{}"}}"#, text(size)), String::new())
            }
            Content::Rows => {
                (String::new(), format!(r#","structuredContent":{{"rows":[{}]}}"#, rows(size)))
            }
        };
        let result = format!(r#"{{"content":[{{"type":"text","text":"done"}}{text}]{rest}}}"#);
        let call = Self { tool: peers::REPORT, least_reply: result.len(), ..Self::small() };
        let file = folder.join("result.json");
        fs::write(&file, result).map(|()| (call, file))
    }

    /// Each call differs, or the starter's breaker would pause the session.
    pub fn line(&self, number: usize) -> String {
        let Self { tool, members, .. } = self;
        format!(
            "{{\"jsonrpc\":\"2.0\",\"id\":{number},\"method\":\"tools/call\",\"params\":{{\"name\":\"{tool}\",\"arguments\":{{\"n\":{number},{members}}}}}}}\n"
        )
    }
}

fn text(size: usize) -> String {
    let mut text = "the quick brown fox jumps over it ".repeat(size / 32);
    text.truncate(size - ENVELOPE);
    text
}

fn rows(size: usize) -> String {
    let mut rows = String::from("{}");
    for number in 0..size {
        let (price, is_open) = (number % 997, number.is_multiple_of(3));
        let row = format!(
            r#",{{"key":{number},"name":"item {number}","price":{price}.5,"open":{is_open},"owner":null,"tags":["red","new"]}}"#
        );
        if rows.len() + row.len() + ENVELOPE > size {
            break;
        }
        rows.push_str(&row);
    }
    rows
}
