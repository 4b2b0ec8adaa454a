//! Codex's items and token counts, put together as replies.
//!
//! Codex reports a reply's tokens once its tools have ended, and never says whether the reply was the turn's last. Even
//! a reply without tools may not be, since a command that the sandbox denies leaves no trace. So such a reply is held
//! until the next event shows whether the turn goes on.

use std::collections::BTreeMap;

use muster_core::Usage;
use muster_core::backend::Price;
use muster_core::child::{ChildEvent, Reply, ReplyEnd};
use serde_json::{Value, json};

use crate::dialect::{Actions, count, growth, list, string};
use crate::pi::LINE_LIMIT;
use crate::tool;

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
        match (string(&item["type"]), call_in(item)) {
            (_, Some((name, arguments))) => {
                self.draft.used_tools = true;
                let paths = list(&item["changes"]).iter().map(|change| string(&change["path"]).into());
                let mut events = tool::started(string(&item["id"]), name, &arguments);
                if let [_, ChildEvent::ToolDetail(detail)] = &mut events {
                    detail.edits = paths.clone().collect();
                }
                out.emit_all(events.into_iter().chain(paths.map(ChildEvent::Writing)));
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
            _ if call_in(item).is_some() => {
                let failed = matches!(string(&item["status"]), "failed" | "declined");
                let printed = [&item["aggregatedOutput"], &item["error"]["message"]].map(string).concat();
                let output = printed + &tool::result_text(&item["result"]["content"]);
                out.emit_all(tool::ended(string(&item["id"]), failed, &output, &diff_of(list(&item["changes"]))));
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

/// The name that pi has for an item's tool, and its arguments.
fn call_in(item: &Value) -> Option<(&str, Value)> {
    Some(match string(&item["type"]) {
        "commandExecution" => ("bash", json!({"command": item["command"]})),
        "fileChange" => ("edit", json!({"path": item["changes"][0]["path"]})),
        "imageView" => ("read", json!({"path": item["path"]})),
        "mcpToolCall" | "dynamicToolCall" => (string(&item["tool"]), item["arguments"].clone()),
        _ => return None,
    })
}

/// For a file that is added or deleted, Codex's `diff` is the file's text.
fn diff_of(changes: &[Value]) -> String {
    let of_file = |change: &Value| {
        let name = if changes.len() > 1 { format!("=== {}\n", string(&change["path"])) } else { String::new() };
        name + &match string(&change["kind"]["type"]) {
            "add" => tool::marked('+', string(&change["diff"])),
            "delete" => tool::marked('-', string(&change["diff"])),
            _ => tool::hunks(string(&change["diff"])).to_owned(),
        }
    };
    changes.iter().map(of_file).collect()
}
