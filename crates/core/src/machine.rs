//! Other machines that a child can run on.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Refusal;
use crate::input::{Place, Read, object};

/// An entry under `subagents.machines` in the user's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Machine {
    /// What plans call it.
    pub name: String,
}

impl Read for Machine {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        object(value, place, |_| Ok(Self::default()))
    }
}
