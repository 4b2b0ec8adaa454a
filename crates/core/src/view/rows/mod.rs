//! Runs and steps as the lines of a list or a tree, each with the actions that it allows. Every view draws these.

mod actions;
mod notes;
mod standing;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

pub use self::actions::{Action, Asks, Offer};
pub use self::standing::{Standing, Tone};
use super::{Document, RunSummary, StepRow};
use crate::child::ToolCall;
use crate::text::excerpt;
use crate::{RunId, Status, StepId, Timestamp};

const NOTE_CHARS: usize = 200;

/// One line of a view. Its texts are short, and hold no control characters.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub run_id: RunId,
    /// Absent in a run's own row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<StepId>,
    /// 0 for a run, 1 for its steps, and more for their reviewers and nested children.
    pub depth: usize,
    /// A run's task, or a step's label.
    pub name: String,
    /// A step's task, where its label does not tell it from others.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub task: String,
    /// Its status; or `asking`, `waiting` or `stuck` for one that is running.
    pub state: String,
    /// One character for that.
    pub symbol: &'static str,
    pub tone: Tone,
    /// Whether it is under way, so that its time moves on.
    pub live: bool,
    /// What it is doing, or how it ended.
    pub note: String,
    /// When it began to do that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note_since: Option<Timestamp>,
    /// When a rate limit lets it go on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_until: Option<Timestamp>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub model: String,
    /// A run's total, or a step's own, without the rows below it.
    pub tokens: u64,
    /// The same, in dollars.
    pub cost: f64,
    /// The same, in replies.
    pub turns: u64,
    /// A run's budget in dollars.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<f64>,
    /// A run's folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    /// A running child's latest tool calls.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    pub actions: Vec<Action>,
}

impl Row {
    fn new(run_id: &RunId, standing: Standing, name: String) -> Self {
        let (symbol, tone) = standing.look();
        Self {
            run_id: run_id.clone(),
            step: None,
            depth: 0,
            name,
            task: String::new(),
            state: standing.word(),
            symbol,
            tone,
            live: !matches!(standing, Standing::Plain(status) if status != Status::Running),
            note: String::new(),
            note_since: None,
            waiting_until: None,
            model: String::new(),
            tokens: 0,
            cost: 0.0,
            turns: 0,
            budget: None,
            cwd: None,
            started_at: None,
            ended_at: None,
            calls: Vec::new(),
            actions: Vec::new(),
        }
    }

    /// How long it has run. Nobody knows when a lost run ended.
    pub fn elapsed_ms(&self, now: Timestamp) -> Option<u64> {
        Some(self.ended_at.or(self.live.then_some(now))?.since(self.started_at?))
    }
}

fn allowed<const N: usize>(actions: [(Action, bool); N]) -> Vec<Action> {
    actions.into_iter().filter(|(_, is_allowed)| *is_allowed).map(|(action, _)| action).collect()
}

impl RunSummary {
    #[doc(hidden)]
    pub fn standing(&self) -> Standing {
        match self.state {
            Status::Running if self.asking => Standing::Asking,
            Status::Running if self.waiting_until.is_some() => Standing::Waiting,
            Status::Running if self.stuck => Standing::Stuck,
            state => Standing::Plain(state),
        }
    }

    /// Its plan's name and its task, on one line.
    #[doc(hidden)]
    pub fn title(&self) -> String {
        let parts: Vec<&str> =
            self.name.iter().chain(&self.task).map(String::as_str).filter(|it| !it.is_empty()).collect();
        if parts.is_empty() { format!("({} plan)", self.mode) } else { excerpt(&parts.join(": "), NOTE_CHARS) }
    }

