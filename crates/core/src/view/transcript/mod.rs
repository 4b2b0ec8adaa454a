//! A step's transcript: what its child was told, and what it did, as typed entries.

mod recorder;
mod recording;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::recorder::Recorder;
pub use self::recording::Change;
use super::{Document, StepRow};
use crate::control::SteerState;
use crate::text::{duration, excerpt, fold, subject_line};
use crate::{Status, StopReason, Timestamp};

/// The most that an entry keeps of a task or a reply.
const PROSE_BYTES: usize = 64 << 10;
const SUBJECT_CHARS: usize = 200;

/// A part of a transcript.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Transcript {
    /// Finished entries, in the order in which they ended. They never change.
    pub entries: Vec<TranscriptEntry>,
    /// What is under way after them, such as a running tool or the reply so far. It replaces any earlier `current`.
    pub current: Vec<TranscriptEntry>,
    /// The `after` for the next call.
    pub next: u64,
    /// Whether further entries are there already.
    pub more: bool,
}

/// One thing that happened in a step. Its texts are as a child or a command wrote them, so escape them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TranscriptEntry {
    /// Its position, from 1. One that is under way has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    /// When it began. 0 for what is only waiting to happen.
    pub at: Timestamp,
    /// What it is.
    #[serde(rename = "type")]
    pub kind: EntryKind,
    /// A word or two for that, such as a tool's name.
    pub label: String,
    /// What it is about, on one line: a command, a path, a model.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub subject: String,
    /// A tool's or a check's command or arguments, if `subject` does not have them whole.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub input: String,
    /// The words, or the output. A long one has its middle left out.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// An edit, as the hunks of a unified diff.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub diff: String,
    /// How it went.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<Mark>,
    /// How long it took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
}

/// What an entry of a transcript is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    /// What the child was asked to do.
    Task,
    /// What muster told it later, such as what to repair.
    Prompt,
    /// A reply of its model, in Markdown. One that only calls tools has no text.
    Reply,
    /// A tool call, with its result.
    Tool,
    /// What a program printed.
    Output,
    /// A verify command, with its output.
    Check,
    /// A reviewer's verdict, with its findings.
    Review,
    /// A message from a person or a parent.
    Steer,
    /// What the child asked.
    Question,
    /// What it was answered.
    Answer,
    /// A pause before a failed request is sent again.
    Retry,
    /// A request that was held back, for the reason in `subject`.
    Wait,
    /// A failure of its model or its program.
    Error,
    /// The step goes on, after an end or a crash.
    Resumed,
    /// How the step ended.
    End,
    /// Anything else.
    #[serde(other)]
    Note,
}

/// How a call, a check or a step went.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    /// It is under way.
    Running,
    /// It went well.
    Ok,
    /// It went wrong.
    Failed,
    /// It was ended before it was done.
    Interrupted,
}

impl Mark {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Running => "●",
            Self::Ok => "✓",
            Self::Failed => "✗",
            Self::Interrupted => "■",
        }
    }

    pub(super) fn of_success(is_ok: bool) -> Self {
        if is_ok { Self::Ok } else { Self::Failed }
    }
}

impl TranscriptEntry {
    pub fn new(at: Timestamp, kind: EntryKind, label: &str) -> Self {
        let (label, none) = (excerpt(label, 60), String::new);
        Self {
            seq: None,
            at,
            kind,
            label,
            subject: none(),
            input: none(),
            text: none(),
            diff: none(),
            mark: None,
            duration_ms: None,
        }
    }

    pub fn about(self, subject: &str) -> Self {
        Self { subject: subject_line(subject, SUBJECT_CHARS), ..self }
    }

    pub fn saying(self, text: &str) -> Self {
        Self { text: fold(text, PROSE_BYTES).into_owned(), ..self }
    }

    pub fn marked(self, mark: Mark) -> Self {
        Self { mark: Some(mark), ..self }
    }

    /// The same entry, for a step that ended while it was under way.
    pub fn cut_off(self) -> Self {
        Self { mark: self.mark.map(|_| Mark::Interrupted), ..self }
    }

    fn ended(self, now: Timestamp) -> Self {
        Self { duration_ms: Some(now.since(self.at)), ..self }
    }

    fn of_end(at: Timestamp, status: Status, reason: Option<StopReason>, error: Option<&str>) -> Self {
        let mark = match status {
            Status::Complete => Mark::Ok,
            Status::Failed | Status::Lost => Mark::Failed,
            _ => Mark::Interrupted,
        };
        let reason = reason.map(|reason| reason.to_string()).unwrap_or_default();
        Self::new(at, EntryKind::End, &status.to_string()).about(&reason).saying(error.unwrap_or_default()).marked(mark)
    }

