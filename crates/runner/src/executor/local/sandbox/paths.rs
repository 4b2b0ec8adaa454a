//! Paths as they really are, past any link that a child may have made. Every function here blocks.

use std::io;
use std::path::{Path, PathBuf};

use muster_core::child::sandbox::Reach;
use muster_platform::RealPath;

/// Also for a path that does not exist yet. A link to nothing is an error.
pub(super) fn real(path: &Path) -> io::Result<PathBuf> {
    let existing = path.ancestors().find(|above| above.symlink_metadata().is_ok()).unwrap_or(path);
    let rest = path.strip_prefix(existing).unwrap_or(path);
    Ok(existing.real_path()?.join(rest).components().collect())
}

/// Whether `path` goes into what a child can write, and from there through a link to what it cannot.
pub(super) fn leads_out(path: &Path, reach: &Reach) -> bool {
    let inside =
        |above: &Path| Some(real(above).ok().filter(|it| reach.permits(it))?.join(path.strip_prefix(above).ok()?));
    let Some(without_links) = path.ancestors().skip(1).filter_map(inside).last() else { return false };
    !real(path).is_ok_and(|real| real == without_links || reach.permits(&real))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_link_that_a_child_could_have_made_leads_out() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().real_path().unwrap();
        std::fs::create_dir_all(root.join("work/.git")).unwrap();
        let links =
            [("by-user", "work"), ("work/up", ".."), ("work/in", "."), ("work/git", ".git"), ("work/no", "../no")];
        for (link, target) in links {
            muster_platform::entries::symlink(target.as_ref(), &root.join(link)).unwrap();
        }
        let reach = Reach { write: vec![root.join("work")], protect: vec![root.join("work/.git")] };
        for path in ["new", "by-user/new/file", "work/in/new", "work/.git/new"] {
            assert!(!leads_out(&root.join(path), &reach), "{path}");
        }
        for path in ["work/up/new", "by-user/up", "work/git/config", "work/no"] {
            assert!(leads_out(&root.join(path), &reach), "{path}");
        }
    }
}
