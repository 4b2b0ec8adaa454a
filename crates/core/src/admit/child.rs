//! One step: its agent, and the settings that the call, the overrides and the file add up to.

use std::path::{Path, PathBuf};

use super::standing::Loosened;
use super::{Admission, folder, resolve};
use crate::agent::{Agent, DEFAULT_AGENT, Layer, Origin, PromptMode, Traits};
use crate::backend::Recipe;
use crate::child::{Ambient, Persona, Powers, ProviderNames};
use crate::config::input::Place;
use crate::config::tools::matches;
use crate::plan::{ChildOptions, Context, Host, Limits, OutputMode, OutputTarget, Step};
use crate::workflow::{Checks, ChildSpec, OutputFile, Role, Skill};
use crate::{Refusal, Remedy};

/// Everything that has a say in one child's settings, strongest first.
pub(super) struct Stack<'a> {
    pub call: &'a ChildOptions,
    pub place: &'a Place,
    pub agent: &'a Agent,
    pub layers: Vec<Layer<'a>>,
}

/// A setting, and the file that it comes from unless the call set it.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a, T> {
    pub value: &'a T,
    pub layer: Option<Layer<'a>>,
}

impl<'a> Stack<'a> {
    pub fn all<T: 'a>(&self, field: fn(&ChildOptions) -> &Option<T>) -> impl Iterator<Item = Setting<'a, T>> {
        let layers = self.layers.iter().map(|layer| (&layer.traits.options, Some(*layer)));
        let sources = [(self.call, None)].into_iter().chain(layers);
        sources.filter_map(move |(options, layer)| Some(Setting { value: field(options).as_ref()?, layer }))
    }

    pub fn first<T: 'a>(&self, field: fn(&ChildOptions) -> &Option<T>) -> Option<Setting<'a, T>> {
        self.all(field).next()
    }

    pub fn get<T: Clone + 'a>(&self, field: fn(&ChildOptions) -> &Option<T>) -> Option<T> {
        self.first(field).map(|setting| setting.value.clone())
    }

    pub fn of_agent<T>(&self, field: fn(&Traits) -> Option<T>) -> Option<T> {
        self.layers.iter().find_map(|layer| field(layer.traits))
    }

    /// No file of a project's can loosen a limit in the user's settings.
    pub fn limits(&self) -> Limits {
        let of_user = self.layers.iter().filter(|layer| layer.origin == Origin::User && layer.file != self.agent.path);
        let of_user = of_user.fold(Limits::default(), |limits, layer| limits.or(&layer.traits.options.limits));
        self.layers.iter().fold(self.call.limits.clone(), |limits, layer| {
            let mut of_layer = layer.traits.options.limits.clone();
            if layer.origin == Origin::Project {
                Loosened::default().limits(&mut of_layer, &of_user);
            }
            limits.or(&of_layer)
        })
    }

    /// Where to look for a setting that is refused.
    pub fn place_of(&self, layer: Option<Layer>, field: &str) -> String {
        match layer {
            Some(layer) => format!("{}: {field}", layer.file.display()),
            None => self.place.key(field).to_string(),
        }
    }
}

