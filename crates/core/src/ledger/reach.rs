//! What a caller under a sandbox, a cost ceiling or distrust may do with a stored run.
//!
//! A run keeps the powers that it was started with, so to direct one with more would be a way around the ceiling.

use super::{FlowIx, Ledger};
use crate::Refusal;
use crate::control::Destination;
use crate::plan::SandboxMode;
use crate::workflow::caller::Caller;

impl Ledger {
    /// Whether `caller` may resume this run, or give its children a message.
    #[doc(hidden)]
    pub fn check_directed_by(&self, caller: &Caller) -> Result<(), Refusal> {
        let own = &self.workflow.caller.ceiling;
        let is_as_narrow = caller.ceiling.sandbox.is_none() || own.narrowed_by(&caller.ceiling) == own.narrowed_by(own);
        let writes_elsewhere = caller.ceiling.sandbox.is_some()
            && own.sandbox.as_ref().is_some_and(|sandbox| sandbox.mode == SandboxMode::Workspace)
            && !caller.cwd.as_ref().is_some_and(|folder| self.workflow.cwd.starts_with(folder));
        let budget = self[FlowIx::ROOT].budget.cost_usd.hard;
        let costs_more = caller.limit_flags.cost_ceiling.is_some_and(|most| budget.is_none_or(|hard| hard > most));
        if is_as_narrow && !writes_elsewhere && !costs_more {
            return Ok(());
        }
        let message = format!("run {} has more power or money than the user allows you", self.run_id);
        Err(Refusal::new("runId", message, "start a new run, or ask the user to do this with `muster` in a terminal"))
    }

    /// Whether `caller` may give this run a new script, whose calls then have the run's trust.
    #[doc(hidden)]
    pub fn check_rewritten_by(&self, caller: &Caller) -> Result<(), Refusal> {
        let own = &self.workflow.caller;
        let is_callers_own = caller.project_trusted == Some(true)
            && caller.cwd.as_ref().is_some_and(|folder| self.workflow.cwd.starts_with(folder));
        if !caller.distrusts_others || own.distrusts_others && (own.project_trusted != Some(true) || is_callers_own) {
            return Ok(());
        }
        let message = format!("run {} may trust a project that you may not", self.run_id);
        Err(Refusal::new("script", message, "start the script as a new run"))
    }

    /// Whether `caller` may apply or discard this run's patches.
    #[doc(hidden)]
    pub fn check_settled_by(&self, caller: &Caller) -> Result<(), Refusal> {
        let Some(sandbox) = &caller.ceiling.sandbox else { return Ok(()) };
        let folder = caller.cwd.as_ref().filter(|_| sandbox.mode == SandboxMode::Workspace);
        let document = self.document();
        let offered = document.all_steps().into_iter().filter(|step| !document.is_for_a_worktree(step));
        let mut checkouts = offered.filter_map(|step| Some(&step.worktree.as_ref()?.checkout));
        let may_write = |checkout: &Option<_>| {
            folder.is_some_and(|folder| checkout.as_ref().unwrap_or(&document.cwd).starts_with(folder))
        };
        if checkouts.all(may_write) {
            return Ok(());
        }
        let hint = format!("ask the user to do this in a terminal, as with `muster apply {}`", self.run_id);
        Err(Refusal::new("action", "the user's sandbox does not let you change that checkout", hint))
    }
}

impl Caller {
    /// A commit writes in `.git`, which no sandbox allows, and runs the filters that a child may have set there.
    #[doc(hidden)]
    pub fn check_destination(&self, to: &Destination) -> Result<(), Refusal> {
        if self.ceiling.sandbox.is_none() || matches!(to, Destination::Files | Destination::FilesWithMarkers) {
            return Ok(());
        }
        let hint = "leave out `commit` and `branch`, or ask the user to do this with `muster apply`";
        Err(Refusal::new("action", "the user's sandbox does not let you commit", hint))
    }
}
