//! A machine in memory, for admission.

use std::path::{Path, PathBuf};

use muster_core::Refusal;
use muster_core::admit::{Caller, Surroundings, World, admit};
use muster_core::agent::{Agent, AgentFile, Catalog, Origin, Settings};
use muster_core::child::Models;
use muster_core::plan::Written;
use muster_core::workflow::{Seed, Skill, Workflow};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Setting {
    pub caller: Caller,
    pub seed: Seed,
    /// Whether `/repo` alone is a git repository, and not every folder.
    pub one_repository: bool,
    pub catalog: Catalog,
}

impl Setting {
    pub fn new() -> Self {
        let mut caller = Caller::default();
        caller.cwd = Some("/repo".into());
        Self { caller, seed: Seed::default(), one_repository: false, catalog: Catalog::default() }
            .agent(Origin::Builtin, "delegate", json!({}))
            .agent(Origin::Builtin, "critic", json!({"tools": "read", "model": "p/c"}))
    }

    pub fn agent(mut self, origin: Origin, name: &str, fields: Value) -> Self {
        let (path, fields) = (format!("/agents/{name}.md").into(), fields.as_object().unwrap().clone());
        self.catalog.add(Agent::from_file(AgentFile::new(path, origin, fields, format!("You are {name}."))));
        self
    }

    pub fn settings(self, subagents: Value) -> Self {
        self.settings_of(Origin::User, subagents)
    }

    pub fn settings_of(mut self, origin: Origin, subagents: Value) -> Self {
        let read = Settings::from_value(&json!({"subagents": subagents}), "/settings.json".into(), origin);
        self.catalog.settings.extend(read.unwrap());
        self
    }

    pub fn other_runner(mut self, file: Value) -> Self {
        self.catalog.settings.push(Settings::of_other_runner(&file, "/config.json".into(), Origin::User).unwrap());
        self
    }

    pub fn admit(&self, plan: &Value) -> Result<Workflow, Refusal> {
        let available = ["p/a", "p/b", "p/c", "q/a", "q/d", "r/d", "q/sonnet-4-20250514", "q/sonnet-4-5", "q/x:max"];
        let models = Models::new(available.map(Into::into).into(), Some("p/a".into()));
        let mut world = World::new(&self.caller, &self.catalog, self);
        world.models = Some(&models);
        world.seed = &self.seed;
        Ok(admit(&Written::resolve(plan.clone(), |_| Ok(json!({})))?.into_plan()?, world)?.workflow)
    }
}

impl Surroundings for Setting {
    fn is_dir(&self, path: &Path) -> bool {
        self.exists(path)
    }

    fn exists(&self, path: &Path) -> bool {
        let is_repository = |folder: &Path| folder == "/repo";
        let stray_git = path.ends_with(".git") && self.one_repository && !path.parent().is_some_and(is_repository);
        !stray_git && !path.to_string_lossy().contains("missing")
    }

    fn home(&self) -> Option<PathBuf> {
        Some("/home".into())
    }

    fn skills(&self, cwd: &Path) -> Vec<Skill> {
        vec![Skill::new("lint".into(), cwd.join("lint/SKILL.md"), "Run the linter.".into())]
    }

    fn trusts(&self, _: &Path) -> bool {
        false
    }
}
