//! What a child says after its answer, in turns that one of pi's extensions has started. It never replaces the answer.

use std::sync::Arc;

use crate::child::ReplyEnd;
use crate::run::child::context::StepContext;
use crate::text;

/// An answer this short may be a verdict, which a condition compares as it is.
const SHORT_BYTES: usize = 300;
const MAX_JOINED_BYTES: usize = 1 << 20;

/// The answer with the afterword added, if this reply is one. What cannot be added becomes a warning.
pub(super) fn add(cx: &mut StepContext, end: &ReplyEnd, reply: &str) -> Option<Arc<str>> {
    let (answer, reply) = (&cx.work().text, reply.trim());
    let are_short = answer.len() < SHORT_BYTES && reply.len() < SHORT_BYTES;
    let can_join = cx.spec.output_schema.is_none() && !are_short && answer.len() + reply.len() < MAX_JOINED_BYTES;
    let what = match end {
        ReplyEnd::ToolUse => return None,
        ReplyEnd::Done | ReplyEnd::Length if reply.is_empty() || reply == answer.trim() => return None,
        ReplyEnd::Done | ReplyEnd::Length if can_join => return Some(format!("{answer}\n\n{reply}").into()),
        ReplyEnd::Done | ReplyEnd::Length => format!("it added: {}", text::excerpt(reply, SHORT_BYTES)),
        ReplyEnd::Aborted => "that work was cut off".into(),
        ReplyEnd::Error(error) => format!("that work failed: {}", text::excerpt(error, SHORT_BYTES)),
    };
    cx.warn(&format!("an extension had the child go on after its answer, and {what}"));
    None
}
