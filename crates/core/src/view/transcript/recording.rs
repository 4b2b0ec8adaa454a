//! One running step's transcript: which entries its child's doings make, and which are still under way.

use std::sync::Arc;

use super::{EntryKind, Mark, PROSE_BYTES, TranscriptEntry};
use crate::acceptance::{CommandOutcome, ReviewVerdict, Round};
use crate::backend::Recipe;
use crate::child::{Answer, ChildCommand, ChildEvent, Exit, Reply, ReplyEnd, Request, ToolDetail, holds_tasks};
use crate::control::{Steer, SteerState};
use crate::text::{fold, tail};
use crate::{Ledger, StepId, Timestamp};

/// What a program prints becomes an entry each time that this much has come.
const OUTPUT_CHUNK_BYTES: usize = 16 << 10;
const MAX_RUNNING: usize = 256;
/// Every request stops at the gate. A shorter stop is no wait to a person.
const SHORTEST_WAIT_MS: u64 = 100;
/// Its questions and news are entries of their own.
const CONTACT_TOOL: &str = "contact_supervisor";

/// What to store for a step.
#[derive(Debug, PartialEq)]
pub enum Change {
    /// Add this to its plain-text log.
    Log(String),
    /// Add this entry.
    Finished(Box<TranscriptEntry>),
    /// These are under way now.
    Current(Vec<TranscriptEntry>),
    /// The text of the last of those goes on with this.
    More(String),
}

impl Change {
    /// About how much it holds.
    pub fn bytes(&self) -> usize {
        let of_entry = |entry: &TranscriptEntry| entry.input.len() + entry.text.len() + entry.diff.len();
        match self {
            Self::Log(text) | Self::More(text) => text.len(),
            Self::Finished(entry) => of_entry(entry),
            Self::Current(entries) => entries.iter().map(of_entry).sum(),
        }
    }
}

/// Tells apart the entries that are under way.
#[derive(Debug, PartialEq)]
pub(super) enum Key {
    Call(String),
    /// A verify command, or the step's own.
    Command,
    Wait,
}

/// What does a step. Only an agent's text is a model's words; that of the others is output.
#[derive(Debug, PartialEq)]
enum Program {
    Agent,
    /// With its command.
    Shell(String),
    Command,
    Job,
}

/// One step, from its start to its end.
#[derive(Debug)]
pub(super) struct Recording {
    /// The prompt that is no news, since it is the first entry. `None` if tasks are secret, and so all prompts.
    task: Option<Arc<str>>,
    program: Program,
    model: Option<String>,
    /// When the request that has had no reply yet was sent.
    asked_at: Option<Timestamp>,
    /// The child's request for leave to send it.
    gate_request: Option<String>,
    running: Vec<(Key, TranscriptEntry)>,
    /// The text that is arriving piece by piece.
    draft: Option<TranscriptEntry>,
    is_log_mid_line: bool,
    changes: Vec<Change>,
}

// What the child does, and what it is told.
impl Recording {
    pub fn new(ledger: &Ledger, step: &StepId, task: &Arc<str>) -> Option<Self> {
        let spec = &ledger[ledger.step_named(step)?].spec;
        Some(Self {
            task: (!ledger.workflow.redact_tasks).then(|| Arc::clone(task)),
            program: match &spec.recipe {
                Recipe::Shell(script) => Program::Shell(script.command.clone()),
                Recipe::Command(_) => Program::Command,
                Recipe::Job(_) => Program::Job,
                _ => Program::Agent,
            },
            model: None,
            asked_at: None,
            gate_request: None,
            running: Vec::new(),
            draft: None,
            is_log_mid_line: false,
            changes: Vec::new(),
        })
    }

