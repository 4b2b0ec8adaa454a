//! The machine that a step runs on.

use std::sync::Arc;

use super::Admission;
use super::child::Stack;
use crate::Refusal;
use crate::machine::{Files, LOCAL, Machine};
use crate::workflow::ChildSpec;

impl Admission<'_> {
    /// The last word on a step whose other settings are all made.
    pub(super) fn place(&mut self, stack: &Stack, mut spec: ChildSpec) -> Result<ChildSpec, Refusal> {
        let Some(said) = stack.first(|o| &o.machine).filter(|said| said.value != LOCAL) else { return Ok(spec) };
        let place = stack.place_of(said.layer, "machine");
        let machine = self.machine(said.value, &place)?;
        self.may_run_code(stack, said.layer, "machine")?;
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
