//! What a child's work must pass, and where it is done.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Refusal;
use crate::config::input::{Fields, Place, Read, as_bool, object, word};

const MAX_REPAIRS: u64 = 10;
const MAX_ENTRIES: usize = 100;

/// What a child's work must pass. Only what is set here can reject it.
#[derive(Clone, Debug, Default, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Acceptance {
    /// Shell commands that must succeed, run in order.
    pub verify: Vec<Command>,
    /// What the child must report as satisfied.
    pub criteria: Vec<Criterion>,
    /// What its report must hold.
    pub evidence: Vec<Evidence>,
    /// An agent that reviews the finished work.
    pub review: Option<Review>,
    /// An agent that reviews the edits as they are made, and once more at the end.
    pub watchdog: Option<Review>,
    /// When the child should give up. They are told to it, and not enforced.
    pub stop_rules: Vec<String>,
    /// The least status that the work must reach.
    pub level: Option<Level>,
    /// How many times a failure goes back to the child. Default 2.
    pub max_finalization_turns: Option<u64>,
}

/// A shell command. A string is short for `{command}`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = crate::config::input::or_text)]
pub(crate) struct Command {
    /// Its name in results.
    pub id: Option<String>,
    /// The command. It is run by `sh -c` exactly as written: no placeholder is filled in.
    pub command: String,
    /// Its time limit. Default 2 minutes.
    pub timeout_ms: Option<NonZeroU64>,
    /// Its folder, from the child's.
    pub cwd: Option<PathBuf>,
    /// Variables to add to its environment.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Whether the work is accepted even if it fails.
    #[serde(default)]
    pub allow_failure: bool,
}

/// Something that the child must report on. A string is short for `{must}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = crate::config::input::or_text)]
pub(crate) struct Criterion {
    /// Its name in the report. Default `criterion-N`.
    #[serde(default)]
    pub id: String,
    /// What must be true.
    pub must: String,
    /// What the report must hold to back it.
    #[serde(default)]
    pub evidence: Vec<Evidence>,
    /// Whether it can reject.
    #[serde(default)]
    pub severity: Severity,
}

/// Whether a criterion can reject.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    /// It can.
    #[default]
    Required,
    /// It is only asked for.
    Recommended,
}

/// A part of a child's report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each names its part")]
pub(crate) enum Evidence {
    ChangedFiles,
    TestsAdded,
    CommandsRun,
    ValidationOutput,
    DiffSummary,
    ManualNotes,
    ResidualRisks,
    ReviewFindings,
    NoStagedFiles,
}

/// How far work has been checked, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    /// Not at all.
    #[default]
    None,
    /// The child has reported on it.
    Attested,
    /// The report meets the criteria, holds the evidence, and agrees with git.
    Checked,
    /// Commands have passed.
    Verified,
    /// A reviewer has found no blockers.
    Reviewed,
}

/// An agent that reviews a child's work.
#[derive(Clone, Debug, Default, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Review {
    /// Who reviews. Default `reviewer`.
    pub agent: Option<String>,
    /// What it should look for.
    pub focus: Option<String>,
    /// For a watchdog: after how many tool calls it looks again. Default 5.
    pub every_tools: Option<NonZeroU64>,
}

/// A list of bounded length, or its one entry by itself.
fn list<T: Read>(fields: &mut Fields, name: &'static str) -> Result<Vec<T>, Refusal> {
    let place = fields.place.key(name);
    match fields.take::<Value>(name)? {
        Some(Value::Array(items)) if items.len() > MAX_ENTRIES => {
            Err(Refusal::new(place, format!("the list has more than {MAX_ENTRIES} entries"), "shorten it"))
        }
        Some(items @ Value::Array(_)) => Vec::read(&items, &place),
        one => one.iter().filter_map(|one| place.read(one).transpose()).collect(),
    }
}

