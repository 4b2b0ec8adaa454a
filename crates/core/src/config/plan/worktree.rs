//! The `worktree` field.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Command;
use crate::Refusal;
use crate::config::input::{Place, Read, object};

/// Whether work is done in a git worktree.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
#[schemars(inline, with = "WrittenIsolation")]
pub(crate) enum Isolation {
    Checkout,
    Worktree,
    With { setup: Option<Command>, start: Option<WorktreeStart> },
}

/// What a worktree starts from, if not from the checkout as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum WorktreeStart {
    /// The result of the step of this name.
    From(String),
    BaseRef(String),
}

#[derive(JsonSchema)]
#[serde(untagged, rename_all_fields = "camelCase")]
#[schemars(inline)]
#[expect(dead_code, reason = "only its schema is used")]
enum WrittenIsolation {
    /// It is, or it is not.
    Flag(bool),
    /// It is, in one that is made in this way.
    With {
        /// A command that prepares it. What that makes is not part of the patch.
        setup: Option<Command>,
        /// It starts from the result of the step with this `as`, and its patch holds that too.
        from: Option<String>,
        /// It starts from this branch, tag or commit.
        base_ref: Option<String>,
    },
}

impl Read for Isolation {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        if !value.is_object() {
            return bool::read(value, place).map(|is_set| if is_set { Self::Worktree } else { Self::Checkout });
        }
        object(value, place, |fields| {
            let setup = fields.take("setup")?;
            let start = match (fields.take("from")?, fields.take("baseRef")?) {
                (Some(_), Some(_)) => {
                    return Err(Refusal::new(place, "a worktree has one start", "keep one of `from` and `baseRef`"));
                }
                (from, base_ref) => from.map(WorktreeStart::From).or(base_ref.map(WorktreeStart::BaseRef)),
            };
            Ok(if setup.is_none() && start.is_none() { Self::Worktree } else { Self::With { setup, start } })
        })
    }
}
