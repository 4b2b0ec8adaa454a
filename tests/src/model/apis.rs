//! The APIs besides chat completions, put in its terms, so that one script serves all three.

use std::sync::Arc;

use serde_json::{Value, json};

/// A provider's API.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    /// OpenAI's chat completions.
    Chat,
    /// OpenAI's responses, which Codex speaks.
    Responses,
    /// Anthropic's messages, which Claude Code speaks.
    Messages,
}

impl Api {
    pub(super) fn at(path: &str) -> Self {
        match path {
            _ if path.contains("/responses") => Self::Responses,
            _ if path.contains("/messages") => Self::Messages,
            _ => Self::Chat,
        }
    }

    pub(super) fn name_in_pi(self) -> &'static str {
        match self {
            Self::Chat => "openai-completions",
            Self::Responses => "openai-responses",
            Self::Messages => "anthropic-messages",
        }
    }

    /// Bytes that keep a stream alive, and say nothing.
    pub(super) fn ping(self) -> &'static str {
        if self == Self::Messages { "event: ping\ndata: {\"type\": \"ping\"}\n\n" } else { ": keep-alive\n\n" }
    }

    /// Rewrites the conversation, the tools and the effort.
    pub(super) fn as_chat(self, body: &Arc<Value>) -> Arc<Value> {
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let (system, mut messages, effort): (_, Vec<_>, _) = match self {
            Self::Chat => return Arc::clone(body),
            Self::Responses => ("instructions", items(&body["input"]).iter().map(item).collect(), "reasoning"),
            Self::Messages => ("system", items(&body["messages"]).iter().flat_map(message).collect(), "output_config"),
        };
        messages.dedup_by(|a, b| a["role"] == "assistant" && b["role"] == "assistant");
        messages.insert(0, json!({"role": "system", "content": body[system]}));
        let tool = |tool: &Value| json!({"function": {"name": tool.get("name").unwrap_or(&tool["type"])}});
        let mut body = Value::clone(body);
        body["tools"] = items(&body["tools"]).iter().map(tool).collect();
        body["messages"] = messages.into();
        body["reasoning_effort"] = body[effort]["effort"].clone();
        body.into()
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
