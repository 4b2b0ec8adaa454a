//! What a child gets of the way in which its parent was started: extensions and providers.

use super::child::Stack;
use super::{Admission, Caller};
use crate::Refusal;
use crate::backend::{Ability, Recipe};
use crate::child::{Ambient, Registration};
use crate::workflow::ChildSpec;

impl Admission<'_> {
    /// The caller, less what the ceiling keeps from its children. A delegating child's ceiling only stops it from adding
    /// extensions to those of the first parent.
    pub(super) fn caller_within_ceiling(&mut self) -> Caller {
        let mut caller = self.world.caller.clone();
        if self.ceiling.deny_extensions && !caller.is_child {
            for source in std::mem::take(&mut caller.extensions) {
                self.warn(format!("children do not load the parent's `-e {source}`: the ceiling has `denyExtensions`"));
            }
        }
        caller
    }

    /// This comes after the choice of a host: code that the parent runs is no reason to leave the pool.
    pub(super) fn inherit(&mut self, stack: &Stack, spec: &mut ChildSpec) -> Result<(), Refusal> {
        let caller = self.caller_within_ceiling();
        if spec.recipe != Recipe::Pi {
            for source in caller.extensions.iter().filter(|_| spec.can(Ability::ToolEvents)) {
                self.warn(format!("backend `{}` does not load the parent's `-e {source}`", spec.recipe.backend()));
            }
            return Ok(());
        }
        caller.pass_on(&mut spec.powers);
        let models = [&spec.model].into_iter().chain(&spec.fallbacks).filter_map(|model| model.id.as_deref());
        spec.providers = caller.provider_names.serving(models);
        let with_code = spec.providers.registered.iter().filter(|(_, kind)| **kind == Registration::Code);
        let Some(provider) = with_code.map(|(id, _)| id).find(|id| self.is_out_of_reach(id, spec)) else {
            return Ok(());
        };
        let message = format!("provider `{provider}` has code of its own, and no extension of this child registers it");
        let hint = "add the extension that does to `extensions`, or name a model of another provider";
        Err(Refusal::new(stack.place.key("model"), message, hint))
    }

    /// As far as is known now. The child makes sure as it starts.
    fn is_out_of_reach(&self, provider: &str, spec: &ChildSpec) -> bool {
        let prefix = format!("{provider}/");
        let loads_nothing = spec.powers.ambient_extensions == Ambient::Off && spec.powers.extensions.is_empty();
        let is_unlisted = self.world.models.is_some_and(|it| !it.available.iter().any(|id| id.starts_with(&prefix)));
        loads_nothing || is_unlisted
    }
}
