//! A chain's own `acceptance`, and which of its steps must pass that.

use super::Admission;
use crate::backend::Ability;
use crate::config::input::Place;
use crate::plan::{Acceptance, Node, NodeKind, Step};

impl Admission<'_> {
    /// The chain, with `acceptance` on each step that can edit and has none of its own. A scout could not repair what
    /// fails, and runs before the work is done. With no such step it goes to the last node, so it is never dropped.
    pub(super) fn with_acceptance(&mut self, chain: &[Node], acceptance: &Acceptance) -> Vec<Node> {
        let mut chain = chain.to_vec();
        let give = |step: &mut Step| {
            step.options.acceptance.get_or_insert_with(|| acceptance.clone());
        };
        let writers: Vec<_> = chain.iter_mut().flat_map(steps_in).filter(|step| self.can_edit(step)).collect();
        if writers.is_empty() {
            let is_approval = |node: &Node| matches!(&node.kind, NodeKind::Step(step) if step.action.approve.is_some());
            let last = chain.iter().rposition(|node| !is_approval(node)).unwrap_or_default();
            chain.get_mut(last).into_iter().flat_map(steps_in).for_each(give);
        } else {
            writers.into_iter().for_each(give);
        }
        chain
    }

    /// An agent that has a shell and no editing tools, such as a reviewer, only looks. A shell that the plan gives edits.
    fn can_edit(&mut self, step: &Step) -> bool {
        if !step.action.is_none() {
            return false;
        }
        // This trial must not make the step's `output` known to the steps before it.
        let files = std::mem::take(&mut self.scope.files);
        let spec = self.child(step, &Place::default());
        self.scope.files = files;
        let Ok(spec) = spec else { return true };
        let shell = step.options.tools.as_ref().map(|_| "bash");
        ["edit", "write"].into_iter().chain(shell).any(|tool| spec.powers.allow(tool))
            || spec.completion_guard
            || !spec.can(Ability::ToolList)
    }
}

fn steps_in(node: &mut Node) -> Vec<&mut Step> {
    match &mut node.kind {
        NodeKind::Step(step) => vec![step],
        NodeKind::Group { parallel, .. } => parallel.iter_mut().map(|member| &mut member.step).collect(),
        NodeKind::FanOut(fan_out) => vec![&mut fan_out.parallel.step],
        NodeKind::Repeat(repeat) => repeat.repeat.iter_mut().flat_map(steps_in).collect(),
    }
}
