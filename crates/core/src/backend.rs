//! The programs that a child can be.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The kind of program that a child is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// A pi session.
    #[default]
    Pi,
}

/// How to start a child's program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "backend", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Recipe {
    /// pi, as the engine is set up to start it.
    #[default]
    Pi,
}

impl Recipe {
    /// The kind of program that it starts.
    pub fn backend(&self) -> Backend {
        Backend::Pi
    }
}

impl std::fmt::Display for Backend {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        crate::outcome::display_as_serialized(self, f)
    }
}
