//! A child that is not pi: how it is started, and the refusal of all that it could not be held to.

use super::Admission;
use super::child::{Setting, Stack};
use crate::Refusal;
use crate::agent::{DEFAULT_AGENT, Origin, PromptMode};
use crate::backend::{Ability, Backend, Program, Recipe};
use crate::child::ModelChoice;
use crate::config::tools::{READ_ONLY, matches};
use crate::plan::{ChildOptions, Host, Permission, Thinking, Thresholds};
use crate::workflow::ChildSpec;

const WRITING: [&str; 3] = ["bash", "edit", "write"];
/// Claude Code's own tools that a step may name.
const WEB: [&str; 2] = ["WebFetch", "WebSearch"];
/// A silent program's folder is looked at this often, or three times before it would count as stalled.
const LOOK_AFTER_MS: u64 = 10_000;

impl Stack<'_> {
    pub(super) fn backend(&self) -> Backend {
        self.get(|o| &o.backend).unwrap_or_default()
    }

    /// A setting, unless its source is weaker than the one that chose the backend: it was meant for another program.
    fn for_backend<T>(&self, field: fn(&ChildOptions) -> &Option<T>) -> Option<&T> {
        let sources = [self.call].into_iter().chain(self.layers.iter().map(|layer| &layer.traits.options));
        let reach = sources.clone().position(|options| options.backend.is_some())?;
        sources.take(reach + 1).find_map(|options| field(options).as_ref())
    }
}

