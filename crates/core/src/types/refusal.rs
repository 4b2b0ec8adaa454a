//! Why input was not accepted, where, and what to do about it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::excerpt;

/// Input that muster will not act on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Refusal {
    /// The place, such as `chain[1].agent`. Empty for the input as a whole.
    pub path: String,
    /// What is wrong.
    pub message: String,
    /// How to put it right.
    pub hint: String,
    /// Set if an interface may have its own way to follow the hint, such as a flag.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub remedy: Option<Remedy>,
}

/// What a refusal asks for.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    TrustProject,
    RaiseBudget,
}

impl Refusal {
    /// A refusal of the input at `path`.
    pub fn new(path: impl fmt::Display, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { path: path.to_string(), message: message.into(), hint: hint.into(), remedy: None }
    }

    /// A refusal whose hint is to apply this remedy.
    pub(crate) fn needing(remedy: Remedy, path: impl fmt::Display, message: impl Into<String>) -> Self {
        let hint = match remedy {
            Remedy::TrustProject => "trust the project in pi",
            Remedy::RaiseBudget => "resume it with a larger budget",
        };
        Self { remedy: Some(remedy), ..Self::new(path, message, hint) }
    }

    /// A refusal of a name that is none of `known`. The hint offers the nearest, or lists them.
    pub fn unknown<'a>(
        path: impl fmt::Display,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        const LISTED: usize = 60;
        let name = excerpt(name, 100);
        let known: Vec<&str> = known.into_iter().collect();
        let hint = match nearest(&name, &known).as_slice() {
            near @ [_, ..] => format!("did you mean `{}`?", near.join("` or `")),
            [] if known.is_empty() => format!("no {what} is available here"),
            [] => {
                let more = if known.len() > LISTED { ", …" } else { "" };
                format!("use one of: {}{more}", known[..known.len().min(LISTED)].join(", "))
            }
        };
        Self::new(path, format!("unknown {what} `{name}`"), hint)
    }

    /// The same refusal, placed inside a file or an outer field.
    #[must_use]
    pub fn within(mut self, outer: impl fmt::Display) -> Self {
        self.path = match self.path.as_str() {
            "" => outer.to_string(),
            inner => format!("{outer}: {inner}"),
        };
        self
    }
}

/// The few names that the fewest edits lead to, if those edits leave most of the name as it is.
pub(crate) fn nearest<'a>(name: &str, known: &[&'a str]) -> Vec<&'a str> {
    let edits = |candidate: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &candidate.to_lowercase());
    let close = known.iter().copied().filter(|candidate| edits(candidate) * 5 <= 2 * name.len().max(candidate.len()));
    let fewest = close.clone().map(edits).min();
    close.filter(|candidate| Some(edits(candidate)) == fewest).take(3).collect()
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        write!(f, "{} ({})", self.message, self.hint)
    }
}

impl std::error::Error for Refusal {}
