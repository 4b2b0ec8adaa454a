//! A reviewer that looks at a child's edits every few tool calls, while the child works on.

use super::{inspection, review};
use crate::acceptance::{Changes, ReviewVerdict};
use crate::control::SteerMode;
use crate::journal::Purpose;
use crate::ledger::FlowIx;
use crate::run::child::context::StepContext;
use crate::run::child::nested;
use crate::run::child::phase::Transition;
use crate::run::prompts;
use crate::workflow::{ChildSpec, Reviewer, ReviewerKind};

#[derive(Debug, Default)]
pub(in crate::run::child) struct Watchdog {
    tools_since_inspection: u64,
    last_reviewed_diff: String,
}

impl Watchdog {
    /// Asks what has changed, if it is time to and the step waits for nothing else.
    pub fn tool_ended(&mut self, cx: &StepContext, is_idle: bool) -> Option<Transition> {
        self.tools_since_inspection += 1;
        let (_, every_tools) = reviewer(cx.spec)?;
        if self.tools_since_inspection < every_tools || !is_idle {
            return None;
        }
        self.tools_since_inspection = 0;
        inspection(cx)
    }

    pub fn inspected(&mut self, cx: &mut StepContext, changes: Changes) {
        let is_due = changes.changed && changes.diff != self.last_reviewed_diff && cx.ledger().has_room_for(1);
        if is_due && let Some((reviewer, _)) = reviewer(cx.spec) {
            nested::start(cx, Purpose::Watchdog, review::plan(cx, reviewer, None, Some(&changes)));
            self.last_reviewed_diff = changes.diff;
        }
    }

    /// Blockers only steer the child. The review at the end decides whether any is still open.
    pub fn reviewed(cx: &mut StepContext, flow: FlowIx) {
        if let Ok(review) = review::result(cx.ledger(), flow)
            && review.verdict == ReviewVerdict::Blockers
        {
            cx.run.queue_steer(cx.step, &prompts::blockers(&review), SteerMode::Steer);
        }
    }
}

/// The step's watchdog, and the number of tool calls between its looks.
fn reviewer(spec: &ChildSpec) -> Option<(&Reviewer, u64)> {
    spec.checks().reviewers.iter().find_map(|reviewer| match reviewer.kind {
        ReviewerKind::Watchdog { every_tools } => Some((reviewer, every_tools)),
        ReviewerKind::Final => None,
    })
}
