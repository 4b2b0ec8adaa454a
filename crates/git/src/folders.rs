//! The files and folders that development tools keep in a project, by kind.

use std::path::{Path, PathBuf};

/// Installed packages. A Python environment has any name, and is known by what it holds.
const DEPENDENCIES: [&str; 8] =
    ["node_modules", ".pnp.cjs", ".pnp.loader.mjs", ".pnp.data.json", ".yarn", "__pypackages__", "vendor", ".bundle"];

/// Libraries often have git ignore these, though they say which packages are installed.
const LOCK_FILES: [&str; 8] = [
    "Cargo.lock",
    "package-lock.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "uv.lock",
    "poetry.lock",
    "Gemfile.lock",
    "composer.lock",
];

/// What agents read by themselves: instructions, settings, extensions and skills.
pub(crate) const AGENT_FILES: [&str; 13] = [
    ".pi",
    ".agents",
    ".claude",
    ".codex",
    ".cursor",
    ".cursorrules",
    ".mcp.json",
    "AGENTS.md",
    "AGENTS.MD",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.MD",
    "CLAUDE.local.md",
];

/// What tools make again by themselves. Many others mark their folder with `CACHEDIR.TAG`.
const CACHES: [&str; 22] = [
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    ".tox",
    ".nox",
    ".coverage",
    ".cache",
    ".vite",
    ".vite-temp",
    ".turbo",
    ".nx",
    ".parcel-cache",
    ".nyc_output",
    ".eslintcache",
    ".stylelintcache",
    ".gradle",
    ".rspec_status",
    ".phpunit.result.cache",
    ".DS_Store",
    "Thumbs.db",
];
const CACHE_EXTENSIONS: [&str; 3] = ["pyc", "pyo", "tsbuildinfo"];

fn is_named(path: &Path, names: &[&str]) -> bool {
    path.file_name().is_some_and(|name| names.iter().any(|known| name == *known))
}

pub(crate) fn is_python_environment(path: &Path) -> bool {
    path.join("pyvenv.cfg").is_file() || path.join("conda-meta").is_dir()
}

/// For something that git ignores.
pub(crate) fn is_dependency(path: &Path) -> bool {
    is_named(path, &DEPENDENCIES)
        || is_named(path, &LOCK_FILES)
        || path.extension().is_some_and(|it| it == "egg-info")
        || is_python_environment(path)
}

pub(crate) fn is_agent_file(path: &Path) -> bool {
    is_named(path, &AGENT_FILES)
}

pub(crate) fn is_named_like_a_cache(path: &Path) -> bool {
    is_named(path, &CACHES) || path.extension().is_some_and(|it| CACHE_EXTENSIONS.iter().any(|known| it == *known))
}

pub(crate) fn is_cache(path: &Path) -> bool {
    is_named_like_a_cache(path) || (path.join("CACHEDIR.TAG").is_file() && !is_python_environment(path))
}

/// Where the worktree at this path has its repository.
pub(crate) fn git_folder(worktree: &Path) -> PathBuf {
    worktree.with_added_extension("git")
}
