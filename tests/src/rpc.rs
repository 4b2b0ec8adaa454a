//! Clients for programs that speak JSON lines on stdio.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::wait::{PATIENCE, wait_for};

/// How many times as long a message may take while others come.
const BUSY_PATIENCES: u32 = 5;

/// A program that reads and writes one JSON value a line: `muster serve`, or `pi --mode rpc`.
pub struct JsonLines {
    child: Child,
    stdin: Option<ChildStdin>,
    lines: Receiver<String>,
    /// Messages that [`JsonLines::receive_where`] passed over, oldest first.
    pub backlog: Vec<Value>,
    /// How long the next message may take.
    pub patience: Duration,
}

impl JsonLines {
    /// Starts the program.
    pub fn start(command: &mut Command) -> Self {
        Self::reading_ahead(command, 4096)
    }

    fn reading_ahead(command: &mut Command, lines: usize) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("the program starts");
        let stdout = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let (sender, lines) = mpsc::sync_channel(lines);
        thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { stdin: child.stdin.take(), child, lines, backlog: Vec::new(), patience: PATIENCE }
    }

    /// Its process ID.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends one message.
    pub fn send(&mut self, message: &Value) {
        self.send_line(message.to_string());
    }

    /// Sends these bytes and a line feed.
    pub fn send_line(&mut self, line: impl AsRef<[u8]>) {
        let stdin = self.stdin.as_mut().expect("stdin is open");
        stdin.write_all(&[line.as_ref(), b"\n"].concat()).expect("the program reads its stdin");
    }

    /// The next message.
    #[track_caller]
    pub fn receive(&mut self) -> Value {
        self.receive_where(|_| true)
    }

    /// The first message that is `wanted`, from the backlog or still to come.
    #[track_caller]
    pub fn receive_where(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(index) = self.backlog.iter().position(&wanted) {
            return self.backlog.remove(index);
        }
        // Other messages, such as progress, must not keep a test waiting for ever.
        let deadline = Instant::now() + self.patience * BUSY_PATIENCES;
        loop {
            assert!(Instant::now() < deadline, "no such message; the last was {:?}", self.backlog.last());
            let line = match self.lines.recv_timeout(self.patience) {
                Ok(line) => line,
                Err(error) => panic!("no such message: {error}; the last was {:?}", self.backlog.last()),
            };
            let Ok(message) = serde_json::from_str(&line) else { panic!("stdout holds a line of no JSON: {line}") };
            if wanted(&message) {
                return message;
            }
            self.backlog.push(message);
        }
    }

    /// Closes its stdin, and waits for its exit status.
    #[track_caller]
    pub fn close(&mut self) -> Option<i32> {
        self.stdin = None;
        wait_for("the program to exit", || self.child.try_wait().expect("the exit status")).code()
    }
}

impl Drop for JsonLines {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

/// A client of `muster serve`.
pub struct Rpc {
    /// The connection, for what a well-behaved client would not send.
    pub wire: JsonLines,
    last_id: u64,
}

impl Rpc {
    /// Starts the server.
    pub fn start(command: &mut Command) -> Self {
        Self { wire: JsonLines::start(command), last_id: 0 }
    }

    /// Starts the server, and reads from it only when asked for a message.
    pub fn start_unbuffered(command: &mut Command) -> Self {
        Self { wire: JsonLines::reading_ahead(command, 0), last_id: 0 }
    }

    /// Sends a request, and returns its ID for [`Rpc::response`].
    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.wire.send(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    /// The `result` or the `error` of a request.
    #[track_caller]
    pub fn response(&mut self, id: u64) -> Result<Value, Value> {
        let mut response = self.wire.receive_where(|message| message["id"] == id);
        if response.get("error").is_some() { Err(response["error"].take()) } else { Ok(response["result"].take()) }
    }

    /// The result of a call that must succeed.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params);
        self.response(id).expect(method)
    }

    /// The error of a call that must fail.
    #[track_caller]
    pub fn error(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params);
        self.response(id).expect_err(method)
    }

    /// Starts a run, and returns the `{runId}` that other methods take.
    #[track_caller]
    pub fn start_run(&mut self, plan: Value) -> Value {
        json!({"runId": self.call("run.start", json!({"plan": plan}))["runId"]})
    }

    /// Runs a plan to its end.
    #[track_caller]
    pub fn run(&mut self, plan: Value) -> Value {
        let run = self.start_run(plan);
        self.call("run.wait", run)
    }

    /// A subscription's events, up to and including the next of this type.
    #[track_caller]
    pub fn events_until(&mut self, subscription: &Value, last_type: &str) -> Vec<Value> {
        let mut events: Vec<Value> = Vec::new();
        while events.last().is_none_or(|event| event["type"] != last_type) {
            let mut message = self.wire.receive_where(|message| {
                message["method"] == "run.event" && message["params"]["subscription"] == *subscription
            });
            events.push(message["params"]["result"].take());
        }
        events
    }
}
