//! Steers on their way into a child's conversation. One counts as delivered only once it is there.

use std::sync::Arc;

use super::Child;
use crate::child::ChildCommand;
use crate::control::{Steer, SteerMode, SteerState};
use crate::journal::Fact;
use crate::run::context::Context;
use crate::run::timers::ChildTimer;

impl Child {
    fn unsent<'a>(&'a self, cx: &'a Context) -> impl Iterator<Item = &'a Steer> {
        let sent = |steer: &Steer| self.unheard.iter().any(|(_, ids)| ids.contains(&steer.id));
        cx.ledger[self.step].inbox.steers.iter().filter(move |steer| steer.state == SteerState::Queued && !sent(steer))
    }

    pub(super) fn has_more_to_hear(&self, cx: &Context) -> bool {
        self.unsent(cx).next().is_some()
    }

    /// Passes on the steers that should not wait for the answer.
    pub(super) fn send_steers(&mut self, cx: &mut Context) {
        let due = self.unsent(cx).filter(|steer| steer.mode == SteerMode::Steer && !self.watch.steers_held);
        let (ids, texts): (Vec<_>, Vec<_>) = due.map(|steer| (steer.id.clone(), steer.text.to_string())).unzip();
        if !ids.is_empty() {
            let text = Arc::<str>::from(texts.join("\n\n"));
            self.unheard.push((text.clone(), ids));
            self.send(cx, ChildCommand::Steer(text));
        }
    }

    /// A prompt with no text of its own is for the follow-ups too.
    pub(super) fn with_steers(&mut self, cx: &Context, text: Arc<str>) -> Arc<str> {
        let due = self.unsent(cx).filter(|steer| steer.mode == SteerMode::Steer || text.is_empty());
        let (ids, texts): (Vec<_>, Vec<_>) = due.map(|steer| (steer.id.clone(), steer.text.to_string())).unzip();
        if ids.is_empty() {
            return text;
        }
        let steers = texts.join("\n\n");
        let whole = if text.is_empty() { steers.clone() } else { format!("{text}\n\n{steers}") };
        self.unheard.push((steers.into(), ids));
        whole.into()
    }

    /// Has a child that has answered go on, if a message waits for it and its budget allows.
    pub(super) fn follow_up(&mut self, cx: &mut Context) -> bool {
        let goes_on = self.has_more_to_hear(cx) && self.out_of_budget(cx).is_none();
        if goes_on {
            self.prompt(cx, "".into());
        }
        goes_on
    }

    pub(super) fn heard(&mut self, cx: &mut Context, message: &str) {
        let Some(position) = self.unheard.iter().position(|(text, _)| message.contains(text.trim())) else { return };
        for id in self.unheard.remove(position).1 {
            cx.record(Fact::SteerDelivered { step: self.id.clone(), id });
        }
    }

    /// It is sent again at the child's next turn, or once the child has settled.
    pub(super) fn steer_refused(&mut self, cx: &mut Context) {
        self.unheard.pop();
        self.watch.steers_held = true;
        if self.talk.ends_in_answer() {
            self.set_timer(cx, ChildTimer::Settle, 60_000);
        }
    }

    /// One of pi's extensions has taken or rewritten them.
    pub(super) fn give_up_on_unheard(&mut self, cx: &mut Context) {
        for id in std::mem::take(&mut self.unheard).into_iter().flat_map(|(_, ids)| ids) {
            cx.record(Fact::SteerFailed { step: self.id.clone(), id });
        }
    }
}
