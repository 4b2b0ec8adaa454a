//! Finds and reads the files that users write: plans, agents, skills and pi's settings.

mod agents;
mod files;
mod front_matter;
mod plans;
mod skills;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use muster_core::Refusal;
use muster_core::admit::Surroundings;
use muster_core::agent::{Catalog, Origin, Settings};
use muster_core::workflow::Skill;
use serde_json::Value;

pub use self::plans::{parse_plan, read_plan};

const MAX_SETTINGS_BYTES: usize = 8 << 20;

/// The user's files, as seen from any folder.
pub(crate) struct Discovery<'a> {
    agent_dir: &'a Path,
    skills: RefCell<HashMap<PathBuf, Vec<Skill>>>,
}

/// Where to look for one kind of file: under each folder of the project, pi's folder, and the home folder.
struct Places {
    project: &'static [&'static str],
    pi: &'static str,
    home: &'static [&'static str],
}

impl<'a> Discovery<'a> {
    pub fn new(agent_dir: &'a Path) -> Self {
        Self { agent_dir, skills: RefCell::default() }
    }

    /// Settings that cannot be read are refused: they may hold a ceiling, or choose a cheaper model.
    pub fn catalog(&self, cwd: &Path) -> Result<Catalog, Refusal> {
        let mut catalog = Catalog::default();
        for (path, origin) in self.settings_files(cwd) {
            catalog.settings.extend(Settings::from_value(&read_settings(&path)?, path, origin)?);
        }
        agents::load(self, cwd, &mut catalog);
        Ok(catalog)
    }

    /// The default model that pi's settings name.
    pub fn configured_model(&self, cwd: &Path) -> Option<String> {
        let trusted = |origin: &Origin| *origin != Origin::Project || self.trusts(cwd);
        self.settings_files(cwd).filter(|(_, origin)| trusted(origin)).find_map(|(path, _)| {
            let settings = read_settings(&path).ok()?;
            Some(format!("{}/{}", settings["defaultProvider"].as_str()?, settings["defaultModel"].as_str()?))
        })
    }

    fn settings_files(&self, cwd: &Path) -> impl Iterator<Item = (PathBuf, Origin)> {
        self.existing(cwd, &Places { project: &[".pi/settings.json"], pi: "settings.json", home: &[] }).into_iter()
    }

    /// The places that exist, strongest first.
    fn existing(&self, cwd: &Path, places: &Places) -> Vec<(PathBuf, Origin)> {
        let home = self.home();
        let folders = project_folders(cwd).filter(|folder| Some(*folder) != home.as_deref());
        let project = folders.flat_map(|folder| places.project.iter().map(|name| (folder.join(name), Origin::Project)));
        let in_home = home.iter().flat_map(|home| places.home.iter().map(|name| home.join(name)));
        let user = [self.agent_dir.join(places.pi)].into_iter().chain(in_home).map(|path| (path, Origin::User));
        project.chain(user).filter(|(path, _)| path.exists()).collect()
    }
}

/// `cwd` and its parents up to the repository's root; outside a repository, `cwd` alone.
fn project_folders(cwd: &Path) -> impl Iterator<Item = &Path> {
    let depth = cwd.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    cwd.ancestors().take(depth + 1)
}

fn read_settings(path: &Path) -> Result<Value, Refusal> {
    let text = files::read_text(path, MAX_SETTINGS_BYTES);
    let parsed = text.and_then(|text| files::parse_json(if text.trim().is_empty() { "{}" } else { &text }));
    parsed.map_err(|refusal| refusal.within(path.display()))
}

impl Surroundings for Discovery<'_> {
    fn is_dir(&self, path: &Path) -> bool {
        path.is_dir()
    }

    fn exists(&self, path: &Path) -> bool {
        path.exists()
    }

    fn home(&self) -> Option<PathBuf> {
        std::env::home_dir()
    }

    fn skills(&self, cwd: &Path) -> Vec<Skill> {
        self.skills.borrow_mut().entry(cwd.to_owned()).or_insert_with(|| skills::load(self, cwd)).clone()
    }

    /// As in pi, the decision saved for the nearest folder holds, and else the user's default.
    fn trusts(&self, cwd: &Path) -> bool {
        let read = |name| read_settings(&self.agent_dir.join(name)).unwrap_or_default();
        let (saved, cwd) = (read("trust.json"), cwd.canonicalize().unwrap_or_else(|_| cwd.to_owned()));
        let nearest = cwd.ancestors().find_map(|folder| saved.get(folder.to_str()?)?.as_bool());
        nearest.unwrap_or_else(|| read("settings.json")["defaultProjectTrust"] == "always")
    }
}
