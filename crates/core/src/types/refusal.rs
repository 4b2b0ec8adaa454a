//! Why input was not accepted, where, and what to do about it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::excerpt;

/// A hint lists up to this many names. Of more, it gives the first few.
const MAX_LISTED: usize = 15;
const FIRST_FEW: usize = 8;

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
    /// The further faults of the same plan.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<Refusal>,
    /// Set if an interface may have its own way to follow the hint, such as a flag.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub remedy: Option<Remedy>,
}

/// What a refusal asks for. Hints name no flag and no tool call, and each interface adds its own for these.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    TrustProject,
    RaiseBudget,
    NameStep,
    RunInBackground,
    GiveTask,
    GiveArgs,
    ListAgents,
    ListFields,
    ListModels,
    ListRuns,
    ListSteps,
}

impl Refusal {
    /// A refusal of the input at `path`.
    pub fn new(path: impl fmt::Display, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { path: path.to_string(), message: message.into(), hint: hint.into(), others: Vec::new(), remedy: None }
    }

    /// The same refusal, with a hint that an interface can add to.
    #[doc(hidden)]
    #[must_use]
    pub fn with(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    /// A refusal of what only a trusted project may do.
    pub(crate) fn untrusted(path: impl fmt::Display, message: impl Into<String>) -> Self {
        Self::new(path, message, "trust the project in pi").with(Remedy::TrustProject)
    }

    /// A refusal of a name that is none of `known`. The hint offers the nearest, or lists them.
    pub fn unknown<'a>(
        path: impl fmt::Display,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let name = excerpt(name, 100);
        let known: Vec<&str> = known.into_iter().collect();
        let hint = match nearest(&name, &known).as_slice() {
            near @ [_, ..] => format!("did you mean `{}`?", near.join("` or `")),
            [] if known.is_empty() => format!("no {what} is available here"),
            [] => format!("use one of: {}", Self::some_of(&known)),
        };
        Self::new(path, format!("unknown {what} `{name}`"), hint)
    }

    /// As [`Self::unknown`], with the remedy that shows all of the names if the hint leaves some out.
    pub(crate) fn unknown_of<'a>(
        path: impl fmt::Display,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
        list: Remedy,
    ) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let leaves_some_out = known.len() > MAX_LISTED && nearest(&excerpt(name, 100), &known).is_empty();
        Self { remedy: leaves_some_out.then_some(list), ..Self::unknown(path, what, name, known) }
    }

    /// Names for a hint: all of them, or the first few and a count.
    pub(crate) fn some_of(names: &[&str]) -> String {
        if names.len() <= MAX_LISTED {
            return names.join(", ");
        }
        format!("{} and {} more", names[..FIRST_FEW].join(", "), names.len() - FIRST_FEW)
    }

    /// This fault and the others, for showing. Those that differ only in their place are one, which names each place.
    #[doc(hidden)]
    pub fn faults(&self) -> Vec<Self> {
        let mut alike: Vec<(&Self, Vec<&str>)> = Vec::new();
        for fault in [self].into_iter().chain(&self.others) {
            match alike.iter_mut().find(|(first, _)| first.message == fault.message && first.hint == fault.hint) {
                Some((_, paths)) => paths.push(&fault.path),
                None => alike.push((fault, vec![&fault.path])),
            }
        }
        let as_one = |(first, paths): (&Self, Vec<&str>)| Self {
            remedy: first.remedy,
            ..Self::new(Self::some_of(&paths), &first.message, &first.hint)
        };
        alike.into_iter().map(as_one).collect()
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
        for (index, Self { path, message, hint, .. }) in self.faults().iter().enumerate() {
            let (start, colon) = (if index > 0 { "\n" } else { "" }, if path.is_empty() { "" } else { ": " });
            write!(f, "{start}{path}{colon}{message} ({hint})")?;
        }
        Ok(())
    }
}

impl std::error::Error for Refusal {}
