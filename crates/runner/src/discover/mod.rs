//! Finds and reads the files that users write: plans, agents, skills and pi's settings.

mod agent_file;
mod agents;
mod chains;
mod files;
mod front_matter;
mod markdown;
mod packages;
mod plans;
pub(crate) mod scripts;
mod skills;
mod syntax;
mod unread;
mod walk;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use muster_core::Refusal;
use muster_core::admit::{Caller, Surroundings, trust};
use muster_core::agent::{Catalog, Origin, Settings};
use muster_core::workflow::Skill;
use muster_platform::RealPath;
use serde_json::Value;

pub use self::plans::{parse_plan, read_plan, read_plan_file};
pub(crate) use self::unread::unread;
use crate::config::absolute;

const MAX_SETTINGS_BYTES: usize = 8 << 20;
/// The settings of @tintinweb/pi-subagents, and of pi-subagents.
const OTHER_RUNNERS: [SearchPath; 2] = [
    SearchPath { project: &[".pi/subagents.json"], pi: "subagents.json", home: &[] },
    SearchPath { project: &[], pi: "extensions/subagent/config.json", home: &[] },
];

/// The user's files, as seen from any folder.
pub(crate) struct Discovery<'a> {
    agent_dir: &'a Path,
    skills: RefCell<HashMap<PathBuf, Vec<Skill>>>,
}

/// Where to look for one kind of file: under each folder of the project, pi's folder, and the home folder.
struct SearchPath {
    project: &'static [&'static str],
    pi: &'static str,
    home: &'static [&'static str],
}

impl<'a> Discovery<'a> {
    pub fn new(agent_dir: &'a Path) -> Self {
        Self { agent_dir, skills: RefCell::default() }
    }

    pub fn catalog(&self, caller: &Caller, cwd: &Path) -> Result<Catalog, Refusal> {
        let mut catalog = Catalog::default();
        catalog.settings = self.settings(cwd)?;
        for (path, origin) in OTHER_RUNNERS.iter().flat_map(|search| self.existing(cwd, search)) {
            catalog.settings.push(Settings::of_other_runner(&read_settings(&path)?, path, origin)?);
        }
        catalog.settings.sort_by_key(|settings| settings.source().1 != Origin::Project);
        let of_pi = read_settings(&self.agent_dir.join("settings.json")).unwrap_or_default();
        let patterns = of_pi["enabledModels"].as_array().into_iter().flatten();
        catalog.enabled_models = patterns.filter_map(|pattern| pattern.as_str().map(str::to_owned)).collect();
        agents::load(self, cwd, trust::is_trusted(caller, cwd, self), &mut catalog);
        Ok(catalog)
    }

    /// Settings that cannot be read are refused: they may hold a ceiling or a budget, or choose a cheaper model.
    pub fn settings(&self, cwd: &Path) -> Result<Vec<Settings>, Refusal> {
        let read = |(path, origin): (PathBuf, _)| Settings::from_value(&read_settings(&path)?, path, origin);
        self.settings_files(cwd).filter_map(|file| read(file).transpose()).collect()
    }

    /// The default model that pi's settings name.
    pub fn configured_model(&self, caller: &Caller, cwd: &Path) -> Option<String> {
        let trusted = |origin: &Origin| *origin != Origin::Project || trust::is_trusted(caller, cwd, self);
        self.settings_files(cwd).filter(|(_, origin)| trusted(origin)).find_map(|(path, _)| {
            // pi takes no comments, and ignores a file that has one.
            let settings: Value = serde_json::from_str(&files::read_text(&path, MAX_SETTINGS_BYTES).ok()?).ok()?;
            Some(format!("{}/{}", settings["defaultProvider"].as_str()?, settings["defaultModel"].as_str()?))
        })
    }

    /// A link to a file that is gone is among them, since it is damaged and not absent.
    fn settings_files(&self, cwd: &Path) -> impl Iterator<Item = (PathBuf, Origin)> {
        let search = SearchPath { project: &[".pi/settings.json"], pi: "settings.json", home: &[] };
        self.candidates(cwd, &search).into_iter().filter(|(path, _)| path.exists() || path.is_symlink())
    }

    fn existing(&self, cwd: &Path, search: &SearchPath) -> Vec<(PathBuf, Origin)> {
        self.candidates(cwd, search).into_iter().filter(|(path, _)| path.exists()).collect()
    }

