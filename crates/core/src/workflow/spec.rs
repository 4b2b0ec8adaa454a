//! Everything that is settled about one child before it starts.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::agent::PromptMode;
use crate::backend::{Ability, Recipe};
use crate::child::{ModelChoice, Persona, Powers, ProviderNames};
use crate::machine::Machine;
use crate::plan::{
    Caption, Command, Criterion, Evidence, Host, Isolation, Level, Limits, OutputMode, Permission, WorktreeStart,
};
use crate::{OutputSchema, Refusal};

/// One child. A relative path in it is under the run's shared folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct ChildSpec {
    pub role: Role,
    pub agent: String,
    pub task: String,
    pub name: Option<String>,
    pub caption: Caption,
    pub cwd: PathBuf,
    pub reads: Vec<PathBuf>,
    pub progress: bool,
    /// The session that its conversation is a copy of.
    pub fork: Option<PathBuf>,
    /// Whether that session is an earlier child's, which it carries on as its own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub continues: bool,
    pub persona: Option<Persona>,
    pub skills: Vec<Skill>,
    pub model: ModelChoice,
    pub fallbacks: Vec<ModelChoice>,
    /// Of the providers in the parent's memory, those of its models.
    #[serde(skip_serializing_if = "ProviderNames::is_empty")]
    pub providers: ProviderNames,
    pub powers: Powers,
    pub permissions: BTreeMap<String, Permission>,
    pub output: Option<OutputFile>,
    pub output_schema: Option<OutputSchema>,
    /// Patterns of the agents that it may delegate to.
    pub spawns: Vec<String>,
    pub max_depth: Option<u64>,
    pub limits: Limits,
    pub checks: Option<Checks>,
    pub completion_guard: bool,
    /// Whether the state of its tree is noted before it starts.
    pub baseline: bool,
    pub worktree: Option<WorktreeSpec>,
    pub keep_background: bool,
    pub host: Host,
    pub recipe: Recipe,
    pub machine: Option<Arc<Machine>>,
    /// Whether its group goes on without it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_failure: bool,
}

impl ChildSpec {
    /// Its checks, which are empty if it has none.
    pub fn checks(&self) -> &Checks {
        static NONE: Checks =
            Checks { verify: Vec::new(), report: None, reviewers: Vec::new(), stop_rules: Vec::new(), max_repairs: 0 };
        self.checks.as_ref().unwrap_or(&NONE)
    }

    /// Its agent's prompt, if that has this mode.
    pub fn persona(&self, mode: PromptMode) -> Option<Arc<str>> {
        self.persona.as_ref().filter(|persona| persona.mode == mode).map(|persona| persona.text.clone())
    }

    /// Codex names no cost, so that is known only if the user has priced every model that the child may use.
    pub(crate) fn can(&self, ability: Ability) -> bool {
        match (&self.recipe, ability) {
            (Recipe::Codex(cli), Ability::Cost) => {
                let mut models = [&self.model].into_iter().chain(&self.fallbacks);
                models.all(|model| model.id.as_ref().is_some_and(|id| cli.prices.contains_key(id)))
            }
            // What costs nothing keeps to any budget.
            (Recipe::Shell(_) | Recipe::Person, Ability::Usage | Ability::Cost) => true,
            (recipe, _) => recipe.backend().can(ability),
        }
    }

    /// Whether a model may be behind it, which can be told things, go silent and cost money.
    pub fn may_use_model(&self) -> bool {
        self.role != Role::GroupCheck && !matches!(self.recipe, Recipe::Shell(_) | Recipe::Person)
    }

    /// A shell step's command.
    pub fn command(&self) -> Option<&str> {
        if let Recipe::Shell(script) = &self.recipe { Some(&script.command) } else { None }
    }

    /// Whether its named output is structured.
    pub fn has_value(&self) -> bool {
        self.output_schema.is_some() || self.command().is_some()
    }

    pub fn is_approval(&self) -> bool {
        self.recipe == Recipe::Person
    }

