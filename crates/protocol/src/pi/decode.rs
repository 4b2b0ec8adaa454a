//! One line of pi's output, as a [`Message`].

use std::sync::LazyLock;

use memchr::memmem::Finder;
use muster_core::child::{ChildEvent, Exit, Reply, ReplyEnd};
use muster_core::{Usage, text};

use super::client::{HALT_ID, IDLE_ID, STEER_ID};
use super::{LINE_LIMIT, Message, wire};
use crate::json::{parse, word_after};
use crate::{Frame, tool};

/// The title of the dialogs that carry a request from muster's own extension.
pub(super) const ASK_TITLE: &str = "muster:ask";
const DIAGNOSTIC_BYTES: usize = 2000;
/// The `api` of a model that picks another for each request.
const VIRTUAL_API: &str = "pi-virtual";
/// What pi says when it refuses a prompt only for now.
const BUSY: [&str; 2] = ["compaction is in progress", "already processing"];

// pi writes these keys first, so most lines are judged by their first bytes.
const TYPE: &str = r#"{"type":""#;
const ROLE: &str = r#","message":{"role":""#;
const CALL: &str = r#","toolCallId":""#;
const DELTA_KEY: &str = r#""assistantMessageEvent":"#;

type Decoded = serde_json::Result<Option<Message>>;

/// The reader for each type of event that matters.
fn reader(kind: &[u8]) -> Option<fn(&[u8]) -> Decoded> {
    Some(match kind {
        b"message_update" => message_update,
        b"message_end" => message_end,
        b"turn_start" => |_| event(ChildEvent::TurnStarted),
        b"agent_settled" => settled,
        b"tool_execution_start" => tool_start,
        b"tool_execution_update" => tool_update,
        b"tool_execution_end" => tool_end,
        b"compaction_start" => |_| event(ChildEvent::Compacting),
        b"compaction_end" => |line| spent(parse::<wire::CompactionEnd>(line)?.result.and_then(|result| result.usage)),
        b"entry_appended" => entry_appended,
        b"auto_retry_start" | b"summarization_retry_scheduled" => retry,
        b"extension_ui_request" => ui_request,
        b"extension_error" => extension_error,
        b"response" => response,
        b"muster_log" => |line| Ok(Some(diagnostic(note(line)?.as_bytes()))),
        b"muster_warning" => |line| event(ChildEvent::RunWarning(note(line)?)),
        b"muster_outdated" => |line| ended(Exit::Outdated(note(line)?)),
        b"muster_closed" => |_| ended(Exit::Closed),
        b"muster_declined" => |line| ended(Exit::Declined(note(line)?)),
        b"muster_died" => |line| ended(Exit::Died(note(line)?)),
        b"muster_evicted" => |line| ended(Exit::HostLost(note(line)?)),
        _ => return None,
    })
}

/// Whether a line that starts with `head` may matter.
pub(super) fn wanted(head: &[u8]) -> bool {
    match word_after(head, TYPE) {
        Some((b"message_end", rest)) => !matches!(word_after(rest, ROLE), Some((b"system" | b"custom", _))),
        Some((kind, _)) => reader(kind).is_some(),
        None => true,
    }
}

/// Reads one line. Events that muster has no use for give `None`; other text is a diagnostic.
pub fn decode(frame: Frame<'_>) -> Option<Message> {
    let message = decode_child(frame).filter(|message| !matches!(message, Message::Event(ChildEvent::ToolDetail(_))));
    message.map(|message| match message {
        Message::Interrupted => Message::Event(ChildEvent::Settled),
        Message::Busy(error) => Message::Event(ChildEvent::Refused(error)),
        Message::Tool(events) => match *events {
            [ChildEvent::ToolDetail(_), event] | [event, _] => Message::Event(event),
        },
        other => other,
    })
}

/// As [`decode`], for a pi that has muster's extension, which lets a [`super::Client`] wait for other extensions' work.
#[doc(hidden)]
pub fn decode_child(frame: Frame<'_>) -> Option<Message> {
    let line = match frame {
        Frame::Line(line) => line,
        Frame::TooLong(head) => return Some(unreadable(head, &format!("it is over {} MiB", LINE_LIMIT >> 20))),
    };
    let read = match word_after(line, TYPE) {
        Some((kind, _)) => reader(kind),
        None => match parse::<wire::Typed>(line) {
            Ok(typed) if line.trim_ascii_start().starts_with(b"{") => reader(typed.kind.as_bytes()),
            _ => return Some(diagnostic(line)),
        },
    }?;
    read(line).unwrap_or_else(|error| Some(unreadable(line, &error.to_string())))
}

