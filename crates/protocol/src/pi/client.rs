//! muster's side of the conversation with one pi child.

use std::sync::Arc;

use muster_core::child::{Answer, ChildCommand, ChildEvent};
use muster_core::plan::Thinking;
use schemars::JsonSchema;
use serde::Serialize;

use super::Message;

/// Marks the prompt that is not a task, so that its response is not taken for a refusal.
pub(super) const HALT_ID: &str = "halt";
/// Marks a steer, whose refusal does not end the work.
pub(super) const STEER_ID: &str = "steer";
/// A command of muster's extension: from then on, it lets no request to a model out.
pub(super) const HALT_COMMAND: &str = "/muster-halt";
/// Marks the prompt that is [`IDLE_COMMAND`].
pub(super) const IDLE_ID: &str = "idle";
/// A command of muster's extension, which is answered once nothing is under way in the child.
pub(super) const IDLE_COMMAND: &str = "/muster-idle";

/// A line for pi's stdin.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "these are pi's RPC commands, under pi's names")]
pub enum Command {
    GetState,
    GetAvailableModels,
    Prompt {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'static str>,
        message: Arc<str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(extend("const" = "steer"))]
        streaming_behavior: Option<&'static str>,
    },
    Abort,
    SetModel {
        provider: String,
        model_id: String,
    },
    SetThinkingLevel {
        level: Thinking,
    },
    #[serde(rename = "extension_ui_response")]
    AnswerDialog {
        id: String,
        value: String,
    },
    #[serde(rename = "extension_ui_response")]
    CancelDialog {
        id: String,
        cancelled: bool,
    },
}

impl Command {
    /// The command as JSON, with its LF.
    pub fn line(&self) -> String {
        serde_json::to_string(self).unwrap_or_default() + "\n"
    }
}

/// What to do about a [`Message`]: first the reply, then the event.
#[derive(Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Reaction {
    /// For pi.
    pub reply: Option<Command>,
    /// For the run.
    pub event: Option<ChildEvent>,
    /// For the run, after that.
    #[doc(hidden)]
    pub next_event: Option<ChildEvent>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Activity {
    #[default]
    Idle,
    Working,
    Halting,
}

/// What is put off while the child does work that an extension has started, such as a compaction.
#[derive(Debug)]
enum Deferred {
    /// Telling the run that the child has settled.
    Settling,
    /// The prompt that the child refused.
    Prompt(Arc<str>),
}

/// Turns a run's commands into pi's, and answers what the run need not see.
#[derive(Debug, Default)]
pub struct Client {
    activity: Activity,
    /// The thinking level to set once a switch of model is done. The switch resets it, and pi runs commands concurrently.
    next_thinking: Option<Thinking>,
    /// The run's last prompt, until it is refused.
    last_prompt: Option<Arc<str>>,
    deferred: Option<Deferred>,
    /// Whether the run denied the last request, so that an abort is the run's own doing.
    was_denied: bool,
}

impl Client {
    /// pi's form of a command.
    pub fn command(&mut self, command: ChildCommand) -> Option<Command> {
        Some(match command {
            ChildCommand::Prompt(text) => {
                self.deferred = None;
                self.prompt(None, text)
            }
            // pi's own `steer` command would wait for the next prompt if it came a moment too late.
            ChildCommand::Steer(text) => self.prompt(Some(STEER_ID), text),
            ChildCommand::SwitchModel { id, thinking } => {
                self.deferred = None;
                self.next_thinking = thinking;
                let (provider, model) = id.split_once('/').unwrap_or(("", &id));
                Command::SetModel { provider: provider.into(), model_id: model.into() }
            }
            ChildCommand::Answer { id, answer } => {
                self.was_denied = matches!(answer, Answer::Denied { .. });
                Command::AnswerDialog { id, value: serde_json::to_string(&answer).ok()? }
            }
            _ => return None,
        })
    }