impl<'a> Admission<'a> {
    pub(super) fn child(&mut self, step: &Step, place: &Place) -> Result<ChildSpec, Refusal> {
        if let Some(command) = &step.action.run {
            return self.shell_step(step, command, place);
        } else if step.action.approve.is_some() {
            return self.approval(step, place);
        }
        let name = step.agent.as_deref().or_else(|| self.standing.first(|defaults| defaults.agent.as_deref()));
        let of_plugin = name.and_then(|name| self.without_plugin(name));
        let agent = match (
            self.agent(of_plugin.as_deref().or(name), &place.key("agent")),
            self.world.catalog.find(DEFAULT_AGENT),
        ) {
            (Err(fault), Some(stand_in)) => place.report(fault).map(|()| stand_in)?,
            (agent, _) => agent?,
        };
        let provider = self.provider_for_overrides();
        let layers =
            self.world.catalog.layers_under(provider.as_deref(), agent).chain(self.standing.layers()).collect();
        let stack = Stack { call: &step.options, place, agent, layers };
        if stack.of_agent(|traits| traits.disabled) == Some(true) {
            return Err(disabled(&agent.name, &place.key("agent")));
        }
        place.tolerate(self.answer_for_unused(&stack))?;
        let cwd = self.folder_of(&stack)?;
        let output_schema = stack.get(|o| &o.output_schema);
        let permissions = self.permissions(&stack);
        let mut powers = place.or_default(self.powers(&stack, &cwd, &permissions))?;
        self.keep_read_only(&stack, &mut powers);
        powers.sandbox = self.sandbox(&stack, &cwd);
        let recipe = self.recipe(&stack)?;
        if output_schema.is_some() && recipe == Recipe::Pi {
            // "No tools" must still leave the one that hands in the result.
            if powers.exclude_tools.iter().any(|pattern| pattern == "*") {
                powers.tools = Some(Vec::new());
                powers.mcp = Ambient::Off;
                powers.exclude_tools = vec!["subagent".into()];
            }
            powers.tools.iter_mut().for_each(|tools| tools.push("structured_output".into()));
        }
        let models = if recipe == Recipe::Pi { self.models(&stack, &powers) } else { self.foreign_models(&stack) };
        let in_scope = models.and_then(|(model, fallbacks)| {
            self.check_model_scope(&stack, &powers, &model, &fallbacks).map(|()| (model, fallbacks))
        });
        let (model, fallbacks) = place.or_default(in_scope)?;
        let keep_background = stack.get(|o| &o.keep_background).unwrap_or_default();
        // The pool would end the processes that `keepBackground` keeps.
        let needs_own_process = keep_background || powers.need_own_process();
        let mode = stack.of_agent(|traits| traits.prompt_mode).unwrap_or(PromptMode::Replace);
        let own_prompt = step.system_prompt.as_deref().map(Into::into);
        let prompt = own_prompt
            .or_else(|| stack.of_agent(|traits| traits.prompt.clone()))
            .unwrap_or_else(|| agent.prompt.clone());
        let checks = place.or_default(self.within(powers.sandbox.as_ref(), |this| this.checks_of(&stack)))?;
        let completion_guard = stack.get(|o| &o.completion_guard).unwrap_or_default();
        let worktree = place.or_default(self.worktree(&stack, &cwd))?;
        if worktree.is_some() {
            // pi would look up its saved trust for the worktree's folder, not for the checkout.
            powers.project_trusted = powers.project_trusted.or(Some(self.world.surroundings.trusts(&cwd)));
        }
        let spec = ChildSpec {
            recipe,
            machine: None,
            role: Role::Child,
            allow_failure: false,
            spawns: self.spawns(&stack, &powers),
            max_depth: stack.of_agent(|traits| traits.max_depth).into_iter().chain(self.cap(|caps| caps.depth)).min(),
            limits: stack.limits(),
            baseline: completion_guard || checks.as_ref().is_some_and(Checks::needs_changes),
            checks,
            completion_guard,
            worktree,
            agent: agent.name.clone(),
            task: String::new(),
            name: step.name.clone(),
            caption: step.caption.clone(),
            reads: self.reads(&stack, &cwd),
            progress: stack.get(|o| &o.progress).unwrap_or_default(),
            fork: place.or_default(self.fork(&stack))?,
            continues: false,
            persona: (!prompt.is_empty()).then_some(Persona { text: prompt, mode }),
            skills: place.or_default(self.skills(&stack, &cwd))?,
            model,
            fallbacks,
            providers: ProviderNames::default(),
            powers,
            permissions,
            output: place.or_default(self.output(&stack, &cwd))?,
            output_schema,
            keep_background,
            host: if needs_own_process {
                Host::Process
            } else {
                stack.get(|o| &o.host).unwrap_or(self.world.default_host)
            },
            cwd,
        };
        let mut spec = self.fit(&stack, spec)?;
        place.tolerate(self.fit_sandbox(&stack, &spec))?;
        self.trust_worktree_for_cursor(&mut spec, place)?;
        self.inherit(&stack, &mut spec)?;
        self.place(&stack, spec)
    }

