//! `pick`: the members of a group compete, and one goes on.

use schemars::JsonSchema;
use serde_json::Value;

use crate::Refusal;
use crate::config::input::{Place, Read, object, word};

/// How one member of a group is chosen.
#[derive(Clone, Debug, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Pick {
    /// The first that is complete. The others are stopped.
    First(#[schemars(with = "String", extend("const" = "first"))] ()),
    /// An agent that sees the complete ones, with their checks and diffs.
    Judge(Judge),
}

/// The agent that picks.
#[derive(Clone, Debug, Default, JsonSchema)]
pub(crate) struct Judge {
    /// Default `reviewer`.
    pub agent: Option<String>,
    /// What matters most.
    pub focus: Option<String>,
}

impl Read for Pick {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        if value.is_object() {
            return object(value, place, |fields| {
                Ok(Self::Judge(Judge { agent: fields.take("agent")?, focus: fields.take("focus")? }))
            });
        }
        word(value, place, &[("first", ())])
            .map(Self::First)
            .map_err(|_| place.expected(r#""first", or a judge such as {"agent": "reviewer"},"#, value))
    }
}
