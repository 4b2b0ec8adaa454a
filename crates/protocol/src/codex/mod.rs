//! Codex's `app-server`: JSON-RPC on stdio. Unlike `codex exec`, it can be steered, and gives usage for each request.

mod reply;
mod sandbox;
mod start;

use muster_core::backend::Cli;
use muster_core::child::{Answer, ChildCommand, ChildEvent, Launch, ModelChoice, ReplyEnd, Request};
use muster_core::plan::SandboxMode;
use serde_json::{Value, json};

use self::reply::Replies;
pub use self::start::GATE_VARIABLE;
use crate::dialect::{Action, Actions, Dialect, content_text, string};

/// The ID under which the run is asked whether a request may go to the model.
const GATE: &str = "gate";
const NO_GATE: &str = "its hooks are off or fail, so no limit could stop it between requests; allow hooks in Codex, or \
    leave the limits out";

/// The conversation with one Codex process.
pub struct Codex {
    arguments: Vec<String>,
    /// The parameters of the call that starts or resumes the thread.
    setup: Value,
    sandbox: SandboxMode,
    thread: Option<String>,
    model: ModelChoice,
    turn: Turn,
    gate: Gate,
    replies: Replies,
    calls: u64,
}

#[derive(PartialEq)]
enum Turn {
    Idle,
    Starting,
    /// With the ID that Codex gave it.
    Running(String),
    /// We have interrupted it. With a message, the next turn starts on that.
    Ending(Option<String>),
}

/// Our hook, at which Codex waits before each request to its model.
#[derive(PartialEq)]
enum Gate {
    /// The child has no limits.
    Absent,
    /// No request has reached it yet.
    Unused,
    /// A request waits for the run's answer.
    Holding,
    /// The last request was let through.
    Opened,
}

impl Codex {
    /// With `thread`, the conversation goes on from there.
    pub fn new(launch: &Launch, cli: &Cli, thread: Option<String>) -> Self {
        Self {
            arguments: start::arguments(launch),
            setup: start::thread(launch),
            sandbox: launch.powers.sandbox_mode(),
            thread,
            model: launch.model.clone(),
            turn: Turn::Idle,
            gate: if launch.setup.ask_before_model { Gate::Unused } else { Gate::Absent },
            replies: Replies::new(cli.prices.clone()),
            calls: 0,
        }
    }

    /// A call's ID starts with its method, so that an answer says what it is about.
    fn call(&mut self, method: &str, params: Value, out: &mut Actions) {
        self.calls += 1;
        out.send(json!({"id": format!("{method} {}", self.calls), "method": method, "params": params}));
    }

    fn on_response(&mut self, method: &str, result: &Value, out: &mut Actions) {
        match method {
            "initialize" => {
                out.send(json!({"method": "initialized"}));
                self.call("config/read", json!({"cwd": "."}), out);
            }
            "config/read" => {
                start::disable_mcp_servers(&mut self.setup, &result["config"]);
                sandbox::confine(&mut self.setup, self.sandbox, &result["config"]);
                match self.gate {
                    Gate::Absent => self.open_thread(out),
                    _ => self.call("hooks/list", json!({}), out),
                }
            }
            "hooks/list" => match start::trust_gate(&mut self.setup, result) {
                Some(()) => self.open_thread(out),
                None => out.push(Action::Fail(NO_GATE.into())),
            },
            "thread/start" | "thread/resume" if !sandbox::is_confined(result, self.sandbox) => {
                out.push(Action::Fail(sandbox::NOT_CONFINED.into()));
            }
            "thread/start" | "thread/resume" => {
                self.thread = Some(string(&result["thread"]["id"]).into());
                self.model.id = self.model.id.take().or(result["model"].as_str().map(str::to_owned));
                self.ready(out);
            }
            _ => {}
        }
    }

    fn on_error(&mut self, method: &str, error: &str, out: &mut Actions) {
        match (method, &self.turn) {
            ("turn/interrupt", _) => {}
            ("turn/start", Turn::Running(_) | Turn::Ending(_)) => out.emit(ChildEvent::SteerRefused),
            ("turn/start", _) => {
                self.turn = Turn::Idle;
                out.emit(ChildEvent::Refused(error.into()));
            }
            _ => out.push(Action::Fail(format!("it refused `{method}`: {error}"))),
        }
    }

    fn open_thread(&mut self, out: &mut Actions) {
        let mut params = self.setup.take();
        let Some(thread) = &self.thread else { return self.call("thread/start", params, out) };
        params["threadId"] = thread.as_str().into();
        params["excludeTurns"] = true.into();
        self.call("thread/resume", params, out);
    }

    fn ready(&mut self, out: &mut Actions) {
        let priced = self.replies.use_model(self.model.id.clone());
        out.emit(ChildEvent::Ready { model: self.model.id.clone(), priced });
    }

    /// During a turn, `turn/start` adds to that turn. So a steer can never come just too late.
    fn send_message(&mut self, text: &str, out: &mut Actions) {
        let input = json!([{"type": "text", "text": text}]);
        let effort = self.model.thinking.map(start::effort);
        let params = json!({"threadId": self.thread, "input": input, "model": self.model.id, "effort": effort});
        self.call("turn/start", params, out);
        if self.turn == Turn::Idle {
            self.turn = Turn::Starting;
        }
    }

    fn interrupt(&mut self, then: Option<String>, out: &mut Actions) {
        if let Turn::Running(turn) = &self.turn {
            self.call("turn/interrupt", json!({"threadId": self.thread, "turnId": turn}), out);
        }
        if matches!(self.turn, Turn::Running(_) | Turn::Ending(_)) {
            self.turn = Turn::Ending(then);
        }
    }

