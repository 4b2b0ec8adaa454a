//! Checks the architecture: no cycle among modules, and no crate or layer that knows too much.
//!
//! `source` finds the paths that each module names, `resolve` follows them to where they are defined, and `cycles`
//! and `rules` judge the result. Test code is left out. A method call names no path, so it is not seen.

mod cycles;
mod resolve;
mod rules;
mod source;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use muster_testkit::paths;
use walkdir::WalkDir;

use self::source::Crate;

/// Fails with every violation in the workspace.
pub fn check() -> Result<()> {
    let mut violations = Vec::new();
    for folder in fs::read_dir(paths::root().join("crates"))? {
        let folder = folder?;
        violations.extend(in_product(&folder.file_name().to_string_lossy(), &read(&folder.path())?));
    }
    for folder in ["tests", "xtask"] {
        violations.extend(cycles::find(&read(&paths::root().join(folder))?));
    }
    violations.sort();
    ensure!(violations.is_empty(), "the code has left its architecture:\n{}", violations.join("\n"));
    Ok(())
}

/// The violations in the crate of this folder under `crates/`.
fn in_product(folder: &str, code: &Crate) -> Vec<String> {
    [cycles::find(code), rules::check(folder, code)].concat()
}

fn read(folder: &Path) -> Result<Crate> {
    let src = folder.join("src");
    let mut files = Vec::new();
    for entry in WalkDir::new(&src) {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
            files.push((path.strip_prefix(&src)?.display().to_string(), text));
        }
    }
    Crate::parse(&src.strip_prefix(paths::root())?.display().to_string(), &files)
}
