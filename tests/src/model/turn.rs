//! What the model replies.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::locked;
use crate::wait_until;

/// One reply. It reports 100 input and 10 output tokens unless [`Turn::usage`] says otherwise.
#[derive(Clone, Debug, Default)]
pub struct Turn {
    pub(super) text: String,
    pub(super) calls: Vec<(String, Value)>,
    pub(super) error_status: Option<u16>,
    pub(super) finish_reason: Option<&'static str>,
    usage: Option<(u64, u64)>,
    pub(super) chunk_chars: Option<usize>,
    pub(super) pace: Duration,
    pub(super) typing: Duration,
    pub(super) before_start: Option<Gate>,
    pub(super) before_end: Option<Gate>,
}

/// A reply that is this text.
pub fn say(text: impl Into<String>) -> Turn {
    Turn { text: text.into(), ..Turn::default() }
}

/// A reply that calls a tool.
pub fn call(tool: &str, arguments: Value) -> Turn {
    Turn::default().and_call(tool, arguments)
}

/// A reply that runs a shell command.
pub fn bash(command: &str) -> Turn {
    call("bash", json!({"command": command}))
}

/// A reply that hands in structured output.
pub fn structured(value: Value) -> Turn {
    call("structured_output", json!({"value": value}))
}

/// An HTTP error in place of a reply.
pub fn fail(status: u16, message: impl Into<String>) -> Turn {
    Turn { error_status: Some(status), ..say(message) }
}

impl Turn {
    /// Also calls this tool.
    pub fn and_call(mut self, tool: &str, arguments: Value) -> Self {
        self.calls.push((tool.into(), arguments));
        self
    }

    /// Reports these token counts.
    pub fn usage(self, input: u64, output: u64) -> Self {
        Self { usage: Some((input, output)), ..self }
    }

    pub(super) fn tokens(&self) -> (u64, u64) {
        self.usage.unwrap_or((100, 10))
    }

    /// Ends as if the model's output limit had cut it.
    pub fn cut_short(self) -> Self {
        Self { finish_reason: Some("length"), ..self }
    }

    /// Streams the text this many characters at a time.
    pub fn chunked(self, chars: usize) -> Self {
        Self { chunk_chars: Some(chars), ..self }
    }

    /// Takes this long over each piece of text. For the demo; tests use a [`Gate`].
    pub fn paced(self, pace: Duration) -> Self {
        Self { pace, ..self }
    }

    /// Takes this long from naming its first tool to giving the arguments. For the demo and the benchmarks.
    pub fn typed_in(self, typing: Duration) -> Self {
        Self { typing, ..self }
    }

    /// Sends nothing until the gate opens.
    pub fn held_by(self, gate: &Gate) -> Self {
        Self { before_start: Some(gate.clone()), ..self }
    }

    /// Sends the text and the first tool's name, and the rest once the gate opens.
    pub fn interrupted_by(self, gate: &Gate) -> Self {
        Self { before_end: Some(gate.clone()), ..self }
    }
}

/// Holds replies back until a test lets them go.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<(Mutex<GateState>, Condvar)>);

#[derive(Debug, Default)]
struct GateState {
    arrivals: usize,
    opens_at: Option<usize>,
}

impl Gate {
    /// A closed gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// A gate that opens by itself once this many replies wait at it.
    pub fn opening_at(arrivals: usize) -> Self {
        let gate = Self::new();
        gate.open_at(arrivals);
        gate
    }

    /// Lets every reply through, now and later.
    pub fn open(&self) {
        self.open_at(0);
    }

    /// How many replies have reached the gate.
    pub fn arrivals(&self) -> usize {
        locked(&self.0.0).arrivals
    }

    /// Waits until this many replies have reached the gate.
    #[track_caller]
    pub fn wait_for(&self, arrivals: usize) {
        wait_until(&format!("{arrivals} replies at the gate"), || self.arrivals() >= arrivals);
    }

    fn open_at(&self, arrivals: usize) {
        locked(&self.0.0).opens_at = Some(arrivals);
        self.0.1.notify_all();
    }

    pub(super) fn pass(&self) {
        let (state, changed) = &*self.0;
        let mut state = locked(state);
        state.arrivals += 1;
        changed.notify_all();
        drop(changed.wait_while(state, |state| state.opens_at.is_none_or(|needed| state.arrivals < needed)));
    }
}
