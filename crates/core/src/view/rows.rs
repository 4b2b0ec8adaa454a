//! Runs and steps as the lines of a list or a tree, each with the actions that it allows. Every view draws these.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Document, RunSummary, StepRow};
use crate::acceptance::{ReviewResult, ReviewVerdict};
use crate::child::ToolCall;
use crate::control::Activity;
use crate::text::{excerpt, gist};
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

/// The colour of a row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Quiet,
    Busy,
    Good,
    Warning,
    Bad,
}

/// What a person can do with a row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Reply,
    Steer,
    Pause,
    Stop,
    Resume,
    FollowUp,
    Diff,
    Apply,
}

/// How an inspector offers an action.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Offer {
    pub action: Action,
    pub key: char,
    pub name: &'static str,
    pub asks: Asks,
    /// The start of the question, which the row's name ends.
    pub question: &'static str,
}

/// What an action needs before it is taken.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Asks {
    Nothing,
    Message,
    Consent,
}

impl Action {
    pub const ALL: [Self; 8] =
        [Self::Reply, Self::Steer, Self::Pause, Self::Stop, Self::Resume, Self::FollowUp, Self::Diff, Self::Apply];

    pub fn offer(self) -> Offer {
        let (key, name, asks, question) = match self {
            Self::Reply => ('r', "reply", Asks::Message, "Reply to"),
            Self::Steer => ('s', "steer", Asks::Message, "Steer"),
            Self::Pause => ('p', "pause", Asks::Nothing, ""),
            Self::Stop => ('x', "stop", Asks::Consent, "Stop"),
            Self::Resume => ('c', "resume", Asks::Message, "Resume, with a message or none,"),
            Self::FollowUp => ('c', "follow up", Asks::Message, "Follow up on"),
            Self::Diff => ('d', "diff", Asks::Nothing, ""),
            Self::Apply => ('a', "apply", Asks::Consent, "Apply the complete work of"),
        };
        Offer { action: self, key, name, asks, question }
    }
}

/// What a list says of a run or a step, beyond its status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// It has an open question.
    Asking,
    /// It seems stuck.
    Stuck,
    /// A rate limit or a budget holds it back.
    Waiting,
    Plain(Status),
}

impl Standing {
    pub fn word(self) -> String {
        match self {
            Self::Asking => "asking".into(),
            Self::Stuck => "stuck".into(),
            Self::Waiting => "waiting".into(),
            Self::Plain(status) => status.to_string(),
        }
    }

    pub fn look(self) -> (&'static str, Tone) {
        match self {
            Self::Asking => ("?", Tone::Warning),
            Self::Stuck => ("!", Tone::Warning),
            Self::Waiting => ("◌", Tone::Warning),
            Self::Plain(Status::Pending) => ("·", Tone::Quiet),
            Self::Plain(Status::Skipped) => ("-", Tone::Quiet),
            Self::Plain(Status::Running) => ("●", Tone::Busy),
            Self::Plain(Status::Complete) => ("✓", Tone::Good),
            Self::Plain(Status::Partial) => ("◐", Tone::Warning),
            Self::Plain(Status::Paused) => ("‖", Tone::Warning),
            Self::Plain(Status::Stopped) => ("■", Tone::Warning),
            Self::Plain(Status::Failed | Status::Lost) => ("✗", Tone::Bad),
        }
    }

    /// Lists put the lowest first.
    pub fn rank(self) -> u8 {
        match self {
            Self::Asking => 0,
            Self::Stuck | Self::Waiting => 1,
            Self::Plain(Status::Running) => 2,
            Self::Plain(_) => 3,
        }
    }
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

impl StepRow {
    #[doc(hidden)]
    pub fn shown_standing(&self) -> Standing {
        match self.status {
            Status::Running if self.question.is_some() => Standing::Asking,
            Status::Running if self.waiting_for.is_some() => Standing::Waiting,
            Status::Running if self.activity_state == Some(Activity::NeedsAttention) => Standing::Stuck,
            status => Standing::Plain(status),
        }
    }

    /// What it is doing, and since when; or how it ended.
    fn note(&self) -> (String, Option<Timestamp>) {
        if self.status != Status::Running {
            return (self.outcome(), None);
        }
        let call = self.calls.iter().rfind(|call| call.ended_at.is_none());
        let doing = match (&self.question, self.waiting_for, call) {
            (Some(question), ..) => format!("asks: {}", question.text),
            (_, Some(reason), _) => reason.words().to_owned(),
            (.., Some(call)) => return (format!("{} {}", call.tool, call.subject), Some(call.started_at)),
            _ if self.activity_state == Some(Activity::NeedsAttention) => "needs attention".to_owned(),
            _ if self.children.iter().any(|child| child.status == Status::Running) => "in review".to_owned(),
            _ => match self.current_tool.iter().chain(&self.run).chain(&self.progress).next() {
                Some(doing) => doing.clone(),
                None => return ("thinking".into(), self.calls.last().and_then(|call| call.ended_at)),
            },
        };
        (doing, None)
    }

    /// What matters most comes first, since a narrow screen cuts off the rest.
    fn outcome(&self) -> String {
        let why = self.error.as_deref().map(|error| gist(error, NOTE_CHARS / 2));
        let notes = [
            (self.picked == Some(true)).then(|| "picked".to_owned()),
            self.review_verdict(),
            Some(self.checks_summary()).filter(|checks| !checks.is_empty() && why.is_none()),
            why.or(self.stop_reason.map(|reason| reason.to_string())),
            self.patch_summary(),
        ];
        notes.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// What it has said, if it was asked for a reviewer's verdict.
    pub(super) fn review_verdict(&self) -> Option<String> {
        let review = ReviewResult::deserialize(self.structured_output.as_deref()?).ok()?;
        Some(match (review.verdict, review.findings.first()) {
            (ReviewVerdict::NoBlockers, _) => "no blockers".into(),
            (ReviewVerdict::Blockers, None) => "blockers".into(),
            (ReviewVerdict::Blockers, Some(first)) => {
                format!("blockers ({}): {}", review.findings.len(), excerpt(first, 100))
            }
        })
    }
}
