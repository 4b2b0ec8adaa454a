//! Cursor's `stream-json`, as its documentation describes it. One process answers one prompt.

use std::path::Path;

use muster_core::Usage;
use muster_core::backend::Recipe;
use muster_core::child::{ChildCommand, ChildEvent, Launch, Reply, ReplyEnd};
use muster_core::plan::SandboxMode;
use serde_json::Value;

use crate::dialect::{Action, Actions, Dialect, content_text, count, string};
use crate::tool;

const SANDBOX_HINT: &str =
    " (if its sandbox cannot start here, set `subagents.backends.cursor.sandbox` to false in your pi settings)";

/// One prompt, and the stream that answers it.
pub struct Cursor {
    arguments: Vec<String>,
    model: Option<String>,
    /// The last message, which is empty once a tool has followed it. The result's own text is all of them run together.
    message: Option<String>,
    /// The reply that its `result` line gave. A success counts only if the process then exits well.
    result: Option<Reply>,
}

/// What one process is asked.
#[derive(Clone, Copy, Debug)]
pub enum Prompt<'a> {
    /// This text, which must fit in an argument.
    Text(&'a str),
    /// The contents of this file, which is alone in its folder.
    File(&'a Path),
}

impl Cursor {
    /// With `session`, the conversation goes on from there.
    pub fn new(launch: &Launch, session: Option<&str>, prompt: Prompt) -> Self {
        let (text, folder) = match prompt {
            Prompt::Text(text) => (text.to_owned(), None),
            Prompt::File(path) => (format!("Read all of {}, and do what it says.", path.display()), path.parent()),
        };
        let is_sandboxed = !matches!(&launch.recipe, Recipe::Cursor(cli) if cli.sandbox == Some(false));
        let options = [
            ("--output-format", Some("stream-json".into())),
            ("--sandbox", Some(if is_sandboxed { "enabled" } else { "disabled" }.into())),
            ("--workspace", Some(launch.cwd.display().to_string())),
            ("--add-dir", folder.map(|folder| folder.display().to_string())),
            ("--mode", (launch.powers.sandbox_mode() == SandboxMode::ReadOnly).then(|| "ask".into())),
            ("--model", launch.model.id.clone()),
            ("--resume", session.map(str::to_owned)),
        ];
        let mut arguments = vec!["-p".to_owned()];
        arguments.extend(options.into_iter().filter_map(|(name, value)| Some([name.into(), value?])).flatten());
        arguments.extend((launch.powers.project_trusted == Some(true)).then(|| "--trust".into()));
        arguments.extend(["--".into(), text]);
        Self { arguments, model: launch.model.id.clone(), message: None, result: None }
    }

    /// The reply that the process has given, now that it has ended: well, or with this `failure`.
    pub fn into_reply(self, failure: Option<String>) -> Reply {
        match (self.result, failure) {
            (Some(reply), failure) if failure.is_none() || reply.end != ReplyEnd::Done => reply,
            (result, failure) => {
                let (text, usage) = result.map(|reply| (reply.text, reply.usage)).unwrap_or_default();
                let error = failure.unwrap_or_else(|| "Cursor ended without a result".into());
                let hint = if error.to_lowercase().contains("sandbox") { SANDBOX_HINT } else { "" };
                Reply::new(text, ReplyEnd::Error(error + hint), Usage { turns: 0, ..usage })
            }
        }
    }

    /// A call is an object with one key, such as `readToolCall`.
    fn tool_call(&mut self, line: &Value, out: &mut Actions) {
        let mut fields = line["tool_call"].as_object().into_iter().flatten();
        let (kind, call) =
            fields.find(|(_, call)| call.is_object()).map_or(("tool", line), |(kind, call)| (kind, call));
        let id = string(&line["call_id"]);
        if line["subtype"] != "started" {
            let (result, success) = (&call["result"], call["result"].get("success"));
            let output = success.map_or_else(
                || result.to_string(),
                |success| ["content", "stdout", "stderr"].map(|name| string(&success[name])).concat(),
            );
            return out.emit_all(tool::ended(id, success.is_none(), &output, ""));
        }
        if let Some(text) = self.message.as_mut().map(std::mem::take).filter(|text| !text.is_empty()) {
            out.emit(ChildEvent::Reply(Reply::new(text, ReplyEnd::ToolUse, Usage::default()).by(self.model.clone())));
        }
        let tool = match kind.trim_end_matches("ToolCall") {
            "shell" => "bash",
            "glob" => "find",
            other => other,
        };
        out.emit_all(tool::started(id, tool, &call["args"]));
        if let ("edit" | "write", Some(path)) = (tool, call["args"]["path"].as_str()) {
            out.emit(ChildEvent::Writing(path.into()));
        }
    }

    fn result(&mut self, line: &Value) -> Reply {
        if line["subtype"] != "success" || line["is_error"] == true {
            let error = line["result"].as_str().filter(|text| !text.is_empty()).unwrap_or("Cursor gave no reason");
            return Reply::new("", ReplyEnd::Error(error.into()), Usage::default());
        }
        let tokens = &line["usage"];
        let usage = Usage {
            input: count(&tokens["inputTokens"]),
            output: count(&tokens["outputTokens"]),
            cache_read: count(&tokens["cacheReadTokens"]),
            cache_write: count(&tokens["cacheWriteTokens"]),
            cost: 0.0,
            turns: 1,
        };
        let text = self.message.take().unwrap_or_else(|| string(&line["result"]).into());
        Reply::new(text, ReplyEnd::Done, usage).by(self.model.clone())
    }
}

impl Dialect for Cursor {
    fn arguments(&self) -> Vec<String> {
        self.arguments.clone()
    }

    /// A refused steer comes back as the next prompt.
    fn command(&mut self, command: ChildCommand, out: &mut Actions) {
        if let ChildCommand::Steer(_) = command {
            out.emit(ChildEvent::SteerRefused);
        }
    }

    fn receive(&mut self, line: &Value, out: &mut Actions) {
        match string(&line["type"]) {
            "system" if line["subtype"] == "init" => {
                self.model = self.model.take().or(line["model"].as_str().map(str::to_owned));
                out.push(Action::Remember(string(&line["session_id"]).into()));
            }
            "assistant" => {
                let text = content_text(&line["message"]["content"]);
                out.emit(ChildEvent::Text(text.clone()));
                self.message = Some(text);
            }
            "thinking" => out.emit(ChildEvent::Progress),
            "tool_call" => self.tool_call(line, out),
            "result" => self.result = Some(self.result(line)),
            _ => {}
        }
    }

    /// The process has nothing more to say once its result has come.
    fn is_idle(&self) -> bool {
        self.result.is_some()
    }
}