    pub fn child_event(&mut self, now: Timestamp, event: &ChildEvent) {
        let entry = |kind, label| TranscriptEntry::new(now, kind, label);
        match event {
            ChildEvent::TurnStarted => self.asked_at = Some(now),
            ChildEvent::Asked { id, request: Request::ModelCall | Request::ModelRequest(_) } => {
                self.gate_request = Some(id.clone());
            }
            ChildEvent::Text(text) => self.stream(now, text),
            ChildEvent::Diagnostic(text) if matches!(self.program, Program::Shell(_)) => self.stream(now, text),
            ChildEvent::Diagnostic(text) => self.add(entry(EntryKind::Output, "stderr").saying(text)),
            ChildEvent::Reply(reply) => self.replied(now, reply),
            ChildEvent::ToolStarted { call, tool, summary } => {
                let summary = if self.task.is_none() && holds_tasks(tool) { "" } else { summary };
                self.begin(Key::Call(call.clone()), entry(EntryKind::Tool, tool).about(summary));
            }
            ChildEvent::ToolDetail(detail) => self.describe(detail),
            ChildEvent::ToolEnded { call, failed } => self.tool_ended(now, call, Mark::of_success(!failed)),
            ChildEvent::Compacting => self.add(entry(EntryKind::Note, "compacting").about("the conversation")),
            ChildEvent::Retrying { delay_ms } => {
                self.add(TranscriptEntry { duration_ms: Some(*delay_ms), ..entry(EntryKind::Retry, "retry after") });
            }
            ChildEvent::Exited(exited) => {
                self.finish_draft();
                // Only the start of a long output is streamed.
                let end = [&exited.stdout, &exited.stderr].map(|text| tail(text, OUTPUT_CHUNK_BYTES / 2)).concat();
                let end = format!("… the middle is left out …\n{end}");
                if let Some(run) = self.take(&Key::Command) {
                    let run = run.saying(if exited.is_cut { &end } else { "" }).ended(now);
                    self.add(with_exit(run, exited.code));
                }
            }
            ChildEvent::Refused(why) => self.add(entry(EntryKind::Error, "error").saying(why)),
            ChildEvent::Gone(exit) => {
                self.interrupt(now);
                if let Exit::Unstartable(why) | Exit::Died(why) | Exit::Declined(why) | Exit::HostLost(why) = exit {
                    self.add(entry(EntryKind::Error, "error").saying(why));
                }
            }
            _ => {}
        }
    }

    /// `steers` are those that the command may carry. Each becomes an entry when it arrives.
    pub fn command(&mut self, now: Timestamp, command: &ChildCommand, steers: &[Steer]) {
        let told = |text: &str| TranscriptEntry::new(now, EntryKind::Prompt, "muster").saying(text);
        match command {
            ChildCommand::Prompt(_) if let Program::Shell(command) = &self.program => {
                self.begin(Key::Command, of_command(TranscriptEntry::new(now, EntryKind::Tool, "run"), command));
            }
            ChildCommand::Prompt(_) if self.program == Program::Command => {
                self.begin(Key::Command, TranscriptEntry::new(now, EntryKind::Tool, "command"));
            }
            ChildCommand::Prompt(text) => {
                let queued = steers.iter().rev().filter(|steer| steer.state == SteerState::Queued);
                let own = queued.fold(text.trim_end(), |text, steer| {
                    text.strip_suffix(steer.text.trim_end()).unwrap_or(text).trim_end()
                });
                if self.task.as_ref().is_some_and(|task| task.trim_end() != own) && !own.is_empty() {
                    self.add(told(own));
                }
            }
            ChildCommand::Answer { id, answer } if self.gate_request.as_ref() == Some(id) => {
                self.gate_request = None;
                self.asked_at = Some(now);
                if let Answer::Granted { note: Some(note) } = answer {
                    self.add(told(note));
                }
            }
            _ => {}
        }
    }

    pub fn uses_model(&mut self, now: Timestamp, model: &str) {
        if self.model.replace(model.to_owned()).is_some_and(|earlier| earlier != model) {
            self.add(TranscriptEntry::new(now, EntryKind::Note, "goes on with").about(model));
        }
    }

