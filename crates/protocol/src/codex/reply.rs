//! Codex's items and token counts, put together as replies.
//!
//! Codex reports a reply's tokens once its tools have ended, and never says whether the reply was the turn's last. Even
//! a reply without tools may not be, since a command that the sandbox denies leaves no trace. So such a reply is held
//! until the next event shows whether the turn goes on.

use std::collections::BTreeMap;

use muster_core::Usage;
use muster_core::backend::Price;
use muster_core::child::{ChildEvent, Reply, ReplyEnd};
use serde_json::Value;

use crate::dialect::{Actions, count, growth, string};
use crate::pi::LINE_LIMIT;

#[derive(Default)]
pub(super) struct Replies {
    prices: BTreeMap<String, Price>,
    model: Option<String>,
    /// The thread's count so far, which a resume carries over.
    total: Usage,
    draft: Draft,
    compacting: bool,
}

#[derive(Default)]
struct Draft {
    text: String,
    used_tools: bool,
    usage: Option<Usage>,
}

impl Replies {
    pub fn new(prices: BTreeMap<String, Price>) -> Self {
        Self { prices, ..Self::default() }
    }

    /// Returns whether the model has a price.
    pub fn use_model(&mut self, model: Option<String>) -> bool {
        self.model = model;
        self.price().is_some()
    }

    fn price(&self) -> Option<&Price> {
        self.prices.get(self.model.as_ref()?)
    }

    /// Takes the thread's count without charging for it, as a resumed thread reports what was spent before.
    pub fn set_total(&mut self, total: &Value) {
        let cache_read = count(&total["cachedInputTokens"]);
        let cache_write = count(&total["cacheWriteInputTokens"]);
        let input = count(&total["inputTokens"]).saturating_sub(cache_read).saturating_sub(cache_write);
        self.total =
            Usage { input, output: count(&total["outputTokens"]), cache_read, cache_write, ..Usage::default() };
    }

    /// Takes the thread's count after a request. The same count can come more than once, so only its growth is spend.
    pub fn charge(&mut self, total: &Value, out: &mut Actions) {
        let earlier = self.total;
        self.set_total(total);
        let mut usage = growth(self.total, earlier);
        if usage == Usage::default() {
            return;
        }
        usage.cost = self.price().map_or(0.0, |price| price.of(usage));
        if self.compacting {
            return out.emit(ChildEvent::Spent(usage));
        }
        self.release_held(out);
        self.draft.usage = Some(usage);
        if self.draft.used_tools {
            self.flush(out);
        }
    }

    pub fn text(&mut self, delta: &str, out: &mut Actions) {
        if self.draft.text.len() < LINE_LIMIT {
            self.draft.text.push_str(delta);
        }
        out.emit(ChildEvent::Text(delta.into()));
    }

    pub fn item_started(&mut self, item: &Value, out: &mut Actions) {
        self.release_held(out);
        match (string(&item["type"]), tool(item)) {
            (_, Some((tool, summary))) => {
                self.draft.used_tools = true;
                out.tool_started(string(&item["id"]), tool, summary);
                for change in item["changes"].as_array().into_iter().flatten() {
                    out.emit(ChildEvent::Writing(string(&change["path"]).into()));
                }
            }
            ("contextCompaction", _) => {
                self.compacting = true;
                out.emit(ChildEvent::Compacting);
            }
            ("agentMessage", _) if item["delivery"].is_null() => self.draft.text.clear(),
            ("reasoning", _) => out.emit(ChildEvent::Progress),
            _ => {}
        }
    }

    pub fn item_ended(&mut self, item: &Value, out: &mut Actions) {
        match string(&item["type"]) {
            // A message with a `delivery` is an aside to the user.
            "agentMessage" if item["delivery"].is_null() => self.draft.text = string(&item["text"]).into(),
            "contextCompaction" => {
                self.compacting = false;
                out.emit(ChildEvent::TurnStarted);
            }
            _ if tool(item).is_some() => {
                let failed = matches!(string(&item["status"]), "failed" | "declined");
                out.emit(ChildEvent::ToolEnded { call: string(&item["id"]).into(), failed });
            }
            _ => {}
        }
    }

    /// Passes on a held reply, now that more has followed and it cannot be the turn's last.
    fn release_held(&mut self, out: &mut Actions) {
        if self.draft.usage.is_some() {
            self.flush(out);
        }
    }

    /// Passes on the draft as a reply in the middle of a turn, if it has been paid for or has used a tool.
    pub fn flush(&mut self, out: &mut Actions) {
        if self.draft.usage.is_some() || self.draft.used_tools {
            self.emit(ReplyEnd::ToolUse, out);
            out.emit(ChildEvent::TurnStarted);
        }
    }

    pub fn end(&mut self, end: ReplyEnd, out: &mut Actions) {
        self.compacting = false;
        if end != ReplyEnd::Done || self.draft.used_tools {
            self.flush(out);
        }
        self.emit(end, out);
    }

    fn emit(&mut self, end: ReplyEnd, out: &mut Actions) {
        let Draft { text, used_tools, usage } = std::mem::take(&mut self.draft);
        let has_substance = usage.is_some() || used_tools || !text.is_empty();
        let turns = u64::from(has_substance && !matches!(end, ReplyEnd::Error(_) | ReplyEnd::Aborted));
        let usage = Usage { turns, ..usage.unwrap_or_default() };
        out.emit(ChildEvent::Reply(Reply::new(text, end, usage).by(self.model.clone())));
    }
}

/// The name that pi has for an item's tool, and its main argument.
fn tool(item: &Value) -> Option<(&str, &str)> {
    Some(match string(&item["type"]) {
        "commandExecution" => ("bash", string(&item["command"])),
        "fileChange" => ("edit", string(&item["changes"][0]["path"])),
        "imageView" => ("read", string(&item["path"])),
        "mcpToolCall" | "dynamicToolCall" => (string(&item["tool"]), ""),
        _ => return None,
    })
}
