//! What holds for a plan without its saying so: the flags above it, and the settings' `defaults` below it.

mod tighten;

use schemars::JsonSchema;
use serde::Serialize;

pub(super) use self::tighten::Loosened;
use crate::Refusal;
use crate::agent::{Catalog, Defaults, Layer, Origin, Settings};
use crate::plan::{Amount, LimitFlags, Limits, RunOptions, Thresholds, UsageBudget};

/// One limit on a run, and who set it.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct StatedLimit {
    /// Its field, such as `usageBudget.costUsd.hard`. One under `defaults` is for each step that sets none.
    pub field: String,
    /// Dollars, tokens, turns or milliseconds.
    pub value: f64,
    /// `plan`, `command line`, or the path of a settings file.
    pub source: String,
    /// For a daily budget, what is spent of it today.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<f64>,
}

/// A field's name, and how to read it from a `T`.
type Reading<T> = (&'static str, fn(&T) -> Option<f64>);

const RUN_LIMITS: [Reading<RunOptions>; 5] = [
    ("usageBudget.costUsd.hard", |run| Some(run.usage_budget?.cost_usd.hard?.0)),
    ("usageBudget.costUsd.soft", |run| Some(run.usage_budget?.cost_usd.soft?.0)),
    ("usageBudget.tokens.hard", |run| Some(run.usage_budget?.tokens.hard?.0)),
    ("usageBudget.tokens.soft", |run| Some(run.usage_budget?.tokens.soft?.0)),
    ("timeoutMs", |run| Some(run.timeout_ms?.get() as f64)),
];

const STEP_LIMITS: [Reading<Limits>; 4] = [
    ("defaults.maxCost", |step| Some(step.max_cost?.0)),
    ("defaults.maxTokens", |step| Some(step.max_tokens?.get() as f64)),
    ("defaults.maxTurns", |step| Some(step.max_turns?.get() as f64)),
    ("defaults.maxExecutionTimeMs", |step| Some(step.max_execution_time_ms?.get() as f64)),
];

/// The `defaults` of every settings file, strongest first. A project's have lost whatever would loosen the user's.
pub(super) struct AllDefaults<'a> {
    files: Vec<(&'a Settings, Defaults)>,
    pub warnings: Vec<String>,
}

impl<'a> AllDefaults<'a> {
    pub fn of(catalog: &'a Catalog, is_trusted: impl Fn() -> bool) -> Result<Self, Refusal> {
        let mut standing = Self { files: Vec::new(), warnings: Vec::new() };
        let users: Vec<&Settings> = catalog.settings.iter().filter(|file| file.origin != Origin::Project).collect();
        for settings in &catalog.settings {
            let mut defaults = settings.defaults.clone();
            if settings.origin == Origin::Project {
                let place = |field| format!("{}: subagents.defaults.{field}", settings.path.display());
                let note = |field| format!("{}: a project can only tighten this, so it has no effect", place(field));
                standing.warnings.extend(Loosened::taken_from(&mut defaults, &users).map(note));
                if let Some(field) = tighten::grant(&defaults).filter(|_| !is_trusted()) {
                    let message = "it would give every child more power, and the project is not trusted";
                    return Err(Refusal::untrusted(place(field), message));
                }
            }
            standing.files.push((settings, defaults));
        }
        Ok(standing)
    }

    /// The strongest value that any file gives a field.
    pub fn first<'s, T>(&'s self, field: impl Fn(&'s Defaults) -> Option<T>) -> Option<T> {
        self.files.iter().find_map(|(_, defaults)| field(defaults))
    }

    pub fn layers(&self) -> impl Iterator<Item = Layer<'_>> {
        self.files.iter().map(|(file, defaults)| Layer {
            traits: &defaults.step,
            origin: file.origin,
            file: &file.path,
        })
    }

    /// The fields of a whole run, and the limits among them.
    pub fn run_options(&self, plan: &RunOptions, flags: LimitFlags) -> (RunOptions, Vec<StatedLimit>) {
        let hard = |hard: Option<Amount>| Thresholds { soft: None, hard };
        let budget = UsageBudget { cost_usd: hard(flags.max_cost), tokens: hard(flags.max_tokens) };
        let (limits, flags) =
            (flags, RunOptions { usage_budget: Some(budget), timeout_ms: flags.timeout_ms, ..RunOptions::default() });
        let files = self.files.iter().map(|(file, defaults)| (file.path.display().to_string(), defaults));
        let mut runs = vec![("command line".to_owned(), &flags), ("plan".to_owned(), plan)];
        runs.extend(files.clone().map(|(file, defaults)| (file, &defaults.run)));
        let steps: Vec<_> = files.map(|(file, defaults)| (file, &defaults.step.options.limits)).collect();

        let mut options = runs.iter().fold(RunOptions::default(), |stronger, (_, weaker)| stronger.or(weaker));
        // Only a plan's own checkpoint is refused for not fitting the plan's own deadline.
        if plan.checkpoint_before_deadline_ms.is_none() || flags.timeout_ms.is_some() {
            let timeout_ms = options.timeout_ms;
            options.checkpoint_before_deadline_ms.take_if(|before| Some(*before) >= timeout_ms);
        }
        if limits.cost_ceiling.is_some() {
            let budget = options.usage_budget.get_or_insert_default();
            budget.cost_usd = limits.held(budget.cost_usd);
        }
        (options, stated(&RUN_LIMITS, &runs).chain(stated(&STEP_LIMITS, &steps)).collect())
    }
}

/// Each of these limits that is set, with the first source that sets it.
fn stated<T>(limits: &[Reading<T>], sources: &[(String, &T)]) -> impl Iterator<Item = StatedLimit> {
    limits.iter().filter_map(|(field, read)| {
        let (source, value) = sources.iter().find_map(|(source, fields)| Some((source, read(fields)?)))?;
        Some(StatedLimit { field: (*field).into(), value, source: source.clone(), spent: None })
    })
}
