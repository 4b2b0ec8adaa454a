//! The files in `streams/` are the stdout of pi 1.10.0 on a scripted model, with paths and ports replaced.

use muster_core::child::{Answer, ChildCommand, ChildEvent, Exit, Reply, ReplyEnd, Request};
use muster_core::plan::Thinking;
use muster_protocol::pi::pool::{self, Tag};
use muster_protocol::pi::{self, Client, Command, LINE_LIMIT, Message};
use muster_protocol::{Frame, Framer};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

const STREAMS: [(&str, &[u8]); 5] = [
    ("json-tools", include_bytes!("streams/json-tools.jsonl")),
    ("rpc-failures", include_bytes!("streams/rpc-failures.jsonl")),
    ("rpc-no-key", include_bytes!("streams/rpc-no-key.jsonl")),
    ("rpc-spending", include_bytes!("streams/rpc-spending.jsonl")),
    ("rpc-tools", include_bytes!("streams/rpc-tools.jsonl")),
];

fn read<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<Message> {
    let (mut framer, mut messages) = (pi::framer(), Vec::new());
    for chunk in chunks {
        framer.push(chunk, |frame| messages.extend(pi::decode(frame)));
    }
    framer.finish(|frame| messages.extend(pi::decode(frame)));
    messages
}

/// Cuts `bytes` into pieces of these sizes, over and over.
fn cut<'a>(mut bytes: &'a [u8], sizes: &[usize]) -> Vec<&'a [u8]> {
    let pieces = sizes.iter().cycle().map_while(|&size| bytes.split_off(..size.min(bytes.len().max(1))));
    pieces.collect()
}

