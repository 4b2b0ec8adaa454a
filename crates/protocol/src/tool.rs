//! A tool call's arguments and result, cut down to what a transcript shows.

use muster_core::child::{ChildEvent, ToolDetail};
use muster_core::text::{fold, subject_line, tail};
use serde_json::{Map, Value};

use crate::dialect::{SUMMARY_CHARS, list, string};

/// The arguments that say most about a call, in order of preference.
const MAIN_ARGUMENTS: [&str; 8] = ["command", "pattern", "query", "file_path", "path", "url", "task", "message"];
/// It comes ten times a second.
const PARTIAL_BYTES: usize = 2000;
const WRITTEN_TEXT: [&str; 2] = ["content", "fileText"];

/// The events for a call that has started. `tool` is pi's name for it.
pub(crate) fn started(call: &str, tool: &str, arguments: &Value) -> [ChildEvent; 2] {
    let main = MAIN_ARGUMENTS.into_iter().find_map(|name| arguments[name].as_str());
    let whole = match main {
        Some(main) if arguments["command"].is_string() || matches!(tool, "read" | "edit" | "write") => main.to_owned(),
        Some(main) if arguments.as_object().is_some_and(|fields| fields.len() == 1) => main.to_owned(),
        _ if arguments.is_null() || arguments.as_object().is_some_and(Map::is_empty) => String::new(),
        _ => arguments.to_string(),
    };
    let summary = subject_line(main.unwrap_or(&whole), SUMMARY_CHARS);
    let written = WRITTEN_TEXT.into_iter().find_map(|name| arguments[name].as_str()).filter(|_| tool == "write");
    let detail = ToolDetail {
        call: call.into(),
        input: if summary == whole.trim() { String::new() } else { part(&whole) },
        diff: written.map(|text| marked('+', &part(text))).unwrap_or_default(),
        edits: main.filter(|_| matches!(tool, "edit" | "write")).map(Into::into).into_iter().collect(),
        ..ToolDetail::default()
    };
    [
        ChildEvent::ToolStarted { call: call.into(), tool: tool.into(), summary },
        ChildEvent::ToolDetail(Box::new(detail)),
    ]
}

/// The event for what a running call has printed so far.
pub(crate) fn printing(call: &str, output: &str) -> ChildEvent {
    let output = tail(output, PARTIAL_BYTES).to_owned();
    ChildEvent::ToolDetail(Box::new(ToolDetail {
        call: call.into(),
        output,
        is_partial: true,
        ..ToolDetail::default()
    }))
}

/// The events for a call that has ended.
pub(crate) fn ended(call: &str, failed: bool, output: &str, diff: &str) -> [ChildEvent; 2] {
    let detail = ToolDetail { call: call.into(), output: part(output), diff: part(diff), ..ToolDetail::default() };
    [ChildEvent::ToolDetail(Box::new(detail)), ChildEvent::ToolEnded { call: call.into(), failed }]
}

/// The text of a result's `content`, with a word for each block that is not text.
pub(crate) fn result_text(content: &Value) -> String {
    let text_of = |block: &Value| block["text"].as_str().map_or_else(|| format!("[{}]", string(&block["type"])), part);
    content.as_str().map_or_else(|| list(content).iter().map(text_of).collect::<Vec<_>>().join("\n"), part)
}

/// A unified diff of one file, without the lines that name it.
pub(crate) fn hunks(patch: &str) -> &str {
    if patch.starts_with("@@") { patch } else { patch.find("\n@@").map_or(patch, |at| &patch[at + 1..]) }
}

/// Each line of `text` after `sign`, as in a diff.
pub(crate) fn marked(sign: char, text: &str) -> String {
    text.lines().map(|line| format!("{sign}{line}\n")).collect()
}

fn part(text: &str) -> String {
    // A little room, so that a text that is folded already is not folded again.
    if text.len() <= ToolDetail::PART_BYTES + 100 { text.into() } else { fold(text, ToolDetail::PART_BYTES).into() }
}