    /// The paths to look at, the one with the highest precedence first.
    fn candidates(&self, cwd: &Path, search: &SearchPath) -> Vec<(PathBuf, Origin)> {
        let home = self.home();
        let folders = self.in_project(cwd);
        let project = folders.flat_map(|folder| search.project.iter().map(|name| (folder.join(name), Origin::Project)));
        let in_home = home.iter().flat_map(|home| search.home.iter().map(|name| home.join(name)));
        let user = [self.agent_dir.join(search.pi)].into_iter().chain(in_home).map(|path| (path, Origin::User));
        project.chain(user).collect()
    }

    /// The project's folders. What is in the home folder is the user's, even if that is a repository.
    fn in_project<'p>(&self, cwd: &'p Path) -> impl Iterator<Item = &'p Path> + use<'p> {
        let home = self.home();
        project_folders(cwd).filter(move |folder| Some(*folder) != home.as_deref())
    }
}

/// `cwd` and its parents up to the repository's root; outside a repository, `cwd` alone.
fn project_folders(cwd: &Path) -> impl Iterator<Item = &Path> {
    let depth = cwd.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    cwd.ancestors().take(depth + 1)
}

/// A path as a settings file has it: from the file's folder, or from `~`.
fn from_settings(name: &str, file: &Path) -> Option<PathBuf> {
    let path = if name.starts_with('~') { name.into() } else { file.with_file_name("").join(name) };
    absolute(&path, name).ok()
}

fn read_settings(path: &Path) -> Result<Value, Refusal> {
    let text = files::read_text(path, MAX_SETTINGS_BYTES);
    let parsed = text.and_then(|text| Ok(syntax::parse_json(if text.trim().is_empty() { "{}" } else { &text })?));
    parsed.map_err(|refusal| refusal.within(path.display()))
}

impl Surroundings for Discovery<'_> {
    fn is_dir(&self, path: &Path) -> bool {
        path.is_dir()
    }

    fn exists(&self, path: &Path) -> bool {
        path.exists()
    }

    fn real(&self, path: &Path) -> PathBuf {
        path.real_path().unwrap_or_else(|_| path.to_owned())
    }

    fn home(&self) -> Option<PathBuf> {
        std::env::home_dir()
    }

    fn skills(&self, cwd: &Path) -> Vec<Skill> {
        self.skills.borrow_mut().entry(cwd.to_owned()).or_insert_with(|| skills::load(self, cwd)).clone()
    }

    fn extensions(&self, project: Option<&Path>) -> BTreeMap<String, PathBuf> {
        let folders = project.into_iter().flat_map(|cwd| self.in_project(cwd));
        let folders = folders.map(|folder| (folder.join(".pi"), Origin::Project));
        let folders = folders.chain([(self.agent_dir.to_owned(), Origin::User)]);
        packages::extensions(folders.map(|(folder, origin)| (folder.join("settings.json"), origin)))
    }

    /// A file that is there but cannot be read may hold a "no", so then nothing is trusted.
    fn trusts(&self, cwd: &Path) -> bool {
        let read = |name| {
            let path = self.agent_dir.join(name);
            if matches!(path.try_exists(), Ok(false)) { Some(Value::Null) } else { read_settings(&path).ok() }
        };
        let cwd = cwd.real_path().unwrap_or_else(|_| cwd.to_owned());
        let files = read("trust.json").zip(read("settings.json"));
        files.is_some_and(|(decisions, settings)| trust::saved_in(&decisions, &settings, &cwd))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;

    use super::*;

    #[test]
    fn a_damaged_record_of_trust_does_not_fall_back_on_the_default() {
        let folder = tempfile::tempdir().unwrap();
        let discovery = Discovery::new(folder.path());
        fs::write(folder.path().join("settings.json"), r#"{"defaultProjectTrust": "always"}"#).unwrap();
        assert!(discovery.trusts(folder.path()));
        fs::write(folder.path().join("trust.json"), r#"{"/": fal"#).unwrap();
        assert!(!discovery.trusts(folder.path()));
    }

    #[test]
    fn the_callers_word_on_trust_decides_whose_default_model_is_shown() {
        let (agent_dir, project) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs::create_dir(project.path().join(".pi")).unwrap();
        let settings = json!({"defaultProvider": "p", "defaultModel": "m"});
        fs::write(project.path().join(".pi/settings.json"), settings.to_string()).unwrap();
        let (discovery, mut caller) = (Discovery::new(agent_dir.path()), Caller::default());
        assert_eq!(discovery.configured_model(&caller, project.path()), None);
        caller.project_trusted = Some(true);
        assert_eq!(discovery.configured_model(&caller, project.path()).unwrap(), "p/m");
    }
}