fn assistant(text: &[u8]) -> Vec<u8> {
    let opening = br#"{"type":"message_end","message":{"role":"assistant","content":[{"type":"text","text":""#;
    [opening, text, br#""}],"usage":{"input":5},"stopReason":"stop"}}"#, b"\n"].concat()
}

#[track_caller]
fn only_reply(messages: Vec<Message>) -> Reply {
    match <[Message; 1]>::try_from(messages) {
        Ok([Message::Event(ChildEvent::Reply(reply))]) => reply,
        other => unreachable!("not one reply: {other:?}"),
    }
}

#[test]
fn recorded_streams() {
    for (name, stream) in STREAMS {
        let lines: Vec<String> = read([stream]).iter().map(|message| format!("{message:?}")).collect();
        insta::assert_snapshot!(name, lines.join("\n"));
    }
}

#[test]
fn crlf_and_a_missing_last_newline_change_nothing() {
    for (_, stream) in STREAMS {
        let crlf = String::from_utf8_lossy(stream).trim_end().replace('\n', "\r\n");
        assert_eq!(read([crlf.as_bytes()]), read([stream]));
    }
}

#[test]
fn broken_text_is_repaired_and_sound_text_is_not() {
    let reply = only_reply(read([&*assistant(b"\\udc00 \\ud83d\\ud83e\\udd80 \\\\ud83d \xff \\ud83d")]));
    assert_eq!(reply.text, "\u{fffd} \u{fffd}🦀 \\ud83d \u{fffd} \u{fffd}");
}

#[test]
fn a_reply_of_64_mib_arrives_whole() {
    let reply = only_reply(read(assistant(&vec![b'x'; 64 << 20]).chunks(1 << 16)));
    assert_eq!((reply.text.len(), reply.end), (64 << 20, ReplyEnd::Done));
}

#[test]
fn a_reply_that_cannot_be_read_fails_instead_of_vanishing() {
    let too_long = assistant(&vec![b'x'; LINE_LIMIT]);
    for line in [too_long, assistant(b"\"}}}")] {
        assert!(matches!(only_reply(read(line.chunks(1 << 16))).end, ReplyEnd::Error(_)));
    }
    let misshapen = br#"{"type":"message_end","message":{"role":"assistant","content":7,"usage":{"input":5}}}"#;
    let reply = only_reply(read([&misshapen[..]]));
    assert!(matches!(reply.end, ReplyEnd::Error(_)));
    assert_eq!(reply.usage.input, 5, "what it cost is still counted");
}

#[test]
fn a_tool_whose_result_is_too_long_still_ends() {
    let head = br#"{"type":"tool_execution_end","toolCallId":"c1","toolName":"bash","result":"#;
    let ended = ChildEvent::ToolEnded { call: "c1".into(), failed: true };
    assert_eq!(pi::decode(Frame::TooLong(head)), Some(Message::Event(ended)));
}

#[test]
fn noise_is_a_diagnostic_and_unknown_events_are_nothing() {
    let stream =
        b"npm warn old\n\n[\"agent_settled\"]\n{\"type\":\"novel\"}\n{ \"x\": 1, \"type\": \"agent_settled\" }";
    let noise = |text: &str| Message::Event(ChildEvent::Diagnostic(text.into()));
    let expected = [noise("npm warn old"), noise("[\"agent_settled\"]"), Message::Event(ChildEvent::Settled)];
    assert_eq!(read([&stream[..]]), expected);
}

#[test]
fn our_requests_reach_the_run_and_other_dialogs_are_cancelled() {
    let react = |title: &str, placeholder: &str| {
        let line = json!({"type": "extension_ui_request", "id": "7", "method": "input", "title": title, "placeholder": placeholder});
        Client::default().receive(pi::decode(Frame::Line(line.to_string().as_bytes())).unwrap())
    };
    let request = r#"{"kind":"structured_output","value":"\ud83d"}"#;
    let asked = ChildEvent::Asked { id: "7".into(), request: Request::StructuredOutput { value: "\u{fffd}".into() } };
    assert_eq!(react("muster:ask", request).event, Some(asked));
    for reaction in [react("Your name?", request), react("muster:ask", "{")] {
        assert_eq!(reaction.event, None);
        assert_eq!(reaction.reply, Some(Command::CancelDialog { id: "7".into(), cancelled: true }));
    }
}

#[test]
fn commands() {
    let mut client = Client::default();
    assert_eq!(client.halt(), []);
    let switch = ChildCommand::SwitchModel { id: "router/maker/big".into(), thinking: Some(Thinking::Low) };
    let mut sent = Vec::from_iter(client.command(switch));
    sent.extend(client.receive(Message::Event(ChildEvent::Ready { model: None, priced: false })).reply);
    sent.extend(client.command(ChildCommand::Prompt("/etc/hosts\nis odd".into())));
    sent.extend(client.command(ChildCommand::Answer { id: "7".into(), answer: Answer::Granted { note: None } }));
    sent.extend(client.halt());
    insta::assert_snapshot!(sent.iter().map(Command::line).collect::<String>(), @r#"
    {"type":"set_model","provider":"router","modelId":"maker/big"}
    {"type":"set_thinking_level","level":"low"}
    {"type":"prompt","message":" /etc/hosts\nis odd"}
    {"type":"extension_ui_response","id":"7","value":"{\"kind\":\"granted\",\"note\":null}"}
    {"type":"prompt","id":"halt","message":"/muster-halt"}
    {"type":"abort"}
    "#);
    assert!(!client.is_idle());
    client.receive(Message::Aborted);
    assert!(client.is_idle());
}

#[test]
fn work_that_an_extension_starts_is_waited_out() {
    let mut client = Client::default();
    let prompt = client.command(ChildCommand::Prompt("work".into()));
    let mut hear =
        |line: serde_json::Value| client.receive(pi::decode_child(Frame::Line(line.to_string().as_bytes())).unwrap());
    let idle = json!({"type": "response", "id": "idle", "command": "prompt", "success": true});
    let busy =
        json!({"type": "response", "command": "prompt", "success": false, "error": "Agent is already processing."});

    assert!(hear(busy).reply.unwrap().line().contains("/muster-idle"));
    assert_eq!(hear(json!({"type": "agent_settled"})).event, None);
    assert_eq!(hear(idle.clone()).reply, prompt);
    assert_eq!(hear(json!({"type": "agent_settled", "aborted": true})).event, None);
    assert_eq!(hear(idle).event, Some(ChildEvent::Settled));
}

#[test]
fn a_virtual_model_is_priced_by_the_models_that_it_picks() {
    for (api, priced) in [("pi-virtual", true), ("openai-completions", false)] {
        let model = json!({"provider": "p", "id": "m", "api": api, "cost": {"input": 0, "output": 0}});
        let line = json!({"type": "response", "command": "get_state", "success": true, "data": {"model": model}});
        let ready = ChildEvent::Ready { model: Some("p/m".into()), priced };
        assert_eq!(pi::decode(Frame::Line(line.to_string().as_bytes())), Some(Message::Event(ready)));
    }
}

#[test]
fn the_pool_tags_lines_and_anything_untagged_is_dropped() {
    let stream =
        b"0 {\"type\":\"pong\"}\n{\"type\":\"agent_settled\"}\n12 {\"type\":\"muster_declined\",\"text\":\"no\"}\n";
    let mut lines = Vec::new();
    pool::framer().push(stream, |frame| lines.extend(pool::decode(frame)));
    assert_eq!(lines, [(Tag::POOL, None), (Tag(12), Some(Message::Ended(Exit::Declined("no".into()))))]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn chunking_changes_nothing(index in 0..STREAMS.len(), sizes in prop::collection::vec(1..700usize, 1..8)) {
        let stream = STREAMS[index].1;
        prop_assert_eq!(read(cut(stream, &sizes)), read([stream]));
    }

    #[test]
    fn damage_to_a_stream_spares_the_lines_after_it(
        index in 0..STREAMS.len(),
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..40),
    ) {
        let mut stream = STREAMS[index].1.to_vec();
        for (place, byte) in damage {
            *place.get_mut(&mut stream) = byte;
        }
        let messages = read([&*stream, b"\n{\"type\":\"turn_start\"}"]);
        prop_assert_eq!(messages.last(), Some(&Message::Event(ChildEvent::TurnStarted)));
    }

    #[test]
    fn each_line_is_given_or_reported_once(
        lengths in prop::collection::vec(1..900usize, 0..12),
        limit in 1..600usize,
        sizes in prop::collection::vec(1..700usize, 1..8),
    ) {
        let stream: String = lengths.iter().map(|&length| "x".repeat(length) + "\n").collect();
        let (mut framer, mut seen) = (Framer::new(limit), Vec::new());
        for chunk in cut(stream.as_bytes(), &sizes) {
            framer.push(chunk, |frame| seen.push(if let Frame::Line(line) = frame { Some(line.len()) } else { None }));
        }
        let expected: Vec<_> = lengths.iter().map(|&length| (length <= limit).then_some(length)).collect();
        prop_assert_eq!(seen, expected);
    }
}
