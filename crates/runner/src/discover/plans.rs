//! Plan files, and saved plans by name.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use muster_core::Refusal;
use muster_core::plan::{MAX_PLAN_BYTES, Plan};
use serde_json::Value;

use super::syntax::{self, SyntaxError};
use super::{Discovery, SearchPath, files};

const SAVED: SearchPath = SearchPath { project: &[".pi/workflows"], pi: "workflows", home: &[] };
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Reads a plan in JSON or YAML. It stops reading at the size limit.
pub fn read_plan(reader: impl Read) -> Result<Value, Refusal> {
    parse_plan(&files::decode(&files::read_bounded(reader, MAX_PLAN_BYTES)?.ok_or_else(Plan::too_large)?)?)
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
    /// Reads the plan that is saved under this name.
    pub fn saved_plan(&self, name: &str, cwd: &Path) -> Result<Value, Refusal> {
        let saved = self.saved_plans(cwd);
        let path = saved.get(name).ok_or_else(|| {
            let mut refusal = Refusal::unknown("", "plan", name, saved.keys().map(String::as_str));
            if saved.is_empty() {
                refusal.hint = "give a plan or the path of one, or save one under that name in .pi/workflows/".into();
            }
            refusal
        })?;
        let file = File::open(path).map_err(|error| files::unreadable(&error));
        file.and_then(read_plan).map_err(|refusal| refusal.within(path.display()))
    }

    fn saved_plans(&self, cwd: &Path) -> BTreeMap<String, PathBuf> {
        let mut saved = BTreeMap::new();
        for (folder, _) in self.existing(cwd, &SAVED) {
            let mut paths: Vec<PathBuf> =
                fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
            paths.retain(|path| {
                path.is_file()
                    && EXTENSIONS.iter().any(|known| path.extension().is_some_and(|e| e.eq_ignore_ascii_case(known)))
            });
            paths.sort();
            for path in paths {
                saved.entry(path.file_stem().unwrap_or_default().to_string_lossy().into_owned()).or_insert(path);
            }
        }
        saved
    }
}
