//! Plan files, and saved plans by name.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use muster_core::Refusal;
use muster_core::agent::Origin;
use muster_core::plan::{MAX_PLAN_BYTES, Plan};
use muster_core::script::Source;
use muster_core::view::{AgentList, PlanSummary};
use muster_platform::RealPath;
use serde_json::{Value, json};

use super::syntax::{self, SyntaxError};
use super::{Discovery, SearchPath, agents, chains, files, packages, scripts, walk};

const SAVED: SearchPath = SearchPath { project: &[".pi/workflows"], pi: "workflows", home: &[] };
const SCRIPTS: SearchPath = SearchPath {
    project: &[".pi/workflows", ".agents/workflows", ".claude/workflows"],
    pi: "workflows",
    home: &[".claude/workflows"],
};
const CHAINS: SearchPath = SearchPath { project: &[".pi/chains"], pi: "chains", home: &[] };
const MAX_LISTED: usize = 200;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Reads a plan in JSON or YAML. It stops reading at the size limit.
pub fn read_plan(reader: impl Read) -> Result<Value, Refusal> {
    parse_plan(&text_of(reader)?)
}

/// Reads the plan in the file at `path`, which may also be a script, or one of pi-subagents' chains.
pub fn read_plan_file(file: File, path: &Path) -> Result<Value, Refusal> {
    if scripts::is_script(path) {
        return scripts::read_as_plan(file, path).map_err(|refusal| refusal.within(path.display()));
    }
    let plan = text_of(file).and_then(|text| match chains::Format::of(path) {
        Some((_, format)) => format.read(&text)?.into_plan(path),
        None => parse_plan(&text),
    });
    plan.map_err(|refusal| refusal.within(path.display()))
}

fn read_saved(path: &Path) -> Result<Value, Refusal> {
    read_plan_file(File::open(path).map_err(|error| files::unreadable(&error).within(path.display()))?, path)
}

fn text_of(reader: impl Read) -> Result<String, Refusal> {
    files::decode(&files::read_bounded(reader, MAX_PLAN_BYTES)?.ok_or_else(Plan::too_large)?)
}

/// Parses the text of a plan in JSON or YAML.
pub fn parse_plan(text: &str) -> Result<Value, Refusal> {
    if text.len() > MAX_PLAN_BYTES {
        return Err(Plan::too_large());
    }
    if text.trim().is_empty() {
        return Err(Refusal::new("", "the plan is empty", "write at least `task: …`"));
    }
    let looks_like_json = text.trim_start().starts_with(['{', '[', '/']);
    let parsed = match syntax::parse_json(text) {
        // YAML also takes JSON's usual slips, such as a trailing comma.
        Err(SyntaxError::Invalid(as_json)) => match syntax::parse_yaml(text) {
            Err(SyntaxError::Invalid(_)) if looks_like_json => Err(SyntaxError::Invalid(as_json)),
            as_yaml => as_yaml,
        },
        as_json => as_json,
    };
    parsed.map_err(|error| match error {
        SyntaxError::TooDeep => Plan::too_deep(),
        other => other.into(),
    })
}

impl Discovery<'_> {
    /// Reads the plan that is saved under this name. Also returns its file, if that is the project's.
    pub fn saved_plan(&self, name: &str, cwd: &Path) -> Result<(Value, Option<PathBuf>), Refusal> {
        if name.contains('/') || scripts::is_script(name.as_ref()) {
            return self.script_at(name, cwd);
        }
        let saved = self.saved_plans(cwd);
        let (path, origin) = saved.get(name).ok_or_else(|| {
            let mut refusal = Refusal::unknown("", "plan", name, saved.keys().map(String::as_str));
            if saved.is_empty() {
                refusal.hint = "give a plan or the path of one, or save one under that name in .pi/workflows/".into();
            }
            refusal
        })?;
        Ok((read_saved(path)?, (*origin == Origin::Project).then(|| path.clone())))
    }

    /// A script that is named by its path counts as the project's, unless it is in one of the user's own folders.
    fn script_at(&self, name: &str, cwd: &Path) -> Result<(Value, Option<PathBuf>), Refusal> {
        let in_home = name.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        let path: PathBuf = in_home.unwrap_or_else(|| cwd.join(name)).components().collect();
        let Source { text, file } = scripts::read_source(&path)?;
        let is_inside = |folder: &Path| {
            folder.real_path().is_ok_and(|folder| path.real_path().is_ok_and(|path| path.starts_with(folder)))
        };
        let is_users =
            self.existing(cwd, &SCRIPTS).iter().any(|(folder, origin)| *origin == Origin::User && is_inside(folder));
        Ok((json!({"script": text, "scriptPath": file}), (!is_users).then_some(path)))
    }

    /// Adds the saved plans to a list, and a warning for each that cannot be read.
    pub fn list_plans(&self, cwd: &Path, list: &mut AgentList) {
        for (name, (path, _)) in self.saved_plans(cwd).into_iter().take(MAX_LISTED) {
            let described = read_saved(&path).and_then(|mut plan| {
                if let Some(description) = scripts::header(&plan).transpose()?.and_then(|header| header.description) {
                    plan["description"] = description.into();
                }
                Ok(plan)
            });
            match described {
                Ok(plan) => list.plans.push(PlanSummary::of(name, &plan)),
                Err(refusal) => list.warnings.push(refusal.to_string()),
            }
        }
    }

    fn saved_plans(&self, cwd: &Path) -> BTreeMap<String, (PathBuf, Origin)> {
        let mut saved = BTreeMap::new();
        let is_plan = |path: &PathBuf| {
            let is_known = |known: &&str| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(known));
            path.is_file() && EXTENSIONS.iter().any(is_known)
        };
        let folders = |search| self.existing(cwd, search);
        let plan_folders = folders(&SAVED);
        for found @ (folder, origin) in &folders(&SCRIPTS) {
            let is_saved = |path: &PathBuf| {
                (scripts::is_script(path) && path.is_file()) || (plan_folders.contains(found) && is_plan(path))
            };
            for path in walk::entries(folder).into_iter().filter(is_saved) {
                let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                saved.entry(name).or_insert((path, *origin));
            }
        }
        let of_packages = packages::installed(self, cwd)
            .into_iter()
            .flat_map(|package| package.folders("chains").into_iter().map(move |folder| (folder, package.origin)));
        for (folder, origin) in [&SAVED, &CHAINS, &agents::FOLDERS].into_iter().flat_map(folders).chain(of_packages) {
            for path in walk::walk(&folder, |_| true).flatten() {
                for name in chains::names(&path) {
                    saved.entry(name).or_insert_with(|| (path.clone(), origin));
                }
            }
        }
        saved
    }
}
