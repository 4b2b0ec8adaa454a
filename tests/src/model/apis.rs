//! The APIs of Codex and Claude Code, put in the terms of pi's, so that one script serves all three.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use super::{Request, Turn};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Api {
    Chat,
    Responses,
    Messages,
}

type Emit<'a> = &'a mut dyn FnMut(&str, Value) -> io::Result<()>;

impl Api {
    pub fn at(path: &str) -> Self {
        match path {
            _ if path.contains("/responses") => Self::Responses,
            _ if path.contains("/messages") => Self::Messages,
            _ => Self::Chat,
        }
    }

    /// Rewrites the conversation, the tools and the effort.
    pub fn as_chat(self, mut body: Value) -> Value {
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let (system, mut messages, effort): (_, Vec<_>, _) = match self {
            Self::Chat => return body,
            Self::Responses => ("instructions", items(&body["input"]).iter().map(item).collect(), "reasoning"),
            Self::Messages => ("system", items(&body["messages"]).iter().flat_map(message).collect(), "output_config"),
        };
        messages.dedup_by(|a, b| a["role"] == "assistant" && b["role"] == "assistant");
        messages.insert(0, json!({"role": "system", "content": body[system]}));
        let tool = |tool: &Value| json!({"function": {"name": tool.get("name").unwrap_or(&tool["type"])}});
        body["tools"] = items(&body["tools"]).iter().map(tool).collect();
        body["messages"] = messages.into();
        body["reasoning_effort"] = body[effort]["effort"].clone();
        body
    }

    pub fn reply(self, mut stream: impl Write, request: &Request, turn: &Turn) -> io::Result<()> {
        let mut emit = |kind: &str, mut event: Value| {
            event["type"] = kind.into();
            stream.write_all(format!("event: {kind}\ndata: {event}\n\n").as_bytes())
        };
        if self == Self::Responses {
            respond(&mut emit, turn)
        } else {
            stream_message(&mut emit, request.model(), turn)
        }
    }
}

fn item(item: &Value) -> Value {
    match item["type"].as_str() {
        Some("function_call") => json!({"role": "assistant"}),
        Some("function_call_output") => json!({"role": "tool", "content": item["output"]}),
        _ => item.clone(),
    }
}

fn message(message: &Value) -> Vec<Value> {
    let results = message["content"].as_array().into_iter().flatten().filter(|block| block["type"] == "tool_result");
    results.map(|result| json!({"role": "tool", "content": result["content"]})).chain([message.clone()]).collect()
}

fn new_id(prefix: &str) -> String {
    static IDS: AtomicU64 = AtomicU64::new(0);
    format!("{prefix}_{}", IDS.fetch_add(1, Ordering::Relaxed))
}

fn respond(emit: Emit, turn: &Turn) -> io::Result<()> {
    let (id, (input, output)) = (new_id("resp"), turn.tokens());
    emit("response.created", json!({"response": {"id": id}}))?;
    let mut text = json!({"type": "message", "role": "assistant", "id": new_id("msg"), "content": []});
    if !turn.text.is_empty() {
        emit("response.output_item.added", json!({"item": text}))?;
        emit("response.output_text.delta", json!({"delta": turn.text}))?;
    }
    turn.before_end.iter().for_each(|gate| gate.pass());
    if !turn.text.is_empty() {
        text["content"] = json!([{"type": "output_text", "text": turn.text}]);
        emit("response.output_item.done", json!({"item": text}))?;
    }
    for (tool, arguments) in &turn.calls {
        let (name, arguments) = match tool.as_str() {
            "bash" => ("exec_command", json!({"cmd": arguments["command"], "yield_time_ms": 30_000}).to_string()),
            other => (other, arguments.to_string()),
        };
        let call = json!({"type": "function_call", "call_id": new_id("call"), "name": name, "arguments": arguments});
        emit("response.output_item.done", json!({"item": call}))?;
    }
    if turn.finish_reason.is_some() {
        let details = json!({"reason": "max_output_tokens"});
        return emit("response.incomplete", json!({"response": {"id": id, "incomplete_details": details}}));
    }
    let usage = json!({"input_tokens": input, "output_tokens": output, "total_tokens": input + output});
    emit("response.completed", json!({"response": {"id": id, "usage": usage}}))
}

fn stream_message(emit: Emit, model: &str, turn: &Turn) -> io::Result<()> {
    let (input, output) = turn.tokens();
    let message = json!({"id": new_id("msg"), "type": "message", "role": "assistant", "model": model, "content": [],
                         "usage": {"input_tokens": input, "output_tokens": 1}});
    emit("message_start", json!({"message": message}))?;
    let text = (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": turn.text}));
    let calls = turn.calls.iter().map(|(tool, arguments)| {
        let name = if tool == "bash" { "Bash" } else { tool };
        let block = json!({"type": "tool_use", "id": new_id("toolu"), "name": name, "input": {}});
        (block, json!({"type": "input_json_delta", "partial_json": arguments.to_string()}))
    });
    for (index, (block, delta)) in (!turn.text.is_empty()).then_some(text).into_iter().chain(calls).enumerate() {
        emit("content_block_start", json!({"index": index, "content_block": block}))?;
        emit("content_block_delta", json!({"index": index, "delta": delta}))?;
        turn.before_end.iter().filter(|_| index == 0).for_each(|gate| gate.pass());
        emit("content_block_stop", json!({"index": index}))?;
    }
    let natural = if turn.calls.is_empty() { "end_turn" } else { "tool_use" };
    let delta = json!({"stop_reason": turn.finish_reason.map_or(natural, |_| "max_tokens")});
    emit("message_delta", json!({"delta": delta, "usage": {"output_tokens": output}}))?;
    emit("message_stop", json!({}))
}
