//! Whether a project may run its own code. The caller's word decides, and else what the user has saved in pi.
//!
//! A pi child in the checkout is told only the caller's word. Without that, its own pi decides, because one of the
//! user's extensions may have a say there.

use std::path::Path;

use serde_json::Value;

use super::{Admission, Caller, Surroundings};

/// Whether the project in `cwd` is trusted.
pub fn is_trusted(caller: &Caller, cwd: &Path, surroundings: &dyn Surroundings) -> bool {
    given_by(caller, cwd).unwrap_or_else(|| surroundings.trusts(cwd))
}

/// What pi's files say of a canonical `cwd`: the decision in `trust.json` for the nearest folder, and else the
/// default in the user's `settings.json`.
pub fn saved_in(decisions: &Value, settings: &Value, cwd: &Path) -> bool {
    let nearest = cwd.ancestors().find_map(|folder| decisions.get(folder.to_str()?)?.as_bool());
    nearest.unwrap_or_else(|| settings["defaultProjectTrust"] == "always")
}

/// The caller's word on trust covers its own project only.
fn given_by(caller: &Caller, cwd: &Path) -> Option<bool> {
    caller.project_trusted.filter(|_| caller.cwd.as_ref().is_none_or(|project| cwd.starts_with(project)))
}

impl Admission<'_> {
    pub(super) fn trust_given(&self, cwd: &Path) -> Option<bool> {
        given_by(self.world.caller, cwd)
    }

    pub(super) fn project_trusted(&self) -> bool {
        is_trusted(self.world.caller, &self.cwd, self.world.surroundings)
    }
}
