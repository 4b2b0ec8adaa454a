//! The unit of budgets and prices.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::input::{Place, Read, as_number};
use crate::Refusal;

/// A number of dollars or tokens, 0 or more.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Amount(pub f64);

impl Read for Amount {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        as_number(value)
            .filter(|number| *number >= 0.0)
            .map(Self)
            .ok_or_else(|| place.expected("a number, 0 or more,", value))
    }
}