    pub(super) fn folder_of(&self, stack: &Stack) -> Result<PathBuf, Refusal> {
        let place = stack.place.key("cwd");
        let cwd = folder(&self.cwd, stack.get(|o| &o.cwd).as_deref(), &place, self.world.surroundings);
        Ok(place.tolerate(cwd)?.unwrap_or_else(|| self.cwd.clone()))
    }

    /// Claude Code's scripts call a plugin's agent `plugin:name`. Here it has a `package`, or none.
    fn without_plugin(&mut self, name: &str) -> Option<String> {
        let catalog = self.world.catalog;
        let (_, bare) =
            name.split_once(':').filter(|_| self.world.caller.in_script.is_some() && catalog.find(name).is_none())?;
        let found = [name.replace(':', "."), bare.to_owned()].into_iter().find(|it| catalog.find(it).is_some())?;
        self.warn(format!("the agent `{name}` is taken for `{found}`"));
        Some(found)
    }

    fn agent(&self, name: Option<&str>, place: &Place) -> Result<&'a Agent, Refusal> {
        let catalog = self.world.catalog;
        let name = name.filter(|name| !name.trim().is_empty()).unwrap_or(DEFAULT_AGENT);
        let agent = catalog.find(name).ok_or_else(|| {
            let names = catalog.usable().filter(|agent| self.ceiling_allows(agent)).map(|agent| agent.name.as_str());
            let refusal = Refusal::unknown_of(place, "agent", name, names, Remedy::ListAgents);
            let may_be_unread = catalog.agents.iter().any(|agent| agent.fault.is_some());
            if may_be_unread { refusal.with(Remedy::ListAgents) } else { refusal }
        })?;
        if let Some(fault) = &agent.fault {
            return Err(fault.clone().within(format_args!("{place} `{name}`")));
        }
        if catalog.is_disabled(agent) {
            return Err(disabled(name, place));
        }
        match &self.ceiling.allowed_agents {
            Some(allowed) if !self.ceiling_allows(agent) => {
                let message = format!("agent `{name}` is outside the capability ceiling");
                Err(Refusal::new(place, message, format!("it allows: {}", allowed.join(", "))))
            }
            _ => Ok(agent),
        }
    }

    fn ceiling_allows(&self, agent: &Agent) -> bool {
        let covers = |pattern: &String| {
            matches(pattern, &agent.name.to_lowercase()) || self.world.catalog.is_named(agent, pattern)
        };
        self.ceiling.allowed_agents.as_ref().is_none_or(|allowed| allowed.iter().any(covers))
    }

    /// Refuses a setting by which a delegating child would get the use of a tool that it lacks.
    pub(super) fn caller_has(&self, tool: &str, place: &str) -> Result<(), Refusal> {
        let ceiling = &self.world.caller.ceiling;
        let powers = Powers {
            tools: ceiling.allowed_tools.clone(),
            exclude_tools: ceiling.denied_tools.clone(),
            ..Powers::default()
        };
        if self.world.caller.is_child && !powers.allow(tool) {
            return Err(Refusal::new(place, format!("only a child that has `{tool}` may set this"), "leave it out"));
        }
        Ok(())
    }

    /// Refuses a command in the plan itself, unless the plan's author may run one.
    pub(super) fn may_give_command(&self, place: &str) -> Result<(), Refusal> {
        self.caller_has("bash", place).and_then(|()| self.plan_may_run_code(place))
    }

    /// Refuses a setting that would run a project's code without the user's consent.
    pub(super) fn may_run_code(&self, stack: &Stack, layer: Option<Layer>, field: &str) -> Result<(), Refusal> {
        if layer.is_none() && field != "output" {
            self.may_give_command(&stack.place_of(layer, field))?;
        }
        if layer.is_some_and(|layer| layer.origin == Origin::Project) && !self.project_trusted() {
            let message = format!(
                "agent `{}` would run code or write files as the project chooses, and the project is not trusted",
                stack.agent.name
            );
            return Err(Refusal::untrusted(stack.place_of(layer, field), message));
        }
        Ok(())
    }

    fn fork(&mut self, stack: &Stack) -> Result<Option<PathBuf>, Refusal> {
        let Some(setting) = stack.first(|o| &o.context).filter(|setting| *setting.value == Context::Fork) else {
            return Ok(None);
        };
        let session = self.world.caller.session_file.clone().filter(|file| self.world.surroundings.exists(file));
        if session.is_none() {
            if setting.layer.is_none() {
                let hint =
                    "use `fresh`, and say in the task what the child needs; only a pi that saves its session can fork";
                return Err(Refusal::new(stack.place.key("context"), "there is no parent conversation to fork", hint));
            }
            self.warn(format!("agent `{}` starts fresh: there is no parent conversation to fork", stack.agent.name));
        }
        Ok(session)
    }

    fn skills(&mut self, stack: &Stack, cwd: &Path) -> Result<Vec<Skill>, Refusal> {
        let Some(setting) = stack.first(|o| &o.skills).filter(|setting| !setting.value.0.is_empty()) else {
            return Ok(Vec::new());
        };
        let known = self.world.surroundings.skills(cwd);
        let mut skills = Vec::new();
        for name in &setting.value.0 {
            if let Some(skill) = known.iter().find(|skill| skill.name.eq_ignore_ascii_case(name)) {
                skills.push(skill.clone());
                continue;
            }
            let names = known.iter().map(|skill| skill.name.as_str());
            let refusal = Refusal::unknown(stack.place_of(setting.layer, "skills"), "skill", name, names);
            // An agent file travels between machines, and is still of use without a skill.
            if setting.layer.is_none() {
                return Err(refusal);
            }
            self.warn(refusal.to_string());
        }
        Ok(skills)
    }

    fn reads(&self, stack: &Stack, cwd: &Path) -> Vec<PathBuf> {
        let names = stack.get(|o| &o.reads).unwrap_or_default().0;
        let place = |name: &String| {
            let written = self.scope.files.get(Path::new(name)).cloned();
            written.unwrap_or_else(|| resolve(cwd, name.as_ref(), self.world.surroundings))
        };
        names.iter().map(place).collect()
    }

    pub(super) fn output(&mut self, stack: &Stack, cwd: &Path) -> Result<Option<OutputFile>, Refusal> {
        let setting = stack.all(|o| &o.output).find(|setting| *setting.value != OutputTarget::Inherited);
        let Some(Setting { value: OutputTarget::Path(name), layer }) = setting else {
            if stack.call.output_mode == Some(OutputMode::FileOnly) && !stack.place.key("output").is_doubted() {
                return Err(Refusal::new(stack.place.key("outputMode"), "`file-only` needs a file", "add `output`"));
            }
            return Ok(None);
        };
        let (name, in_chain_dir) =
            name.strip_prefix("{chain_dir}").map_or((name.as_path(), false), |rest| (rest, true));
        // An agent's own default must not litter the project, so it goes in the run's shared folder.
        let base = self.output_base.as_deref().filter(|_| !in_chain_dir);
        let base = base.unwrap_or(if layer.is_some() || in_chain_dir { Path::new("") } else { cwd });
        let path = resolve(base, name, self.world.surroundings);
        if path.is_absolute() && (base.is_relative() || !path.starts_with(base)) {
            self.may_run_code(stack, layer, "output")?;
        }
        if layer.is_none() || self.output_base.is_some() {
            self.caller_has("write", &stack.place_of(layer, "output"))?;
        }
        self.may_write_output(&path, &stack.place_of(layer, "output"))?;
        self.scope.files.insert(name.to_owned(), path.clone());
        Ok(Some(OutputFile { path, mode: stack.get(|o| &o.output_mode).unwrap_or_default(), contested: false }))
    }
}

fn disabled(agent: &str, place: &Place) -> Refusal {
    let hint = "choose another agent, or enable it in its file or under `subagents` in pi's settings";
    Refusal::new(place, format!("agent `{agent}` is disabled"), hint)
}
