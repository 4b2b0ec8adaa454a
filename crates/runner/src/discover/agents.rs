//! Where agents are found: pi's and other programs' folders, pi's packages, and muster itself.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use muster_core::agent::{Agent, Catalog, Origin, Settings};
use muster_platform::RealPath;
use walkdir::DirEntry;

use super::agent_file::Source;
use super::{Discovery, SearchPath, from_settings, packages, project_folders, walk};
use crate::config::folder_in_env;

pub(super) const FOLDERS: SearchPath = SearchPath {
    project: &[".pi/agents", ".agents", ".claude/agents"],
    pi: "agents",
    home: &[".agents", ".claude/agents"],
};
const NOT_AGENTS: [&str; 5] = ["readme", "skill", "agents", "claude", "license"];

const BUILT_IN: [(&str, &str); 7] = [
    ("delegate", include_str!("../../agents/delegate.md")),
    ("scout", include_str!("../../agents/scout.md")),
    ("planner", include_str!("../../agents/planner.md")),
    ("worker", include_str!("../../agents/worker.md")),
    ("reviewer", include_str!("../../agents/reviewer.md")),
    ("oracle", include_str!("../../agents/oracle.md")),
    ("researcher", include_str!("../../agents/researcher.md")),
];

/// Adds every agent in reach, the one with the highest precedence first.
pub(super) fn load(discovery: &Discovery, cwd: &Path, is_trusted: bool, catalog: &mut Catalog) {
    let named = |list: fn(&Settings) -> &[String]| -> Vec<(PathBuf, Origin)> {
        let of_file = |settings: &Settings| -> Vec<_> {
            let (file, origin) = settings.source();
            list(settings).iter().flat_map(|name| folders_named(name, file, origin)).map(|it| (it, origin)).collect()
        };
        catalog.settings.iter().flat_map(of_file).collect()
    };
    let scanned = named(Settings::scan_dirs);
    let mut loader = Loader {
        project: project_folders(cwd).last().unwrap_or(cwd),
        is_trusted,
        excluded: named(Settings::exclude_dirs).into_iter().map(|(folder, _)| folder).collect(),
        seen: HashSet::new(),
        catalog,
    };
    for (folder, origin) in discovery.existing(cwd, &FOLDERS) {
        loader.add(&folder, origin, ".md", |agent| agent);
    }
    for (folder, origin) in scanned {
        loader.add_named(&folder, origin, |agent| agent);
    }
    for (folder, origin, suffix) in of_other_programs(discovery, cwd) {
        loader.add(&folder, origin, suffix, |agent| agent);
    }
    for package in packages::installed(discovery, cwd) {
        for folder in package.folders("agents") {
            loader.add_named(&folder, package.origin, Agent::under_full_name);
        }
    }
    for (name, text) in BUILT_IN {
        let source = Source { path: format!("builtin/{name}.md").into(), origin: Origin::Builtin, confined_to: None };
        catalog.add(source.agent(Ok(text.into())));
    }
}

/// Codex's and opencode's folders, with the suffix of their agents' files.
fn of_other_programs(discovery: &Discovery, cwd: &Path) -> Vec<(PathBuf, Origin, &'static str)> {
    let in_project = discovery
        .in_project(cwd)
        .map(|folder| (Some(folder.join(".codex")), Some(folder.join(".opencode")), Origin::Project));
    let of_user = (codex_home(), opencode_home(), Origin::User);
    let mut folders = Vec::new();
    for (codex, opencode, origin) in in_project.chain([of_user]) {
        folders.extend(codex.map(|codex| (codex.join("agents"), origin, ".toml")));
        folders.extend(opencode.iter().flat_map(|it| ["agents", "agent"].map(|name| (it.join(name), origin, ".md"))));
    }
    folders.retain(|(folder, ..)| folder.exists());
    folders
}

pub(super) fn codex_home() -> Option<PathBuf> {
    folder_in_env("CODEX_HOME", "~/.codex")
}

pub(super) fn opencode_home() -> Option<PathBuf> {
    Some(folder_in_env("XDG_CONFIG_HOME", "~/.config")?.join("opencode"))
}

/// The folders that a path in the settings stands for. A part `*` is each folder at that level.
fn folders_named(name: &str, file: &Path, origin: Origin) -> Vec<PathBuf> {
    // A project's paths are written from its `.pi` folder, or from the project itself.
    let bases = file.ancestors().take(if origin == Origin::Project { 2 } else { 1 });
    let expanded = |pattern: PathBuf| {
        let parts: Vec<_> = pattern.iter().collect();
        let Some(star) = parts.iter().position(|part| *part == "*") else { return vec![pattern] };
        let (parent, rest) = (PathBuf::from_iter(&parts[..star]), PathBuf::from_iter(&parts[star + 1..]));
        walk::entries(&parent).into_iter().map(|folder| folder.join(&rest)).collect()
    };
    let mut found = bases.filter_map(|base| from_settings(name, base)).map(expanded);
    let existing = |folders: Vec<PathBuf>| Some(folders.into_iter().filter(|it| it.is_dir()).collect::<Vec<_>>());
    found.find_map(|folders| existing(folders).filter(|folders| !folders.is_empty())).unwrap_or_default()
}

struct Loader<'a> {
    project: &'a Path,
    is_trusted: bool,
    excluded: Vec<PathBuf>,
    /// Folders overlap, and link to each other.
    seen: HashSet<PathBuf>,
    catalog: &'a mut Catalog,
}

impl Loader<'_> {
    /// A folder that some file has named. An untrusted project must not make prompts of the user's other files.
    fn add_named(&mut self, folder: &Path, origin: Origin, naming: fn(Agent) -> Agent) {
        if origin == Origin::Project && !self.is_trusted && walk::is_inside(folder, self.project) == Some(false) {
            let why = "it is outside the project, and the project is not trusted";
            self.catalog.warnings.push(format!("{}: not read, because {why}", folder.display()));
        } else {
            self.add(folder, origin, ".md", naming);
        }
    }

    fn add(&mut self, folder: &Path, origin: Origin, suffix: &str, naming: fn(Agent) -> Agent) {
        let confined_to = (origin == Origin::Project).then_some(self.project);
        let is_excluded = |path: &Path| self.excluded.iter().any(|folder| walk::is_inside(path, folder) == Some(true));
        for found in walk::walk(folder, |entry| !holds_no_agents(entry) && !is_excluded(entry.path())) {
            match found {
                Ok(path) if is_agent_file(&path, suffix) => {
                    // A link of another name is another agent.
                    let real = path.parent().and_then(|folder| folder.real_path().ok()).unwrap_or_default();
                    if self.seen.insert(real.join(path.file_name().unwrap_or_default())) {
                        self.catalog.add(naming(Source { path, origin, confined_to }.read()));
                    }
                }
                Ok(_) => {}
                Err(error) => self.catalog.warnings.push(error.to_string()),
            }
        }
    }
}

fn holds_no_agents(entry: &DirEntry) -> bool {
    entry.file_type().is_dir() && (entry.file_name() == "skills" || entry.path().join("SKILL.md").exists())
}

fn is_agent_file(path: &Path, suffix: &str) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default().to_lowercase();
    let stem = name.strip_suffix(suffix).filter(|stem| !stem.starts_with("readme.") && !stem.ends_with(".chain"));
    stem.is_some_and(|stem| !NOT_AGENTS.contains(&stem))
}
