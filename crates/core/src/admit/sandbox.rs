//! A step's sandbox: what its sources add up to, and whether its backend can be held to that.

use std::path::{Path, PathBuf};

use super::child::{Setting, Stack};
use super::{Admission, resolve};
use crate::Refusal;
use crate::agent::Origin;
use crate::backend::Backend;
use crate::plan::{CHAIN_DIR, Sandbox, SandboxChoice, SandboxMode};
use crate::workflow::ChildSpec;

impl Admission<'_> {
    /// The strongest source chooses. A step, which a model may have written, can only narrow its agent's choice, a
    /// project the user's, and anything the ceiling's.
    pub(super) fn sandbox(&mut self, stack: &Stack, cwd: &Path) -> Option<Sandbox> {
        let sources: Vec<Setting<SandboxChoice>> = stack.all(|o| &o.sandbox).collect();
        let of_agent = &stack.layers[..stack.layers.len().saturating_sub(self.standing.layers().count())];
        let of_agent = of_agent
            .iter()
            .find_map(|layer| Some(Setting { value: layer.traits.options.sandbox.as_ref()?, layer: Some(*layer) }));
        let chosen = sources.first().into_iter().chain(&of_agent);
        let is_of = |source: &Setting<_>, origin| source.layer.is_some_and(|layer| layer.origin == origin);
        let is_projects = chosen.clone().any(|it| is_of(it, Origin::Project))
            || (self.project_file.is_some() && stack.call.sandbox.is_some());
        let of_user = sources.iter().find(|it| is_projects && is_of(it, Origin::User));

        // What it writes in a worktree is only a copy.
        let elsewhere = self.sandbox_outside_callers_folder(cwd).filter(|_| !self.has_worktree(stack));
        let all = chosen.chain(of_user).filter_map(|it| it.value.0.as_ref()).chain(self.ceilings()).chain(&elsewhere);
        let held = self.narrowest(all, cwd)?;
        let is_cut = |asked: Sandbox| asked.narrowed_by(&asked, cwd) != asked.narrowed_by(&held, cwd);
        if let Some(source) = sources.first().filter(|it| self.narrowest(it.value.0.iter(), cwd).is_none_or(is_cut)) {
            let place = stack.place_of(source.layer, "sandbox");
            let under = "that of its ceiling, its agent or its parent";
            self.warn(format!("{place}: it can only narrow {under}, so it gets: {held}"));
        } else if elsewhere.is_some() {
            let place = stack.place.key("cwd");
            self.warn(format!("{place}: the ceiling's sandbox does not cover this folder, so it gets: {held}"));
        }
        Some(held)
    }

    /// Each by itself, since their paths can be compared only once the step's folder is known.
    fn ceilings(&self) -> impl Iterator<Item = &Sandbox> {
        let of_settings = self.world.catalog.settings.iter().map(|settings| &settings.ceiling.sandbox);
        of_settings.chain([&self.world.caller.ceiling.sandbox, &self.outer_sandbox]).flatten()
    }

    /// What all of these allow a step in `cwd`, with its paths worked out.
    fn narrowest<'s>(&self, all: impl Iterator<Item = &'s Sandbox>, cwd: &Path) -> Option<Sandbox> {
        let place = |path: &PathBuf| match path.starts_with(CHAIN_DIR) {
            true => path.clone(),
            false => resolve(cwd, path, self.world.surroundings),
        };
        let resolved = all.map(|sandbox| Sandbox { write: sandbox.write.iter().map(place).collect(), ..*sandbox });
        resolved.reduce(|held, other| held.narrowed_by(&other, cwd))
    }

    /// A ceiling's `workspace` is its caller's folder, or a plan could write anywhere by choosing its `cwd`. This is
    /// what is left of the ceiling in a folder outside. A parent step's limits are applied as its children start.
    pub(super) fn sandbox_outside_callers_folder(&self, cwd: &Path) -> Option<Sandbox> {
        let (caller, real) = (self.world.caller, |path: &Path| self.world.surroundings.real(path));
        let folder = caller.cwd.as_deref().filter(|_| !caller.is_child && self.ceiling.sandbox.is_some())?;
        let mut ceiling = self.narrowest(self.ceilings(), folder)?;
        let covers = |above: &Path| real(cwd).starts_with(real(above));
        if covers(folder) || ceiling.write.iter().any(|above| covers(above)) {
            return None;
        }
        let was = std::mem::replace(&mut ceiling.mode, SandboxMode::ReadOnly);
        ceiling.write.extend((was == SandboxMode::Workspace).then(|| CHAIN_DIR.into()));
        Some(ceiling).filter(|ceiling| was == SandboxMode::Workspace || !ceiling.write.is_empty())
    }

    /// Admits whatever runs for a step that has this sandbox.
    pub(super) fn within<T>(&mut self, sandbox: Option<&Sandbox>, admit: impl FnOnce(&mut Self) -> T) -> T {
        let inner = sandbox.cloned().or_else(|| self.outer_sandbox.clone());
        let outer = std::mem::replace(&mut self.outer_sandbox, inner);
        let admitted = admit(self);
        self.outer_sandbox = outer;
        admitted
    }

    /// An extension runs inside pi, where no sandbox holds. So a plan that is under one cannot add any, and nor can a
    /// project's file that is read once the run's children have been at work. `origin` is `None` for the plan.
    pub(super) fn may_add_extensions(&self, origin: Option<Origin>, place: &str) -> Result<(), Refusal> {
        let is_late = self.world.caller.is_child || self.world.caller.in_script.is_some() || self.is_appendix;
        if origin.is_none_or(|origin| origin == Origin::Project && is_late) && self.ceiling.sandbox.is_some() {
            let message = "an extension would run outside the sandbox that this step is under";
            return Err(Refusal::new(place, message, "name it in the user's own agent file or settings"));
        }
        Ok(())
    }

    /// muster writes an `output` file for the plan, so a ceiling's sandbox must allow that. A relative one is in the run.
    pub(super) fn may_write_output(&self, file: &Path, place: &str) -> Result<(), Refusal> {
        let caller = self.world.caller;
        let Some(folder) = caller.cwd.as_deref().filter(|_| !caller.is_child && file.is_absolute()) else {
            return Ok(());
        };
        let Some(ceiling) = self.narrowest(self.ceilings(), folder) else { return Ok(()) };
        let workspace = (ceiling.mode == SandboxMode::Workspace).then_some(folder);
        let real = |path: &Path| self.world.surroundings.real(path);
        let mut allowed = ceiling.write.iter().map(PathBuf::as_path).chain(workspace);
        if allowed.any(|above| file.starts_with(above) || real(file).starts_with(real(above))) {
            return Ok(());
        }
        let message = format!("the ceiling's sandbox lets no step write {}", file.display());
        Err(Refusal::new(place, message, "name a file in `{chain_dir}`, or leave it out"))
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
        if sandbox.mode == SandboxMode::ReadOnly && sandbox.write.is_empty() && (spec.completion_guard || spec.progress)
        {
            let field = if spec.progress { "progress" } else { "completionGuard" };
            self.warn(format!("{place}: `{field}` has it write a file, which `read-only` forbids"));
        }
        Ok(())
    }
}