/// For a line that could not be read. If it was a reply, that reply must fail, or an earlier one would pass for the
/// answer. If it was a tool's result, the tool must still end.
fn unreadable(line: &[u8], why: &str) -> Message {
    let Some((kind, rest)) = word_after(line, TYPE) else { return diagnostic(line) };
    let why = text::excerpt(why, 200);
    Message::Event(match (kind, word_after(rest, ROLE), word_after(rest, CALL)) {
        (b"message_end", None | Some((b"assistant", _)), _) => failed_reply(&why, Usage::default()),
        (b"tool_execution_end", _, Some((call, _))) => {
            ChildEvent::ToolEnded { call: String::from_utf8_lossy(call).into_owned(), failed: true }
        }
        _ => ChildEvent::Diagnostic(format!("skipped pi's {} event: {why}", String::from_utf8_lossy(kind))),
    })
}

fn failed_reply(why: &str, usage: Usage) -> ChildEvent {
    let end = ReplyEnd::Error(format!("the model's reply could not be read: {why}"));
    ChildEvent::Reply(Reply::new("", end, usage))
}

fn diagnostic(line: &[u8]) -> Message {
    let start = &line[..line.len().min(DIAGNOSTIC_BYTES)];
    Message::Event(ChildEvent::Diagnostic(String::from_utf8_lossy(start).into_owned()))
}

fn event(event: ChildEvent) -> Decoded {
    Ok(Some(Message::Event(event)))
}

fn ended(exit: Exit) -> Decoded {
    Ok(Some(Message::Ended(exit)))
}

fn note(line: &[u8]) -> serde_json::Result<String> {
    parse::<wire::Note>(line).map(|note| note.text)
}

fn spent(usage: Option<wire::Usage>) -> Decoded {
    let usage = usage.map(Usage::from).filter(|usage| *usage != Usage::default());
    Ok(usage.map(|usage| Message::Event(ChildEvent::Spent(usage))))
}

fn settled(line: &[u8]) -> Decoded {
    let is_aborted = parse::<wire::Settled>(line).is_ok_and(|settled| settled.aborted);
    if is_aborted { Ok(Some(Message::Interrupted)) } else { event(ChildEvent::Settled) }
}

fn message_update(line: &[u8]) -> Decoded {
    // Most of a stream is these lines, and most of each is a running usage total: jump over it.
    static DELTA: LazyLock<Finder> = LazyLock::new(|| Finder::new(DELTA_KEY));
    let inner = DELTA.find(line).and_then(|at| line[at + DELTA_KEY.len()..].strip_suffix(b"}"));
    let delta = match inner.map(|inner| (inner, word_after(inner, TYPE))) {
        Some((_, Some((kind, _)))) if kind != b"text_delta" => return progress(kind),
        Some((inner, _)) => parse::<wire::Delta>(inner).ok(),
        None => None,
    };
    let delta = match delta {
        Some(delta) => delta,
        None => parse::<wire::MessageUpdate>(line)?.assistant_message_event,
    };
    if delta.kind == "text_delta" { event(ChildEvent::Text(delta.delta)) } else { progress(delta.kind.as_bytes()) }
}

fn progress(kind: &[u8]) -> Decoded {
    let producing = matches!(kind, b"thinking_start" | b"thinking_delta" | b"toolcall_start" | b"toolcall_delta");
    Ok(producing.then_some(Message::Event(ChildEvent::Progress)))
}

fn message_end(line: &[u8]) -> Decoded {
    let billed = || parse::<wire::MessageEnd<wire::Billed>>(line).map(|end| end.message);
    let role = word_after(line, TYPE).and_then(|(_, rest)| word_after(rest, ROLE));
    if !matches!(role, Some((b"assistant", _))) {
        let message = billed()?;
        match message.role.as_str() {
            "assistant" => {}
            "user" => return heard(line),
            "toolResult" => return spent(message.usage),
            _ => return Ok(None),
        }
    }
    event(match parse::<wire::MessageEnd<wire::Assistant>>(line) {
        Ok(end) => ChildEvent::Reply(reply(end.message)),
        Err(error) => {
            let usage = billed().ok().and_then(|message| message.usage).unwrap_or_default();
            failed_reply(&text::excerpt(&error.to_string(), 200), usage.into())
        }
    })
}

fn heard(line: &[u8]) -> Decoded {
    event(ChildEvent::Heard(match parse::<wire::MessageEnd<wire::User>>(line)?.message.content {
        wire::Content::Text(text) => text,
        wire::Content::Blocks(blocks) => blocks.into_iter().map(|block| block.text).collect(),
    }))
}

fn reply(message: wire::Assistant) -> Reply {
    let end = match message.stop_reason.as_str() {
        "stop" => ReplyEnd::Done,
        "toolUse" => ReplyEnd::ToolUse,
        "length" => ReplyEnd::Length,
        "aborted" => ReplyEnd::Aborted,
        other => ReplyEnd::Error(message.error_message.unwrap_or_else(|| format!("the reply ended with \"{other}\""))),
    };
    let turns = u64::from(!matches!(end, ReplyEnd::Aborted | ReplyEnd::Error(_)));
    let blocks = message.content.into_iter().filter(|block| block.kind == "text" && !block.text.is_empty());
    let text = blocks.map(|block| block.text).reduce(|text, more| text + "\n" + &more).unwrap_or_default();
    let model = message.provider.zip(message.model).map(|(provider, id)| format!("{provider}/{id}"));
    Reply::new(text, end, Usage { turns, ..message.usage.unwrap_or_default().into() }).by(model)
}

