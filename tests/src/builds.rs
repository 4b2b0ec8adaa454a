//! Target folders for other copies of muster's source.
//!
//! A copy cannot share the checkout's target folder. Cargo gives a crate the same file names in every copy of a
//! workspace, so its build would replace the very files that the tests run.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::paths;
use crate::tools::run;

/// Fills an empty target folder with the checkout's compiled dependencies, and nothing of muster's own.
pub fn share_dependencies(target: &Path) -> Result<()> {
    let from = paths::profile_dir().with_file_name("debug");
    // Cargo rewrites its records in place, but the compiler replaces a library, so a link to one is safe.
    for (folder, cp_flags) in [(".fingerprint", "-a"), ("build", "-a"), ("deps", "-al")] {
        copy_dependencies(&from.join(folder), &target.join("debug").join(folder), cp_flags)?;
    }
    Ok(())
}

fn copy_dependencies(from: &Path, to: &Path, cp_flags: &str) -> Result<()> {
    fs::create_dir_all(to)?;
    let names = fs::read_dir(from)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let wanted = names.filter(|name| !name.contains("muster") && (name.starts_with("lib") || from.join(name).is_dir()));
    run(Command::new("cp").arg(cp_flags).args(wanted).arg(to).current_dir(from))
}
