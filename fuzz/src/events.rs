//! An HTTP body, of server-sent events or of JSON, gives the same messages however it arrives.

use crate::framing::outline;
use crate::sse::{Position, Sse};
use crate::values::Values;
use crate::{Frame, Target};

pub const TARGET: Target = Target {
    check,
    seeds,
    words: "\n \r \r\n \n\n \u{feff} : data data: event: id: retry: message endpoint { } [ ] \" \\ \"id\":1",
};

pub(crate) enum Part {
    Message(Frame),
    Endpoint(String),
}

fn seeds() -> Vec<String> {
    let messages = crate::framing::seeds();
    let events = messages.iter().map(|it| format!("id: 1\r\nevent: message\r\ndata: {it}\r\n\r\n"));
    let own =
        "\u{feff}data: /post\nevent: endpoint\n\n: hello\n\nretry: 20\rdata:{\"a\":\rdata: 1}\r\r";
    events.chain([own.to_owned()]).chain(messages.clone()).collect()
}

fn events(input: &[u8], limit: usize, chunk: usize) -> (Vec<String>, Position) {
    let (mut sse, mut found) = (Sse::new(limit), Vec::new());
    for bytes in input.chunks(chunk) {
        sse.feed(bytes, |part| match part {
            Part::Message(frame) => found.push(outline(&frame)),
            Part::Endpoint(address) => found.push(address),
        });
    }
    (found, sse.position)
}

fn values(input: &[u8], limit: usize, chunk: usize) -> (Vec<String>, bool) {
    let (mut values, mut found) = (Values::new(limit), Vec::new());
    let is_json =
        input.chunks(chunk).all(|it| values.feed(it, |frame| found.push(outline(&frame))));
    (found, is_json)
}

fn check(input: &[u8]) {
    let chunk = 1 + input.len() % 7;
    for limit in [24, usize::MAX] {
        assert_eq!(events(input, limit, usize::MAX), events(input, limit, chunk));
        assert_eq!(values(input, limit, usize::MAX), values(input, limit, chunk));
    }
    let Ok(text) = str::from_utf8(input) else { return };
    let plain = text.replace("\r\n", "\n").replace('\r', "\n");
    assert_eq!(events(plain.as_bytes(), usize::MAX, chunk), events(input, usize::MAX, chunk));

    // A message comes back as it was sent, in either kind of body.
    let message = plain.trim_ascii();
    let frame = Frame::parse(message.into());
    if message.starts_with(['{', '[']) && frame.document().is_some() {
        let event: String = message.split('\n').map(|line| format!("data: {line}\n")).collect();
        assert_eq!(events((event + "\n").as_bytes(), usize::MAX, chunk).0, [outline(&frame)]);
        assert_eq!(values(message.as_bytes(), usize::MAX, chunk), (vec![outline(&frame)], true));
    }
}
