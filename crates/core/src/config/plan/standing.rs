//! Limits that come from outside a plan: from the settings, or from the command line.

use std::num::NonZeroU64;

use serde_json::Value;

use super::{Amount, Thresholds, UsageBudget};
use crate::Refusal;
use crate::config::input::{Place, Read, object};
use crate::text::dollars;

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
    /// The most that a run may cost, whatever its plan or a resume asks for. A lower budget stands.
    pub cost_ceiling: Option<Amount>,
}

impl LimitFlags {
    /// Whether the ceiling would lower a hard limit that `budget` sets.
    pub fn check_budget(&self, budget: UsageBudget) -> Result<(), Refusal> {
        match self.cost_ceiling.filter(|most| budget.cost_usd.hard.is_some_and(|hard| hard > *most)) {
            None => Ok(()),
            Some(most) => {
                let message = format!("the user lets one run cost at most {}", dollars(most.0));
                Err(Refusal::new(
                    "usageBudget.costUsd",
                    message,
                    "ask for no more; only the user can raise `--max-cost`",
                ))
            }
        }
    }

    /// These thresholds in dollars, held to the ceiling.
    pub fn held(&self, cost: Thresholds) -> Thresholds {
        let Some(most) = self.cost_ceiling else { return cost };
        let hard = cost.hard.filter(|hard| *hard < most).unwrap_or(most);
        Thresholds { soft: cost.soft.filter(|soft| *soft <= hard), hard: Some(hard) }
    }
}
