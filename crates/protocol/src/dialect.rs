//! What the dialects of other agents share: JSON lines in, [`Action`]s out.

use muster_core::Usage;
use muster_core::child::{ChildCommand, ChildEvent, Reply, ReplyEnd, Request};
use muster_core::text;
use serde_json::Value;

use crate::{Frame, Framer, parse_json};

/// A 64 MiB reply, and room for what surrounds it.
pub(crate) const LINE_LIMIT: usize = 65 << 20;
pub(crate) const SUMMARY_CHARS: usize = 120;
const NOISE_CHARS: usize = 500;

/// muster's side of the conversation with one process of another agent.
pub trait Dialect: Send {
    /// The arguments that follow the program's name.
    fn arguments(&self) -> Vec<String>;

    /// Variables that the process needs.
    fn env(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// The process has started.
    fn open(&mut self, _out: &mut Actions) {}

    /// The run has something to say.
    fn command(&mut self, command: ChildCommand, out: &mut Actions);

    /// The process has written this line.
    fn receive(&mut self, line: &Value, out: &mut Actions);

    /// The child is being closed. It should hand over what it has, and become idle.
    fn halt(&mut self, _out: &mut Actions) {}

    /// Whether nothing is left to wait for.
    fn is_idle(&self) -> bool;

    /// The process has ended. Any event that was held back is emitted now.
    fn close(&mut self, _out: &mut Actions) {}
}

/// Something for a dialect's caller to do.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub enum Action {
    /// Write this to the process, as a line.
    Send(Value),
    /// Give this to the run.
    Emit(ChildEvent),
    /// Store this ID, by which a later process resumes the conversation.
    Remember(String),
    /// Let Codex send its next request to the model, by writing a line to the pipe that its hook waits on.
    OpenGate,
    /// End the process: it cannot be used, for this reason.
    Fail(String),
}

/// What a dialect wants done, in order.
#[derive(Debug, Default)]
pub struct Actions(Vec<Action>);

impl Actions {
    /// Takes them all.
    pub fn take(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.0)
    }

    /// Gives `dialect` one line. A line that is too long may have held the answer, so it is fatal.
    pub fn read(&mut self, dialect: &mut dyn Dialect, line: Line) {
        match line {
            Line::Json(line) => dialect.receive(&line, self),
            Line::Noise(text) => self.emit(ChildEvent::Diagnostic(text)),
            Line::TooLong => self.push(Action::Fail(format!("it wrote a line of over {} MiB", LINE_LIMIT >> 20))),
        }
    }

    pub(crate) fn push(&mut self, action: Action) {
        self.0.push(action);
    }

    pub(crate) fn send(&mut self, line: Value) {
        self.push(Action::Send(line));
    }

    pub(crate) fn emit(&mut self, event: ChildEvent) {
        self.push(Action::Emit(event));
    }

    pub(crate) fn ask(&mut self, id: impl Into<String>, request: Request) {
        self.emit(ChildEvent::Asked { id: id.into(), request });
    }

    pub(crate) fn emit_all(&mut self, events: impl IntoIterator<Item = ChildEvent>) {
        self.0.extend(events.into_iter().map(Action::Emit));
    }

    /// A reply that was not paid for, or whose tokens are counted some other way.
    pub(crate) fn unpaid_reply(&mut self, text: impl Into<String>, end: ReplyEnd) {
        self.emit(ChildEvent::Reply(Reply::new(text, end, Usage::default())));
    }
}

/// One line of an agent's stdout.
#[derive(Debug)]
#[non_exhaustive]
pub enum Line {
    /// An object.
    Json(Value),
    /// The start of any other text.
    Noise(String),
    /// A line past the limit.
    TooLong,
}

impl Line {
    /// A framer for an agent's stdout.
    pub fn framer() -> Framer {
        Framer::new(LINE_LIMIT)
    }

    /// Reads a frame.
    pub fn decode(frame: Frame<'_>) -> Self {
        let Frame::Line(bytes) = frame else { return Self::TooLong };
        match parse_json(bytes) {
            Ok(object @ Value::Object(_)) => Self::Json(object),
            _ => Self::Noise(text::excerpt(&String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]), NOISE_CHARS)),
        }
    }
}

/// A string, or nothing. These formats grow with every release, so no field's absence is an error.
pub(crate) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// The text of a message's `content`, which is a string or a list of blocks.
pub(crate) fn content_text(content: &Value) -> String {
    content.as_str().map_or_else(|| list(content).iter().map(|block| string(&block["text"])).collect(), str::to_owned)
}

/// How much `total` has grown since `earlier`, in tokens and dollars.
pub(crate) fn growth(total: Usage, earlier: Usage) -> Usage {
    Usage { turns: 0, ..total.since(earlier) }
}