impl Acceptance {
    pub(super) fn take_from(fields: &mut Fields) -> Result<Self, Refusal> {
        // Other runners want a reason for `level: none`.
        fields.take::<String>("reason")?;
        Ok(Self {
            verify: list(fields, "verify")?,
            criteria: list(fields, "criteria")?,
            evidence: list(fields, "evidence")?,
            review: fields.take::<Option<Review>>("review")?.flatten(),
            watchdog: fields.take::<Option<Review>>("watchdog")?.flatten(),
            stop_rules: list(fields, "stopRules")?,
            level: fields.take("level")?,
            max_finalization_turns: fields.take::<Repairs>("maxFinalizationTurns")?.map(|repairs| repairs.0),
        })
    }
}

struct Repairs(u64);

impl Read for Repairs {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let repairs = u64::read(value, place).ok().filter(|repairs| *repairs <= MAX_REPAIRS);
        repairs.map(Self).ok_or_else(|| place.expected(&format!("a number from 0 to {MAX_REPAIRS}"), value))
    }
}

impl Read for Acceptance {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        if !value.is_object() {
            let level = if as_bool(value) == Some(false) { Level::None } else { Level::read(value, place)? };
            return Ok(Self { level: Some(level), ..Self::default() });
        }
        let mut acceptance = object(value, place, Self::take_from)?;
        for (criterion, number) in
            acceptance.criteria.iter_mut().zip(1..).filter(|(criterion, _)| criterion.id.is_empty())
        {
            criterion.id = format!("criterion-{number}");
        }
        Ok(acceptance)
    }
}

impl Read for Command {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let command = if value.is_object() {
            object(value, place, |fields| {
                Ok(Self {
                    id: fields.take("id")?,
                    command: fields.need("command")?,
                    timeout_ms: fields.take("timeoutMs")?,
                    cwd: fields.take("cwd")?,
                    env: fields.take("env")?.unwrap_or_default(),
                    allow_failure: fields.take("allowFailure")?.unwrap_or_default(),
                })
            })?
        } else {
            Self { command: String::read(value, place)?, ..Self::default() }
        };
        // The shell calls an empty command a success.
        if command.command.trim().is_empty() && !place.key("command").is_doubted() {
            return Err(Refusal::new(place, "the command is empty", "write a command, or remove the entry"));
        }
        Ok(command)
    }
}

impl Read for Criterion {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        if !value.is_object() {
            return Self::read(&serde_json::json!({"must": value}), place);
        }
        object(value, place, |fields| {
            Ok(Self {
                id: fields.take("id")?.unwrap_or_default(),
                must: fields.need("must")?,
                evidence: list(fields, "evidence")?,
                severity: fields.take("severity")?.unwrap_or_default(),
            })
        })
    }
}

impl Read for Severity {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        word(value, place, &[("required", Self::Required), ("recommended", Self::Recommended)])
    }
}

impl Read for Evidence {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let words = [
            ("changed-files", Self::ChangedFiles),
            ("tests-added", Self::TestsAdded),
            ("commands-run", Self::CommandsRun),
            ("validation-output", Self::ValidationOutput),
            ("diff-summary", Self::DiffSummary),
            ("manual-notes", Self::ManualNotes),
            ("residual-risks", Self::ResidualRisks),
            ("review-findings", Self::ReviewFindings),
            ("no-staged-files", Self::NoStagedFiles),
        ];
        word(value, place, &words)
    }
}

impl Read for Level {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        // Other runners' `auto` guesses a level from the task's wording. Here nothing is guessed.
        let none = [("none", Self::None), ("auto", Self::None)];
        let some = [
            ("attested", Self::Attested),
            ("checked", Self::Checked),
            ("verified", Self::Verified),
            ("reviewed", Self::Reviewed),
        ];
        word(value, place, &[&none[..], &some].concat())
    }
}

/// `false` is no review, `true` the default one, and a name that agent's.
impl Read for Option<Review> {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        match (as_bool(value), value) {
            (Some(wanted), _) => Ok(wanted.then(Review::default)),
            (_, Value::String(agent)) => Ok(Some(Review { agent: Some(agent.clone()), ..Review::default() })),
            _ => object(value, place, |fields| {
                let review = Review {
                    agent: fields.take("agent")?,
                    focus: fields.take("focus")?,
                    every_tools: fields.take("everyTools")?,
                };
                Ok(fields.take("required")?.unwrap_or(true).then_some(review))
            }),
        }
    }
}
