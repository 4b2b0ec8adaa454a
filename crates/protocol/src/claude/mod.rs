//! Claude Code's `stream-json`, both ways, with the control requests that its SDK uses.

mod reply;
mod start;

use muster_core::child::{Answer, ChildCommand, ChildEvent, FileAccess, Launch, Request};
use serde_json::{Value, json};

use self::reply::Replies;
use self::start::{BEFORE_TOOL, tool_name};
use crate::dialect::{Action, Actions, Dialect, content_text, count, list, string};
use crate::tool;

/// The ID under which the run is asked about a request that no hook held back. A denial interrupts the turn.
const LATE: &str = "late";

/// The conversation with one Claude Code process.
pub struct Claude {
    launch: Launch,
    /// The session that is resumed.
    resumed: Option<String>,
    /// As the step names it, or else Claude Code's default.
    model: Option<String>,
    turn: Turn,
    /// Whether the run has allowed the next request.
    granted: bool,
    /// A note for a request that had already left. It goes with the next.
    late_note: Option<String>,
    replies: Replies,
    calls: u64,
}

#[derive(PartialEq)]
enum Turn {
    Idle,
    Running,
    /// We have refused it a request, or interrupted it.
    Stopping,
}

impl Claude {
    /// With `session`, the conversation goes on from there.
    pub fn new(launch: &Launch, session: Option<String>) -> Self {
        Self {
            launch: launch.clone(),
            resumed: session,
            model: launch.model.id.clone(),
            turn: Turn::Idle,
            granted: false,
            late_note: None,
            replies: Replies::default(),
            calls: 0,
        }
    }

    /// A request's ID ends with what it is for, so that an answer says what it is about.
    fn call(&mut self, purpose: &str, request: Value, out: &mut Actions) {
        self.calls += 1;
        let id = format!("{} {purpose}", self.calls);
        out.send(json!({"type": "control_request", "request_id": id, "request": request}));
    }

    fn ask_totals(&mut self, purpose: &str, out: &mut Actions) {
        self.call(purpose, json!({"subtype": "get_usage", "skip_behaviors": true}), out);
    }

    /// Takes the response to a [`Self::call`]. Claude Code also echoes our answers to its hooks, whose IDs have no space
    /// in them, and those are skipped.
    fn on_response(&mut self, response: &Value, out: &mut Actions) {
        let Some((_, purpose)) = string(&response["request_id"]).split_once(' ') else { return };
        let body = &response["response"];
        let setup = &self.launch.setup;
        let totals = &body["session"]["model_usage"];
        match (purpose, response["error"].as_str()) {
            ("switch", Some(error)) => out.emit(ChildEvent::Refused(error.into())),
            ("interrupt", _) | ("totals", Some(_)) => {}
            (_, Some(error)) => out.push(Action::Fail(format!("it refused a control request: {error}"))),
            ("initialize", _)
                if (setup.ask_before_model || setup.ask_before_tools || setup.worktree.is_some())
                    && body["hooks_applied"] != true =>
            {
                out.push(Action::Fail("it did not take our hooks, so its limits could not hold".into()));
            }
            ("settings", _) => self.model = self.model.take().or(body["applied"]["model"].as_str().map(str::to_owned)),
            ("start" | "switch", _) => {
                if purpose == "start" {
                    self.replies.set_baseline(totals);
                }
                out.emit(ChildEvent::Ready { model: self.model.clone(), priced: true });
            }
            ("totals", _) => self.replies.charge(totals, out),
            _ => {
                if let Some(hook) = purpose.strip_prefix("gate ") {
                    self.replies.charge(totals, out);
                    out.emit(ChildEvent::TurnStarted);
                    out.ask(hook, Request::ModelCall);
                }
            }
        }
    }

    /// Claude Code waits at one of our hooks. The run is asked under the ID `EVENT REQUEST`, which its answer repeats.
    fn on_hook(&mut self, id: &str, request: &Value, out: &mut Actions) {
        let event = string(&request["callback_id"]);
        let input = &request["input"];
        if request["subtype"] != "hook_callback" {
            let response = json!({"subtype": "error", "request_id": id, "error": "Nobody is here to answer."});
            out.send(json!({"type": "control_response", "response": response}));
        } else if event == BEFORE_TOOL {
            let arguments = input["tool_input"].to_string();
            let tool: String = tool_name(string(&input["tool_name"])).into();
            let path = ["file_path", "path"].iter().find_map(|name| input["tool_input"][name].as_str());
            let request = match path.filter(|_| self.launch.setup.worktree.is_some()) {
                Some(path) => {
                    let access = if tool == "edit" || tool == "write" { FileAccess::Write } else { FileAccess::Read };
                    Request::FileToolCall { tool, arguments, path: path.into(), access }
                }
                None => Request::ToolCall { tool, arguments },
            };
            out.ask(format!("{event} {id}"), request);
        } else if self.granted {
            // A steer joins a request that has been allowed already.
            respond(id, json!({}), out);
        } else {
            self.turn = Turn::Running;
            // The run must know the last reply's cost before it decides.
            self.ask_totals(&format!("gate {event} {id}"), out);
        }
    }

