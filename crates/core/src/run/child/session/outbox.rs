//! Prompts and steers on their way into a child's conversation. A steer counts as delivered only once it is there.

use std::sync::Arc;

use crate::child::ChildCommand;
use crate::control::{Steer, SteerMode, SteerState};
use crate::journal::Fact;
use crate::run::child::context::StepContext;
use crate::run::child::phase::Prompt;

#[derive(Debug, Default)]
pub(super) struct Outbox {
    /// Our messages, oldest first, until the child has heard them.
    unheard: Vec<Message>,
    /// Set once the child has refused a steer, as pi does while it compacts.
    is_held: bool,
}

#[derive(Debug)]
struct Message {
    text: Arc<str>,
    /// The IDs of the steers in it.
    steers: Vec<String>,
    is_overdue: bool,
}

impl Message {
    fn new<'a>(text: Option<&'a str>, steers: impl Iterator<Item = &'a Steer>) -> Self {
        let (steers, texts): (Vec<_>, Vec<_>) = steers.map(|steer| (steer.id.clone(), &*steer.text)).unzip();
        let parts: Vec<&str> = text.into_iter().chain(texts).collect();
        Self { text: parts.join("\n\n").into(), steers, is_overdue: false }
    }
}

impl Outbox {
    fn unsent<'a>(&'a self, cx: &'a StepContext) -> impl Iterator<Item = &'a Steer> {
        let is_sent = |steer: &Steer| self.unheard.iter().any(|message| message.steers.contains(&steer.id));
        cx.state().inbox.steers.iter().filter(move |steer| steer.state == SteerState::Queued && !is_sent(steer))
    }

    /// The steers that should not wait for the child's answer.
    fn urgent<'a>(&'a self, cx: &'a StepContext) -> impl Iterator<Item = &'a Steer> {
        self.unsent(cx).filter(|steer| steer.mode == SteerMode::Steer)
    }

    pub fn has_unsent(&self, cx: &StepContext) -> bool {
        self.unsent(cx).next().is_some()
    }

    pub fn has_steers_under_way(&self) -> bool {
        self.unheard.iter().any(|message| !message.steers.is_empty() && !message.is_overdue)
    }

    pub fn send_steers(&mut self, cx: &mut StepContext) {
        let message = Message::new(None, self.urgent(cx));
        if !message.steers.is_empty() && !self.is_held {
            cx.send(ChildCommand::Steer(message.text.clone()));
            self.unheard.push(message);
        }
    }

    /// The whole text of a prompt that is about to be sent.
    pub fn compose(&mut self, cx: &StepContext, prompt: &Prompt) -> Arc<str> {
        let message = match prompt {
            Prompt::Text(text) => Message::new(Some(text), self.urgent(cx)),
            Prompt::Steers => Message::new(None, self.unsent(cx)),
        };
        let text = message.text.clone();
        self.unheard.push(message);
        text
    }

    /// An extension may have added to a message. The oldest that fits is meant, so a steer whose
    /// words also occur in the task is not taken for heard.
    pub fn heard(&mut self, cx: &mut StepContext, text: &str) {
        let Some(position) = self.unheard.iter().position(|message| text.contains(message.text.trim())) else { return };
        for id in self.unheard.remove(position).steers {
            cx.record(Fact::SteerDelivered { step: cx.id(), id });
        }
    }

    /// A reply shows that the prompt has arrived. Only steers still need a receipt.
    pub fn replied(&mut self) {
        self.unheard.retain(|message| !message.steers.is_empty());
    }

    /// The last steer is sent again after [`Outbox::release`], or once the child has settled.
    pub fn refused(&mut self) {
        self.unheard.pop();
        self.is_held = true;
    }

    pub fn release(&mut self) {
        self.is_held = false;
    }

    /// An extension of pi's may have swallowed or rewritten a steer. One that is never heard fails when the step ends.
    pub fn stop_waiting(&mut self) {
        for message in &mut self.unheard {
            message.is_overdue = true;
        }
    }

    /// Nothing that was sent will be heard, so its steers count as unsent again.
    pub fn clear(&mut self) {
        self.unheard.clear();
    }
}