    fn prompt(&mut self, id: Option<&'static str>, text: Arc<str>) -> Command {
        self.activity = Activity::Working;
        if id.is_none() {
            self.last_prompt = Some(Arc::clone(&text));
        }
        // A leading space keeps pi from taking a text that starts with `/` for a command or a template.
        let message = if text.starts_with('/') { format!(" {text}").into() } else { text };
        Command::Prompt { id, message, streaming_behavior: id.map(|_| "steer") }
    }

    /// The commands that stop a working child for good. An idle child needs none.
    pub fn halt(&mut self) -> Vec<Command> {
        if self.is_idle() {
            return Vec::new();
        }
        self.activity = Activity::Halting;
        self.deferred = None;
        // An abort alone misses a prompt that pi is still preparing.
        vec![
            Command::Prompt { id: Some(HALT_ID), message: HALT_COMMAND.into(), streaming_behavior: None },
            Command::Abort,
        ]
    }

    /// Whether the child has no work in hand.
    pub fn is_idle(&self) -> bool {
        self.activity == Activity::Idle
    }

    /// Takes the child's next message.
    pub fn receive(&mut self, message: Message) -> Reaction {
        let cancel =
            |id| Reaction { reply: Some(Command::CancelDialog { id, cancelled: true }), ..Reaction::default() };
        match message {
            Message::Dialog(id) => cancel(id),
            Message::Event(ChildEvent::Asked { id, .. }) if self.activity == Activity::Halting => cancel(id),
            Message::Event(ChildEvent::Settled) if self.deferred.is_some() => Reaction::default(),
            Message::Event(event) => self.pass_on(event),
            Message::Tool(events) => {
                let [first, second] = *events;
                Reaction { next_event: Some(second), ..self.pass_on(first) }
            }
            // An extension that starts turn after turn would otherwise keep a child that may do no more from settling.
            Message::Interrupted if self.was_denied && !matches!(self.deferred, Some(Deferred::Prompt(_))) => {
                self.deferred = None;
                self.pass_on(ChildEvent::Settled)
            }
            Message::Interrupted if self.deferred.is_some() => Reaction::default(),
            Message::Interrupted if self.activity == Activity::Working => self.defer(Deferred::Settling),
            Message::Interrupted => self.pass_on(ChildEvent::Settled),
            Message::Busy(error) => match self.last_prompt.take().filter(|_| self.activity != Activity::Halting) {
                Some(text) => self.defer(Deferred::Prompt(text)),
                None => self.pass_on(ChildEvent::Refused(error)),
            },
            Message::Idle => match self.deferred.take() {
                Some(Deferred::Settling) => self.pass_on(ChildEvent::Settled),
                Some(Deferred::Prompt(text)) => {
                    Reaction { reply: Some(self.prompt(None, text)), ..Reaction::default() }
                }
                None => Reaction::default(),
            },
            Message::Aborted => {
                self.activity = Activity::Idle;
                Reaction::default()
            }
            Message::Models(_) | Message::Ended(_) => Reaction::default(),
        }
    }

    fn pass_on(&mut self, event: ChildEvent) -> Reaction {
        Reaction { reply: self.observe(&event), event: Some(event), next_event: None }
    }

    fn defer(&mut self, deferred: Deferred) -> Reaction {
        self.activity = Activity::Working;
        self.deferred = Some(deferred);
        let wait = Command::Prompt { id: Some(IDLE_ID), message: IDLE_COMMAND.into(), streaming_behavior: None };
        Reaction { reply: Some(wait), ..Reaction::default() }
    }

    fn observe(&mut self, event: &ChildEvent) -> Option<Command> {
        match event {
            ChildEvent::Ready { .. } => {
                return self.next_thinking.take().map(|level| Command::SetThinkingLevel { level });
            }
            ChildEvent::Settled | ChildEvent::Refused(_) => self.activity = Activity::Idle,
            ChildEvent::TurnStarted if self.is_idle() => self.activity = Activity::Working,
            _ => {}
        }
        None
    }
}
