//! Plan files, and saved plans by name.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use muster_core::Refusal;
use muster_core::plan::{MAX_PLAN_BYTES, Plan};
use serde_json::Value;

use super::{Discovery, Places, files};

const SAVED: Places = Places { project: &[".pi/workflows"], pi: "workflows", home: &[] };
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
    let too_deep = |refusal: &Refusal| {
        ["recursion limit exceeded", "budget breached: Depth"].iter().any(|sign| refusal.message.contains(sign))
    };
    let looks_like_json = text.trim_start().starts_with(['{', '[', '/']);
    let parsed = match files::parse_json(text) {
        // YAML also takes JSON's usual slips, such as a trailing comma. If it fails too, it was meant as JSON.
        Err(as_json) if !(looks_like_json && too_deep(&as_json)) => {
            files::parse_yaml(text).map_err(|as_yaml| if looks_like_json { as_json } else { as_yaml })
        }
        as_json => as_json,
    };
    parsed.map_err(|refusal| if too_deep(&refusal) { Plan::too_deep() } else { refusal })
}

impl Discovery<'_> {
    /// A plan that is a name, or that has `workflow: NAME`, becomes that saved plan. Its other
    /// fields replace the saved ones.
    pub fn resolve_saved(&self, plan: Value, cwd: &Path) -> Result<Value, Refusal> {
        let (name, overrides) = match plan {
            Value::String(name) => (name, Default::default()),
            Value::Object(mut fields) => match fields.shift_remove("workflow") {
                Some(Value::String(name)) => (name, fields),
                Some(Value::Null) | None => return Ok(fields.into()),
                Some(_) => return Err(Refusal::new("workflow", "it is not a name", "write the name of a saved plan")),
            },
            other => return Ok(other),
        };
        let saved = self.saved_plans(cwd);
        let path = saved.get(&name).ok_or_else(|| {
            let mut refusal = Refusal::unknown("", "plan", &name, saved.keys().map(String::as_str));
            if saved.is_empty() {
                refusal.hint = "give a plan or the path of one, or save one under that name in .pi/workflows/".into();
            }
            refusal
        })?;
        let file = File::open(path).map_err(|error| files::unreadable(&error));
        let mut plan = file.and_then(read_plan).map_err(|refusal| refusal.within(path.display()))?;
        plan.as_object_mut().into_iter().for_each(|fields| fields.extend(overrides.clone()));
        Ok(plan)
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
