//! What the model was asked.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use serde_json::Value;

use super::{Api, Bill};

/// One chat completion request.
#[derive(Clone, Debug)]
pub struct Request {
    /// The JSON body, in the terms of the chat completions API.
    pub body: Arc<Value>,
    /// The JSON body as it was sent.
    pub sent: Arc<Value>,
    /// The API that it was sent to.
    pub api: Api,
    /// When it arrived.
    pub at: Instant,
    /// Whether the client used the model's port as a proxy.
    pub proxied: bool,
    /// The bearer token that it came with.
    pub key: Option<String>,
    pub(super) billed: Arc<OnceLock<Bill>>,
}

impl Request {
    pub(super) fn new(api: Api, sent: Value, proxied: bool, key: Option<String>) -> Self {
        let sent = Arc::new(sent);
        Self { at: Instant::now(), body: api.as_chat(&sent), sent, api, proxied, key, billed: Arc::default() }
    }

    /// What it was billed: nothing until its reply has begun, and nothing for an error.
    pub fn bill(&self) -> Bill {
        self.billed.get().copied().unwrap_or_default()
    }

    /// The model's ID, without its provider.
    pub fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    /// The thinking level, unless thinking is off.
    pub fn thinking(&self) -> Option<&str> {
        self.body["reasoning_effort"].as_str()
    }

    /// How many replies the conversation already holds.
    pub fn turn(&self) -> usize {
        self.messages(&["assistant"]).count()
    }

    /// Whether a user message holds `text`.
    pub fn mentions(&self, text: &str) -> bool {
        self.user_text().contains(text)
    }

    /// All user messages.
    pub fn user_text(&self) -> String {
        self.texts(&["user"]).join("\n")
    }

    /// The system prompt.
    pub fn system_text(&self) -> String {
        self.texts(&["system", "developer"]).join("\n")
    }

    /// The result of each tool call so far.
    pub fn tool_results(&self) -> Vec<String> {
        self.texts(&["tool"])
    }

    /// The latest tool result, or nothing.
    pub fn last_tool_result(&self) -> String {
        self.tool_results().pop().unwrap_or_default()
    }

    /// The names of the tools on offer, sorted.
    pub fn tools(&self) -> Vec<&str> {
        let offered = self.body["tools"].as_array().into_iter().flatten();
        let mut names: Vec<&str> = offered.filter_map(|tool| tool["function"]["name"].as_str()).collect();
        names.sort_unstable();
        names
    }

    /// The characters of system prompt and tool definitions, which every request pays for.
    pub fn overhead(&self) -> usize {
        self.system_text().chars().count() + self.body["tools"].to_string().chars().count()
    }

    fn messages(&self, roles: &[&str]) -> impl Iterator<Item = &Value> {
        let all = self.body["messages"].as_array().into_iter().flatten();
        all.filter(move |message| roles.iter().any(|role| message["role"] == *role))
    }

    fn texts(&self, roles: &[&str]) -> Vec<String> {
        let text = |message: &Value| match &message["content"] {
            Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
            content => content.as_str().unwrap_or_default().to_owned(),
        };
        self.messages(roles).map(text).collect()
    }
}
