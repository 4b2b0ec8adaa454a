//! Chooses the ignored files that a worktree gets a copy of.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use muster_platform::RealPath;

use super::Base;
use super::rewrite::MAX_TEXT_BYTES;
use crate::error::{Context, GitError};
use crate::folders::{AGENT_FILES, is_agent_file, is_dependency, is_python_environment};
use crate::repo::Repo;
use crate::scan::read;

const INCLUDE_FILE: &str = ".worktreeinclude";
/// The variables that name an activated Python environment, which may lie deep in an ignored folder.
const ACTIVE_ENVIRONMENTS: [&str; 3] = ["VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT"];

/// Each path is from the checkout's root.
#[derive(Default)]
pub(super) struct Extras {
    /// Installed packages.
    pub dependencies: BTreeSet<PathBuf>,
    /// What agents read, and what `.worktreeinclude` names.
    pub others: BTreeSet<PathBuf>,
}

impl Extras {
    /// `repos` are the checkout and the repositories in it.
    pub fn of(base: &Base, repos: &[Repo]) -> Result<Self, GitError> {
        let mut extras = Self::default();
        extras.dependencies.extend(base.dependencies.iter().map(|path| path.0.clone()));
        let mut ignored = BTreeSet::new();
        for repo in repos {
            let at = repo.root.strip_prefix(&base.root).unwrap_or(Path::new(""));
            for path in repo.ignored()?.iter().map(|path| at.join(path).components().collect::<PathBuf>()) {
                let is_in = |kind: fn(&Path) -> bool| {
                    path.ancestors().any(|above| !above.as_os_str().is_empty() && kind(&base.root.join(above)))
                };
                ignored.insert(path.clone());
                if is_in(is_dependency) {
                    extras.dependencies.insert(path);
                } else if is_in(is_agent_file) {
                    extras.others.insert(path);
                }
            }
            extras.others.extend(included(repo)?.into_iter().map(|path| at.join(path).components().collect()));
        }
        // The working folder itself may be inside one that git ignores whole.
        let near_cwd = base.prefix.ancestors().flat_map(|folder| AGENT_FILES.map(|name| folder.join(name)));
        extras.others.extend(near_cwd.filter(|path| base.root.join(path).exists()));
        // Whatever git does not ignore comes with the baseline, or is the child's own work, applied since.
        extras.others.retain(|path| path.ancestors().any(|above| ignored.contains(above)));
        let active =
            ACTIVE_ENVIRONMENTS.iter().filter_map(|name| base.root.join(std::env::var_os(name)?).real_path().ok());
        let active = active.filter(|path| is_python_environment(path) && *path != base.root);
        extras.dependencies.extend(active.filter_map(|path| Some(path.strip_prefix(&base.root).ok()?.to_owned())));

        let all = extras.dependencies.clone();
        let is_covered = |path: &PathBuf| path.ancestors().skip(1).any(|above| all.contains(above));
        extras.dependencies.retain(|path| !is_covered(path) && base.root.join(path).exists());
        extras.others.retain(|path| !is_covered(path) && !all.contains(path));
        Ok(extras)
    }
}

/// The untracked files that match the patterns in `.worktreeinclude`.
fn included(repo: &Repo) -> Result<Vec<PathBuf>, GitError> {
    let file = repo.root.join(INCLUDE_FILE);
    if !file.exists() {
        return Ok(Vec::new());
    }
    let (_, bytes) = file.real_path().and_then(|file| read(&file, MAX_TEXT_BYTES)).cannot("read", &file)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err(GitError::BadPatterns(file));
    }
    let folder = repo.git.temporary_folder()?;
    let patterns = folder.path().join("patterns");
    let lines: Vec<_> = text.trim_end_matches('\x1a').split(['\r', '\n']).map(str::trim_start).collect();
    fs::write(&patterns, lines.join("\n")).cannot("write", &patterns)?;
    repo.git(&["ls-files", "-z", "--others", "--ignored", "--exclude-from"]).arg(patterns).listing()
}
