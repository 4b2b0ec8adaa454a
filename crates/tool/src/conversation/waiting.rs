//! The second half of a call: how long it waits, and what an abort does to it.

use std::sync::Arc;

use muster_core::control::Control;
use muster_runner::Error;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Conversation;
use super::delivery::Delivery;
use super::reading::Reading;
use super::runs::Run;
use crate::parent::Program;
use crate::report::{Heading, sent_to_background, still_under_way};

/// What is left of a call. It is plain data, so another process can finish a call that this one began.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Pending {
    /// The runs that the answer will be about.
    pub run_ids: Vec<String>,
    pub(super) wait: Wait,
    pub(super) heading: Heading,
}

/// What a call waits for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Wait {
    /// Nothing. It reports where the runs stand.
    None,
    /// The end of its own run, a question, or that the run is sent to the background. An abort stops the run, and the call still returns what was produced.
    Foreground,
    /// The end of all the runs, a question, an approval or a stuck child. An abort ends only the wait.
    Background,
}

/// Why a call waits no longer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interruption {
    /// The user has interrupted it, which stops a foreground run.
    Abort,
    /// It has to return, and its runs go on.
    Return,
}

/// Counts a call among its runs' waiters until it is dropped.
struct Waiter<'a> {
    conversation: &'a Conversation,
    ids: &'a [String],
}

impl Conversation {
    /// Waits as the call asked, and returns the model's answer. `abort` fires if the user interrupts the call.
    pub async fn finish(&self, pending: &Pending, abort: impl Future<Output = ()>) -> Delivery {
        self.finish_unless(pending, async {
            abort.await;
            Interruption::Abort
        })
        .await
    }

    /// As [`Self::finish`], for a call that may have to return before its runs end.
    pub async fn finish_unless(&self, pending: &Pending, interruption: impl Future<Output = Interruption>) -> Delivery {
        let waiter = Waiter::new(self, &pending.run_ids);
        let needs_parent: fn(&Run) -> bool = match (pending.wait, self.parent.program) {
            (Wait::Foreground, Program::Pi) => |run| run.asks() || run.is_in_background(),
            (Wait::Foreground, Program::Other) => |run| run.asks() || run.newly_needs_approval(),
            (Wait::Background | Wait::None, _) => |run| run.asks() || run.is_newly_held_up(),
        };
        if pending.wait != Wait::None {
            tokio::select! {
                biased;
                why = interruption => {
                    if (why, pending.wait) == (Interruption::Abort, Wait::Foreground) {
                        waiter.stop_runs().await;
                    }
                    // Only pi shows its model the answer to an aborted call, so for others nothing counts as told.
                    if (why, self.parent.program) == (Interruption::Abort, Program::Other) {
                        return Delivery::default();
                    }
                }
                () = waiter.until_over_or(needs_parent) => {}
            }
        }
        let mut readings = Vec::new();
        for id in &pending.run_ids {
            let followed = self.runs().get(id).and_then(Run::latest).filter(|_| pending.wait != Wait::None);
            readings.push(match followed {
                Some(reading) => reading,
                None => Arc::new(self.read(id).await),
            });
        }
        let turn = self.take_turn(&pending.run_ids).await;
        // Nothing is awaited from here on, so a call that is dropped has told nothing.
        let (mut delivery, parent) = (Delivery::default(), self.parent.sharing(readings.len()));
        for (id, reading) in pending.run_ids.iter().zip(&readings) {
            let mut report = reading.text(id, pending.heading, &parent);
            if reading.is_under_way() {
                report.extend(self.why_unfinished(id, pending.wait));
            }
            delivery.tell(&report, reading, self.runs().entry(id).account.as_mut());
        }
        delivery.is_error = pending.wait != Wait::None && readings.iter().any(|reading| reading.has_failed());
        self.parent.result_limit.inspect(|limit| limit.fit(&mut delivery.text));
        turn.end(&delivery);
        delivery
    }

    /// What follows the report of a run that is still under way. A question's report has the next call already.
    fn why_unfinished(&self, id: &str, wait: Wait) -> Option<String> {
        let runs = self.runs();
        let run = runs.get(id);
        match self.parent.program {
            Program::Pi if wait == Wait::Foreground && run.is_some_and(Run::is_in_background) => {
                Some(sent_to_background(id, &self.parent))
            }
            Program::Other if wait != Wait::None && !run.is_some_and(Run::asks) => {
                Some(still_under_way(id, &self.parent))
            }
            _ => None,
        }
    }

    pub(super) async fn read(&self, id: &str) -> Reading {
        Reading::of(async { self.engine.find(id).await?.document().await }.await)
    }

    pub(super) async fn stop(&self, id: &str) -> Result<(), Error> {
        self.engine.find(id).await?.control(Control::Stop { step: None }).await.map(drop)
    }
}

impl<'a> Waiter<'a> {
    fn new(conversation: &'a Conversation, ids: &'a [String]) -> Self {
        ids.iter().for_each(|id| conversation.runs().entry(id).waiters += 1);
        Self { conversation, ids }
    }

    /// Waits until all of the runs are over, or one of them needs the parent.
    async fn until_over_or(&self, needs_parent: fn(&Run) -> bool) {
        for id in self.ids {
            self.conversation.runs().follow(id);
        }
        let holds = self.conversation.until(|runs| {
            let mut about = self.ids.iter().filter_map(|id| runs.get(id));
            about.clone().all(Run::is_over) || about.any(needs_parent)
        });
        holds.await;
    }

    async fn stop_runs(&self) {
        let mut all_stopping = true;
        for id in self.ids {
            all_stopping &= self.conversation.stop(id).await.is_ok();
        }
        // A run that did not take the order might never end, and the user has asked not to wait.
        if all_stopping {
            self.until_over_or(|_| false).await;
        }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.ids.iter().for_each(|id| self.conversation.runs().entry(id).waiters -= 1);
        self.conversation.changes.send_replace(());
    }
}