impl Admission<'_> {
    pub(super) fn recipe(&self, stack: &Stack) -> Result<Recipe, Refusal> {
        let backend = stack.backend();
        let given = [(Backend::Command, stack.call.command.is_some()), (Backend::Job, stack.call.job.is_some())];
        if let Some((field, _)) = given.into_iter().find(|(field, is_given)| *is_given && *field != backend) {
            let message = format!("backend `{backend}` does not use this");
            return Err(Refusal::new(stack.place.key(&field.to_string()), message, format!("add `backend: {field}`")));
        }
        let cli = || self.world.catalog.cli(backend);
        let stall_after_ms = stack.limits().stall_after_ms.filter(|ms| *ms > 0);
        Ok(match backend {
            Backend::Pi => Recipe::Pi,
            Backend::Codex => Recipe::Codex(cli()),
            Backend::Claude => Recipe::Claude(cli()),
            Backend::Cursor => Recipe::Cursor(cli()),
            Backend::Command => Recipe::Command(Program {
                command: self.commands(stack, stack.first(|o| &o.command))?,
                look_after_ms: stall_after_ms.map_or(LOOK_AFTER_MS, |ms| (ms / 3).clamp(50, LOOK_AFTER_MS)),
            }),
            Backend::Job => Recipe::Job(self.commands(stack, stack.first(|o| &o.job))?),
        })
    }

    /// The field that is named like the step's backend.
    fn commands<T: Clone>(&self, stack: &Stack, setting: Option<Setting<T>>) -> Result<T, Refusal> {
        let field = stack.backend().to_string();
        let missing = || Refusal::new(stack.place.key("backend"), "there is nothing to run", format!("add `{field}`"));
        let setting = setting.ok_or_else(missing)?;
        self.may_run_code(stack, setting.layer, &field).map(|()| setting.value.clone())
    }

    /// Names pass as they are written. Nothing is inherited from pi, whose models are not this program's.
    pub(super) fn foreign_models(&self, stack: &Stack) -> Result<(ModelChoice, Vec<ModelChoice>), Refusal> {
        let most = self.ceiling.max_thinking.filter(|_| stack.backend().can(Ability::Models));
        let thinking = stack.for_backend(|o| &o.thinking).copied().or(most.map(|most| most.min(Thinking::Medium)));
        thinking.map(|asked| self.within_ceiling(stack, asked)).transpose()?;
        let choice = |name: Option<&String>| ModelChoice {
            id: name.map(|name| name.trim().to_owned()).filter(|name| !name.eq_ignore_ascii_case("inherit")),
            thinking,
        };
        let fallbacks = stack.for_backend(|o| &o.fallback_models).into_iter().flat_map(|names| &names.0);
        let fallbacks = fallbacks.map(|name| choice(Some(name))).filter(|model| model.id.is_some());
        Ok((choice(stack.for_backend(|o| &o.model)), fallbacks.collect()))
    }

    /// Holds a finished spec against what its backend can do, and narrows the defaults that assume pi.
    pub(super) fn fit(&mut self, stack: &Stack, mut spec: ChildSpec) -> Result<ChildSpec, Refusal> {
        // A step's tokens and dollars include its reviewers'.
        let shared =
            [(Ability::Usage, spec.limits.max_tokens.is_some()), (Ability::Cost, spec.limits.max_cost.is_some())];
        for reviewer in spec.checks.iter().flat_map(|checks| &checks.reviewers) {
            let place = format!("{} (reviewer `{}`)", stack.place.key("acceptance"), reviewer.spec.agent);
            shared
                .iter()
                .filter(|(_, is_set)| *is_set)
                .try_for_each(|(need, _)| reviewer.spec.require(*need, &place))?;
        }
        if spec.recipe == Recipe::Pi {
            return Ok(spec);
        }
        if stack.call.context.is_none() {
            spec.fork = None;
        }
        for (field, ability, _) in self.demands(stack, &spec).into_iter().filter(|(.., is_made)| *is_made) {
            spec.require(ability, format_args!("{} (`{field}`)", stack.place.key("backend")))?;
        }
        if spec.can(Ability::ToolList) {
            spec.powers.tools = Some(self.foreign_tools(stack, &spec)?);
            if spec.recipe.backend() == Backend::Claude {
                join_find_and_ls(&mut spec);
            }
        } else if stack.agent.origin == Origin::Builtin
            && spec.agent == DEFAULT_AGENT
            && spec.persona.as_ref().is_some_and(|it| it.text == stack.agent.prompt)
        {
            // A plain program may not be a model at all.
            spec.persona = None;
        }
        if !spec.can(Ability::Resume) {
            spec.checks.iter_mut().for_each(|checks| checks.max_repairs = 0);
        }
        // Another agent's own prompt teaches it its tools, so ours replaces it only on request.
        let mode = stack.of_agent(|traits| traits.prompt_mode).unwrap_or(PromptMode::Append);
        spec.persona.iter_mut().for_each(|persona| persona.mode = mode);
        let trusted = spec.powers.project_trusted.unwrap_or_else(|| self.world.surroundings.trusts(&spec.cwd));
        spec.powers.project_trusted = Some(trusted);
        spec.host = Host::Process;
        Ok(spec)
    }

    /// Each field that needs an ability, and whether the step or its run uses that field.
    fn demands(&self, stack: &Stack, spec: &ChildSpec) -> [(&'static str, Ability, bool); 19] {
        use Ability::*;
        let (limits, powers, budget) = (&spec.limits, &spec.powers, self.run.usage_budget.unwrap_or_default());
        let acceptance = stack.first(|o| &o.acceptance).map(|setting| setting.value);
        // A denial by name takes the tool away. Any other rule is applied call by call.
        let by_call = |(tool, rule): (&String, &Permission)| match rule {
            Permission::Allow => false,
            Permission::Ask => true,
            Permission::Deny => tool.contains('*'),
        };
        [
            ("maxTurns", Usage, limits.max_turns.is_some()),
            ("maxTokens", Usage, limits.max_tokens.is_some()),
            ("maxCost", Cost, limits.max_cost.is_some()),
            ("usageBudget.tokens", Usage, budget.tokens != Thresholds::default()),
            ("usageBudget.costUsd", Cost, budget.cost_usd != Thresholds::default()),
            ("checkpointBeforeDeadlineMs", Usage, self.run.checkpoint_before_deadline_ms.is_some()),
            ("toolTimeoutMs", ToolEvents, limits.tool_timeout_ms.is_some()),
            ("toolBudget", ToolRules, limits.tool_budget.is_some()),
            ("permissions", ToolRules, spec.permissions.iter().any(by_call)),
            ("tools", ToolList, powers.tools.is_some()),
            ("excludeTools", ToolList, !powers.exclude_tools.is_empty()),
            ("model", Models, spec.model.id.is_some() || !spec.fallbacks.is_empty()),
            ("thinking", Thinking, spec.model.thinking.is_some()),
            ("maxFinalizationTurns", Resume, acceptance.is_some_and(|it| it.max_finalization_turns > Some(0))),
            ("watchdog", ToolEvents, acceptance.is_some_and(|it| it.watchdog.is_some())),
            ("extensions", Extensions, !powers.extensions.is_empty()),
            ("context", Fork, spec.fork.is_some()),
            ("spawns", OurTools, !spec.spawns.is_empty()),
            ("keepBackground", KeepBackground, spec.keep_background),
        ]
    }

    /// Every tool that the child gets, by name. It only reads, unless a list of tools gives it more.
    fn foreign_tools(&mut self, stack: &Stack, spec: &ChildSpec) -> Result<Vec<String>, Refusal> {
        let backend = spec.recipe.backend();
        let list = stack
            .first(|o| &o.tools)
            .map(|setting| setting.value)
            .filter(|list| !list.all || list.switched_off.is_empty());
        let web = if backend == Backend::Claude { &WEB[..] } else { &[] };
        let offered = READ_ONLY.iter().chain(list.into_iter().flat_map(|_| WRITING.iter().chain(web)));
        let tools: Vec<String> = offered.filter(|tool| spec.powers.allow(tool)).map(|&tool| tool.into()).collect();
        // Only pi can ask a question, which is no news to whoever chose another backend for a built-in.
        let is_missed = |name: &&String| !name.contains('*') && *name != "contact_supervisor";
        for name in list.iter().flat_map(|list| &list.names).filter(is_missed) {
            if spec.powers.allow(name) && !tools.contains(name) {
                self.warn(format!("agent `{}`: backend `{backend}` is not given `{name}`", spec.agent));
            }
        }
        let has = |tool: &str| tools.iter().any(|given| given == tool);
        let refuse = |message: &str, hint: &str| {
            Err(Refusal::new(stack.place.key("tools"), format!("backend `{backend}` {message}"), hint))
        };
        let edits = has("edit") || has("write");
        if spec.completion_guard && !edits && !(has("bash") && backend == Backend::Claude) {
            let hint = "add `tools: [read, grep, find, ls, bash, edit, write]`";
            return refuse("only reads unless it is given tools that write, and this step must change a file", hint);
        }
        // Codex and Cursor have a sandbox that is read-only or not, and a shell in it either way.
        if backend != Backend::Claude {
            let covers_shell = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern, "bash"));
            let is_under_ceiling = self.ceiling.allowed_tools.as_deref().is_none_or(covers_shell);
            if !has("read") || covers_shell(&spec.powers.exclude_tools) || !is_under_ceiling {
                return refuse("cannot be kept from reading, or from its shell", "allow both, or use `claude` or `pi`");
            }
            if edits && !WRITING.into_iter().all(has) {
                return refuse("writes with all of `bash`, `edit` and `write`, or with none", "list all three");
            }
        }
        Ok(tools)
    }
}

/// Claude Code has one tool for `find` and `ls`, which is known here as `find`. The stricter of their rules holds.
fn join_find_and_ls(spec: &mut ChildSpec) {
    let is_either = |pattern: &str| matches(pattern, "find") || matches(pattern, "ls");
    if spec.powers.exclude_tools.iter().any(|pattern| is_either(pattern)) {
        spec.powers.tools.iter_mut().for_each(|tools| tools.retain(|tool| !is_either(tool)));
    }
    if let Some(&of_ls) = spec.permissions.get("ls").filter(|rule| **rule != Permission::Allow) {
        spec.permissions.entry("find".into()).and_modify(|rule| *rule = of_ls.max(*rule)).or_insert(of_ls);
    }
}
