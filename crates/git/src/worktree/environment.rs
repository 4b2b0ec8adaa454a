//! The variables that make tools in a worktree use the worktree's code, where they would use the checkout's.

use std::collections::BTreeMap;
use std::env::{join_paths, split_paths};
use std::path::{Path, PathBuf};

use super::leaks::editable_installs;
use super::relocation::Relocation;
use super::rewrite::read_text;
use super::{Worktree, build_folder};

/// The starts of variables that say where the user's own things are, even if that is inside the checkout.
const PERSONAL: [&str; 9] = ["HOME", "TMPDIR", "OLDPWD", "XDG_", "MUSTER_", "PI_", "CODEX_", "CLAUDE_", "GIT_CONFIG"];
/// Folders that a tool builds into, and takes for current by their times. Two trees must never share one.
const BUILD_FOLDERS: [&str; 4] =
    ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR", "UV_PROJECT_ENVIRONMENT"];
/// The settings in Cargo's files that do the same, and the variables that override them.
const CARGO_SETTINGS: [(&str, &str); 2] = [("target-dir", "CARGO_TARGET_DIR"), ("build-dir", "CARGO_BUILD_BUILD_DIR")];

/// A set of variables as a worktree needs them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Environment {
    /// The variables that differ.
    pub changed: BTreeMap<String, String>,
    /// The names of those that still lead into the checkout, to something that the worktree lacks.
    pub(super) into_checkout: Vec<String>,
}

impl Worktree {
    /// What the variables of a process that would have run in the checkout must become. `commands` are shell
    /// commands that are known to run there.
    pub fn environment(&self, variables: &BTreeMap<String, String>, commands: &[&str]) -> Environment {
        let mut environment = self.relocate_variables(variables);
        for (setting, name) in CARGO_SETTINGS {
            if !variables.contains_key(name) && self.cargo_shares(setting, variables) {
                environment.changed.insert(name.into(), build_folder(&self.path).join(name).display().to_string());
            }
        }
        // `PYTHONPATH` comes before an editable install in an environment that is not ours to change.
        let sources = editable_installs(self, variables, commands).into_iter().flat_map(|install| install.import_paths);
        let sources: Vec<PathBuf> = sources.collect();
        let earlier = environment.changed.get("PYTHONPATH").or(variables.get("PYTHONPATH"));
        if !sources.is_empty()
            && let Ok(paths) = join_paths(earlier.iter().flat_map(split_paths).chain(sources))
        {
            environment.changed.insert("PYTHONPATH".into(), paths.display().to_string());
        }
        environment
    }

    /// As [`Self::environment`], for a few variables that a command sets on top of that.
    pub fn relocate_variables(&self, variables: &BTreeMap<String, String>) -> Environment {
        let (mut environment, mut relocation) = (Environment::default(), Relocation::new(self.checkout(), &self.path));
        let is_personal = |name: &str| name == "_" || PERSONAL.iter().any(|start| name.starts_with(start));
        for (name, value) in variables.iter().filter(|(name, _)| !is_personal(name)) {
            let is_build_folder = BUILD_FOLDERS.contains(&name.as_str());
            let mut relocate = |path: PathBuf| match relocation.path(&path) {
                Some(copy) if is_build_folder || copy.exists() || !path.exists() => copy,
                Some(_) => {
                    environment.into_checkout.push(name.clone());
                    path
                }
                None if is_build_folder && path.is_absolute() => build_folder(&self.path).join(name),
                None => path,
            };
            let moved = join_paths(split_paths(value).map(&mut relocate)).ok().and_then(|it| it.into_string().ok());
            environment.changed.extend(moved.filter(|moved| moved != value).map(|moved| (name.clone(), moved)));
        }
        environment.into_checkout.dedup();
        environment
    }

    /// The worktree's name for an absolute path that leads into the checkout.
    pub fn relocate(&self, path: &Path) -> Option<PathBuf> {
        Relocation::new(self.checkout(), &self.path).path(path)
    }

    /// Whether a Cargo configuration sets this folder to one outside the worktree.
    fn cargo_shares(&self, setting: &str, variables: &BTreeMap<String, String>) -> bool {
        let home = variables.get("CARGO_HOME").map(PathBuf::from);
        let home = home.or_else(|| Some(Path::new(variables.get("HOME")?).join(".cargo")));
        let cwd = self.cwd();
        let folders = cwd.ancestors().map(|folder| folder.join(".cargo")).chain(home);
        folders.flat_map(|folder| ["config.toml", "config"].map(|name| folder.join(name))).any(|file| {
            let text = String::from_utf8_lossy(&read_text(&file).unwrap_or_default()).into_owned();
            let mut values = text
                .lines()
                .filter_map(|line| line.split_once('='))
                .filter(|(key, _)| key.trim().trim_start_matches("build.") == setting);
            let leads_out = |value: &str| value.trim().trim_start_matches(['"', '\'']).starts_with(['/', '.', '{']);
            values.any(|(_, value)| !file.starts_with(&self.path) || leads_out(value))
        })
    }
}
