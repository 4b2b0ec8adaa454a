//! A worktree's own repository. It starts with the checkout's branches, settings and hooks, and borrows its objects.

use std::fs;
use std::path::Path;

use muster_platform::RealPath;
use muster_platform::paths::to_bytes;

use super::copy::Copier;
use crate::command::{quoted, records};
use crate::distrust::Author;
use crate::error::{Context, GitError};
use crate::object::Oid;
use crate::repo::Repo;

/// In a worktree's git directory: the refs that it started with.
pub(super) const FIRST_REFS: &str = "first-refs";

/// What is copied from the checkout's git directory, where it has them.
const COPIED: [&str; 5] = ["hooks", "info/exclude", "info/attributes", "shallow", "git-crypt"];
const REFS: [&str; 4] = ["refs/heads", "refs/tags", "refs/remotes", "refs/notes"];

/// Settings that describe where and how the checkout's own repository is stored, or that `git config` has resolved.
const NOT_INHERITED: [&str; 10] = [
    "core.repositoryformatversion",
    "core.bare",
    "core.worktree",
    "core.fsmonitor",
    "core.splitindex",
    "extensions.",
    "include.",
    "includeif.",
    "lfs.storage",
    "maintenance.",
];

/// Makes `git_dir` the repository of the working tree at `root`. If it is there from an earlier time, it keeps its refs.
pub(super) fn attach(
    original: &Repo,
    git_dir: &Path,
    root: &Path,
    head: Option<&Oid>,
    copier: &mut Copier,
) -> Result<Repo, GitError> {
    if !git_dir.join("HEAD").exists() {
        create(original, git_dir, head, copier)?;
    }
    let link = [b"gitdir: ", &*to_bytes(git_dir), b"\n"].concat();
    fs::create_dir_all(root).and_then(|()| fs::write(root.join(".git"), link)).cannot("write in", root)?;
    Ok(Repo {
        git: original.git.clone(),
        root: root.to_owned(),
        git_dir: git_dir.to_owned(),
        common_dir: git_dir.to_owned(),
        prefix: Default::default(),
        object_format: original.object_format.clone(),
        author: Author::Anyone,
    })
}

fn create(original: &Repo, git_dir: &Path, head: Option<&Oid>, copier: &mut Copier) -> Result<(), GitError> {
    let refs = original.git(&[&["for-each-ref", "--format=%(objectname) %(refname)"], &REFS[..]].concat()).output()?;
    let config = config(original)?;
    let write = || {
        for folder in ["refs/heads", "refs/tags", "objects/info", "objects/pack", "info"] {
            fs::create_dir_all(git_dir.join(folder))?;
        }
        fs::write(git_dir.join("objects/info/alternates"), quoted(&original.objects()) + "\n")?;
        fs::write(git_dir.join(FIRST_REFS), &refs)?;
        fs::write(git_dir.join("packed-refs"), refs)?;
        fs::write(git_dir.join("config"), config)
    };
    write().cannot("write in", git_dir)?;
    let files = COPIED.map(|name| (original.common_dir.join(name), git_dir.join(name)));
    let patterns = (original.sparse_patterns(), git_dir.join("info/sparse-checkout"));
    for (from, to) in files.into_iter().chain([patterns]).filter(|(from, _)| from.exists()) {
        copier.copy(&from.real_path().unwrap_or(from), &to)?;
    }
    // Last, as this marks the repository as whole.
    let head = head.map_or("ref: refs/heads/main", Oid::as_str);
    fs::write(git_dir.join("HEAD"), format!("{head}\n")).cannot("write in", git_dir)
}

/// The settings that git would not find for the worktree by itself.
fn config(original: &Repo) -> Result<Vec<u8>, GitError> {
    let mut config = Vec::new();
    let mut set = |key: &[u8], value: Option<&[u8]>| config.extend(setting(key, value).unwrap_or_default());
    set(b"core.repositoryformatversion", Some(b"1"));
    set(b"extensions.objectformat", Some(original.object_format.as_bytes()));

    let listing = original.git(&["config", "--list", "--show-scope", "--show-origin", "-z"]).output()?;
    let mut records = records(&listing);
    // The files in which a conditional include stands. What other files of that scope say may hold only in the checkout.
    let mut including = Vec::new();
    while let (Some(scope), Some(origin), Some(entry)) = (records.next(), records.next(), records.next()) {
        let mut halves = entry.splitn(2, |&byte| byte == b'\n');
        let (key, value) = (halves.next().unwrap_or_default(), halves.next());
        if key.starts_with(b"includeif.") {
            including.push((scope, origin));
        }
        let is_conditional = including.iter().any(|it| it.0 == scope) && !including.contains(&(scope, origin));
        let is_inherited =
            key == b"extensions.partialclone" || !NOT_INHERITED.iter().any(|prefix| key.starts_with(prefix.as_bytes()));
        if (matches!(scope, b"local" | b"worktree") || is_conditional) && is_inherited {
            set(key, value);
        }
    }
    // Nothing may go on in the background, or copy the borrowed objects.
    set(b"core.fsmonitor", Some(b"false"));
    set(b"gc.auto", Some(b"0"));
    set(b"maintenance.auto", Some(b"false"));
    Ok(config)
}

/// One setting, as a configuration file has it. The key is `section.name` or `section.subsection.name`.
fn setting(key: &[u8], value: Option<&[u8]>) -> Option<Vec<u8>> {
    let quoted = |text: &[u8]| {
        let escaped = text.iter().flat_map(|&byte| match byte {
            b'"' | b'\\' => vec![b'\\', byte],
            b'\n' => b"\\n".to_vec(),
            _ => vec![byte],
        });
        [b'"'].into_iter().chain(escaped).chain([b'"']).collect::<Vec<u8>>()
    };
    let (first, last) = (key.iter().position(|&byte| byte == b'.')?, key.iter().rposition(|&byte| byte == b'.')?);
    let subsection = key.get(first + 1..last).map(|name| [b" ", &quoted(name)[..]].concat()).unwrap_or_default();
    let value = value.map(|value| [b" = ", &quoted(value)[..]].concat()).unwrap_or_default();
    Some([b"[", &key[..first], &subsection, b"]\n\t", &key[last + 1..], &value, b"\n"].concat())
}

/// Has git ignore these paths in this repository alone, so that `git add -A` and `git clean` pass them by.
pub(super) fn exclude<'a>(repo: &Repo, paths: impl Iterator<Item = &'a Path>) -> Result<(), GitError> {
    let file = repo.git_dir.join("info/exclude");
    let mut patterns = fs::read(&file).unwrap_or_default();
    for path in paths.map(to_bytes).filter(|path| !path.contains(&b'\n')) {
        patterns.extend(b"\n/");
        for byte in path.iter() {
            patterns.extend(b"\\*?[ ".contains(byte).then_some(b'\\').iter().chain([byte]));
        }
    }
    patterns.push(b'\n');
    fs::write(&file, patterns).cannot("write", &file)
}
