//! The server's names for this machine's paths.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

pub(super) struct PathMap {
    /// The server's folder for the step. Its last two names are the step's own, and the same on every node.
    folder: PathBuf,
    /// The longest match wins.
    pairs: Vec<(String, String)>,
}

impl PathMap {
    pub fn new(folder: &Path, pairs: impl IntoIterator<Item = (PathBuf, PathBuf)>) -> Self {
        let text = |path: PathBuf| path.components().collect::<PathBuf>().to_string_lossy().into_owned();
        let pairs = pairs.into_iter().chain([(folder.to_owned(), folder.to_owned())]);
        let mut pairs: Vec<_> = pairs.map(|(local, remote)| (text(local), text(remote))).collect();
        pairs.sort_by_key(|(local, _)| Reverse(local.len()));
        Self { folder: folder.to_owned(), pairs }
    }

    /// Also accepts a path on an earlier cluster node: a reviewer that was interrupted there still refers to those.
    pub fn path(&self, path: &Path) -> PathBuf {
        let own: PathBuf = self.folder.iter().skip(self.folder.iter().count().saturating_sub(2)).collect();
        let earlier = path.ancestors().find(|above| above.ends_with(&own)).map(|above| (above, self.folder.as_path()));
        let mut pairs =
            earlier.into_iter().chain(self.pairs.iter().map(|(local, remote)| (local.as_ref(), remote.as_ref())));
        let moved = pairs.find_map(|(local, remote): (&Path, &Path)| Some(remote.join(path.strip_prefix(local).ok()?)));
        moved.map_or_else(|| path.to_owned(), |moved| moved.components().collect())
    }

    /// Replaces whole paths and their starts, in one pass.
    pub fn text(&self, text: &str) -> String {
        let (mut mapped, mut copied) = (String::new(), 0);
        for (at, _) in text.match_indices('/') {
            let (before, rest) = text.split_at(at);
            if at < copied || before.ends_with(|c| is_in_name(c) || c == '.' || c == '~') {
                continue;
            }
            // A full stop may end a sentence, or start an extension.
            let ends = |after: &str| !after.trim_start_matches('.').starts_with(is_in_name);
            if let Some((local, remote)) =
                self.pairs.iter().find(|(local, _)| rest.strip_prefix(local).is_some_and(ends))
            {
                mapped.extend([&text[copied..at], remote]);
                copied = at + local.len();
            }
        }
        mapped + &text[copied..]
    }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || "_-".contains(c)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_are_replaced_and_only_once() {
        let pairs = [("/repo", "/repo/far/tree"), ("/repo/out.md", "/out/out.md")];
        let map = PathMap::new("/repo/far".as_ref(), pairs.map(|(local, remote)| (local.into(), remote.into())));
        assert_eq!(
            map.text("Read /repo/é.rs, `/repo/out.md` and /repo/far/tree/a in /repo."),
            "Read /repo/far/tree/é.rs, `/out/out.md` and /repo/far/tree/a in /repo/far/tree."
        );
        let others = "/repository /repo.git /repo-2 /srv/repo ./repo ~/repo";
        assert_eq!(map.text(others), others);
        assert_eq!(map.path("/repo".as_ref()).as_os_str(), "/repo/far/tree");
        assert_eq!(map.path("/old/repo/far/tree".as_ref()).as_os_str(), "/repo/far/tree");
        assert_eq!(map.path("/repository".as_ref()).as_os_str(), "/repository");
    }
}
