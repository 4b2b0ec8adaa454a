//! The variables that send everyday tools to places that a sandbox lets them write. It blocks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use muster_core::child::sandbox::Reach;

use super::paths::real;

/// Tools that fail if they cannot write their cache: the variable that moves it, and where it is in the home folder.
const IN_HOME: [(&str, &str); 3] =
    [("npm_config_cache", ".npm"), ("GOCACHE", ".cache/go-build"), ("UV_CACHE_DIR", ".cache/uv")];
/// The same for those that write in the project.
const IN_PROJECT: [(&str, &str); 3] =
    [("RUFF_CACHE_DIR", ".ruff_cache"), ("MYPY_CACHE_DIR", ".mypy_cache"), ("COVERAGE_FILE", ".coverage")];

pub(super) fn variables(temporary: &Path, reach: &Reach, has_folder: bool) -> BTreeMap<String, String> {
    let is_out_of_reach = |(name, usual): &(&str, &str)| {
        let cache = std::env::var_os(name).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(usual)));
        !cache.and_then(|cache| real(&cache).ok()).is_some_and(|cache| reach.permits(&cache))
    };
    let moved = IN_HOME.into_iter().filter(is_out_of_reach).chain(IN_PROJECT.into_iter().filter(|_| !has_folder));
    let moved = moved.map(|(name, usual)| (name, temporary.join(usual)));
    let paths = ["TMPDIR", "TMP", "TEMP"].map(|name| (name, temporary.to_owned())).into_iter().chain(moved);
    let mut variables: BTreeMap<_, _> =
        paths.map(|(name, path)| (name.to_owned(), path.display().to_string())).collect();
    if !has_folder {
        // pytest itself fills in the variable.
        let options = std::env::var("PYTEST_ADDOPTS").unwrap_or_default() + " -o cache_dir=$TMPDIR/.pytest_cache";
        variables.insert("PYTEST_ADDOPTS".into(), options);
    }
    variables
}
