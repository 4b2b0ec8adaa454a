//! Claude Code's stream and its running totals, put together as replies and spend.
//!
//! The stream has each reply's tokens at once. Only the totals have the cost, and requests that are not replies, such as
//! compactions. So the run is told the larger of the two, and nothing twice.

use muster_core::Usage;
use muster_core::child::{ChildEvent, Reply, ReplyEnd, Request};
use serde_json::Value;

use crate::dialect::{Actions, content_text, count, growth, list, string};
use crate::pi::LINE_LIMIT;

#[derive(Default)]
pub(super) struct Replies {
    /// The session's totals at our start, plus every reply that has been streamed since.
    streamed: Usage,
    /// The session's totals at our start, plus all that the run has been told since.
    reported: Usage,
    draft: Draft,
    /// The text of replies that the output limit cut. Claude Code has the model go on from there.
    cut: String,
    /// How the last reply of this turn ended.
    last: Option<ReplyEnd>,
}

#[derive(Default)]
struct Draft {
    text: String,
    model: Option<String>,
    usage: Usage,
    stop_reason: String,
}

impl Replies {
    /// Takes the totals at our start without charging for them, since a resumed session has spent before.
    pub fn set_baseline(&mut self, models: &Value) {
        self.streamed = totals(models);
        self.reported = self.streamed;
    }

    /// Charges for whatever the session's totals have that the run has not been told.
    pub fn charge(&mut self, models: &Value, out: &mut Actions) {
        let more = self.take_unreported(totals(models));
        if more != Usage::default() {
            out.emit(ChildEvent::Spent(more));
        }
    }

    fn take_unreported(&mut self, total: Usage) -> Usage {
        let more = growth(total, self.reported);
        self.reported += more;
        more
    }

    /// Takes an event of the Messages API.
    pub fn stream(&mut self, event: &Value, out: &mut Actions) {
        match string(&event["type"]) {
            "message_start" => {
                let model = event["message"]["model"].as_str().map(str::to_owned);
                self.draft = Draft { model, ..Draft::default() };
                self.last = None;
                self.note_tokens(&event["message"]["usage"]);
            }
            "content_block_delta" => match event["delta"]["text"].as_str() {
                Some(text) => out.emit(ChildEvent::Text(text.into())),
                None => out.emit(ChildEvent::Progress),
            },
            "message_delta" => {
                self.draft.stop_reason = string(&event["delta"]["stop_reason"]).into();
                self.note_tokens(&event["usage"]);
            }
            "message_stop" => self.end_reply(out),
            _ => {}
        }
    }

    fn note_tokens(&mut self, usage: &Value) {
        let seen = Usage {
            input: count(&usage["input_tokens"]),
            output: count(&usage["output_tokens"]),
            cache_read: count(&usage["cache_read_input_tokens"]),
            cache_write: count(&usage["cache_creation_input_tokens"]),
            ..Usage::default()
        };
        self.draft.usage += growth(seen, self.draft.usage);
    }

    /// Takes a finished block of the reply.
    pub fn add_block(&mut self, content: &Value) {
        if self.draft.text.len() < LINE_LIMIT {
            self.draft.text += &content_text(content);
        }
    }

    fn end_reply(&mut self, out: &mut Actions) {
        let Draft { text, model, usage, stop_reason } = std::mem::take(&mut self.draft);
        let end = match stop_reason.as_str() {
            "end_turn" | "stop_sequence" => ReplyEnd::Done,
            "max_tokens" | "model_context_window_exceeded" => ReplyEnd::Length,
            "refusal" => ReplyEnd::Error("the model refused".into()),
            "" => ReplyEnd::Aborted,
            _ => ReplyEnd::ToolUse,
        };
        let text = std::mem::take(&mut self.cut) + &text;
        if end == ReplyEnd::Length && text.len() < LINE_LIMIT {
            self.cut.clone_from(&text);
        }
        self.streamed += usage;
        let turns = u64::from(!matches!(end, ReplyEnd::Aborted | ReplyEnd::Error(_)));
        let usage = Usage { turns, ..self.take_unreported(self.streamed) };
        self.last = Some(end.clone());
        out.emit(ChildEvent::Reply(Reply::new(text, end, usage).by(model)));
    }

    /// Takes a turn's `result`. A turn that we stopped gets no failed reply.
    pub fn end_turn(&mut self, result: &Value, we_stopped_it: bool, out: &mut Actions) {
        self.charge(&result["modelUsage"], out);
        let last = self.last.take();
        let reason = string(&result["terminal_reason"]);
        self.cut.clear();
        // An API error comes as a `success` that has `is_error`.
        let succeeded = result["subtype"] == "success" && result["is_error"] != true && reason == "completed";
        match last {
            _ if we_stopped_it => {}
            Some(ReplyEnd::Done) if succeeded => {}
            Some(ReplyEnd::Length | ReplyEnd::Error(_)) if succeeded || result["api_error"] == "max_output_tokens" => {}
            // When a stream breaks, Claude Code asks again without streaming, so this reply was never seen.
            _ if succeeded => {
                let text = string(&result["result"]);
                let usage = Usage { turns: 1, ..Usage::default() };
                out.emit(ChildEvent::Reply(Reply::new(text, ReplyEnd::Done, usage)));
            }
            _ => {
                if reason == "prompt_too_long" {
                    out.ask("overflow", Request::ContextOverflow);
                }
                let mut words = list(&result["errors"]).iter().chain([&result["result"]]).map(string);
                let error = words.find(|text| !text.is_empty()).map(str::to_owned);
                out.unpaid_reply("", ReplyEnd::Error(error.unwrap_or_else(|| format!("its turn ended as `{reason}`"))));
            }
        }
    }
}

fn totals(models: &Value) -> Usage {
    let of_model = |model: &Value| Usage {
        input: count(&model["inputTokens"]),
        output: count(&model["outputTokens"]),
        cache_read: count(&model["cacheReadInputTokens"]),
        cache_write: count(&model["cacheCreationInputTokens"]),
        cost: model["costUSD"].as_f64().unwrap_or_default(),
        turns: 0,
    };
    models.as_object().into_iter().flat_map(|models| models.values()).map(of_model).sum()
}
