//! A run as it happens, on stderr: a live line for each child on a terminal, and plain lines elsewhere.

mod terminal;

use std::collections::HashMap;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use muster_core::control::Activity;
use muster_core::journal::{Entry, Fact, Live, StepEnd};
use muster_core::script::Note;
use muster_core::text::{dollars, duration, excerpt, gist};
use muster_core::view::Document;
use muster_core::{RunId, Status, StepId, Timestamp, Usage};
use muster_runner::wall_clock;

use self::terminal::QueuedTerminal;
use crate::output::{say, warning};
use crate::render::{asks, rate_limited, status_word};

const REDRAW: Duration = Duration::from_millis(200);
/// A provider that limits the requests in flight causes many shorter waits.
const NOTABLE_WAIT_MS: u64 = 3000;
const MAX_FRAMES_A_SECOND: u8 = 20;

pub struct Progress {
    run: RunId,
    /// `None` when stderr is not a terminal.
    screen: Option<MultiProgress>,
    rows: HashMap<StepId, Row>,
    /// Entries up to this `seq` are taken in, but not told.
    history: u64,
    is_in_history: bool,
}

struct Row {
    name: String,
    started_at: Timestamp,
    usage: Usage,
    model: Option<String>,
    tool: Option<String>,
    bar: Option<ProgressBar>,
}

fn on_terminal() -> ProgressDrawTarget {
    ProgressDrawTarget::term_like_with_hz(Box::new(QueuedTerminal::default()), MAX_FRAMES_A_SECOND)
}

impl Progress {
    pub fn new(run: &RunId, history: u64) -> Self {
        let screen =
            (!ProgressDrawTarget::stderr().is_hidden()).then(|| MultiProgress::with_draw_target(on_terminal()));
        Self { run: run.clone(), screen, rows: HashMap::new(), history, is_in_history: false }
    }

    /// For a run that has been under way. It first says where that stands, by a document that has its `history`.
    pub fn joining(run: &Document, history: u64) -> Self {
        let progress = Self::new(&run.run_id, history);
        let own = run.summary().row();
        let figures = format!("{}/{} done, {}", run.summary().done, run.steps.len(), dollars(own.cost));
        progress.line(&format!("run {} is {} ({figures}): {}", run.run_id, own.state, excerpt(&own.name, 100)));
        run.waiting_until.into_iter().for_each(|until| progress.line(&rate_limited(until)));
        for step in run.all_steps().into_iter().filter(|step| step.status == Status::Running) {
            if progress.screen.is_none() {
                progress.line(&format!("running  {} {}", step.id, excerpt(&step.label, 32)));
            }
            step.question.iter().for_each(|question| progress.line(&asks(&run.run_id, &step.id, question)));
        }
        progress
    }

    pub fn line(&self, line: &str) {
        match &self.screen {
            _ if self.is_in_history => {}
            Some(screen) => screen.suspend(|| say(line)),
            None => say(line),
        }
    }

    /// Redraws the elapsed times after a pause. Off a terminal it never returns, so nothing polls.
    pub async fn animate(&self) {
        if self.screen.is_none() {
            return std::future::pending().await;
        }
        tokio::time::sleep(REDRAW).await;
        self.rows.values().filter_map(|row| row.bar.as_ref()).for_each(ProgressBar::tick);
    }

    /// Hides the live lines, or shows them again. They would be drawn over what a person types.
    pub fn keep_still(&mut self, is_still: bool) {
        if let Some(screen) = self.screen.as_ref().filter(|screen| screen.is_hidden() != is_still) {
            let _ = screen.clear();
            screen.set_draw_target(if is_still { ProgressDrawTarget::hidden() } else { on_terminal() });
        }
    }

    pub fn live(&mut self, news: Live) {
        if let Live::Tool { step, tool, summary } = news {
            self.change(&step, |row| {
                row.tool = tool.map(|tool| excerpt(&format!("{tool} {}", summary.unwrap_or_default()), 120));
            });
        }
    }

    pub fn recorded(&mut self, entry: Entry) {
        self.is_in_history = entry.seq <= self.history;
        self.take(entry);
        self.is_in_history = false;
    }