    /// The request at the gate can no longer be changed. To add a note, its turn is interrupted and started again.
    fn on_gate_answer(&mut self, answer: Answer, out: &mut Actions) {
        match answer {
            Answer::Granted { note: None } => {
                self.gate = Gate::Opened;
                out.push(Action::OpenGate);
            }
            Answer::Granted { note } => self.interrupt(note, out),
            _ => self.interrupt(None, out),
        }
    }

    fn on_notification(&mut self, method: &str, params: &Value, out: &mut Actions) {
        let item = &params["item"];
        let in_turn = matches!(self.turn, Turn::Running(_) | Turn::Ending(_));
        match method {
            "turn/started" => {
                self.turn = Turn::Running(string(&params["turn"]["id"]).into());
                out.emit(ChildEvent::TurnStarted);
            }
            "hook/started" if start::is_gate(&params["run"]) => {
                self.gate = Gate::Holding;
                self.replies.flush(out);
                out.ask(GATE, Request::ModelCall);
            }
            "hook/completed" if start::is_gate(&params["run"]) => {
                let let_through = self.gate == Gate::Holding || params["run"]["status"] != "completed";
                if let_through && matches!(self.turn, Turn::Running(_)) {
                    out.push(Action::Fail(NO_GATE.into()));
                }
            }
            "item/completed" if item["type"] == "userMessage" => {
                self.thread.iter().for_each(|thread| out.push(Action::Remember(thread.clone())));
                out.emit(ChildEvent::Heard(content_text(&item["content"])));
            }
            "item/started" => self.replies.item_started(item, out),
            "item/completed" => self.replies.item_ended(item, out),
            "item/agentMessage/delta" => self.replies.text(string(&params["delta"]), out),
            "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" | "item/fileChange/patchUpdated" => {
                out.emit(ChildEvent::Progress)
            }
            "thread/tokenUsage/updated" if !in_turn => self.replies.set_total(&params["tokenUsage"]["total"]),
            "thread/tokenUsage/updated" => {
                self.replies.charge(&params["tokenUsage"]["total"], out);
                if self.gate == Gate::Unused {
                    out.push(Action::Fail(NO_GATE.into()));
                }
            }
            // Codex can retry without end, so a retry is no progress: the stall limit ends it.
            "error" => out.emit(ChildEvent::Diagnostic(string(&params["error"]["message"]).into())),
            "turn/completed" => self.turn_ended(&params["turn"], out),
            _ => {}
        }
    }

    fn turn_ended(&mut self, turn: &Value, out: &mut Actions) {
        let error = string(&turn["error"]["message"]);
        match (std::mem::replace(&mut self.turn, Turn::Idle), string(&turn["status"])) {
            (_, "completed") => self.replies.end(ReplyEnd::Done, out),
            (Turn::Ending(Some(note)), _) => return self.send_message(&note, out),
            (Turn::Ending(None), _) => self.replies.flush(out),
            (_, "interrupted") => self.replies.end(ReplyEnd::Aborted, out),
            _ if error.ends_with("max_output_tokens") => self.replies.end(ReplyEnd::Length, out),
            _ => {
                if turn["error"]["codexErrorInfo"] == "contextWindowExceeded" {
                    out.ask("overflow", Request::ContextOverflow);
                }
                self.replies.end(ReplyEnd::Error(error.into()), out);
            }
        }
        out.emit(ChildEvent::Settled);
    }
}

impl Dialect for Codex {
    fn arguments(&self) -> Vec<String> {
        self.arguments.clone()
    }

    fn open(&mut self, out: &mut Actions) {
        self.call("initialize", json!({"clientInfo": {"name": "muster", "version": env!("CARGO_PKG_VERSION")}}), out);
    }

    fn command(&mut self, command: ChildCommand, out: &mut Actions) {
        match command {
            ChildCommand::Steer(_) if matches!(self.turn, Turn::Ending(_)) => out.emit(ChildEvent::SteerRefused),
            ChildCommand::Prompt(text) | ChildCommand::Steer(text) => self.send_message(&text, out),
            ChildCommand::SwitchModel { id, thinking } => {
                self.model.id = Some(id);
                self.model.thinking = thinking.or(self.model.thinking);
                self.ready(out);
            }
            ChildCommand::Answer { id, answer } if id == GATE => self.on_gate_answer(answer, out),
            _ => {}
        }
    }

    fn receive(&mut self, line: &Value, out: &mut Actions) {
        let params = &line["params"];
        let is_ours = params["threadId"].as_str().is_none_or(|thread| Some(thread) == self.thread.as_deref());
        match (line["method"].as_str(), line.get("id")) {
            (Some(_), Some(id)) => {
                out.send(json!({"id": id, "error": {"code": -32601, "message": "Nobody is here to answer."}}));
            }
            (Some(method), None) if is_ours => self.on_notification(method, params, out),
            (None, Some(id)) => {
                let method = string(id).split(' ').next().unwrap_or_default();
                match line.get("error") {
                    Some(error) => self.on_error(method, string(&error["message"]), out),
                    None => self.on_response(method, &line["result"], out),
                }
            }
            _ => {}
        }
    }

    fn halt(&mut self, out: &mut Actions) {
        self.interrupt(None, out);
    }

    fn is_idle(&self) -> bool {
        matches!(self.turn, Turn::Idle | Turn::Starting)
    }

    fn close(&mut self, out: &mut Actions) {
        self.replies.flush(out);
    }
}