    fn replied(&mut self, now: Timestamp, reply: &Reply) {
        let began = self.asked_at.take().unwrap_or(now);
        let was_streamed = self.draft.is_some();
        if self.program != Program::Agent && was_streamed {
            self.finish_draft();
        } else {
            let draft = self.draft.take().map(|draft| draft.text).unwrap_or_default();
            let text = if reply.text.is_empty() { &draft } else { &reply.text };
            let entry = TranscriptEntry::new(began, self.text_kind().0, self.text_kind().1).saying(text).ended(now);
            if !was_streamed && !text.is_empty() {
                self.log_line(text);
            }
            self.changes.push(Change::Finished(Box::new(entry)));
            self.show_current();
        }
        if self.program == Program::Command
            && let Some(command) = self.take(&Key::Command)
        {
            self.add(command.marked(Mark::of_success(reply.end == ReplyEnd::Done)).ended(now));
        }
        if let ReplyEnd::Error(error) = &reply.end {
            self.add(TranscriptEntry::new(now, EntryKind::Error, "error").saying(error));
        }
    }

    fn describe(&mut self, detail: &ToolDetail) {
        let key = Key::Call(detail.call.clone());
        let Some((_, entry)) = self.running.iter_mut().find(|(other, _)| *other == key) else { return };
        let input = if self.task.is_none() && holds_tasks(&entry.label) { &String::new() } else { &detail.input };
        let parts = [(&mut entry.input, input), (&mut entry.text, &detail.output), (&mut entry.diff, &detail.diff)];
        parts.into_iter().filter(|(_, given)| !given.is_empty()).for_each(|(part, given)| part.clone_from(given));
        if detail.is_partial {
            self.show_current();
        }
    }

    fn tool_ended(&mut self, now: Timestamp, call: &str, mark: Mark) {
        let Some(mut entry) = self.take(&Key::Call(call.to_owned())) else { return };
        if mark == Mark::Failed {
            // The edit was only attempted.
            entry.diff.clear();
        }
        if entry.label != CONTACT_TOOL {
            self.add(entry.marked(mark).ended(now));
        }
    }

    pub fn verifying(&mut self, now: Timestamp, command: &str) {
        self.begin(Key::Command, of_command(TranscriptEntry::new(now, EntryKind::Check, "verify"), command));
    }

    pub fn verified(&mut self, now: Timestamp, outcome: &CommandOutcome) {
        let Some(check) = self.take(&Key::Command) else { return };
        let streams = [outcome.stdout.trim_end(), outcome.stderr.trim_end()];
        let check = check.saying(streams.join("\n").trim_matches('\n')).ended(now);
        self.add(match outcome {
            CommandOutcome { timed_out: true, .. } => with_last_line(check, "It reached its time limit."),
            CommandOutcome { start_error: Some(_), .. } => check.marked(Mark::Failed),
            _ => with_exit(check, outcome.exit_code),
        });
    }

    pub fn reviewed(&mut self, now: Timestamp, round: &Round) {
        for review in &round.reviews {
            let findings: Vec<_> = review.findings.iter().map(|finding| format!("- {finding}")).collect();
            let entry = TranscriptEntry::new(now, EntryKind::Review, "review").about(&review.agent);
            let mark = Mark::of_success(review.verdict == ReviewVerdict::NoBlockers);
            self.add(entry.saying(&findings.join("\n")).marked(mark));
        }
    }

    pub fn stop_waiting(&mut self, now: Timestamp) {
        if let Some(wait) = self.take(&Key::Wait).filter(|wait| now.since(wait.at) >= SHORTEST_WAIT_MS) {
            self.add(TranscriptEntry { mark: None, ..wait.ended(now) });
        }
    }
}

// Keeping the entries, the ones under way and the log in step.
impl Recording {
    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    fn text_kind(&self) -> (EntryKind, &'static str) {
        if self.program != Program::Agent { (EntryKind::Output, "output") } else { (EntryKind::Reply, "reply") }
    }