fn tool_start(line: &[u8]) -> Decoded {
    let start: wire::ToolStart = parse(line)?;
    let arguments = start.args.and_then(|args| parse(args.get().as_bytes()).ok()).unwrap_or_default();
    Ok(Some(Message::Tool(Box::new(tool::started(&start.tool_call_id, &start.tool_name, &arguments)))))
}

fn tool_update(line: &[u8]) -> Decoded {
    let Ok(update) = parse::<wire::ToolUpdate>(line) else { return Ok(None) };
    let output = update.partial_result.content.into_iter().rfind(|block| !block.text.is_empty());
    Ok(output.map(|block| Message::Event(tool::printing(&update.tool_call_id, &block.text))))
}

fn tool_end(line: &[u8]) -> Decoded {
    let end: wire::ToolEnd = parse(line)?;
    // An extension's tool can return anything. What cannot be read is only not shown.
    let result: wire::ToolResult =
        end.result.and_then(|result| parse(result.get().as_bytes()).ok()).unwrap_or_default();
    let edit: Option<wire::Edit> = result.details.and_then(|details| parse(details.get().as_bytes()).ok());
    let (output, diff) =
        (tool::result_text(&result.content), edit.as_ref().map_or("", |edit| tool::hunks(&edit.patch)));
    Ok(Some(Message::Tool(Box::new(tool::ended(&end.tool_call_id, end.is_error, &output, diff)))))
}

fn entry_appended(line: &[u8]) -> Decoded {
    let entry = parse::<wire::EntryAppended>(line)?.entry;
    spent(entry.usage.filter(|_| entry.kind == "usage"))
}

fn retry(line: &[u8]) -> Decoded {
    event(ChildEvent::Retrying { delay_ms: parse::<wire::Retry>(line)?.delay_ms as u64 })
}

fn ui_request(line: &[u8]) -> Decoded {
    let wire::UiRequest { id, method, title, placeholder } = parse(line)?;
    let ours = placeholder.filter(|_| title.as_deref() == Some(ASK_TITLE));
    if let Some(request) = ours.and_then(|json| parse(json.as_bytes()).ok()) {
        return event(ChildEvent::Asked { id, request });
    }
    Ok(matches!(method.as_str(), "select" | "confirm" | "input" | "editor").then_some(Message::Dialog(id)))
}

fn extension_error(line: &[u8]) -> Decoded {
    let wire::ExtensionError { extension_path, error } = parse(line)?;
    Ok(Some(diagnostic(format!("extension {extension_path}: {error}").as_bytes())))
}

fn response(line: &[u8]) -> Decoded {
    let wire::Response { id, command, success, error } = parse(line)?;
    let error = error.unwrap_or_else(|| format!("pi refused {command}"));
    match (command.as_str(), success) {
        _ if id.as_deref() == Some(HALT_ID) => Ok(None),
        _ if id.as_deref() == Some(STEER_ID) => Ok((!success).then_some(Message::Event(ChildEvent::SteerRefused))),
        _ if id.as_deref() == Some(IDLE_ID) => Ok(Some(Message::Idle)),
        ("prompt", false) if BUSY.iter().any(|words| error.contains(words)) => Ok(Some(Message::Busy(error))),
        ("abort", _) => Ok(Some(Message::Aborted)),
        ("prompt" | "set_model", false) => event(ChildEvent::Refused(error)),
        (_, false) => Ok(Some(diagnostic(error.as_bytes()))),
        ("prompt", _) => match parse::<wire::Data<wire::Prompted>>(line) {
            Ok(prompted) if prompted.data.disposition == "handled" => {
                event(ChildEvent::Refused("one of pi's extensions took the task, so no model saw it".into()))
            }
            _ => Ok(None),
        },
        ("get_state", _) => ready(parse::<wire::Data<wire::State>>(line)?.data.model),
        ("set_model", _) => ready(parse::<wire::Data<_>>(line)?.data),
        ("get_available_models", _) => {
            let models = parse::<wire::Data<wire::Models>>(line)?.data.models;
            Ok(Some(Message::Models(models.iter().map(wire::Model::name).collect())))
        }
        _ => Ok(None),
    }
}

fn ready(model: Option<wire::Model>) -> Decoded {
    // pi's stand-in when it has no model at all.
    let model = model.filter(|model| model.name() != "unknown/unknown");
    let cost = model.as_ref().and_then(|model| model.cost.as_ref());
    let priced = cost.is_some_and(|cost| [cost.input, cost.output].into_iter().flatten().any(|price| price > 0.0));
    // Each of a virtual model's replies is billed at the price of the model that gave it.
    let is_virtual = model.as_ref().is_some_and(|model| model.api.as_deref() == Some(VIRTUAL_API));
    event(ChildEvent::Ready { model: model.map(|model| model.name()), priced: priced || is_virtual })
}
