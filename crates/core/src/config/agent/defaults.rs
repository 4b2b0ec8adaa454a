//! `subagents.defaults`: run and step fields for any plan that does not set them.

use std::num::NonZeroU64;

use serde_json::Value;

use super::Traits;
use crate::Refusal;
use crate::config::input::{Place, Read, object, same_name};
use crate::plan::{ChildOptions, RunOptions};

/// Fields that say what one piece of work is, and so cannot hold for all.
const OF_ONE_PLAN: [&str; 2] = ["cwd", "fromRun"];

/// What one settings file gives every plan.
#[derive(Clone, Debug, Default)]
pub(crate) struct Defaults {
    pub run: RunOptions,
    pub concurrency: Option<NonZeroU64>,
    pub fail_fast: Option<bool>,
    pub agent: Option<String>,
    /// Weaker than all that an agent's file or an override sets.
    pub step: Traits,
}

/// An unknown field is refused, since it may be a limit that is misspelt.
impl Read for Defaults {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        object(value, place, |fields| {
            if let Some(name) = OF_ONE_PLAN.into_iter().find(|name| fields.has(name)) {
                return Err(Refusal::new(place.key(name), "this cannot hold for every plan", "set it in the plan"));
            }
            if fields.left_over().any(|(key, _)| same_name(key, "dailyBudget")) {
                return Err(Refusal::new(
                    place.key("dailyBudget"),
                    "it is no field of a plan",
                    "put it beside `defaults`",
                ));
            }
            Ok(Self {
                run: RunOptions::take_from(fields)?,
                concurrency: fields.take("concurrency")?,
                fail_fast: fields.take("failFast")?,
                agent: fields.take("agent")?,
                step: Traits { options: ChildOptions::take_from(fields)?, ..Traits::default() },
            })
        })
    }
}
