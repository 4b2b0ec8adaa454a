//! The fields of pi's events that muster reads. Serde skips the rest without building it.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub struct Typed {
    #[serde(rename = "type")]
    pub kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MessageUpdate {
    pub assistant_message_event: Delta,
}

#[derive(Deserialize)]
pub struct Delta {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub delta: String,
}

#[derive(Deserialize)]
pub struct MessageEnd<M> {
    pub message: M,
}

/// Any message, session entry or compaction.
#[derive(Deserialize)]
pub struct Billed {
    #[serde(default)]
    pub role: String,
    #[serde(default, rename = "type")]
    pub kind: String,
    pub usage: Option<Usage>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assistant {
    #[serde(default)]
    pub content: Vec<Block>,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub usage: Option<Usage>,
    pub stop_reason: String,
    pub error_message: Option<String>,
}

#[derive(Deserialize)]
pub struct Block {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub text: String,
}

/// Providers and extensions fill these in, so any may be absent, null or fractional.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    input: Option<f64>,
    output: Option<f64>,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    cost: Option<Cost>,
}

#[derive(Deserialize)]
pub struct Cost {
    pub input: Option<f64>,
    pub output: Option<f64>,
    total: Option<f64>,
}

impl From<Usage> for muster_core::Usage {
    fn from(usage: Usage) -> Self {
        let count = |tokens: Option<f64>| tokens.unwrap_or(0.0).ceil() as u64;
        Self {
            input: count(usage.input),
            output: count(usage.output),
            cache_read: count(usage.cache_read),
            cache_write: count(usage.cache_write),
            cost: usage.cost.and_then(|cost| cost.total).unwrap_or(0.0).max(0.0),
            turns: 0,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolStart {
    pub tool_call_id: String,
    pub tool_name: String,
    pub args: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolEnd {
    pub tool_call_id: String,
    #[serde(default)]
    pub is_error: bool,
    pub result: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolUpdate {
    pub tool_call_id: String,
    pub partial_result: Partial,
}

#[derive(Deserialize)]
pub struct Partial {
    pub content: Vec<Block>,
}

#[derive(Default, Deserialize)]
pub struct ToolResult {
    #[serde(default)]
    pub content: Value,
    pub details: Option<Box<RawValue>>,
}

/// The details of pi's `edit` tool.
#[derive(Deserialize)]
pub struct Edit {
    pub patch: String,
}

#[derive(Deserialize)]
pub struct Settled {
    #[serde(default)]
    pub aborted: bool,
}

#[derive(Deserialize)]
pub struct CompactionEnd {
    pub result: Option<Billed>,
}

#[derive(Deserialize)]
pub struct EntryAppended {
    pub entry: Billed,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Retry {
    pub delay_ms: f64,
}

#[derive(Deserialize)]
pub struct UiRequest {
    pub id: String,
    pub method: String,
    pub title: Option<String>,
    pub placeholder: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExtensionError {
    pub extension_path: String,
    pub error: String,
}

#[derive(Deserialize)]
pub struct Response {
    pub id: Option<String>,
    pub command: String,
    pub success: bool,
    pub error: Option<String>,
}

#[derive(Deserialize)]
pub struct Data<D> {
    pub data: D,
}

#[derive(Deserialize)]
pub struct State {
    pub model: Option<Model>,
}

#[derive(Deserialize)]
pub struct Models {
    pub models: Vec<Model>,
}

#[derive(Deserialize)]
pub struct Model {
    pub provider: String,
    pub id: String,
    pub api: Option<String>,
    pub cost: Option<Cost>,
}

impl Model {
    pub fn name(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }
}

#[derive(Deserialize)]
pub struct Prompted {
    pub disposition: String,
}

/// The pool's own events.
#[derive(Deserialize)]
pub struct Note {
    #[serde(default)]
    pub text: String,
}

#[derive(Deserialize)]
pub(super) struct User {
    pub content: Content,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Content {
    Text(String),
    Blocks(Vec<Block>),
}
