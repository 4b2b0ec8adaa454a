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
}

impl Refusal {
    /// A refusal of the input at `path`.
    pub fn new(path: impl fmt::Display, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { path: path.to_string(), message: message.into(), hint: hint.into() }
    }

    /// A refusal of a name that is none of `known`. The hint offers the nearest, or lists them.
    pub fn unknown<'a>(
        path: impl fmt::Display,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        const LISTED: usize = 40;
        let name = excerpt(name, 100);
        let known: Vec<&str> = known.into_iter().collect();
        let hint = match nearest(&name, &known) {
            Some(near) => format!("did you mean `{near}`?"),
            None if known.is_empty() => format!("no {what} is available here"),
            None => {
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

fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = name.to_lowercase();
    known
        .iter()
        .map(|candidate| (strsim::normalized_damerau_levenshtein(&name, &candidate.to_lowercase()), *candidate))
        .filter(|(likeness, _)| *likeness >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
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
