//! Acceptance. Each round goes: the tree, the report, the commands, the reviewers. What fails goes
//! back to the same child.

use std::sync::Arc;

use serde_json::Value;

use super::{Child, Job, Phase};
use crate::acceptance::{
    AcceptanceStatus, Changes, CommandOutcome, ReviewResult, ReviewVerdict, Round, StartError, VerifyRun, VerifyStatus,
};
use crate::control::SteerMode;
use crate::journal::{Fact, Purpose};
use crate::ledger::{FlowIx, Standing};
use crate::plan::Level;
use crate::run::context::Context;
use crate::run::{Effect, brief, report, worktree};
use crate::workflow::{Checks, ChildSpec, Reviewer, Role, Workflow};
use crate::{Status, StopReason, Verdict};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    /// For a watchdog that is still at work.
    Waiting,
    Inspecting,
    Verifying,
    Reviewing,
}

#[derive(Debug, Default)]
pub(super) struct Checking {
    round: Round,
    changes: Option<Changes>,
    reminded: bool,
    tools_since_watchdog: u64,
    /// The diff that the watchdog last saw.
    watched: String,
}

impl Child {
    fn checks(&self) -> &Checks {
        static NONE: Checks =
            Checks { verify: Vec::new(), report: None, reviewers: Vec::new(), stop_rules: Vec::new(), max_repairs: 0 };
        self.spec.checks.as_ref().unwrap_or(&NONE)
    }

    /// A fan-out is judged against the tree as its first child found it.
    fn inspect(&mut self, cx: &mut Context) -> bool {
        let ledger = &cx.ledger;
        let from = ledger[ledger[self.step].node].steps.first().filter(|_| self.spec.role == Role::GroupCheck);
        let workplace = &ledger[from.copied().unwrap_or(self.step)].workplace;
        let baseline = workplace.baseline.clone().filter(|_| from.is_none() || workplace.worktree.is_none());
        let Some(baseline) = baseline else { return false };
        cx.emit(Effect::Inspect(self.id.clone(), ledger.cwd(self.step).to_owned(), baseline));
        self.job = Some(Job::Inspect);
        true
    }

    pub(super) fn begin_checks(&mut self, cx: &mut Context) {
        if self.follow_up(cx) {
            return;
        }
        // A round that ended just before a crash or a pause stands, and does not use up another repair.
        if cx.ledger[self.step].work.standing == Standing::Judged {
            let failures = cx.ledger[self.step].work.rounds.last().map(|round| round.failures.clone());
            return self.act_on(cx, failures.unwrap_or_default());
        }
        (self.checking.round, self.checking.changes) = (Round::default(), None);
        self.phase = Phase::Checking(Stage::Inspecting);
        if !self.inspect(cx) {
            if self.spec.baseline {
                cx.warn(format!("{}: the state of its folder is unknown, so its changes were not checked", self.id));
            }
            self.check_report(cx);
        }
    }

    pub fn inspected(&mut self, cx: &mut Context, changes: Result<Changes, String>) {
        self.job = None;
        match (&self.phase, changes) {
            (Phase::Working, Ok(changes)) => self.start_watchdog(cx, changes),
            (Phase::Checking(Stage::Inspecting), Err(error)) => {
                self.finish(
                    cx,
                    Verdict::failed(StopReason::AcceptanceRejected, format!("its work cannot be checked: {error}")),
                );
            }
            (Phase::Checking(Stage::Inspecting), Ok(changes)) if self.spec.completion_guard && !changes.changed => {
                self.guard(cx)
            }
            (Phase::Checking(Stage::Inspecting), Ok(changes)) => {
                self.checking.changes = Some(changes);
                self.check_report(cx);
            }
            _ => {}
        }
    }

    fn guard(&mut self, cx: &mut Context) {
        if std::mem::replace(&mut self.checking.reminded, true) || !self.may_go_on(cx) {
            let error =
                "it changed no file; if none needs to change, set `completionGuard: false` or use another agent";
            return self.finish(cx, Verdict::failed(StopReason::NoChanges, error));
        }
        self.prompt(cx, brief::NOTHING_CHANGED.into());
    }

    fn check_report(&mut self, cx: &mut Context) {
        let ledger = &cx.ledger;
        let report: Option<Arc<Value>> = match self.spec.role {
            Role::Child => ledger[self.step].work.report.clone(),
            Role::GroupCheck => {
                let reports =
                    ledger[ledger[self.step].node].steps.iter().filter_map(|step| ledger[*step].work.report.as_deref());
                report::merge(reports).map(Arc::new)
            }
        };
        // Each child of a fan-out has had its own claims checked.
        let changes = self.checking.changes.as_ref().filter(|_| self.spec.role == Role::Child);
        let failures = self.checks().report.as_ref().map(|terms| terms.faults(report.as_deref(), changes));
        (self.checking.round.report, self.checking.round.failures) = (report, failures.unwrap_or_default());
        self.next_command(cx);
    }