    /// The entry as `transcript.log` has it.
    pub fn log_text(&self) -> String {
        const RESULT_BYTES: usize = 2000;
        let Self { label, subject, text, .. } = self;
        let took = self.duration_ms.map(|ms| format!(" {}", duration(ms))).unwrap_or_default();
        match (self.kind, self.mark) {
            (EntryKind::Tool | EntryKind::Check, Some(mark)) => {
                format!("[{label} {}{took}] {subject}\n{}", mark.symbol(), fold(text, RESULT_BYTES))
            }
            _ if subject.is_empty() => format!("[{label}{took}] {text}"),
            _ => format!("[{label}{took}] {subject}\n{text}"),
        }
    }

    /// The same entries, with the pieces that a step's own program has printed joined to the entry of its command.
    pub fn with_whole_outputs(entries: Vec<Self>) -> Vec<Self> {
        let mut joined: Vec<Self> = Vec::new();
        for mut entry in entries {
            if entry.is_own_command() || entry.is_own_output() {
                let earlier = joined.pop_if(|last| last.is_own_output()).map(|last| last.text);
                entry.text = earlier.unwrap_or_default() + &entry.text;
            }
            match joined.last_mut() {
                Some(last) if last.is_own_command() && last.seq.is_none() && entry.is_own_output() => {
                    last.text += &entry.text
                }
                _ => joined.push(entry),
            }
        }
        joined
    }

    /// Whether it is a piece of what a step's own program has printed.
    pub fn is_own_output(&self) -> bool {
        self.kind == EntryKind::Output && self.label == "output"
    }

    fn is_own_command(&self) -> bool {
        self.kind == EntryKind::Tool && matches!(self.label.as_str(), "run" | "command")
    }

    /// Whether there is anything to draw. A reply without words counts only for its time.
    pub fn is_visible(&self) -> bool {
        self.kind != EntryKind::Reply || !self.text.trim().is_empty()
    }
}

impl StepRow {
    /// What its transcript cannot have yet: the steers that wait for it, and the task of a step that has not started.
    #[doc(hidden)]
    pub fn upcoming_entries(&self) -> Vec<TranscriptEntry> {
        let never = Timestamp::default();
        let task = self.task.iter().filter(|_| self.started_at.is_none());
        let task = task.map(|task| TranscriptEntry::new(never, EntryKind::Task, "task").saying(task));
        let queued = self.steers.iter().filter(|steer| steer.state == SteerState::Queued);
        let steers = queued
            .map(|steer| TranscriptEntry::new(never, EntryKind::Steer, "steer").about("queued").saying(&steer.text));
        let end = (self.started_at.is_none() && self.status.is_over())
            .then(|| TranscriptEntry::of_end(never, self.status, self.stop_reason, self.error.as_deref()));
        task.chain(steers).chain(end).collect()
    }
}

impl Document {
    /// The run as a whole, in the form of a transcript: its task, log and warnings, open questions, and how it ended.
    #[doc(hidden)]
    pub fn entries(&self) -> Vec<TranscriptEntry> {
        const LOG_LINES: usize = 100;
        let latest = self.ended_at.unwrap_or_default();
        let entry = |kind, label, text: &str| TranscriptEntry::new(latest, kind, label).saying(text);
        let task = |task: &String| TranscriptEntry { at: self.started_at, ..entry(EntryKind::Task, "task", task) };
        let log = self.log[self.log.len().saturating_sub(LOG_LINES)..].join("\n");
        let mut entries = Vec::from_iter(self.task.as_ref().map(task));
        entries.extend((!log.is_empty()).then(|| entry(EntryKind::Output, "script", &log)));
        entries.extend(self.warnings.iter().map(|warning| entry(EntryKind::Note, "warning", warning)));
        entries.extend(self.pick_reasons().map(|reason| entry(EntryKind::Note, "pick", &reason)));
        for row in self.all_steps() {
            entries
                .extend(row.question.iter().map(|it| entry(EntryKind::Question, "asks", &it.text).about(&row.label)));
        }
        if self.state.is_over() {
            entries.push(entry(EntryKind::Reply, "result", &self.output));
            entries.push(TranscriptEntry::of_end(latest, self.state, self.stop_reason, self.error.as_deref()));
        }
        entries
    }
}
