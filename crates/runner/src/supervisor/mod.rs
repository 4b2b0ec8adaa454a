//! One task for each run, which never blocks: it folds events into the run, and passes on the effects that come out.
//!
//! ```text
//!  control ──orders──▶ ┌────────────┐ ──writes──▶ store::writer   (files, on another thread)
//!    clock ───ticks──▶ │ Supervisor │ ◀─receipts─
//! executor ──events──▶ └────────────┘ ──effects, once the facts before them are written──▶ executor
//! ```

mod clock;
pub(crate) mod control;
mod lifecycle;
pub(crate) mod store;
#[cfg(test)]
mod tests;
mod write_ahead;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use muster_core::Status;
use muster_core::journal::{Entry, Fact, Live};
use muster_core::run::{Effect, Event, Run};
use muster_core::run::{job_launches, vacated_worktrees};
use muster_core::view::Recorder;
use muster_core::{StepId, text};
use muster_platform::signals::Suspensions;
use tokio::sync::mpsc;
use tokio::time::Instant;

pub use self::clock::wall_clock;
use self::clock::{Clock, sleep_until};
use self::control::{Inbox, Notice, Query, Request, claims};
pub(crate) use self::lifecycle::{order_in_absence, resume, start};
use self::store::writer::{Batch, Receipt, Write};
use self::write_ahead::{Action, Progress, WriteAhead};
use crate::executor::Executor;

const LIVE_TEXT_BYTES: usize = 16 << 10;
const STATUS_DELAY: Duration = Duration::from_millis(100);
/// A larger `status.json` is written less often, so that bytes written grow with time, not time × steps.
const STATUS_BYTES_PER_SECOND: f64 = 1e6;

struct Supervisor<E> {
    run: Run,
    executor: E,
    queue: WriteAhead,
    control: Inbox,
    clock: Clock,
    suspensions: Suspensions,
    transcripts: Recorder,
    /// When the run wants its next [`Event::Tick`].
    wake: Option<Instant>,
    status_due: Option<Instant>,
    status_delay: Duration,
    /// Why the journal could not be written. The run is then ending, and no more work may start.
    journal_failure: Option<String>,
    /// The steps whose folders could not be made, and why. Their `Prepare` fails.
    unprepared: HashMap<StepId, String>,
}

impl<E: Executor> Supervisor<E> {
    fn new(run: Run, clock: Clock, executor: E, writer: mpsc::Sender<Batch>, control: Inbox) -> Self {
        Self {
            run,
            executor,
            queue: WriteAhead::new(writer),
            control,
            clock,
            suspensions: Suspensions::watch(),
            transcripts: Recorder::default(),
            wake: None,
            status_due: None,
            status_delay: STATUS_DELAY,
            journal_failure: None,
            unprepared: HashMap::new(),
        }
    }

    /// Drives the run to its end, and publishes its result.
    async fn supervise(mut self) {
        while !self.run.is_over() {
            self.queue.send_batch();
            tokio::select! {
                progress = self.queue.progress() => if let Progress::Written(receipt) = progress {
                    self.take_receipt(receipt);
                },
                // While the disk is behind, children wait. Clocks and orders do not.
                event = self.executor.next(), if !self.queue.is_full() => self.handle(event),
                Some(request) = self.control.requests.recv() => self.serve(request),
                Some(request) = self.control.claims.recv(), if !self.queue.is_full() => self.answer_claim(request),
                () = sleep_until(self.wake) => self.tick(),
                () = sleep_until(self.status_due) => self.write_status(),
            }
            self.perform_ready();
        }
        self.flush().await;
        let mut document = self.run.document();
        // A scheduler's job outlives its step, but not a stop.
        let jobs = if document.state == Status::Stopped { job_launches(self.run.ledger()) } else { Vec::new() };
        let warnings = self.executor.close(jobs).await;
        document.warnings.extend(warnings);
        document.warnings.extend(self.executor.clear_away(vacated_worktrees(self.run.ledger())).await);
        let mut document = Arc::new(document);
        self.queue.write(Write::Result(Arc::clone(&document)));
        let warnings = self.flush().await;
        Arc::make_mut(&mut document).warnings.extend(warnings);
        self.control.publish(document);
    }

    /// Waits until all is written, and performs what was waiting for that. Returns warnings that came too late to record.
    async fn flush(&mut self) -> Vec<String> {
        let mut late_warnings = Vec::new();
        self.perform_ready();
        while self.queue.send_batch() {
            if let Progress::Written(mut receipt) = self.queue.progress().await {
                if self.run.is_over() {
                    late_warnings.append(&mut receipt.warnings);
                }
                self.take_receipt(receipt);
            }
            self.perform_ready();
        }
        late_warnings
    }

    fn tick(&mut self) {
        self.wake = None;
        // A child whose answer is held up, or whose events are not being read, is not silent by its own doing.
        if self.queue.is_stalled() {
            self.handle(Event::Suspended);
        }
        self.handle(Event::Tick);
    }