    pub(crate) fn require(&self, ability: Ability, place: impl fmt::Display) -> Result<(), Refusal> {
        if self.can(ability) { Ok(()) } else { Err(self.recipe.backend().lacks(ability, place)) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Role {
    #[default]
    Child,
    /// A fan-out's acceptance: checks, with no child to run or to repair.
    GroupCheck,
    /// It picks one of its node's other steps.
    Judge,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct WorktreeSpec {
    pub setup: Option<Command>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<WorktreeStart>,
    /// Set if it is the whole chain's (0), or that of the loop which is this many loops deep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_at_depth: Option<usize>,
}

impl WorktreeSpec {
    /// One of a step's own.
    pub fn of(isolation: &Isolation) -> Self {
        let (setup, start) = match isolation {
            Isolation::With { setup, start } => (setup.clone(), start.clone()),
            Isolation::Checkout | Isolation::Worktree => (None, None),
        };
        Self { setup, start, shared_at_depth: None }
    }

    pub fn is_shared(&self) -> bool {
        self.shared_at_depth.is_some()
    }

    /// Whether it is made from, or for, other steps, and so has to be where those are.
    pub fn needs_other_steps(&self) -> bool {
        self.is_shared() || matches!(self.start, Some(WorktreeStart::From(_)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Checks {
    pub verify: Vec<Command>,
    pub report: Option<ReportTerms>,
    pub reviewers: Vec<Reviewer>,
    pub stop_rules: Vec<String>,
    pub max_repairs: u64,
}

impl Checks {
    pub fn can_reject(&self) -> bool {
        !self.verify.is_empty() || self.needs_changes()
    }

    /// Whether work that no model did can be held to them.
    pub fn suit_a_command(&self) -> bool {
        let watches = self.reviewers.iter().any(|reviewer| reviewer.kind != ReviewerKind::Final);
        let asks = |terms: &ReportTerms| !terms.criteria.is_empty() || !terms.evidence.is_empty();
        !watches && !self.report.as_ref().is_some_and(asks)
    }

    pub fn needs_changes(&self) -> bool {
        self.report.is_some() || !self.reviewers.is_empty()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ReportTerms {
    pub level: Level,
    pub criteria: Vec<Criterion>,
    pub evidence: Vec<Evidence>,
    /// Evidence that the fan-out needs from at least one of its children.
    pub also_asked: Vec<Evidence>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reviewer {
    pub spec: Arc<ChildSpec>,
    pub focus: Option<String>,
    #[serde(rename = "everyTools", default)]
    pub kind: ReviewerKind,
}

/// The journal stores this as a watchdog's interval, or `null`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Option<u64>", into = "Option<u64>")]
pub(crate) enum ReviewerKind {
    /// It looks at finished work.
    #[default]
    Final,
    /// It also looks while the child works, after this many tool calls.
    Watchdog { every_tools: u64 },
}

impl From<Option<u64>> for ReviewerKind {
    fn from(interval: Option<u64>) -> Self {
        interval.map_or(Self::Final, |every_tools| Self::Watchdog { every_tools })
    }
}

impl From<ReviewerKind> for Option<u64> {
    fn from(kind: ReviewerKind) -> Self {
        match kind {
            ReviewerKind::Final => None,
            ReviewerKind::Watchdog { every_tools } => Some(every_tools),
        }
    }
}

/// A skill that a child gets in its system prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skill {
    /// Its name.
    pub name: String,
    /// Its file, which its relative paths start from.
    pub path: PathBuf,
    /// The file's contents.
    pub text: Arc<str>,
}

impl Skill {
    /// The skill of this name, whose file at `path` holds `text`.
    pub fn new(name: String, path: PathBuf, text: Arc<str>) -> Self {
        Self { name, path, text }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OutputFile {
    pub path: PathBuf,
    pub mode: OutputMode,
    /// Children side by side name this file, so each gets one with its step's ID in the name.
    pub contested: bool,
}
