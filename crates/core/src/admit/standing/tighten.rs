//! A project's settings can only tighten the user's, whether or not the project is trusted.

use std::num::NonZeroU64;

use crate::agent::{Defaults, Settings};
use crate::config::tools::{READ_ONLY, ToolList, intersect, matches, tool_name};
use crate::plan::{
    ChildOptions, DEFAULT_GRACE_TURNS, DEFAULT_MAX_CHILDREN, DEFAULT_MAX_DEPTH, Isolation, Limits, Permission,
    RunOptions, Thresholds,
};

/// The fields that were taken from a project's settings, because they were looser than the user's.
#[derive(Default)]
pub(in crate::admit) struct Loosened(Vec<&'static str>);

impl Loosened {
    /// Unsets or narrows what is looser than the user's settings, and names it.
    pub(super) fn taken_from(
        project: &mut Defaults,
        users: &[&Settings],
    ) -> impl Iterator<Item = &'static str> + use<> {
        let mut loosened = Self::default();
        let run = users.iter().fold(RunOptions::default(), |run, settings| run.or(&settings.defaults.run));
        loosened.run(&mut project.run, &run);
        for settings in users {
            let (options, of_user) = (&mut project.step.options, &settings.defaults.step.options);
            loosened.cap("concurrency", &mut project.concurrency, settings.defaults.concurrency);
            loosened.keep("agent", &mut project.agent, settings.defaults.agent.is_some(), |_| true);
            loosened.limits(&mut options.limits, &of_user.limits);
            loosened.guards(options, of_user);
            narrow_lists(options, of_user);
            for (tool, rule) in options.permissions.iter_mut().flatten() {
                let rules = of_user.permissions.iter().flatten().chain(&settings.permissions);
                let covering = rules.filter(|(pattern, _)| matches(&tool_name(pattern), &tool_name(tool)));
                *rule = covering.map(|(_, rule)| *rule).fold(*rule, Ord::max);
            }
        }
        loosened.0.into_iter()
    }

    fn run(&mut self, project: &mut RunOptions, user: &RunOptions) {
        self.cap("timeoutMs", &mut project.timeout_ms, user.timeout_ms);
        self.cap("maxDepth", &mut project.max_depth, user.max_depth.or(NonZeroU64::new(DEFAULT_MAX_DEPTH)));
        let max_children = user.max_children.or(NonZeroU64::new(DEFAULT_MAX_CHILDREN));
        self.cap("maxChildren", &mut project.max_children, max_children);
        self.keep("redactTasks", &mut project.redact_tasks, user.redact_tasks == Some(true), |redacts| !redacts);
        if let Some((project, user)) = project.control.as_mut().zip(user.control) {
            self.cap("control.maxWaitMs", &mut project.max_wait_ms, user.max_wait_ms);
        }
        if let Some((project, user)) = project.usage_budget.as_mut().zip(user.usage_budget) {
            self.levels("usageBudget.costUsd", &mut project.cost_usd, user.cost_usd);
            self.levels("usageBudget.tokens", &mut project.tokens, user.tokens);
        }
    }

    fn levels(&mut self, field: &'static str, project: &mut Thresholds, user: Thresholds) {
        self.cap(field, &mut project.soft, user.soft);
        self.cap(field, &mut project.hard, user.hard);
    }

    /// The same for one child's limits.
    pub fn limits(&mut self, project: &mut Limits, user: &Limits) {
        self.cap("maxTurns", &mut project.max_turns, user.max_turns);
        self.cap("maxTokens", &mut project.max_tokens, user.max_tokens);
        self.cap("maxCost", &mut project.max_cost, user.max_cost);
        self.cap("maxExecutionTimeMs", &mut project.max_execution_time_ms, user.max_execution_time_ms);
        self.cap("toolTimeoutMs", &mut project.tool_timeout_ms, user.tool_timeout_ms);
        // More grace would undo the limits that it follows.
        let has_grace = user.max_turns.is_some() || user.max_tokens.is_some() || user.max_cost.is_some();
        self.cap("graceTurns", &mut project.grace_turns, user.grace_turns.or(has_grace.then_some(DEFAULT_GRACE_TURNS)));
        for (field, project, user) in [
            ("stallAfterMs", &mut project.stall_after_ms, user.stall_after_ms),
            ("stallKillAfterMs", &mut project.stall_kill_after_ms, user.stall_kill_after_ms),
        ] {
            // 0 is never.
            let most = user.filter(|ms| *ms > 0);
            self.keep(field, project, most.is_some(), |ms| *ms == 0 || Some(*ms) > most);
        }
        if let Some((project, user)) = project.tool_budget.as_mut().zip(user.tool_budget.as_ref()) {
            project.soft = project.soft.into_iter().chain(user.soft).min();
            project.hard = project.hard.into_iter().chain(user.hard).min();
            project.block.retain(|tool| !user.block.contains(tool));
            project.block.extend(user.block.iter().cloned());
        }
    }

    /// Two of these cannot be compared, so the user's stands.
    fn guards(&mut self, project: &mut ChildOptions, user: &ChildOptions) {
        self.keep("acceptance", &mut project.acceptance, user.acceptance.is_some(), |_| true);
        self.keep("extensions", &mut project.extensions, user.extensions.is_some(), |_| true);
        self.keep("machine", &mut project.machine, user.machine.is_some(), |_| true);
        self.keep("backend", &mut project.backend, user.backend.is_some(), |_| true);
        let isolates = |options: &ChildOptions| options.worktree.as_ref().map(|it| *it != Isolation::Checkout);
        let project_shares = isolates(project) == Some(false);
        self.keep("worktree", &mut project.worktree, isolates(user) == Some(true), |_| project_shares);
        self.keep("completionGuard", &mut project.completion_guard, user.completion_guard == Some(true), |on| !on);
        self.keep("keepBackground", &mut project.keep_background, user.keep_background == Some(false), |on| *on);
    }

    fn cap<T: PartialOrd>(&mut self, field: &'static str, project: &mut Option<T>, most: Option<T>) {
        self.keep(field, project, most.is_some(), |value| Some(value) > most.as_ref());
    }

    /// Keeps the user's value, if there is one and the project's is looser.
    fn keep<T>(&mut self, field: &'static str, project: &mut Option<T>, is_set: bool, is_looser: impl Fn(&T) -> bool) {
        if project.take_if(|value| is_set && is_looser(value)).is_some() {
            self.0.push(field);
        }
    }
}