    fn take(&mut self, entry: Entry) {
        match entry.fact {
            Fact::StepStarted { step, label, .. } => self.started(step, &label, entry.at),
            Fact::StepSpent { step, usage, .. } | Fact::StepCharged { step, usage, .. } => {
                self.change(&step, |row| row.usage += usage)
            }
            Fact::StepCompleted(end) | Fact::StepFailed(end) => self.ended(&end, entry.at),
            Fact::RunResumed { .. } => {
                self.rows.drain().filter_map(|(_, row)| row.bar).for_each(|bar| bar.finish_and_clear());
                self.line("resumed");
            }
            Fact::QuestionAsked { step, question } => self.line(&asks(&self.run, &step, &question)),
            Fact::StepProgress { step, text } => self.line(&format!("{step} says: {}", excerpt(&text, 200))),
            Fact::AttemptStarted { step, model } => {
                let earlier = self.rows.get_mut(&step).and_then(|row| row.model.replace(model.clone()));
                if earlier.is_some_and(|earlier| earlier != model) {
                    self.line(&format!("{step} goes on with {}", excerpt(&model, 100)));
                }
            }
            Fact::StepWrappingUp { step, .. } => self.line(&format!("{step} is told to wrap up")),
            Fact::StepChecked { step, round, .. } => {
                round
                    .failures
                    .iter()
                    .for_each(|failure| self.line(&format!("{step} is not accepted: {}", gist(failure, 160))));
            }
            Fact::StepNotice { step, activity_state: Some(Activity::NeedsAttention), reason: Some(_) } => {
                self.line(&format!("{step} needs attention; see `muster logs {} --step {step}`", self.run));
            }
            Fact::RunWaiting { until: Some(until) } if until.since(entry.at) >= NOTABLE_WAIT_MS => {
                self.line(&format!(
                    "{}; the run goes on by itself, unless that is past its maxWaitMs",
                    rate_limited(until)
                ));
            }
            Fact::ScriptNoted { notes, .. } => notes.iter().for_each(|note| match note {
                Note::Log(line) => self.line(&format!("script: {}", excerpt(line, 400))),
                Note::Emit(value) => self.line(&format!("script emits: {}", excerpt(&value.to_string(), 400))),
            }),
            Fact::ScriptCalled(ref called) if let Err(refused) = &called.kind => {
                self.line(&format!(
                    "{:8} {}  {}",
                    status_word(Status::Failed).for_stderr(),
                    called.step,
                    excerpt(&refused.error, 400)
                ));
            }
            Fact::Warning { message } => self.line(&warning(&message)),
            _ => {}
        }
    }

    fn started(&mut self, step: StepId, label: &str, at: Timestamp) {
        let name = format!("{step} {}", excerpt(label, 32));
        let style = ProgressStyle::with_template("{spinner:.cyan} running  {prefix}  {elapsed}  {wide_msg}");
        let bar = self.screen.as_ref().zip(style.ok()).map(|(screen, style)| {
            let elapsed = Duration::from_millis(wall_clock().since(at));
            screen.add(ProgressBar::new_spinner().with_style(style).with_prefix(name.clone()).with_elapsed(elapsed))
        });
        if bar.is_none() {
            self.line(&format!("started  {name}"));
        }
        self.rows
            .insert(step.clone(), Row { name, started_at: at, usage: Usage::default(), model: None, tool: None, bar });
        self.change(&step, |_| {});
    }

    fn change(&mut self, step: &StepId, change: impl FnOnce(&mut Row)) {
        let Some(row) = self.rows.get_mut(step) else { return };
        change(row);
        if let Some(bar) = &row.bar {
            bar.set_message(format!("{}  {}", dollars(row.usage.cost), row.tool.as_deref().unwrap_or_default()));
        }
    }

    fn ended(&mut self, end: &StepEnd, at: Timestamp) {
        let Some(row) = self.rows.remove(&end.step) else { return };
        if let Some((screen, bar)) = self.screen.as_ref().zip(row.bar) {
            bar.finish_and_clear();
            screen.remove(&bar);
        }
        let (took, cost) = (duration(at.since(row.started_at)), dollars(row.usage.cost));
        let why = end.verdict.error.as_ref().map(|error| format!("  {}", gist(error, 200))).unwrap_or_default();
        self.line(&format!("{:8} {}  {took}  {cost}{why}", status_word(end.verdict.status).for_stderr(), row.name));
    }
}