    fn handle(&mut self, event: Event) {
        self.note_suspension();
        if let Some((step, changes)) = self.transcripts.event(self.clock.now(), &event) {
            self.queue.write(Write::Transcript(step, changes));
        }
        let effects = self.run.handle(self.clock.now(), event);
        self.enqueue(effects);
    }

    fn note_suspension(&mut self) {
        if self.suspensions.take() {
            let effects = self.run.handle(self.clock.now(), Event::Suspended);
            self.enqueue(effects);
        }
    }

    fn serve(&mut self, Request { query, reply }: Request) {
        self.note_suspension();
        let taken = match query {
            Query::Document => Ok(()),
            Query::Order(order) => self.run.control(self.clock.now(), order).map(|effects| self.enqueue(effects)),
        };
        self.queue.then(Action::Reply(reply, Box::new(taken.map(|()| self.run.document()))));
    }

    fn answer_claim(&mut self, claims::Request { claimant, claim, reply }: claims::Request) {
        self.note_suspension();
        let (balance, effects) = self.run.answer_claim(self.clock.now(), &claimant.step, &claimant.run, claim.as_ref());
        self.enqueue(effects);
        let _ = reply.send(balance);
    }

    /// Sorts effects into writes, and actions that wait for the writes before them.
    fn enqueue(&mut self, effects: Vec<Effect>) {
        let at = self.clock.now();
        for (step, changes) in self.transcripts.waits(at, &self.run) {
            self.status_changed();
            self.queue.write(Write::Transcript(step, changes));
        }
        for effect in effects {
            if let Some((step, changes)) = self.transcripts.effect(at, self.run.ledger(), &effect) {
                self.queue.write(Write::Transcript(step, changes));
            }
            if let Effect::Prepare(step, prepare) = &effect {
                self.queue.write(Write::StepBegun { step: step.clone(), input: Arc::clone(&prepare.input), at });
            }
            match effect {
                Effect::Record(entry) => self.record(entry),
                Effect::Show(live) => self.show(live),
                Effect::Wake(at) => self.wake = at.and_then(|at| self.clock.instant(at)),
                effect => self.queue.then(Action::Perform(Box::new(effect))),
            }
        }
    }

    fn record(&mut self, entry: Entry) {
        let seq = entry.seq;
        let ended = match &entry.fact {
            Fact::StepCompleted(end) | Fact::StepFailed(end) => self.run.ledger().step_row(&end.step),
            _ => None,
        };
        let is_question = matches!(entry.fact, Fact::QuestionAsked { .. } | Fact::QuestionClosed { .. });
        self.queue.write(Write::Entry(Box::new(entry)));
        if let Some(row) = ended {
            self.queue.write(Write::StepEnded(Box::new(row)));
        }
        // Whoever hears of a question must find it in a list too, unless the document is too large to write so often.
        if is_question && self.status_delay == STATUS_DELAY {
            self.write_status();
        }
        self.queue.then(Action::Notify(Notice::Recorded(seq)));
        self.status_changed();
    }

    fn show(&mut self, mut live: Live) {
        match &mut live {
            Live::Text { text, .. } if text.len() > LIVE_TEXT_BYTES => {
                *text = text::tail(text, LIVE_TEXT_BYTES).to_owned()
            }
            Live::Text { .. } => {}
            _ => self.status_changed(),
        }
        self.queue.then(Action::Notify(Notice::Live(live)));
    }

    fn take_receipt(&mut self, receipt: Receipt) {
        if let Some(bytes) = receipt.status_bytes {
            self.status_delay = STATUS_DELAY.max(Duration::from_secs_f64(bytes as f64 / STATUS_BYTES_PER_SECOND));
        }
        self.unprepared.extend(receipt.unprepared.into_iter().map(|(step, error)| (step, error.to_string())));
        if let Some(error) = receipt.journal_error.filter(|_| self.journal_failure.is_none()) {
            self.journal_failure = Some(error.to_string());
            self.handle(Event::StorageFailed(error.to_string()));
        }
        receipt.warnings.into_iter().for_each(|warning| self.handle(Event::Warning(warning)));
    }

    fn perform_ready(&mut self) {
        while let Some(action) = self.queue.next_ready() {
            match action {
                Action::Perform(effect) => self.perform(*effect),
                Action::Notify(notice) => self.control.notify(notice),
                Action::Reply(reply, answer) => drop(reply.send(*answer)),
            }
        }
    }

    fn perform(&mut self, effect: Effect) {
        let obstacle = match &effect {
            Effect::Prepare(step, _) => self.unprepared.remove(step),
            // No child or command may work on a fact that is not on record.
            Effect::Launch(..) | Effect::Send(..) | Effect::Verify(..) => self.journal_failure.clone(),
            _ => None,
        };
        match (obstacle, effect.pending()) {
            (None, _) => self.executor.submit(effect),
            (Some(why), Some(pending)) => self.handle(pending.failed(why)),
            (Some(_), None) => {}
        }
    }

    fn status_changed(&mut self) {
        self.status_due.get_or_insert_with(|| Instant::now() + self.status_delay);
    }

    fn write_status(&mut self) {
        self.status_due = None;
        self.queue.write(Write::Status(Box::new(self.run.document())));
    }
}