    #[doc(hidden)]
    pub fn row(&self) -> Row {
        let is_live = self.state == Status::Running;
        let done = (self.steps > 1).then(|| format!("{}/{} done", self.done, self.steps));
        let notes = [
            self.question.as_ref().map(|question| format!("asks: {question}")),
            self.waiting_until.map(|_| "rate-limited".to_owned()),
            self.stop_reason.map(|reason| reason.to_string()),
            done,
            (self.patches > 0).then(|| "patch to apply".to_owned()),
        ];
        Row {
            note: notes.into_iter().flatten().collect::<Vec<_>>().join(", "),
            waiting_until: self.waiting_until,
            tokens: self.usage.tokens(),
            cost: self.usage.cost,
            turns: self.usage.turns,
            cwd: Some(self.cwd.clone()),
            started_at: Some(self.started_at),
            ended_at: self.ended_at,
            actions: allowed([
                (Action::Reply, self.asking),
                (Action::Steer, is_live),
                (Action::Pause, is_live),
                (Action::Stop, is_live || matches!(self.state, Status::Paused | Status::Lost)),
                (Action::Resume, !is_live && self.state != Status::Complete),
                (Action::FollowUp, self.state == Status::Complete),
                (Action::Diff, self.patches > 0),
                (Action::Apply, self.patches > 0),
            ]),
            ..Row::new(&self.run_id, self.standing(), self.title())
        }
    }
}

impl Document {
    /// The run's own row, and then one for each step, each followed by those nested in it.
    #[doc(hidden)]
    pub fn rows(&self) -> Vec<Row> {
        let on_offer: std::collections::HashSet<_> = self.patches_on_offer().into_iter().map(|row| &row.id).collect();
        let mut own = self.summary().row();
        own.budget = self.budget_in_dollars();
        let mut rows = vec![own];
        let mut stack: Vec<_> = self.steps.iter().rev().map(|step| (step, 1)).collect();
        while let Some((step, depth)) = stack.pop() {
            stack.extend(step.children.iter().rev().map(|child| (child, depth + 1)));
            rows.push(self.row_of(step, depth, on_offer.contains(&step.id)));
        }
        let has_diff = rows.iter().any(|row| row.actions.contains(&Action::Diff));
        let can_steer = rows.iter().any(|row| row.depth == 1 && row.live && row.actions.contains(&Action::Steer));
        if let Some(own) = rows.first_mut() {
            own.actions.retain(|action| *action != Action::Steer || can_steer);
            own.actions.extend((has_diff && !own.actions.contains(&Action::Diff)).then_some(Action::Diff));
        }
        rows
    }

    fn row_of(&self, step: &StepRow, depth: usize, is_on_offer: bool) -> Row {
        let (own, is_live) = (step.own_usage(), !self.state.is_over());
        let is_open = is_live && matches!(step.status, Status::Running | Status::Pending);
        let listens = step.takes_messages();
        let can_go_on = !is_live && depth == 1 && step.started_at.is_some() && !step.excused;
        let has_diff = step.worktree.as_ref().is_some_and(|tree| {
            !tree.discarded && (tree.files_changed > 0 || tree.patch_step.is_some() || step.status == Status::Running)
        });
        let is_told_apart = step.label != step.agent || depth > 1 || self.steps.len() == 1;
        let (note, note_since) = step.note();
        // The document has it as pending, since that is what a resume finds.
        let was_cut_off = self.state == Status::Lost && step.status == Status::Pending && step.started_at.is_some();
        let standing = if was_cut_off { Standing::Plain(Status::Lost) } else { step.shown_standing() };
        let has_objected = step.review_verdict().is_some_and(|verdict| verdict.starts_with("blockers"));
        let (symbol, tone) = if has_objected { ("!", Tone::Warning) } else { standing.look() };
        Row {
            symbol,
            tone,
            turns: own.turns,
            step: Some(step.id.clone()),
            depth,
            task: step.task.clone().filter(|_| !is_told_apart).unwrap_or_default(),
            note: excerpt(&note, NOTE_CHARS),
            note_since,
            model: excerpt(step.model.as_deref().unwrap_or_default(), 100),
            tokens: own.tokens(),
            cost: own.cost,
            started_at: step.started_at,
            ended_at: step.ended_at,
            calls: step.calls.clone(),
            actions: allowed([
                (Action::Reply, step.question.is_some()),
                (Action::Steer, is_open && listens),
                (Action::Pause, is_open),
                (Action::Stop, is_open),
                (Action::Resume, can_go_on && step.status != Status::Complete),
                (Action::FollowUp, can_go_on && listens && step.status == Status::Complete),
                (Action::Diff, has_diff),
                (Action::Apply, is_on_offer),
            ]),
            ..Row::new(&self.run_id, standing, excerpt(&step.label, NOTE_CHARS))
        }
    }
}
