//! Steers on their way into a child's conversation. One counts as delivered only once it is there.

use std::sync::Arc;

use super::Child;
use crate::child::ChildCommand;
use crate::control::{Steer, SteerMode, SteerState};
use crate::journal::Fact;
use crate::run::context::Context;

/// A message of ours, and the IDs of the steers in it.
#[derive(Debug)]
pub(super) struct Sent {
    text: Arc<str>,
    steers: Vec<String>,
    is_overdue: bool,
}

impl Sent {
    fn of<'a>(text: &'a str, steers: impl Iterator<Item = &'a Steer>) -> Self {
        let (steers, texts): (Vec<_>, Vec<_>) = steers.map(|steer| (steer.id.clone(), &*steer.text)).unzip();
        let parts: Vec<&str> = [text].into_iter().filter(|text| !text.is_empty()).chain(texts).collect();
        Self { text: parts.join("\n\n").into(), steers, is_overdue: false }
    }

    pub fn carries_steers(&self) -> bool {
        !self.steers.is_empty()
    }
}

impl Child {
    fn unsent<'a>(&'a self, cx: &'a Context) -> impl Iterator<Item = &'a Steer> {
        let sent = |steer: &Steer| self.unheard.iter().any(|sent| sent.steers.contains(&steer.id));
        cx.ledger[self.step].inbox.steers.iter().filter(move |steer| steer.state == SteerState::Queued && !sent(steer))
    }

    pub(super) fn has_more_to_hear(&self, cx: &Context) -> bool {
        self.unsent(cx).next().is_some()
    }

    pub(super) fn has_steers_under_way(&self) -> bool {
        self.unheard.iter().any(|sent| sent.carries_steers() && !sent.is_overdue)
    }

    /// Passes on the steers that should not wait for the answer.
    pub(super) fn send_steers(&mut self, cx: &mut Context) {
        let sent = Sent::of("", self.unsent(cx).filter(|steer| steer.mode == SteerMode::Steer));
        if sent.carries_steers() && !self.watch.steers_held {
            self.send(cx, ChildCommand::Steer(sent.text.clone()));
            self.unheard.push(sent);
        }
    }

    /// A prompt with no text of its own is for the follow-ups too.
    pub(super) fn with_steers(&mut self, cx: &Context, text: &str) -> Arc<str> {
        let sent = Sent::of(text, self.unsent(cx).filter(|steer| steer.mode == SteerMode::Steer || text.is_empty()));
        let whole = sent.text.clone();
        self.unheard.push(sent);
        whole
    }

    /// Has a child that has answered go on, if a message waits for it and its budget allows.
    pub(super) fn follow_up(&mut self, cx: &mut Context) -> bool {
        let goes_on = self.has_more_to_hear(cx) && self.may_go_on(cx);
        if goes_on {
            self.prompt(cx, "".into());
        }
        goes_on
    }

    /// An extension may have added to a message. The oldest that fits is meant, so a steer whose
    /// words also occur in the task is not taken for heard.
    pub(super) fn heard(&mut self, cx: &mut Context, message: &str) {
        let Some(position) = self.unheard.iter().position(|sent| message.contains(sent.text.trim())) else { return };
        for id in self.unheard.remove(position).steers {
            cx.record(Fact::SteerDelivered { step: self.id.clone(), id });
        }
    }

    /// It is sent again at the child's next turn, or once the child has settled.
    pub(super) fn steer_refused(&mut self) {
        self.unheard.pop();
        self.watch.steers_held = true;
    }

    /// One of pi's extensions may have taken or rewritten them. Unless they are heard yet, they fail with the step's end.
    pub(super) fn give_up_on_unheard(&mut self) {
        self.unheard.iter_mut().for_each(|sent| sent.is_overdue = true);
    }
}
