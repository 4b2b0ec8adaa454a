//! A plan's JSON or YAML, read and admitted. Every refusal says what is wrong, and what to do.

use std::path::{Path, PathBuf};

use muster_core::Refusal;
use muster_core::admit::{Caller, Surroundings, World, admit};
use muster_core::agent::{Agent, AgentFile, Catalog, Origin};
use muster_core::plan::Plan;
use muster_core::workflow::Skill;

use crate::{files, syntax};

struct Anywhere;

impl Surroundings for Anywhere {
    fn is_dir(&self, _: &Path) -> bool {
        true
    }
    fn exists(&self, _: &Path) -> bool {
        true
    }
    fn home(&self) -> Option<PathBuf> {
        Some("/home".into())
    }
    fn skills(&self, _: &Path) -> Vec<Skill> {
        Vec::new()
    }
    fn trusts(&self, _: &Path) -> bool {
        true
    }
}

pub fn check(bytes: &[u8]) {
    let Ok(text) = files::decode(bytes) else { return };
    let mut catalog = Catalog::default();
    for name in ["delegate", "worker", "scout", "planner", "reviewer"] {
        let file = AgentFile::new(format!("{name}.md").into(), Origin::Builtin, Default::default(), String::new());
        catalog.add(Agent::from_file(file));
    }
    for parsed in [syntax::parse_json(&text), syntax::parse_yaml(&text)] {
        let plan = parsed.map_err(Refusal::from).and_then(|value| Plan::from_value(&value));
        if let Err(refusal) = plan.and_then(|plan| admit(&plan, World::new(&Caller::default(), &catalog, &Anywhere))) {
            assert!(!refusal.message.is_empty() && !refusal.hint.is_empty(), "{refusal:?}");
        }
    }
}
