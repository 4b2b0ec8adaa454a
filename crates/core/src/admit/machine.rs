//! The machine that a step runs on.

use std::path::Path;
use std::sync::Arc;

use super::Admission;
use super::child::Stack;
use crate::Refusal;
use crate::backend::Backend;
use crate::machine::{Files, LOCAL, Machine};
use crate::workflow::ChildSpec;

impl Admission<'_> {
    /// Gives a step its machine. This comes last, because any other setting may rule a machine out.
    pub(super) fn place(&mut self, stack: &Stack, mut spec: ChildSpec) -> Result<ChildSpec, Refusal> {
        let Some(setting) = stack.first(|o| &o.machine).filter(|setting| setting.value != LOCAL) else {
            return Ok(spec);
        };
        let place = stack.place_of(setting.layer, "machine");
        let machine = self.machine(setting.value, &place)?;
        self.may_run_code(stack, setting.layer, "machine")?;
        let surroundings = self.world.surroundings;
        let repository = spec.cwd.ancestors().find(|folder| surroundings.exists(&folder.join(".git")));
        if machine.files == Files::Copied {
            if repository.is_none() {
                let (name, cwd) = (&machine.name, spec.cwd.display());
                let message = format!("machine `{name}` gets its files through git, and {cwd} is in no repository");
                return Err(Refusal::new(
                    place,
                    message,
                    "run `git init` there, or set `sharedFiles` if it has that folder",
                ));
            }
            if repository.is_some_and(|root| surroundings.exists(&root.join(".worktreeinclude"))) {
                self.warn(format!(
                    "{place}: `.worktreeinclude` has no effect there, as `{}` gets no ignored files",
                    machine.name
                ));
            }
            // pi's saved trust covers the checkout, and a copy lies outside it.
            spec.powers.project_trusted =
                spec.powers.project_trusted.or(surroundings.trusts(&spec.cwd).then_some(true));
        }
        let reviewers = spec.checks.iter().flat_map(|checks| &checks.reviewers).map(|reviewer| &*reviewer.spec);
        // A reviewer works in its step's folder, whatever its own.
        let reviewers = reviewers.map(|reviewer| ChildSpec { cwd: spec.cwd.clone(), ..reviewer.clone() });
        let project = repository.unwrap_or(&spec.cwd);
        let obstacle = [spec.clone()].into_iter().chain(reviewers).find_map(|spec| machine.obstacle(&spec, project));
        match obstacle {
            Some(refusal) => Err(refusal.within(place)),
            None => Ok(ChildSpec { machine: Some(Arc::new(machine)), ..spec }),
        }
    }

    fn machine(&self, name: &str, place: &str) -> Result<Machine, Refusal> {
        let catalog = self.world.catalog;
        catalog.machines().find(|machine| machine.name == name).ok_or_else(|| {
            let known: Vec<String> = catalog.machines().map(|machine| machine.name).chain([LOCAL.into()]).collect();
            let mut refusal = Refusal::unknown(place, "machine", name, known.iter().map(String::as_str));
            refusal.hint += match catalog.settings.iter().any(|settings| settings.machines.contains_key(name)) {
                true => " — a project's settings cannot define one, so copy it into your own",
                false => " — define one under `subagents.machines` in your own settings",
            };
            refusal
        })
    }
}

impl Machine {
    /// The first setting of a child that cannot work here, as a refusal at that field. `project` is what is copied.
    pub(crate) fn obstacle(&self, spec: &ChildSpec, project: &Path) -> Option<Refusal> {
        let refuse = |field: &str, why: String, hint: &str| {
            Some(Refusal::new(field, format!("on machine `{}`, {why}", self.name), hint))
        };
        if spec.worktree.as_ref().is_some_and(|worktree| worktree.needs_other_steps()) {
            let why = "a step can neither share a worktree nor start `from` another's".into();
            return refuse("worktree", why, "remove `machine`, or give the step a worktree of its own");
        }
        if spec.keep_background {
            return refuse("keepBackground", "every process ends with its step".into(), "remove it, or `machine`");
        }
        if spec.recipe.backend() == Backend::Job {
            return refuse(
                "backend",
                "a job could be submitted twice if the connection were lost".into(),
                "remove `machine`",
            );
        }
        if let Some(provider) = spec.providers.keyed.first() {
            let why = format!("a stored key would pay in place of the parent's `--api-key` for `{provider}`");
            return refuse("model", why, "name a model of another provider, or remove `machine`: no key is copied");
        }
        let reads = spec.reads.iter().map(|path| ("reads", path.as_path()));
        let extensions = spec.powers.extensions.iter().map(|source| ("extensions", Path::new(source)));
        let mut paths = [("cwd", spec.cwd.as_path())].into_iter().chain(reads).chain(extensions);
        let is_left_behind =
            |path: &Path| self.files == Files::Copied && path.is_absolute() && !path.starts_with(project);
        let (field, path) = paths.find(|(_, path)| is_left_behind(path))?;
        let why = format!("there is a copy of {}, and nothing of {}", project.display(), path.display());
        refuse(field, why, "move it into the repository, or set `sharedFiles` if the machine has it")
    }
}