    fn stream(&mut self, now: Timestamp, piece: &str) {
        let Some(last) = piece.chars().next_back() else { return };
        self.changes.push(Change::Log(piece.to_owned()));
        self.is_log_mid_line = last != '\n';
        let mut piece = piece;
        if self.program != Program::Agent
            && let Some(draft) = self.draft.as_mut().filter(|it| it.text.len() + piece.len() > OUTPUT_CHUNK_BYTES)
        {
            let (rest_of_line, next_lines) = piece.split_at(piece.find('\n').map_or(0, |end| end + 1));
            draft.text += rest_of_line;
            piece = next_lines;
            self.finish_draft();
        }
        let (kind, label) = self.text_kind();
        match &mut self.draft {
            Some(draft) if draft.text.len() + piece.len() <= PROSE_BYTES => {
                draft.text.push_str(piece);
                return self.changes.push(Change::More(piece.to_owned()));
            }
            Some(draft) => draft.text = tail(&(draft.text.clone() + piece), PROSE_BYTES / 2).to_owned(),
            None => self.draft = Some(TranscriptEntry::new(self.asked_at.unwrap_or(now), kind, label).saying(piece)),
        }
        self.show_current();
    }

    fn finish_draft(&mut self) {
        if let Some(draft) = self.draft.take() {
            self.changes.push(Change::Finished(Box::new(draft)));
            self.show_current();
        }
    }

    pub fn begin(&mut self, key: Key, entry: TranscriptEntry) {
        if self.running.len() >= MAX_RUNNING {
            return;
        }
        if key != Key::Wait {
            self.log_line(&format!("[{}] {}", entry.label, entry.subject));
        }
        self.running.push((key, entry.marked(Mark::Running)));
        self.show_current();
    }

    fn take(&mut self, key: &Key) -> Option<TranscriptEntry> {
        let (_, entry) = self.running.extract_if(.., |(other, _)| other == key).next()?;
        self.show_current();
        Some(entry)
    }

    /// Whatever was under way has ended with the child's program.
    pub fn interrupt(&mut self, now: Timestamp) {
        self.finish_draft();
        self.stop_waiting(now);
        while let Some((_, entry)) = self.running.pop() {
            self.show_current();
            self.add(entry.cut_off().ended(now));
        }
    }

    pub fn add(&mut self, entry: TranscriptEntry) {
        self.log_line(&entry.log_text());
        self.changes.push(Change::Finished(Box::new(entry)));
    }

    fn show_current(&mut self) {
        let running = self.running.iter().map(|(_, entry)| entry).filter(|entry| entry.label != CONTACT_TOOL);
        let current = running.chain(&self.draft).cloned().collect();
        self.changes.retain(|change| !matches!(change, Change::Current(_) | Change::More(_)));
        self.changes.push(Change::Current(current));
    }

    fn log_line(&mut self, text: &str) {
        let start = if std::mem::take(&mut self.is_log_mid_line) { "\n" } else { "" };
        self.changes.push(Change::Log(format!("{start}{}\n", text.trim_end())));
    }
}

fn of_command(entry: TranscriptEntry, command: &str) -> TranscriptEntry {
    let entry = entry.about(command);
    let input = if entry.subject == command.trim() { "" } else { command };
    TranscriptEntry { input: fold(input, ToolDetail::PART_BYTES).into_owned(), ..entry }
}

fn with_exit(entry: TranscriptEntry, code: Option<i32>) -> TranscriptEntry {
    match code {
        Some(0) => entry.marked(Mark::Ok),
        Some(code) => with_last_line(entry, &format!("It exited with status {code}.")),
        None => entry.marked(Mark::Interrupted),
    }
}

fn with_last_line(entry: TranscriptEntry, why: &str) -> TranscriptEntry {
    let text = format!("{}\n{why}", entry.text.trim_end());
    entry.saying(text.trim_start_matches('\n')).marked(Mark::Failed)
}
