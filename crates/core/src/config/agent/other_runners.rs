//! Other runners' settings files: pi-subagents' `config.json`, and @tintinweb/pi-subagents' `subagents.json`.

use std::num::NonZeroU64;
use std::path::PathBuf;

use serde_json::{Map, Value};

use super::dialect::permissions;
use super::model_scope::{AllowedModels, Enforcement};
use super::unused::Home;
use super::{Origin, Settings};
use crate::Refusal;
use crate::config::input::{Fields, Place};

impl Settings {
    /// Reads the contents of either file. No key means one thing in the first and another in the second.
    #[doc(hidden)]
    pub fn of_other_runner(file: &Value, path: PathBuf, origin: Origin) -> Result<Self, Refusal> {
        let (shown, place) = (path.display().to_string(), Place::default());
        let read = Self::read(&Map::new().into(), path, origin).and_then(|mut settings| {
            let mut fields = Fields::of(file, &place)?;
            settings.take_limits(&mut fields)?;
            settings.take_rules(&mut fields)?;
            settings.unused.add_left_over(&fields, Home::Settings);
            settings.unused.join_unknown();
            Ok(settings)
        });
        read.map_err(|refusal| refusal.within(shown))
    }

    fn take_limits(&mut self, fields: &mut Fields) -> Result<(), Refusal> {
        let (run, step) = (&mut self.defaults.run, &mut self.defaults.step.options);
        run.timeout_ms = unless_zero(fields, "timeoutMs")?;
        run.checkpoint_before_deadline_ms = fields.take("checkpointBeforeDeadlineMs")?;
        run.usage_budget = fields.take("usageBudget")?;
        run.max_children = unless_zero(fields, "maxSubagentSpawnsPerRun")?;
        step.limits.tool_timeout_ms = unless_zero(fields, "toolTimeoutMs")?;
        step.limits.tool_budget = fields.take("toolBudget")?;
        step.limits.max_turns = unless_zero(fields, "defaultMaxTurns")?;
        step.limits.grace_turns = fields.take("graceTurns")?;
        if let Some(budget) = fields.take::<Value>("turnBudget")? {
            let place = fields.place.key("turnBudget");
            let mut budget = Fields::of(&budget, &place)?;
            step.limits.max_turns = unless_zero(&mut budget, "maxTurns")?.or(step.limits.max_turns);
            step.limits.grace_turns = budget.take("graceTurns")?.or(step.limits.grace_turns);
            self.unused.add_left_over(&budget, Home::Settings);
        }
        self.caps.depth = fields.take("maxSubagentDepth")?;
        run.max_depth = self.caps.depth.and_then(NonZeroU64::new);
        for name in ["globalConcurrencyLimit", "maxConcurrent", "maxConcurrentForeground"] {
            self.caps.concurrency = self.caps.concurrency.into_iter().chain(unless_zero(fields, name)?).min();
        }
        if let Some(parallel) = fields.take::<Value>("parallel")? {
            let place = fields.place.key("parallel");
            let mut parallel = Fields::of(&parallel, &place)?;
            self.defaults.concurrency = unless_zero(&mut parallel, "concurrency")?;
            self.caps.group_size = unless_zero(&mut parallel, "maxTasks")?;
            self.unused.add_left_over(&parallel, Home::Settings);
        }
        Ok(())
    }

    fn take_rules(&mut self, fields: &mut Fields) -> Result<(), Refusal> {
        if let Some(rules) = fields.take::<Value>("permissions")? {
            self.permissions = permissions::read(&rules, &fields.place.key("permissions"), &mut self.unused)?;
        }
        self.defaults.step.options.worktree = fields.take("worktree")?;
        self.defaults.step.options.context = fields.take("defaultSubagentContext")?;
        self.disable_builtins = fields.take("disableDefaultAgents")?;
        if fields.take("scopeModels")? == Some(true) {
            let patterns = vec!["scoped".into()];
            self.model_scope.0.push(AllowedModels { agent: None, patterns, enforcement: Enforcement::OfSteps });
        }
        Ok(())
    }
}

/// To these runners, 0 is no limit.
fn unless_zero(fields: &mut Fields, name: &'static str) -> Result<Option<NonZeroU64>, Refusal> {
    Ok(fields.take(name)?.and_then(NonZeroU64::new))
}
