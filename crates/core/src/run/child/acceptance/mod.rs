//! Checking a child's answer. Each round goes: the tree, the report, the commands, the reviewers. What fails goes
//! back to the same child.

mod review;
mod verify;
mod watchdog;

use std::sync::Arc;

use serde_json::Value;

pub(super) use self::watchdog::Watchdog;
use super::context::StepContext;
use super::nested;
use super::phase::Transition;
use crate::acceptance::{AcceptanceStatus, Changes, CommandOutcome, ReviewVerdict, Round, VerifyStatus};
use crate::child::ToolCall;
use crate::journal::Live;
use crate::journal::{Fact, Purpose};
use crate::ledger::{AnswerState, FlowIx};
use crate::plan::Level;
use crate::run::{Effect, edits, prompts, report, worktree};
use crate::workflow::{Checks, ReportTerms, ReviewerKind, Role};
use crate::{Status, StopReason, Verdict};

/// The round that is under way.
#[derive(Debug, Default)]
pub(super) struct Acceptance {
    round: Round,
    /// What the child has changed, if that is known.
    changes: Option<Changes>,
    /// Whether the child has been told that it changed nothing. It is told once.
    was_reminded: bool,
    running_command: Option<ToolCall>,
}

impl Acceptance {
    pub fn running_command(&self) -> Option<&ToolCall> {
        self.running_command.as_ref()
    }

    pub fn begin(&mut self, cx: &mut StepContext) -> Transition {
        // A round that ended just before a crash or a pause stands, and does not use up another repair.
        if cx.work().answer_state == AnswerState::Judged {
            return decide(cx, cx.work().rounds.last().map(|round| round.failures.clone()).unwrap_or_default());
        }
        self.round = Round::default();
        self.changes = None;
        inspection(cx).unwrap_or_else(|| {
            if cx.spec.baseline {
                cx.warn("the state of its folder is unknown, so its changes were not checked");
            }
            self.check_report(cx)
        })
    }

    pub fn inspected(&mut self, cx: &mut StepContext, changes: Result<Changes, String>) -> Transition {
        match changes {
            Err(error) => reject(format!("its work cannot be checked: {error}")),
            Ok(changes) if cx.spec.completion_guard && !changes.changed => self.remind(cx),
            Ok(changes) => {
                if cx.ledger()[cx.state().node].judge.is_some() && cx.spec.worktree.is_some() {
                    cx.record(Fact::StepDiffed { step: cx.id(), diff: changes.diff.as_str().into() });
                }
                edits::note(cx.run, cx.step, changes.files.iter().flatten().map(|file| changes.root.join(file)));
                self.changes = Some(changes);
                self.check_report(cx)
            }
        }
    }

    fn remind(&mut self, cx: &StepContext) -> Transition {
        if std::mem::replace(&mut self.was_reminded, true) || !cx.may_prompt_again() {
            let error =
                "it changed no file; if none needs to change, set `completionGuard: false` or use another agent";
            return Transition::Finish(Verdict::failed(StopReason::NoChanges, error));
        }
        Transition::say(prompts::NOTHING_CHANGED)
    }

    fn check_report(&mut self, cx: &mut StepContext) -> Transition {
        let (report, changes): (Option<Arc<Value>>, _) = match cx.spec.role {
            Role::Child | Role::Judge => (cx.work().report.clone(), self.changes.as_ref()),
            // Each child of a fan-out has had its own claims held against its changes.
            Role::GroupCheck => {
                let ledger = cx.ledger();
                let children = ledger[cx.state().node].steps.iter().map(|step| &ledger[*step].work);
                (report::merge(children.filter_map(|work| work.report.as_deref())).map(Arc::new), None)
            }
        };
        let faults = cx.spec.checks().report.as_ref().map(|terms| report::faults(terms, report.as_deref(), changes));
        self.round.failures = faults.unwrap_or_default();
        self.round.report = report;
        self.next_command(cx)
    }

    fn next_command(&mut self, cx: &mut StepContext) -> Transition {
        match cx.spec.checks().verify.get(self.round.verify_runs.len()) {
            Some(command) => {
                let call = ToolCall::running("verify", &command.command, cx.now());
                let (tool, summary) = (Some(call.tool.clone()), Some(call.subject.clone()));
                cx.run.emit(Effect::Show(Live::Tool { step: cx.id(), tool, summary }));
                self.running_command = Some(call);
                Transition::Verify(Box::new(worktree::verify_command(cx.ledger(), cx.step, command)))
            }
            None => self.next_review(cx),
        }
    }

    pub fn verified(&mut self, cx: &mut StepContext, outcome: CommandOutcome) -> Option<Transition> {
        self.running_command = None;
        cx.run.emit(Effect::Show(Live::Tool { step: cx.id(), tool: None, summary: None }));
        let (run, failure) = verify::judge(cx, self.round.verify_runs.len(), outcome)?;
        self.round.verify_runs.push(run);
        self.round.failures.extend(failure);
        Some(self.next_command(cx))
    }

