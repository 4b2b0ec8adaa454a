//! A review is a nested plan of one child: what that child is shown, and what it said.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Deserialize;

use crate::acceptance::{Changes, ReviewResult, ReviewVerdict};
use crate::journal::Purpose;
use crate::ledger::{FlowIx, Results, WholeAnswer};
use crate::run::child::context::StepContext;
use crate::run::prompts;
use crate::workflow::{ChildSpec, Reviewer, Role, Workflow};
use crate::{Ledger, Verdict};

/// The answer under review.
pub(super) fn answer(cx: &StepContext) -> Arc<str> {
    match cx.spec.role {
        Role::Child | Role::Judge => {
            let (output, value) = (cx.work().answer(), cx.state().value_in_answer());
            let long_reply = cx.work().long_replies.closed_by(&output);
            WholeAnswer { long_reply: long_reply.as_deref(), output: &output, value }.text().into()
        }
        Role::GroupCheck => Results { ledger: cx.ledger(), node: cx.state().node }.text(),
    }
}

/// With no `answer`, the work is still going on.
pub(super) fn plan(cx: &StepContext, reviewer: &Reviewer, answer: Option<&str>, changes: Option<&Changes>) -> Workflow {
    let ledger = cx.ledger();
    let task = prompts::review(ledger, cx.step, reviewer.focus.as_deref(), answer, changes, &earlier_findings(cx));
    let mut spec = ChildSpec { cwd: ledger[cx.step].cwd().to_owned(), ..ChildSpec::clone(&reviewer.spec) };
    spec.powers.project_trusted = spec.powers.project_trusted.or(cx.spec.powers.project_trusted);
    ledger.workflow.for_one(spec, task)
}

/// The blockers that the child has been told of, in earlier rounds and by its watchdog.
fn earlier_findings(cx: &StepContext) -> Vec<String> {
    let ledger = cx.ledger();
    let is_watchdog = |flow: &&FlowIx| ledger[**flow].owner.is_some_and(|owner| owner.purpose == Purpose::Watchdog);
    let watched = cx.state().flows.iter().filter(is_watchdog).filter_map(|flow| result(ledger, *flow).ok());
    let reviews = cx.work().rounds.iter().flat_map(|round| round.reviews.clone()).chain(watched);
    let findings = reviews.filter(|review| review.verdict == ReviewVerdict::Blockers).flat_map(|it| it.findings);
    let mut seen = HashSet::new();
    findings.filter(|finding| seen.insert(finding.clone())).collect()
}

/// What the reviewer said, or the verdict of a plan in which it did not finish.
pub(super) fn result(ledger: &Ledger, flow: FlowIx) -> Result<ReviewResult, Verdict> {
    let end = ledger[flow].verdict().cloned().unwrap_or_else(Verdict::stopped);
    let submitted = || {
        let node = &ledger[*ledger[flow].nodes.first()?];
        let reviewer = &ledger[*node.steps.first()?];
        let result = ReviewResult::deserialize(reviewer.work.structured.as_deref()?).ok()?;
        Some(ReviewResult { agent: reviewer.spec.agent.clone(), ..result })
    };
    submitted().filter(|_| end.is_complete()).ok_or(end)
}
