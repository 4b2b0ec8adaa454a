//! What the model replies.

use std::io;
use std::sync::{Arc, Condvar, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::billing::BYTES_PER_TOKEN;
use super::{Bill, locked};
use crate::wait_until;

const PING_EVERY: Duration = Duration::from_millis(50);

/// One reply. It reports 100 input and 10 output tokens unless the model is metered or [`Turn::usage`] is set.
#[derive(Clone, Debug, Default)]
pub struct Turn {
    pub(super) text: String,
    pub(super) calls: Vec<(String, Value)>,
    pub(super) error_status: Option<u16>,
    pub(super) error_body: Option<Value>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) finish_reason: Option<&'static str>,
    pub(super) usage: Option<Bill>,
    pub(super) hides_usage: bool,
    pub(super) delay: Duration,
    pings_for: Duration,
    pings_until: Option<Gate>,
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

/// A 429, with no `Retry-After`.
pub fn rate_limited() -> Turn {
    fail(429, "Rate limit reached")
}

impl Turn {
    /// Also calls this tool.
    pub fn and_call(mut self, tool: &str, arguments: Value) -> Self {
        self.calls.push((tool.into(), arguments));
        self
    }

    /// Reports these token counts.
    pub fn usage(self, input: u64, output: u64) -> Self {
        Self { usage: Some(Bill { input, output, ..Bill::default() }), ..self }
    }

    /// Reports no usage, as some gateways do. The request is billed all the same.
    pub fn without_usage(self) -> Self {
        Self { hides_usage: true, ..self }
    }

    /// Adds a response header, such as `Retry-After`.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    /// Gives an error this body.
    pub fn body(self, body: Value) -> Self {
        Self { error_body: Some(body), ..self }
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

    /// Sends nothing for this long. For the benchmarks.
    pub fn delayed(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Sends only keep-alive bytes for this long, before the reply.
    pub fn pinging_for(self, time: Duration) -> Self {
        Self { pings_for: time, ..self }
    }

    /// Sends only keep-alive bytes until the gate opens.
    pub fn pinging_until(self, gate: &Gate) -> Self {
        Self { pings_until: Some(gate.clone()), ..self }
    }

    /// Sends nothing until the gate opens.
    pub fn held_by(self, gate: &Gate) -> Self {
        Self { before_start: Some(gate.clone()), ..self }
    }

    /// Sends the text and the first tool's name, and the rest once the gate opens.
    pub fn interrupted_by(self, gate: &Gate) -> Self {
        Self { before_end: Some(gate.clone()), ..self }
    }

    /// The reply's size.
    pub(super) fn tokens(&self) -> u64 {
        let calls: usize = self.calls.iter().map(|(tool, arguments)| tool.len() + arguments.to_string().len()).sum();
        (self.text.len() + calls).div_ceil(BYTES_PER_TOKEN) as u64
    }

    pub(super) fn keep_alive(&self, mut ping: impl FnMut() -> io::Result<()>) -> io::Result<()> {
        let began = Instant::now();
        self.pings_until.iter().for_each(Gate::arrive);
        while began.elapsed() < self.pings_for || self.pings_until.iter().any(|gate| locked(&gate.0.0).is_closed()) {
            ping()?;
            sleep(PING_EVERY);
        }
        Ok(())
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

impl GateState {
    fn is_closed(&self) -> bool {
        self.opens_at.is_none_or(|needed| self.arrivals < needed)
    }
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

    fn arrive(&self) {
        locked(&self.0.0).arrivals += 1;
        self.0.1.notify_all();
    }

    pub(super) fn pass(&self) {
        self.arrive();
        drop(self.0.1.wait_while(locked(&self.0.0), |state| state.is_closed()));
    }
}
