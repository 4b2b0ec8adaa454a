//! No restriction is dropped: a step is held to it, or refused until the user waives it.

use std::num::NonZeroU64;
use std::path::Path;

use super::Admission;
use super::child::Stack;
use crate::Refusal;
use crate::agent::{Caps, Origin, Unused};
use crate::child::{Ambient, Powers};
use crate::config::input::Place;
use crate::config::tools::{READ_ONLY, intersect};

impl Admission<'_> {
    /// Refuses what the step's files restrict and muster cannot, and warns of whatever else they say in vain.
    pub(super) fn answer_for_unused(&mut self, stack: &Stack) -> Result<(), Refusal> {
        let (catalog, agent) = (self.world.catalog, stack.agent);
        let of_agent = stack.layers.iter().map(|layer| (layer.file, &layer.traits.unused, agent.name.as_str()));
        let of_settings = catalog.settings.iter().map(|settings| (settings.path.as_path(), &settings.unused, "*"));
        let files: Vec<(&Path, &Unused, &str)> = of_agent.chain(of_settings).collect();
        for (file, unused, waived_for) in files {
            unused.ignored.iter().for_each(|note| self.warn(format!("{}: {note}", file.display())));
            for unmet in unused.unmet.iter().filter(|unmet| !catalog.waives(Some(agent), unmet)) {
                stack.place.report(unmet.refusal_for(waived_for).within(file.display()))?;
            }
        }
        // An override for an agent of another project is no mistake, but one that nearly names this agent is.
        for settings in &catalog.settings {
            let unmatched = settings.overrides.iter().map(|it| &it.agent).filter(|name| catalog.find(name).is_none());
            for name in unmatched.filter(|name| strsim::damerau_levenshtein(name, &agent.name) <= 2) {
                let file = settings.path.display();
                self.warn(format!("{file}: the override for `{name}` fits no agent (did you mean `{}`?)", agent.name));
            }
        }
        Ok(())
    }

    /// A read-only agent gets other tools only from the user's settings, or from a trusted project's.
    pub(super) fn keep_read_only(&mut self, stack: &Stack, powers: &mut Powers) {
        let Some(list) = stack.first(|o| &o.tools).filter(|_| stack.layers.iter().any(|it| it.traits.read_only)) else {
            return;
        };
        if list.layer.is_some_and(|layer| layer.origin != Origin::Project || self.project_trusted()) {
            return;
        }
        let allowed: Vec<String> = READ_ONLY.iter().chain(&["contact_supervisor"]).map(|&tool| tool.into()).collect();
        let kept = powers.tools.as_ref().map_or(allowed.clone(), |asked| intersect(asked, &allowed));
        if powers.tools.as_ref() != Some(&kept) {
            let place = stack.place_of(list.layer, "tools");
            self.warn(format!("{place}: agent `{}` is read-only, so it gets only tools that read", stack.agent.name));
        }
        (powers.tools, powers.mcp) = (Some(kept), Ambient::Off);
    }

    /// The lowest of the settings' caps on one thing.
    pub(super) fn cap<T: Ord>(&self, on: fn(&Caps) -> Option<T>) -> Option<T> {
        self.world.catalog.settings.iter().filter_map(|settings| on(&settings.caps)).min()
    }

    pub(super) fn check_group_size(&self, size: u64, place: &Place) -> Result<(), Refusal> {
        for settings in &self.world.catalog.settings {
            if let Some(most) = settings.caps.group_size.map(NonZeroU64::get).filter(|most| size > *most) {
                let hint = format!("split it, or raise `parallel.maxTasks` in {}", settings.path.display());
                return Err(Refusal::new(place, format!("the group has {size} steps, and the limit is {most}"), hint));
            }
        }
        Ok(())
    }
}
