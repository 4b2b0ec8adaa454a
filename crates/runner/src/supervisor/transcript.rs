//! What a step's `transcript.log` says of its events and effects. The store writes the file.

use std::collections::HashSet;

use muster_core::StepId;
use muster_core::child::{ChildCommand, ChildEvent, Exit, ReplyEnd};
use muster_core::run::{Effect, Event};

#[derive(Default)]
pub(super) struct Transcripts {
    /// The steps whose reply is arriving piece by piece, so that their last line is still open.
    streaming: HashSet<StepId>,
}

impl Transcripts {
    /// The text to add for an event, if any, and whose transcript that is.
    pub fn text_of_event(&mut self, event: &Event) -> Option<(StepId, String)> {
        let Event::Child(step, event) = event else { return None };
        let text = match event {
            ChildEvent::Text(text) => {
                self.streaming.insert(step.clone());
                text.clone()
            }
            ChildEvent::Reply(reply) => {
                let mut text = match self.end_line(step) {
                    "" if !reply.text.is_empty() => format!("{}\n", reply.text),
                    line_end => line_end.to_owned(),
                };
                if let ReplyEnd::Error(error) = &reply.end {
                    text += &self.note(step, "error", error);
                }
                text
            }
            ChildEvent::ToolStarted { tool, summary, .. } => self.note(step, tool, summary),
            ChildEvent::ToolEnded { failed: true, .. } => self.note(step, "error", "a tool call failed"),
            ChildEvent::Compacting => self.note(step, "agent", "compacting the conversation"),
            ChildEvent::Retrying { delay_ms } => self.note(step, "agent", &format!("trying again in {delay_ms} ms")),
            ChildEvent::Diagnostic(line) => self.note(step, "stderr", line),
            ChildEvent::Refused(why)
            | ChildEvent::Gone(Exit::Unstartable(why) | Exit::Died(why) | Exit::Declined(why) | Exit::HostLost(why)) => {
                self.note(step, "error", why)
            }
            _ => return None,
        };
        (!text.is_empty()).then(|| (step.clone(), text))
    }

    /// As [`Self::text_of_event`], for an effect.
    pub fn text_of_effect(&mut self, effect: &Effect) -> Option<(StepId, String)> {
        let (step, source, text): (_, _, &str) = match effect {
            Effect::Verify(step, shell) => (step, "verify", &shell.script),
            Effect::Send(step, ChildCommand::SwitchModel { id, .. }) => (step, "model", id),
            Effect::Send(step, ChildCommand::Steer(text)) => (step, "steer", text),
            _ => return None,
        };
        Some((step.clone(), self.note(step, source, text)))
    }

    pub fn forget(&mut self, step: &StepId) {
        self.streaming.remove(step);
    }

    fn note(&mut self, step: &StepId, source: &str, text: &str) -> String {
        format!("{}[{source}] {}\n", self.end_line(step), text.trim_end())
    }

    fn end_line(&mut self, step: &StepId) -> &'static str {
        if self.streaming.remove(step) { "\n" } else { "" }
    }
}
