//! Plan files, and saved plans by name.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use muster_core::Refusal;
use muster_core::agent::Origin;
use muster_core::plan::{MAX_PLAN_BYTES, Plan};
use muster_core::view::{AgentList, PlanSummary};
use serde_json::Value;

use super::syntax::{self, SyntaxError};
use super::{Discovery, SearchPath, agents, chains, files, packages, walk};

const SAVED: SearchPath = SearchPath { project: &[".pi/workflows"], pi: "workflows", home: &[] };
const CHAINS: SearchPath = SearchPath { project: &[".pi/chains"], pi: "chains", home: &[] };
const MAX_LISTED: usize = 200;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Reads a plan in JSON or YAML. It stops reading at the size limit.
pub fn read_plan(reader: impl Read) -> Result<Value, Refusal> {
    parse_plan(&text_of(reader)?)
}

/// Reads the plan in the file at `path`, which may also be one of pi-subagents' chains.
pub fn read_plan_file(file: File, path: &Path) -> Result<Value, Refusal> {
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
        SyntaxError::Invalid(refusal) => refusal,
    })
}

impl Discovery<'_> {
    /// Reads the plan that is saved under this name. Also returns its file, if that is the project's.
    pub fn saved_plan(&self, name: &str, cwd: &Path) -> Result<(Value, Option<PathBuf>), Refusal> {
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

    /// Adds the saved plans to a list, and a warning for each that cannot be read.
    pub fn list_plans(&self, cwd: &Path, list: &mut AgentList) {
        for (name, (path, _)) in self.saved_plans(cwd).into_iter().take(MAX_LISTED) {
            match read_saved(&path) {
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
        for (folder, origin) in folders(&SAVED) {
            for path in walk::entries(&folder).into_iter().filter(is_plan) {
                let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                saved.entry(name).or_insert((path, origin));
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