    /// Reviewers cost money, so they see only work that has passed all else. A watchdog sees only a changed tree.
    fn next_review(&mut self, cx: &mut StepContext) -> Transition {
        let has_changed = self.changes.as_ref().is_none_or(|changes| changes.changed);
        let mut due = cx.spec.checks().reviewers.iter().filter(|it| has_changed || it.kind == ReviewerKind::Final);
        let Some(reviewer) = due.nth(self.round.reviews.len()).filter(|_| self.round.failures.is_empty()) else {
            let failures = self.end_round(cx);
            return decide(cx, failures);
        };
        let plan = review::plan(cx, reviewer, Some(&review::answer(cx)), self.changes.as_ref());
        // A review from before a crash or a pause counts, if it was shown the same work.
        match cx.work().reviews.iter().copied().find(|flow| *cx.ledger()[*flow].workflow == plan) {
            Some(flow) => self.reviewed(cx, flow),
            None if cx.ledger().has_room_for(1) => {
                nested::start(cx, Purpose::Review, plan);
                Transition::Review
            }
            None => {
                Transition::Finish(Verdict::failed(StopReason::MaxChildren, "the run has no room for its reviewer"))
            }
        }
    }

    pub fn reviewed(&mut self, cx: &mut StepContext, flow: FlowIx) -> Transition {
        match review::result(cx.ledger(), flow) {
            Ok(review) => {
                if review.verdict == ReviewVerdict::Blockers {
                    self.round.failures.push(prompts::blockers(&review));
                }
                self.round.reviews.push(review);
                self.next_review(cx)
            }
            Err(end)
                if end.stop_reason == Some(StopReason::UsageBudget)
                    || matches!(end.status, Status::Paused | Status::Stopped) =>
            {
                Transition::Cancel(end)
            }
            // The child cannot repair a review that did not happen.
            Err(end) => {
                self.round.failures.push(format!("The review did not finish: {}", end.error.unwrap_or_default()));
                reject(self.end_round(cx).join("\n\n"))
            }
        }
    }

    /// Records the round, and returns its failures.
    fn end_round(&mut self, cx: &mut StepContext) -> Vec<String> {
        let round = std::mem::take(&mut self.round);
        let failures = round.failures.clone();
        if cx.spec.checks().can_reject() {
            cx.record(Fact::StepChecked { step: cx.id(), status: status(cx.spec.checks(), &round), round });
        }
        failures
    }
}

/// Asks what has changed, if the state before is known. A fan-out is held against the tree as its first child found it.
fn inspection(cx: &StepContext) -> Option<Transition> {
    let ledger = cx.ledger();
    let workplace = match (cx.spec.role, ledger[cx.state().node].steps.first()) {
        (Role::GroupCheck, Some(first)) => {
            Some(&ledger[*first].workplace).filter(|it| it.worktree.is_none() || cx.spec.worktree.is_some())?
        }
        _ => &cx.state().workplace,
    };
    Some(Transition::Inspect(ledger[cx.step].cwd().to_owned(), workplace.baseline.clone()?))
}

/// Accepts the work, sends it back, or rejects it for good.
fn decide(cx: &StepContext, failures: Vec<String>) -> Transition {
    if failures.is_empty() {
        return Transition::Accepted;
    }
    // No repair can pass a check that cannot start.
    let mut commands = cx.work().rounds.last().into_iter().flat_map(|round| &round.verify_runs);
    if commands.any(|run| run.status == VerifyStatus::NotStarted) || cx.work().rejections > cx.spec.checks().max_repairs
    {
        return reject(failures.join("\n\n"));
    }
    match cx.out_of_budget().and_then(|verdict| verdict.error) {
        Some(spent) => reject(format!("{}\n\nIt could not be sent back: {spent}.", failures.join("\n\n"))),
        None => Transition::say(prompts::repair(&failures, cx.spec)),
    }
}

fn reject(error: String) -> Transition {
    Transition::Finish(Verdict::failed(StopReason::AcceptanceRejected, error))
}

fn status(checks: &Checks, round: &Round) -> AcceptanceStatus {
    let is_demanding =
        |terms: &ReportTerms| terms.level >= Level::Checked || !terms.criteria.is_empty() || !terms.evidence.is_empty();
    if !round.failures.is_empty() {
        AcceptanceStatus::Rejected
    } else if !round.reviews.is_empty() {
        AcceptanceStatus::Reviewed
    } else if round.verify_runs.iter().any(|run| run.status == VerifyStatus::Passed) {
        AcceptanceStatus::Verified
    } else if checks.report.as_ref().is_some_and(is_demanding) {
        AcceptanceStatus::Checked
    } else {
        AcceptanceStatus::Attested
    }
}
