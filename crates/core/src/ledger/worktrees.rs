//! The worktrees that the steps of a chain or a loop share.
//!
//! Such a worktree has a folder among the steps' own. Its one patch is shown on the last step to have ended in it.

use super::{Ledger, NodeIx, NodeState, StepIx};
use crate::acceptance::Worktree;
use crate::{Status, StepId};

/// What shares a worktree.
#[derive(Clone, Copy)]
enum Sharer {
    Chain,
    Loop(NodeIx),
}

impl Ledger {
    fn sharer(&self, step: StepIx) -> Option<Sharer> {
        let depth = self[step].spec.worktree.as_ref()?.shared_at_depth?;
        let Some(depth) = depth.checked_sub(1) else { return Some(Sharer::Chain) };
        let loops: Vec<_> = self.with_loops(self[step].node).skip(1).collect();
        loops.into_iter().nth_back(depth).map(Sharer::Loop)
    }

    /// The name of the worktree that a step shares, which is also that of its folder.
    pub(crate) fn shared_worktree(&self, step: StepIx) -> Option<StepId> {
        let owner = match self.sharer(step)? {
            Sharer::Chain => &self[self.flow_of(step)].id,
            Sharer::Loop(node) => &self[node].id,
        };
        Some(StepId::new(format!("{owner}-worktree")))
    }

    /// The name of the worktree that a step works in, once that has been made, and the step that has its patch.
    pub(crate) fn made_worktree(&self, step: StepIx) -> Option<(StepId, StepIx)> {
        match self.shared_worktree(step) {
            Some(name) => self.shared_worktrees.get(&name).map(|holder| (name, *holder)),
            None => self[step].workplace.worktree.as_ref().map(|_| (self[step].id.clone(), step)),
        }
    }

    /// A step's worktree, as views have it.
    pub(crate) fn shown_worktree(&self, step: StepIx) -> Option<Worktree> {
        let own = self[step].shown_worktree()?;
        let Some(sharer) = self.sharer(step) else { return Some(own.clone()) };
        let (name, holder) = self.made_worktree(step)?;
        let mut shown = self[holder].workplace.worktree.clone()?;
        if holder != step {
            shown = Worktree { cwd: own.cwd.clone(), ..shown.without_patch() };
        }
        let (patch_step, shared_status) = (Some(self[holder].id.clone()), Some(self.status_of(sharer, step)));
        Some(Worktree { shared: Some(name), patch_step, shared_status, ..shown })
    }

    fn status_of(&self, sharer: Sharer, step: StepIx) -> Status {
        let flow = &self[self.flow_of(step)];
        let of_flow = flow.verdict().map_or(Status::Running, |verdict| verdict.status);
        let Sharer::Loop(node) = sharer else { return of_flow };
        // A follow-up opens one of a complete loop's nodes again.
        let is_revisited = flow.remaining.front().is_some_and(|next| self.with_loops(*next).any(|it| it == node));
        match self[node].state {
            _ if is_revisited || flow.remaining.contains(&node) => of_flow,
            NodeState::Complete if self[node].failure.is_none() => Status::Complete,
            _ => Status::Failed,
        }
    }
}
