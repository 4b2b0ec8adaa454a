//! The worktree's names for paths in the checkout.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use muster_platform::RealPath;
use muster_platform::paths::{from_bytes, starts_absolute, to_bytes, with_slashes};

/// The bytes that end a path in a script, a list of paths or a settings file.
const DELIMITERS: &[u8] = b" \t\r\n\"'`:;,=()<>[]{}|&";

#[derive(Clone)]
pub(super) struct Relocation {
    worktree: PathBuf,
    /// True names of folders, and where their copies are. The first is the checkout.
    copies: Vec<(PathBuf, PathBuf)>,
    /// The true name of each folder that has been looked at.
    resolved: HashMap<PathBuf, Option<PathBuf>>,
}

impl Relocation {
    pub fn new(checkout: &Path, worktree: &Path) -> Self {
        Self { worktree: worktree.into(), copies: vec![(checkout.into(), worktree.into())], resolved: HashMap::new() }
    }

    /// Notes the copy of a folder that lies elsewhere, and that the checkout links to.
    pub fn add(&mut self, original: PathBuf, copy: PathBuf) {
        if self.direct(&original).is_none() {
            self.copies.push((original, copy));
        }
    }

    fn direct(&self, path: &Path) -> Option<PathBuf> {
        self.copies.iter().find_map(|(from, to)| Some(to.join(path.strip_prefix(from).ok()?).components().collect()))
    }

    /// The copy of an absolute path that leads into the checkout, by any name of that.
    pub fn path(&mut self, path: &Path) -> Option<PathBuf> {
        let path = normalized(path);
        if !path.is_absolute() || path.starts_with(&self.worktree) {
            return None;
        }
        if let Some(copy) = self.direct(&path) {
            return Some(copy);
        }
        for above in path.ancestors().collect::<Vec<_>>().into_iter().rev() {
            let real = self.resolved.entry(above.to_owned()).or_insert_with(|| above.real_path().ok()).clone()?;
            if let Some(copy) = self.direct(&real).filter(|_| !real.starts_with(&self.worktree)) {
                return Some(copy.join(path.strip_prefix(above).ok()?).components().collect());
            }
        }
        None
    }

    /// The target that the copy of a link needs. `from` is the link by its true name, and `to` is its copy.
    pub fn link(&mut self, from: &Path, to: &Path, target: &Path) -> PathBuf {
        let reached_from = |link: &Path| normalized(&link.parent().unwrap_or(link).join(target));
        match self.path(&reached_from(from)) {
            Some(copy) if copy == reached_from(to) => target.to_owned(),
            Some(copy) => copy,
            None if target.is_absolute() => target.to_owned(),
            None => reached_from(from),
        }
    }

    /// The text with every path into the checkout replaced. `None` if it has none.
    pub fn text(&mut self, text: &[u8]) -> Option<Vec<u8>> {
        let (mut moved, mut copied) = (Vec::new(), 0);
        let searched = with_slashes(text);
        for at in (0..text.len()).filter(|at| starts_absolute(&searched[*at..])) {
            let before = &text[..at];
            let starts_a_path = before.last().is_none_or(|byte| DELIMITERS.contains(byte))
                || before.ends_with(b"#!")
                || before.ends_with(b"file://");
            if at < copied || !starts_a_path {
                continue;
            }
            if let Some((length, copy)) = self.path_at(&searched[at..]) {
                moved.extend([&text[copied..at], &to_bytes(&copy)].concat());
                copied = at + length;
            }
        }
        (copied > 0).then(|| [&moved, &text[copied..]].concat())
    }

    /// How much of the start of `text` to replace, and by what.
    fn path_at(&mut self, text: &[u8]) -> Option<(usize, PathBuf)> {
        let starts_with = |path: &Path| {
            let rest = text.strip_prefix(&*to_bytes(path));
            rest.is_some_and(|rest| rest.first().is_none_or(|byte| *byte == b'/' || DELIMITERS.contains(byte)))
        };
        if starts_with(&self.worktree) {
            return None;
        }
        // A true name may hold spaces. Any other is taken to end at the first.
        let stays_inside =
            |path: &Path| !text.strip_prefix(&*to_bytes(path)).is_some_and(|rest| rest.starts_with(b"/../"));
        if let Some((from, to)) = self.copies.iter().find(|(from, _)| starts_with(from) && stays_inside(from)) {
            return Some((to_bytes(from).len(), to.clone()));
        }
        let word = text.split(|byte| DELIMITERS.contains(byte)).next().filter(|word| !word.starts_with(b"//"))?;
        Some((word.len(), self.path(&from_bytes(word))?))
    }
}

/// The path without `.` and `..`, whatever links it may go through.
pub(super) fn normalized(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}