    fn on_answer(&mut self, hook: &str, answer: Answer, out: &mut Actions) {
        let Some((event, id)) = hook.split_once(' ') else {
            match answer {
                Answer::Granted { note: Some(note) } if hook == LATE => self.late_note = Some(note),
                Answer::Denied { .. } if hook == LATE => self.halt(out),
                _ => {}
            }
            return;
        };
        let output = match answer {
            Answer::Denied { reason } if event == BEFORE_TOOL => json!({"hookSpecificOutput": {
                "hookEventName": event, "permissionDecision": "deny", "permissionDecisionReason": reason,
            }}),
            Answer::Granted { note } => {
                self.granted |= event != BEFORE_TOOL;
                let noted = |note| json!({"hookSpecificOutput": {"hookEventName": event, "additionalContext": note}});
                note.or_else(|| self.late_note.take()).map_or(json!({}), noted)
            }
            _ => {
                self.turn = Turn::Stopping;
                json!({"continue": false, "stopReason": "The budget was spent."})
            }
        };
        respond(id, output, out);
    }

    fn on_system(&mut self, line: &Value, out: &mut Actions) {
        match (string(&line["subtype"]), string(&line["status"])) {
            ("status", "requesting") if self.turn != Turn::Stopping => {
                self.turn = Turn::Running;
                out.emit(ChildEvent::TurnStarted);
                // No hook comes before the request that follows a compaction, a cut reply or an empty one.
                if !std::mem::take(&mut self.granted) && self.launch.setup.ask_before_model {
                    out.ask(LATE, Request::ModelCall);
                }
            }
            ("status", "compacting") => {
                self.granted = false;
                out.emit(ChildEvent::Compacting);
            }
            ("api_retry", _) => out.emit(ChildEvent::Retrying { delay_ms: count(&line["retry_delay_ms"]) }),
            _ => {}
        }
    }
}

impl Dialect for Claude {
    fn arguments(&self) -> Vec<String> {
        start::arguments(&self.launch, self.resumed.as_deref())
    }

    fn env(&self) -> Vec<(&'static str, String)> {
        start::env(&self.launch)
    }

    fn open(&mut self, out: &mut Actions) {
        self.call("initialize", start::initialize(&self.launch), out);
        self.call("settings", json!({"subtype": "get_settings"}), out);
        self.ask_totals("start", out);
    }

    fn command(&mut self, command: ChildCommand, out: &mut Actions) {
        match command {
            ChildCommand::Prompt(text) | ChildCommand::Steer(text) => {
                // `client_composed` keeps a leading `/` from being a command, and `@path` from reading a file.
                out.send(
                    json!({"type": "user", "message": {"role": "user", "content": text}, "client_composed": true}),
                );
            }
            ChildCommand::SwitchModel { id, .. } => {
                // `set_model` would try the model with a request of its own, past the gate.
                self.call("switch", json!({"subtype": "apply_flag_settings", "settings": {"model": id}}), out);
                self.model = Some(id);
            }
            ChildCommand::Answer { id, answer } => self.on_answer(&id, answer, out),
            _ => {}
        }
    }

    fn receive(&mut self, line: &Value, out: &mut Actions) {
        let content = &line["message"]["content"];
        let blocks = |kind: &'static str| list(content).iter().filter(move |block| block["type"] == kind);
        match string(&line["type"]) {
            "control_response" => self.on_response(&line["response"], out),
            "control_request" => self.on_hook(string(&line["request_id"]), &line["request"], out),
            "system" => self.on_system(line, out),
            "stream_event" => {
                self.replies.stream(&line["event"], out);
                if line["event"]["type"] == "message_stop" {
                    self.ask_totals("totals", out);
                }
            }
            "assistant" if line["is_api_error_message"] != true => {
                self.replies.add_block(content);
                for call in blocks("tool_use") {
                    out.emit_all(tool::started(string(&call["id"]), tool_name(string(&call["name"])), &call["input"]));
                }
            }
            "user" if line["isReplay"] == true => {
                out.push(Action::Remember(string(&line["session_id"]).into()));
                out.emit(ChildEvent::Heard(content_text(content)));
            }
            "user" => blocks("tool_result").for_each(|result| {
                let (output, diff) = (tool::result_text(&result["content"]), diff_of(&line["tool_use_result"]));
                out.emit_all(tool::ended(string(&result["tool_use_id"]), result["is_error"] == true, &output, &diff));
            }),
            "result" if line.get("startup_failure_reason").is_none() => {
                let was = std::mem::replace(&mut self.turn, Turn::Idle);
                self.granted = false;
                self.replies.end_turn(line, was == Turn::Stopping, out);
                out.emit(ChildEvent::Settled);
            }
            _ => {}
        }
    }

    fn halt(&mut self, out: &mut Actions) {
        if self.turn == Turn::Running {
            self.turn = Turn::Stopping;
            self.call("interrupt", json!({"subtype": "interrupt", "cancel_queued": true}), out);
        }
    }

    fn is_idle(&self) -> bool {
        self.turn == Turn::Idle
    }
}

/// The edit in a tool's result, as the hunks of a unified diff.
fn diff_of(result: &Value) -> String {
    let hunk = |hunk: &Value| {
        let [old, old_lines, new, new_lines] =
            ["oldStart", "oldLines", "newStart", "newLines"].map(|it| count(&hunk[it]));
        let lines: String = list(&hunk["lines"]).iter().map(|line| format!("{}\n", string(line))).collect();
        format!("@@ -{old},{old_lines} +{new},{new_lines} @@\n{lines}")
    };
    list(&result["structuredPatch"]).iter().map(hunk).collect()
}

fn respond(id: &str, output: Value, out: &mut Actions) {
    let response = json!({"subtype": "success", "request_id": id, "response": output});
    out.send(json!({"type": "control_response", "response": response}));
}
