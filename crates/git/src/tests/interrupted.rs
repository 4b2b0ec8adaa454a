//! An apply that is killed after any number of its swaps is taken back by the next command.

use super::*;
use crate::apply::cut_short;

const WORK: &str =
    "rm old.txt; rm -r src; echo file > src; mkdir -p a/b; echo new > a/b/new; sed -i 1s/1/child/ lines.txt";
/// Two deletions, then `a/b/new`, `lines.txt` and `src`.
const SWAPS: usize = 5;

fn recover(lab: &Lab) -> Recovery {
    let lock = ApplyLock::for_recovery(&lab.git.home().join("applying")).unwrap();
    lock.recover(&lab.git).pop().unwrap().1
}

#[test]
fn nothing_is_left_wherever_it_stops() {
    let lab = Lab::new("");
    let (work, before) = (lab.child("w", WORK), contents(&lab.repo));
    for swaps in 0..=SWAPS {
        cut_short(&work.git, &work.lock(), &work.tree, &work.files, swaps);
        assert!(matches!(recover(&lab), Recovery::TakenBack));
        assert_eq!(contents(&lab.repo), before, "after {swaps} swaps");
        assert_eq!(lab.sh("ls -A"), ".git\nlines.txt\nold.txt\nsrc\n");
        assert!(ApplyLock::for_recovery(&lab.git.home().join("applying")).is_none());
    }
}

#[test]
fn what_the_user_edits_afterwards_stays() {
    let lab = Lab::new("");
    let work = lab.child("w", WORK);
    cut_short(&work.git, &work.lock(), &work.tree, &work.files, SWAPS);
    lab.sh("echo mine >> lines.txt");
    assert!(matches!(recover(&lab), Recovery::TakenBack));
    assert_eq!(lab.sh("git status --porcelain; echo $(cat lines.txt)"), " M lines.txt\n1 2 3 4 5 6 7 8 9 mine\n");

    cut_short(&work.git, &work.lock(), &work.tree, &work.files, SWAPS);
    lab.sh("sed -i s/child/rewritten/ lines.txt; echo mine > a/b/new");
    let Recovery::Failed(ApplyError::Partial { files, backup }) = recover(&lab) else { unreachable!() };
    assert_eq!(files, ["a/b/new", "lines.txt"].map(PathBuf::from));
    assert_eq!(lab.sh("head -1 lines.txt; cat a/b/new old.txt src/lib.txt"), "rewritten\nmine\nold\nlib\n");
    assert_eq!(sh(&backup, "head -1 lines.txt"), "1\n");
}

#[test]
fn an_apply_that_was_committed_is_reported_until_it_is_forgotten() {
    let lab = Lab::new("");
    let work = lab.child("w", WORK);
    apply(&lab.git, &work.lock(), "test", &work.tree, &work.files, None, OnConflict::Refuse).unwrap();
    assert!(matches!([recover(&lab), recover(&lab)], [Recovery::Applied, Recovery::Applied]));
    assert_eq!(contents(&lab.repo), contents(work.tree.path()));
}
