//! Whether a project may run its own code. The caller's word decides, and else what the user has saved in pi.
//!
//! A pi child in the checkout is told only the caller's word. Without that, its own pi decides, because one of the
//! user's extensions may have a say there.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::{Admission, Caller, Surroundings, World};
use crate::Refusal;
use crate::backend::Backend;
use crate::config::input::Place;
use crate::workflow::ChildSpec;

/// Where Cursor finds a project's hooks and MCP servers.
const CURSOR_FOLDERS: [&str; 2] = [".cursor", ".claude"];

/// Whether the project in `cwd` is trusted.
pub fn is_trusted(caller: &Caller, cwd: &Path, surroundings: &dyn Surroundings) -> bool {
    given_by(caller, cwd, surroundings).unwrap_or_else(|| surroundings.trusts(cwd))
}

/// What pi's files say of a canonical `cwd`: the decision in `trust.json` for the nearest folder, and else the
/// default in the user's `settings.json`.
pub fn saved_in(decisions: &Value, settings: &Value, cwd: &Path) -> bool {
    let nearest = cwd.ancestors().find_map(|folder| decisions.get(folder.to_str()?)?.as_bool());
    nearest.unwrap_or_else(|| settings["defaultProjectTrust"] == "always")
}

/// The caller's word on trust covers its own project only. Its yes does not follow a link out of that.
fn given_by(caller: &Caller, cwd: &Path, surroundings: &dyn Surroundings) -> Option<bool> {
    let covers = |is_trusted: bool, project: &Path| {
        cwd.starts_with(project) && (!is_trusted || surroundings.real(cwd).starts_with(surroundings.real(project)))
    };
    let of_own = caller.project_trusted.filter(|word| caller.cwd.as_ref().is_none_or(|project| covers(*word, project)));
    of_own.or(caller.distrusts_others.then_some(false))
}

impl Admission<'_> {
    pub(super) fn trust_given(&self, cwd: &Path) -> Option<bool> {
        given_by(self.world.caller, cwd, self.world.surroundings)
    }

    /// A plan that is saved in the caller's project needs that project's trust, wherever its own `cwd` points.
    pub(super) fn plan_may_run_code(&self, place: &str) -> Result<(), Refusal> {
        let World { caller, surroundings, .. } = self.world;
        match self.project_file {
            Some(file) if !is_trusted(caller, caller.cwd.as_deref().unwrap_or(&self.cwd), surroundings) => {
                let message = "a plan that is saved in the project would run code, and the project is not trusted";
                Err(Refusal::untrusted(format_args!("{}: {place}", file.display()), message))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn project_trusted(&self) -> bool {
        is_trusted(self.world.caller, &self.cwd, self.world.surroundings)
    }

    /// Cursor does not start in a folder that it has not been told to trust, and a worktree is always new to it.
    /// It is told so if the project is trusted, or has no code for Cursor to run.
    pub(super) fn trust_worktree_for_cursor(&self, step: &mut ChildSpec, place: &Place) -> Result<(), Refusal> {
        if step.worktree.is_none() {
            return Ok(());
        }
        let (cwd, surroundings) = (step.cwd.clone(), self.world.surroundings);
        let trust = |spec: &mut ChildSpec| {
            if spec.recipe.backend() != Backend::Cursor || spec.powers.project_trusted == Some(true) {
                return Ok(());
            }
            if self.trust_given(&cwd) == Some(false) || has_cursor_folder(&cwd, surroundings) {
                let message = "backend `cursor` must trust its worktree, and the project is not trusted";
                return Err(Refusal::untrusted(place.key("worktree"), message));
            }
            spec.powers.project_trusted = Some(true);
            Ok(())
        };
        trust(step)?;
        let mut reviewers = step.checks.iter_mut().flat_map(|checks| &mut checks.reviewers);
        reviewers.try_for_each(|reviewer| trust(Arc::make_mut(&mut reviewer.spec)))
    }
}

/// Looks from `cwd` up to the root of its repository.
fn has_cursor_folder(cwd: &Path, surroundings: &dyn Surroundings) -> bool {
    let depth = cwd.ancestors().position(|folder| surroundings.exists(&folder.join(".git"))).unwrap_or_default();
    let mut folders = cwd.ancestors().take(depth + 1);
    folders.any(|folder| CURSOR_FOLDERS.iter().any(|name| surroundings.exists(&folder.join(name))))
}
