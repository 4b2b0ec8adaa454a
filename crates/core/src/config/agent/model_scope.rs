//! `subagents.modelScope`: the models that children may run on.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::Refusal;
use crate::config::input::{Fields, Names, Place, Read, object};

/// The lists of one settings file. A model must be on each that applies.
#[derive(Clone, Debug, Default)]
pub(crate) struct ModelScope(pub Vec<AllowedModels>);

/// One list of models.
#[derive(Clone, Debug)]
pub(crate) struct AllowedModels {
    /// The only agent that it applies to.
    pub agent: Option<String>,
    /// Patterns of `provider/id`, and the words `inherit` and `scoped`.
    pub patterns: Vec<String>,
    pub enforcement: Enforcement,
}

/// Which models outside a list are refused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Enforcement {
    Off,
    /// Those that a step names. Any other gets a warning.
    OfSteps,
    Strict,
}

/// `enforce` and `strict`, which an agent's list takes from the scope unless it sets them.
#[derive(Clone, Copy, Default)]
struct Switches {
    enforce: bool,
    strict: bool,
}

impl Switches {
    fn take_over(self, fields: &mut Fields) -> Result<Self, Refusal> {
        Ok(Self {
            enforce: fields.take("enforce")?.unwrap_or(self.enforce),
            strict: fields.take("strict")?.unwrap_or(self.strict),
        })
    }

    fn take_list(self, fields: &mut Fields, agent: Option<String>) -> Result<Option<AllowedModels>, Refusal> {
        let enforcement = match (self.enforce, self.strict) {
            (false, _) => Enforcement::Off,
            (true, false) => Enforcement::OfSteps,
            (true, true) => Enforcement::Strict,
        };
        Ok(fields.take::<Names>("allow")?.map(|Names(patterns)| AllowedModels { agent, patterns, enforcement }))
    }
}

impl Read for ModelScope {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let (switches, lists) = object(value, place, |fields| {
            let switches = Switches::default().take_over(fields)?;
            let mut lists = Vec::from_iter(switches.take_list(fields, None)?);
            for (agent, own) in fields.take::<BTreeMap<String, Value>>("agents")?.unwrap_or_default() {
                let place = place.key("agents").key(&agent);
                lists.extend(object(&own, &place, |own| switches.take_over(own)?.take_list(own, Some(agent)))?);
            }
            Ok((switches, lists))
        })?;
        if switches.enforce && lists.is_empty() {
            return Err(Refusal::new(place, "it is enforced, but lists no model", "add `allow`, or remove `enforce`"));
        }
        Ok(Self(lists))
    }
}
