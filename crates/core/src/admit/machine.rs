//! The machine that a step runs on.

use std::sync::Arc;

use super::Admission;
use super::child::Stack;
use crate::Refusal;
use crate::machine::Machine;
use crate::workflow::ChildSpec;

impl Admission<'_> {
    /// The last word on a step whose other settings are all made.
    pub(super) fn place(&mut self, stack: &Stack, spec: ChildSpec) -> Result<ChildSpec, Refusal> {
        let Some(said) = stack.first(|o| &o.machine) else { return Ok(spec) };
        let known = || self.world.catalog.settings.iter().flat_map(|settings| &settings.machines);
        let Some((name, _)) = known().find(|(name, _)| *name == said.value) else {
            let names = known().map(|(name, _)| name.as_str());
            return Err(Refusal::unknown(stack.place_of(said.layer, "machine"), "machine", said.value, names));
        };
        Ok(ChildSpec { machine: Some(Arc::new(Machine { name: name.clone() })), ..spec })
    }
}
