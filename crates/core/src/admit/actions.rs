//! Steps that have no model: a shell command, and a person's approval.

use super::Admission;
use super::child::Stack;
use super::powers::rule_on;
use crate::Refusal;
use crate::agent::{Agent, Ceiling, Layer, Traits};
use crate::backend::{Recipe, Script};
use crate::child::Powers;
use crate::config::input::Place;
use crate::config::template::Template;
use crate::config::tools::matches;
use crate::plan::{ChildOptions, Host, Limits, Permission, Step};
use crate::workflow::{Checks, ChildSpec};

/// What views call these steps, where others have the name of their agent.
const SHELL: &str = "shell";
const APPROVAL: &str = "approval";

impl Admission<'_> {
    pub(super) fn shell_step(&mut self, step: &Step, command: &str, place: &Place) -> Result<ChildSpec, Refusal> {
        let defaults: Vec<_> = self.standing.layers().map(|layer| (layer, for_commands(layer.traits))).collect();
        let layers = defaults.iter().map(|(layer, traits)| Layer { traits, ..*layer }).collect();
        let stack = Stack { call: &step.options, place, agent: &Agent::named(SHELL), layers };
        place.tolerate(self.may_run_code(&stack, None, "run").and_then(|()| self.may_use_bash(&stack)))?;
        self.warn_of_placeholders(command, place);

        let cwd = self.folder_of(&stack)?;
        let sandbox = self.sandbox(&stack, &cwd);
        let checks = place.or_default(self.within(sandbox.as_ref(), |this| this.checks_of(&stack)))?;
        if checks.as_ref().is_some_and(|checks| !checks.suit_a_command()) {
            let message = "a command writes no report, and has no tool calls to watch";
            place.report(Refusal::new(place.key("acceptance"), message, "keep only `verify` and `review`"))?;
        }
        let checks = checks.map(|checks| Checks { report: None, max_repairs: 0, ..checks });
        let completion_guard = step.options.completion_guard.unwrap_or_default();
        let ceiling = Some(self.ceiling.clone()).filter(|ceiling| *ceiling != Ceiling::default());
        let env = step.action.env.clone().unwrap_or_default();
        let spec = ChildSpec {
            recipe: Recipe::Shell(Script { command: command.to_owned(), env }),
            powers: Powers { project_trusted: self.trust_given(&cwd), ceiling, sandbox, ..Powers::default() },
            limits: Limits { max_execution_time_ms: stack.limits().max_execution_time_ms, ..Limits::default() },
            baseline: completion_guard || checks.as_ref().is_some_and(Checks::needs_changes),
            checks,
            completion_guard,
            worktree: place.or_default(self.worktree(&stack, &cwd))?,
            output: place.or_default(self.output(&stack, &cwd))?,
            output_schema: step.options.output_schema.clone(),
            cwd,
            ..bare(SHELL, step)
        };
        self.place(&stack, spec)
    }

    pub(super) fn approval(&self, step: &Step, place: &Place) -> Result<ChildSpec, Refusal> {
        if self.world.caller.is_child {
            let hint = "leave it out, and ask your supervisor with `contact_supervisor`";
            place.report(Refusal::new(place.key("approve"), "a nested plan cannot wait for a person", hint))?;
        }
        if step.options.acceptance.is_some() {
            place.report(Refusal::new(
                "acceptance",
                "an approval has no work to check",
                "put it on a step that has",
            ))?;
        }
        Ok(ChildSpec { recipe: Recipe::Person, cwd: self.cwd.clone(), ..bare(APPROVAL, step) })
    }

    /// A command can do all that the `bash` tool can, so whatever takes that tool from every child forbids it too.
    fn may_use_bash(&mut self, stack: &Stack) -> Result<(), Refusal> {
        let covers = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern, "bash"));
        let rules = self.permissions(stack);
        let is_denied = covers(&self.denied_tools(stack, &rules)) || rule_on("bash", &rules) == Some(Permission::Deny);
        if rule_on("bash", &rules) == Some(Permission::Ask) {
            let hint = "have an agent run it, which asks, or allow `bash` there";
            return Err(Refusal::new(
                stack.place.key("run"),
                "the settings have `bash` ask first, which a command cannot",
                hint,
            ));
        }
        if is_denied || !self.ceiling.allowed_tools.as_deref().is_none_or(covers) {
            let message = "a command needs `bash`, which the capability ceiling or the settings deny";
            return Err(Refusal::new(stack.place.key("run"), message, "allow `bash` there, or leave the step out"));
        }
        Ok(())
    }

    /// `${task}` is the shell's own variable.
    fn warn_of_placeholders(&mut self, command: &str, place: &Place) {
        let text = &command.replace("${", "");
        if let Some(written) = (Template { text, item: Some("item") }).as_written().next() {
            let fix = format!("write `env: {{VALUE: \"{written}\"}}`, and \"$VALUE\" in the command");
            self.warn(format!("{}: `{written}` is never filled in inside a command; {fix}", place.key("run")));
        }
    }
}

fn bare(agent: &str, step: &Step) -> ChildSpec {
    let (name, caption) = (step.name.clone(), step.caption.clone());
    ChildSpec { agent: agent.into(), name, caption, host: Host::Process, ..ChildSpec::default() }
}

/// Of the settings' defaults, those that confine a step. The rest are meant for a model's work.
fn for_commands(defaults: &Traits) -> Traits {
    let ChildOptions { limits, worktree, sandbox, machine, exclude_tools, permissions, .. } = defaults.options.clone();
    let options =
        ChildOptions { limits, worktree, sandbox, machine, exclude_tools, permissions, ..ChildOptions::default() };
    Traits { options, ..Traits::default() }
}
