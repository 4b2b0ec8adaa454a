//! A reply as the events of OpenAI's responses, or of Anthropic's messages.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use super::Api;
use super::script::Reply;

type Emit<'a> = &'a mut dyn FnMut(&str, Value) -> io::Result<()>;

impl Api {
    pub(super) fn reply(self, mut stream: impl Write, reply: Reply) -> io::Result<()> {
        let mut emit = |kind: &str, mut event: Value| {
            event["type"] = kind.into();
            stream.write_all(format!("event: {kind}\ndata: {event}\n\n").as_bytes())
        };
        if self == Self::Responses { respond(&mut emit, reply) } else { stream_message(&mut emit, reply) }
    }
}

fn new_id(prefix: &str) -> String {
    static IDS: AtomicU64 = AtomicU64::new(0);
    format!("{prefix}_{}", IDS.fetch_add(1, Ordering::Relaxed))
}

/// Whether a call is to the shell of an agent that has another name for it than pi's.
fn is_foreign_shell(tool: &str, reply: &Reply) -> bool {
    tool == "bash" && !reply.request.tools().contains(&tool)
}

fn respond(emit: Emit, mut reply: Reply) -> io::Result<()> {
    let (id, turn) = (new_id("resp"), reply.turn);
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
            name if is_foreign_shell(name, &reply) => {
                ("exec_command", json!({"cmd": arguments["command"], "yield_time_ms": 30_000}).to_string())
            }
            other => (other, arguments.to_string()),
        };
        let mut call =
            json!({"type": "function_call", "call_id": new_id("call"), "name": name, "arguments": arguments});
        // Codex offers each MCP server's tools in a namespace.
        if let Some((server, tool)) =
            name.rsplit_once("__").filter(|(server, _)| reply.request.tools().contains(server))
        {
            (call["namespace"], call["name"]) = (server.into(), tool.into());
        }
        emit("response.output_item.added", json!({"item": call}))?;
        emit("response.output_item.done", json!({"item": call}))?;
    }
    reply.end();
    if turn.finish_reason.is_some() {
        let details = json!({"reason": "max_output_tokens"});
        return emit("response.incomplete", json!({"response": {"id": id, "incomplete_details": details}}));
    }
    let usage = reply.usage().map(|bill| {
        json!({"input_tokens": bill.prompt(), "output_tokens": bill.output, "total_tokens": bill.prompt() + bill.output,
               "input_tokens_details": {"cached_tokens": bill.cache_read}})
    });
    emit("response.completed", json!({"response": {"id": id, "status": "completed", "usage": usage}}))
}

fn stream_message(emit: Emit, mut reply: Reply) -> io::Result<()> {
    let turn = reply.turn;
    let usage = reply.usage().map_or(json!({}), |bill| {
        json!({"input_tokens": bill.input, "output_tokens": 1,
               "cache_read_input_tokens": bill.cache_read, "cache_creation_input_tokens": bill.cache_write})
    });
    let message = json!({"id": new_id("msg"), "type": "message", "role": "assistant", "model": reply.request.model(),
                         "content": [], "usage": usage});
    emit("message_start", json!({"message": message}))?;
    let text = (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": turn.text}));
    let calls = turn.calls.iter().map(|(tool, arguments)| {
        let name = if is_foreign_shell(tool, &reply) { "Bash" } else { tool };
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
    let usage = reply.usage().map_or(json!({}), |bill| json!({"output_tokens": bill.output}));
    reply.end();
    emit("message_delta", json!({"delta": delta, "usage": usage}))?;
    emit("message_stop", json!({}))
}
