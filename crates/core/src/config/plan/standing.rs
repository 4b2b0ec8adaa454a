//! Limits that come from outside a plan: from the settings, or from the command line.

use std::num::NonZeroU64;

use serde_json::Value;

use super::Amount;
use crate::Refusal;
use crate::config::input::{Place, Read, object};

/// `subagents.dailyBudget`: what all of the user's runs may spend in one local day.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DailyBudget {
    pub cost_usd: Option<Amount>,
    pub tokens: Option<Amount>,
}

impl Read for DailyBudget {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        if !value.is_object() {
            return Err(place.expected(r#"an object such as `{"costUsd": 20}`"#, value));
        }
        object(value, place, |fields| Ok(Self { cost_usd: fields.take("costUsd")?, tokens: fields.take("tokens")? }))
    }
}

/// A run's hard budget and deadline, as flags give them. They outrank the plan's own.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LimitFlags {
    pub max_cost: Option<Amount>,
    pub max_tokens: Option<Amount>,
    pub timeout_ms: Option<NonZeroU64>,
}
