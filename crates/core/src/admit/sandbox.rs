//! A step's sandbox: what its sources add up to, and whether its backend can be held to that.

use std::path::{Path, PathBuf};

use super::child::{Setting, Stack};
use super::{Admission, resolve};
use crate::Refusal;
use crate::agent::{Layer, Origin};
use crate::backend::Backend;
use crate::plan::{CHAIN_DIR, Sandbox, SandboxChoice, SandboxMode};
use crate::workflow::ChildSpec;

impl Admission<'_> {
    /// The strongest source chooses. A step, which a model may have written, can only narrow its agent's choice, a
    /// project the user's, and anything the ceiling's.
    pub(super) fn sandbox(&mut self, stack: &Stack, cwd: &Path) -> Option<Sandbox> {
        let sources: Vec<Setting<SandboxChoice>> = stack.all(|o| &o.sandbox).collect();
        let is_default = |layer: &Layer| self.standing.layers().any(|it| std::ptr::eq(it.traits, layer.traits));
        let of_agent = sources.iter().find(|it| it.layer.is_some_and(|layer| !is_default(&layer)));
        let chosen = sources.first().into_iter().chain(of_agent);
        let is_of = |source: &Setting<_>, origin| source.layer.is_some_and(|layer| layer.origin == origin);
        let is_projects = chosen.clone().any(|it| is_of(it, Origin::Project))
            || (self.project_file.is_some() && stack.call.sandbox.is_some());
        let of_user = sources.iter().find(|it| is_projects && is_of(it, Origin::User));

        let resolved = |sandbox: &Sandbox| {
            let place = |path: &PathBuf| match path.starts_with(CHAIN_DIR) {
                true => path.clone(),
                false => resolve(cwd, path, self.world.surroundings),
            };
            Sandbox { write: sandbox.write.iter().map(place).collect(), ..*sandbox }
        };
        let all = chosen.chain(of_user).filter_map(|it| it.value.0.as_ref()).chain(&self.ceiling.sandbox);
        let held = all.map(resolved).reduce(|held, other| held.narrowed_by(&other, cwd))?;
        if let Some(source) = sources.first()
            && source.value.0.as_ref().map(resolved).is_none_or(|it| it.narrowed_by(&it, cwd) != it.narrowed_by(&held, cwd))
        {
            let place = stack.place_of(source.layer, "sandbox");
            self.warn(format!("{place}: it can only narrow the sandbox that it is under, so it gets: {held}"));
        }
        Some(held)
    }

    /// Admits whatever runs for a step that has this sandbox.
    pub(super) fn within<T>(&mut self, sandbox: Option<&Sandbox>, admit: impl FnOnce(&mut Self) -> T) -> T {
        let inner = sandbox.cloned().or_else(|| self.ceiling.sandbox.clone());
        let outer = std::mem::replace(&mut self.ceiling.sandbox, inner);
        let admitted = admit(self);
        self.ceiling.sandbox = outer;
        admitted
    }

    /// An extension runs inside pi, where no sandbox holds. So whoever is under one cannot add any.
    pub(super) fn may_add_extensions(&self, stack: &Stack, layer: Option<Layer>, field: &str) -> Result<(), Refusal> {
        let is_childs = layer.is_none_or(|layer| layer.origin == Origin::Project && self.world.caller.is_child);
        if is_childs && self.ceiling.sandbox.is_some() {
            let message = "an extension would run outside the sandbox that this step is under";
            return Err(Refusal::new(stack.place_of(layer, field), message, "name it in the user's own agent file"));
        }
        Ok(())
    }

    /// Another agent's program needs the network and its own folders, so only a sandbox of its own can hold it.
    pub(super) fn fit_sandbox(&mut self, stack: &Stack, spec: &ChildSpec) -> Result<(), Refusal> {
        let Some(sandbox) = &spec.powers.sandbox else { return Ok(()) };
        let (backend, place) = (spec.recipe.backend(), stack.place.key("sandbox"));
        let refuse = |why: &str, hint: &str| Err(Refusal::new(&place, format!("backend `{backend}` {why}"), hint));
        let has_any = |tools: &[&str]| tools.iter().any(|tool| spec.powers.allow(tool));
        match backend {
            Backend::Pi | Backend::Command => {}
            Backend::Codex if sandbox.network || !sandbox.write.is_empty() => {
                self.warn(format!("{place}: backend `codex` keeps to its own sandbox, without `write` and `network`"));
            }
            Backend::Codex => {}
            Backend::Claude if has_any(&["bash", "edit", "write"]) => {
                return refuse("cannot be held to a sandbox with `bash`, `edit` or `write`", "drop those, or use `pi`");
            }
            Backend::Claude if !sandbox.network && has_any(&["WebFetch", "WebSearch"]) => {
                return refuse("would reach the network with its web tools", "drop those, or set `network`");
            }
            Backend::Claude => {}
            Backend::Cursor | Backend::Job => return refuse("cannot be held to a sandbox", "use `pi` or `codex`"),
        }
        if sandbox.mode == SandboxMode::ReadOnly && sandbox.write.is_empty() && (spec.completion_guard || spec.progress) {
            let field = if spec.progress { "progress" } else { "completionGuard" };
            self.warn(format!("{place}: `{field}` has it write a file, which `read-only` forbids"));
        }
        Ok(())
    }
}
