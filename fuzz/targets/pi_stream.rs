//! JSONL framing, and pi's events.

use muster_core::child::{ChildEvent, ReplyEnd};
use muster_protocol::pi::{self, Message};
use muster_protocol::{Frame, Framer, parse_json};
use serde_json::Value;

pub fn check(bytes: &[u8]) {
    let seed = bytes.iter().map(|byte| usize::from(*byte)).sum::<usize>();
    let (chunk, limit) = (1 + seed % 97, 1 + seed % 601);

    // However the stream is chunked, its frames are those of a plain split.
    let mut framed = Vec::new();
    feed(Framer::new(limit), bytes, chunk, |frame| {
        framed.push(if let Frame::Line(line) = frame { Some(line.to_vec()) } else { None })
    });
    let split = bytes.split(|byte| *byte == b'\n').map(|line| (line.len() <= limit).then(|| without_cr(line).to_vec()));
    assert_eq!(framed, split.filter(|line| *line != Some(Vec::new())).collect::<Vec<_>>());

    // The filter drops only lines that mean nothing, whatever the chunks.
    let (mut whole, mut chunked) = (Vec::new(), Vec::new());
    feed(pi::framer(), bytes, usize::MAX, |frame| whole.extend(pi::decode_child(frame)));
    feed(pi::framer(), bytes, chunk, |frame| chunked.extend(pi::decode_child(frame)));
    assert_eq!(whole, chunked);

    bytes.split(|byte| *byte == b'\n').map(without_cr).filter(|line| !line.is_empty()).for_each(check_line);
}

fn check_line(line: &[u8]) {
    let message = pi::decode_child(Frame::Line(line));
    let tagged = [b"7 ", line].concat();
    assert_eq!(pi::pool::decode(Frame::Line(&tagged)), Some((pi::pool::Tag(7), message.clone())));

    let strict = serde_json::from_slice::<Value>(line).ok();
    assert!(strict.is_none() || parse_json::<Value>(line).ok() == strict, "valid JSON was repaired");
    // From here on, the line is what pi could have written: JSON with no key twice, and no needless escape.
    let Some(event) = strict.filter(|event| event.to_string().as_bytes() == line) else { return };
    let said = &event["message"];
    let is_reply = event["type"] == "message_end" && said["role"] == "assistant";
    match message {
        Some(Message::Event(ChildEvent::Reply(reply))) if reply.end == ReplyEnd::Done => {
            assert!(is_reply && said["stopReason"] == "stop" || said.is_array(), "an answer was made up");
        }
        Some(Message::Event(ChildEvent::Reply(_))) => {}
        // If a reply went missing, the one before it would pass for the answer.
        other => assert!(!is_reply || !line.starts_with(br#"{"type":"message_end","message":{"role""#), "{other:?}"),
    }
}

fn feed(mut framer: Framer, bytes: &[u8], chunk: usize, mut take: impl FnMut(Frame<'_>)) {
    bytes.chunks(chunk).for_each(|chunk| framer.push(chunk, &mut take));
    framer.finish(take);
}

fn without_cr(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r").unwrap_or(line)
}
