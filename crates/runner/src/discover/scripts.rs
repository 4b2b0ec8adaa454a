//! Files that hold a script.

use std::io::Read;
use std::path::Path;

use muster_core::Refusal;
use muster_core::script::{MAX_SOURCE_BYTES, Source};
use muster_script::Header;
use serde_json::{Value, json};

use super::files;

pub(super) fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|extension| ["js", "mjs"].iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

/// The plan that runs the script in a file.
pub(super) fn read_as_plan(file: impl Read, path: &Path) -> Result<Value, Refusal> {
    // UTF-16 takes twice the room.
    let text = files::decode(&files::read_bounded(file, 2 * MAX_SOURCE_BYTES)?.ok_or_else(Source::too_large)?)?;
    Ok(json!({"script": text, "scriptPath": path.to_string_lossy()}))
}

pub(crate) fn read_source(path: &Path) -> Result<Source, Refusal> {
    let text = files::read_text(path, 2 * MAX_SOURCE_BYTES).map_err(|refusal| refusal.within(path.display()))?;
    Ok(Source::new(&text, Some(&path.to_string_lossy())))
}

/// `None` if the plan is no script.
pub(super) fn header(plan: &Value) -> Option<Result<Header, Refusal>> {
    Some(Header::of(&Source::new(plan["script"].as_str()?, plan["scriptPath"].as_str())))
}