    fn next_command(&mut self, cx: &mut Context) {
        let Some(command) = self.checks().verify.get(self.checking.round.verify_runs.len()) else {
            return self.next_review(cx);
        };
        cx.emit(Effect::Verify(self.id.clone(), Box::new(worktree::verify_command(&cx.ledger, self.step, command))));
        (self.phase, self.job) = (Phase::Checking(Stage::Verifying), Some(Job::Verify));
    }

    pub fn verified(&mut self, cx: &mut Context, outcome: CommandOutcome) {
        self.job = None;
        let number = self.checking.round.verify_runs.len();
        let Some(command) =
            self.checks().verify.get(number).filter(|_| self.phase == Phase::Checking(Stage::Verifying))
        else {
            return;
        };
        // An obstacle that was not there when the child began is the child's own doing.
        let start_error = match &outcome.start_error {
            Some(StartError::Obstacle(why)) if !cx.ledger[self.step].workplace.obstacles.contains(why) => None,
            Some(StartError::Obstacle(why) | StartError::Fault(why)) => Some(why.clone()),
            None => None,
        };
        let run = VerifyRun {
            id: command.id.clone().unwrap_or_else(|| format!("verify-{}", number + 1)),
            command: command.command.clone(),
            round: cx.ledger[self.step].work.rounds.len() as u64 + 1,
            status: match outcome {
                CommandOutcome { exit_code: Some(0), timed_out: false, .. } => VerifyStatus::Passed,
                _ if command.allow_failure => VerifyStatus::AllowedFailure,
                _ if start_error.is_some() => VerifyStatus::NotStarted,
                CommandOutcome { timed_out: true, .. } => VerifyStatus::TimedOut,
                _ => VerifyStatus::Failed,
            },
            exit_code: outcome.exit_code,
            stdout: outcome.stdout,
            stderr: outcome.stderr,
            duration_ms: outcome.duration_ms,
        };
        self.checking.round.failures.extend(match run.status {
            VerifyStatus::Passed | VerifyStatus::AllowedFailure => None,
            VerifyStatus::NotStarted => start_error.map(|why| brief::command_did_not_start(&run, &why)),
            VerifyStatus::Failed | VerifyStatus::TimedOut => Some(brief::command_failed(&run)),
        });
        self.checking.round.verify_runs.push(run);
        self.next_command(cx);
    }

    /// A watchdog has nothing to say of an unchanged tree.
    fn due_reviewers(&self) -> impl Iterator<Item = &Reviewer> {
        let changed = self.checking.changes.as_ref().is_none_or(|changes| changes.changed);
        self.checks().reviewers.iter().filter(move |reviewer| changed || reviewer.every_tools.is_none())
    }

    /// Reviewers cost money, so they see only work that has passed all else.
    fn next_review(&mut self, cx: &mut Context) {
        let round = &self.checking.round;
        let next = self.due_reviewers().nth(round.reviews.len()).filter(|_| round.failures.is_empty());
        let Some(reviewer) = next else { return self.judge(cx) };
        let review = self.review_plan(cx, Purpose::Review, reviewer, self.checking.changes.as_ref());
        self.phase = Phase::Checking(Stage::Reviewing);
        // A review from before a crash or a pause counts, if it was shown the same work.
        let mut earlier = cx.ledger[self.step].work.reviews.iter().copied();
        match earlier.find(|flow| *cx.ledger[*flow].workflow == review) {
            Some(flow) => self.reviewed(cx, flow),
            None if cx.ledger.has_room_for(1) => drop(self.start_nested(cx, Purpose::Review, review)),
            None => self.finish(cx, Verdict::failed(StopReason::MaxChildren, "the run has no room for its reviewer")),
        }
    }

    fn review_plan(&self, cx: &Context, purpose: Purpose, reviewer: &Reviewer, changes: Option<&Changes>) -> Workflow {
        let ledger = &cx.ledger;
        let answer = match (purpose, self.spec.role) {
            (Purpose::Watchdog, _) => None,
            (_, Role::GroupCheck) => Some(ledger.node_output(ledger[self.step].node)),
            (_, Role::Child) => Some(self.text(cx, true)),
        };
        let task = brief::review(ledger, self.step, reviewer.focus.as_deref(), answer.as_deref(), changes);
        let mut spec = ChildSpec { cwd: ledger.cwd(self.step).to_owned(), ..ChildSpec::clone(&reviewer.spec) };
        spec.powers.project_trusted = spec.powers.project_trusted.or(self.spec.powers.project_trusted);
        ledger.workflow.for_one(spec, task)
    }