fn narrow_lists(project: &mut ChildOptions, user: &ChildOptions) {
    if let Some((tools, allowed)) = project.tools.as_mut().zip(user.tools.as_ref().and_then(|tools| tools.allowed())) {
        tools.narrow_to(&allowed.iter().map(String::as_str).collect::<Vec<_>>());
        tools.scoped.clear();
    }
    if let Some((spawns, allowed)) = project.spawns.as_mut().zip(user.spawns.as_ref()) {
        spawns.0 = intersect(&spawns.0, &allowed.0);
    }
}

/// A field by which these defaults give a child more than it would have. Commands are checked where a step uses them.
pub(super) fn grant(defaults: &Defaults) -> Option<&'static str> {
    let options = &defaults.step.options;
    let only_reads = |tools: &ToolList| {
        !tools.all && tools.spawns().is_empty() && tools.names.iter().all(|tool| READ_ONLY.contains(&tool.as_str()))
    };
    let grants = [
        ("tools", options.tools.as_ref().is_some_and(|tools| !only_reads(tools))),
        ("spawns", options.spawns.as_ref().is_some_and(|agents| !agents.0.is_empty())),
        ("permissions", options.permissions.iter().flatten().any(|(_, rule)| *rule == Permission::Allow)),
        ("keepBackground", options.keep_background == Some(true)),
        ("backend", options.backend.is_some()),
        ("reads", options.reads.as_ref().is_some_and(|files| !files.0.is_empty())),
        ("outputBaseDir", defaults.run.output_base_dir.is_some()),
    ];
    grants.into_iter().find_map(|(field, is_granted)| is_granted.then_some(field))
}
