//! Holds every action back until the writes before it are done, so that a fact is on record before what it announces.
//!
//! One batch of writes is with the writer at a time, and the next gathers meanwhile. If the disk stalls, whatever only
//! ends work or answers a caller goes ahead, so that deadlines and `stop` still act.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use muster_core::run::Effect;
use muster_core::view::Change;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::control::{Answer, Notice};
use super::store::writer::{Batch, Receipt, Write};

/// A batch that takes this long has stalled.
const STALL_LIMIT: Duration = Duration::from_secs(2);
const MAX_QUEUED: usize = 1024;
const MAX_QUEUED_TEXT_BYTES: usize = 1 << 20;

/// Something that the supervisor does once the writes before it are done.
pub(super) enum Action {
    Perform(Box<Effect>),
    Notify(Notice),
    Reply(oneshot::Sender<Answer>, Box<Answer>),
}

/// What has become of the batch that was sent. Either may have made actions ready.
pub(super) enum Progress {
    Written(Receipt),
    Stalled,
}

pub(super) struct WriteAhead {
    writer: mpsc::Sender<Batch>,
    /// Actions that wait for nothing, oldest first.
    ready: VecDeque<Action>,
    sent: Option<Sent>,
    gathering: Gathering,
}

/// The batch that the writer has.
struct Sent {
    receipt: oneshot::Receiver<Receipt>,
    waiting: Vec<Action>,
    /// `None` once it has stalled.
    stalls_at: Option<Instant>,
}

/// The next batch.
#[derive(Default)]
struct Gathering {
    writes: Vec<Write>,
    text_bytes: usize,
    waiting: Vec<Action>,
}

impl WriteAhead {
    pub fn new(writer: mpsc::Sender<Batch>) -> Self {
        Self { writer, ready: VecDeque::new(), sent: None, gathering: Gathering::default() }
    }

    pub fn write(&mut self, write: Write) {
        match &write {
            Write::Transcript(_, changes) => {
                self.gathering.text_bytes += changes.iter().map(Change::bytes).sum::<usize>()
            }
            // Only the newest status is worth writing.
            Write::Status(_) => self.gathering.writes.retain(|older| !matches!(older, Write::Status(_))),
            _ => {}
        }
        self.gathering.writes.push(write);
    }

    /// Queues an action behind every write so far.
    pub fn then(&mut self, action: Action) {
        match &mut self.sent {
            _ if !self.gathering.writes.is_empty() => self.gathering.waiting.push(action),
            Some(sent) => sent.waiting.push(action),
            None => self.ready.push_back(action),
        }
    }

    /// Whether so much is waiting that no more events should be taken in.
    pub fn is_full(&self) -> bool {
        let waiting = self.gathering.waiting.len() + self.sent.as_ref().map_or(0, |sent| sent.waiting.len());
        waiting + self.gathering.writes.len() >= MAX_QUEUED || self.gathering.text_bytes >= MAX_QUEUED_TEXT_BYTES
    }

    pub fn is_stalled(&self) -> bool {
        self.sent.as_ref().is_some_and(|sent| sent.stalls_at.is_none())
    }

    /// Gives the writer the next batch, if it is free. Returns whether a receipt is to come.
    pub fn send_batch(&mut self) -> bool {
        if self.sent.is_none() && !self.gathering.writes.is_empty() {
            let Gathering { writes, waiting, .. } = std::mem::take(&mut self.gathering);
            let (done, receipt) = oneshot::channel();
            // A writer that is gone drops `done`, which `progress` reports.
            let _ = self.writer.try_send(Batch { writes, done });
            self.sent = Some(Sent { receipt, waiting, stalls_at: Some(Instant::now() + STALL_LIMIT) });
        }
        self.sent.is_some()
    }

    /// Waits for ever if no batch has been sent. Safe to cancel.
    pub async fn progress(&mut self) -> Progress {
        let Some(sent) = &mut self.sent else { return std::future::pending().await };
        tokio::select! {
            biased;
            receipt = &mut sent.receipt => {
                self.ready.extend(self.sent.take().into_iter().flat_map(|sent| sent.waiting));
                Progress::Written(receipt.unwrap_or_else(|_| Receipt::of_lost_writer()))
            }
            () = super::clock::sleep_until(sent.stalls_at) => {
                sent.stalls_at = None;
                Progress::Stalled
            }
        }
    }

    /// The next action that may be done now.
    pub fn next_ready(&mut self) -> Option<Action> {
        if self.ready.is_empty() && self.is_stalled() {
            self.release_urgent();
        }
        self.ready.pop_front()
    }

    fn release_urgent(&mut self) {
        // An effect that ends work must not overtake the one that starts it.
        let mut starting = HashSet::new();
        let mut is_urgent = |action: &mut Action| match action {
            Action::Reply(..) => true,
            Action::Notify(_) => false,
            Action::Perform(effect) => match &**effect {
                Effect::Close(step, _) | Effect::Interrupt(step) => !starting.contains(step),
                other => {
                    starting.extend(other.pending().map(|pending| pending.step));
                    false
                }
            },
        };
        for waiting in self.sent.iter_mut().map(|sent| &mut sent.waiting).chain([&mut self.gathering.waiting]) {
            self.ready.extend(waiting.extract_if(.., &mut is_urgent));
        }
    }
}