    pub(super) fn reviewed(&mut self, cx: &mut Context, flow: FlowIx) {
        if self.phase != Phase::Checking(Stage::Reviewing) {
            return;
        }
        match review_result(cx, flow) {
            Ok(review) => {
                self.checking
                    .round
                    .failures
                    .extend((review.verdict == ReviewVerdict::Blockers).then(|| brief::blockers(&review)));
                self.checking.round.reviews.push(review);
                self.next_review(cx);
            }
            Err(end)
                if end.stop_reason == Some(StopReason::UsageBudget)
                    || matches!(end.status, Status::Paused | Status::Stopped) =>
            {
                self.cancel(cx, end);
            }
            // The child cannot repair a review that did not happen.
            Err(end) => {
                self.checking
                    .round
                    .failures
                    .push(format!("The review did not finish: {}", end.error.unwrap_or_default()));
                let failures = self.record_round(cx);
                self.finish(cx, Verdict::failed(StopReason::AcceptanceRejected, failures.join("\n\n")));
            }
        }
    }

    fn record_round(&mut self, cx: &mut Context) -> Vec<String> {
        let round = std::mem::take(&mut self.checking.round);
        let failures = round.failures.clone();
        if self.checks().can_reject() {
            cx.record(Fact::StepChecked { step: self.id.clone(), status: status(self.checks(), &round), round });
        }
        failures
    }

    fn judge(&mut self, cx: &mut Context) {
        let failures = self.record_round(cx);
        self.act_on(cx, failures);
    }

    fn act_on(&mut self, cx: &mut Context, failures: Vec<String>) {
        if failures.is_empty() {
            if !self.follow_up(cx) {
                self.complete(cx);
            }
            return;
        }
        let work = &cx.ledger[self.step].work;
        // No repair can pass a check that cannot start.
        let mut commands = work.rounds.last().into_iter().flat_map(|round| &round.verify_runs);
        let can_pass = commands.all(|run| run.status != VerifyStatus::NotStarted);
        let has_tries = can_pass && work.rejections <= self.checks().max_repairs;
        let spent = self.out_of_budget(cx).and_then(|verdict| verdict.error).filter(|_| has_tries);
        if has_tries && spent.is_none() {
            return self.prompt(cx, brief::repair(&failures, &self.spec).into());
        }
        let why = spent.map(|spent| format!("It could not be sent back: {spent}."));
        let error: Vec<String> = failures.into_iter().chain(why).collect();
        self.finish(cx, Verdict::failed(StopReason::AcceptanceRejected, error.join("\n\n")));
    }

    fn watchdog(&self) -> Option<&Reviewer> {
        self.checks().reviewers.iter().find(|reviewer| reviewer.every_tools.is_some())
    }

    /// After a tool call. The child works on while its watchdog looks.
    pub(super) fn call_watchdog(&mut self, cx: &mut Context) {
        self.checking.tools_since_watchdog += 1;
        let interval = self.watchdog().and_then(|watchdog| watchdog.every_tools);
        if interval.is_some_and(|tools| self.checking.tools_since_watchdog >= tools) && self.is_unhindered(cx) {
            self.checking.tools_since_watchdog = 0;
            self.inspect(cx);
        }
    }

    fn start_watchdog(&mut self, cx: &mut Context, changes: Changes) {
        let is_due = changes.changed && changes.diff != self.checking.watched && cx.ledger.has_room_for(1);
        if let Some(watchdog) = self.watchdog().filter(|_| is_due) {
            let review = self.review_plan(cx, Purpose::Watchdog, watchdog, Some(&changes));
            self.start_nested(cx, Purpose::Watchdog, review);
            self.checking.watched = changes.diff;
        }
    }

    /// An early word only warns the child. Whether a blocker is still open is decided at the end.
    pub(super) fn watchdog_ended(&mut self, cx: &mut Context, flow: FlowIx) {
        if let Ok(review) = review_result(cx, flow)
            && review.verdict == ReviewVerdict::Blockers
            && self.phase == Phase::Working
        {
            cx.queue_steer(self.step, &brief::blockers(&review), SteerMode::Steer);
        }
    }
}

fn review_result(cx: &Context, flow: FlowIx) -> Result<ReviewResult, Verdict> {
    let ledger = &cx.ledger;
    let end = ledger[flow].end.as_ref().map_or_else(Verdict::stopped, |(end, _)| end.clone());
    let result = || {
        let step = &ledger[*ledger[*ledger[flow].nodes.first()?].steps.first()?];
        let result = serde::Deserialize::deserialize(step.work.structured.as_deref()?).ok()?;
        Some(ReviewResult { agent: step.spec.agent.clone(), ..result })
    };
    result().filter(|_| end.is_complete()).ok_or(end)
}

fn status(checks: &Checks, round: &Round) -> AcceptanceStatus {
    let demanding = |terms: &crate::workflow::ReportTerms| {
        terms.level >= Level::Checked || !terms.criteria.is_empty() || !terms.evidence.is_empty()
    };
    if !round.failures.is_empty() {
        AcceptanceStatus::Rejected
    } else if !round.reviews.is_empty() {
        AcceptanceStatus::Reviewed
    } else if round.verify_runs.iter().any(|run| run.status == VerifyStatus::Passed) {
        AcceptanceStatus::Verified
    } else if checks.report.as_ref().is_some_and(demanding) {
        AcceptanceStatus::Checked
    } else {
        AcceptanceStatus::Attested
    }
}
