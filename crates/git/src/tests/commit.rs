//! Patches as commits, and with conflict markers.

use super::*;

impl Work {
    fn branch(&self, name: &str) -> Result<Series, CommitError> {
        let mut series = Series::on_branch(&self.git, &self.tree, name)?;
        series.add(&self.tree, &self.files, None, "the rest\n")?;
        series.publish().map(|_| series)
    }

    fn commit(&self, earlier: Option<&Path>) -> Result<(), CommitError> {
        let mut series = Series::on_head(&self.git, &self.tree)?;
        series.add(&self.tree, &self.files, earlier, "the rest\n")?;
        series.check_index()?;
        let lock = self.lock();
        apply(&self.git, &lock, "test", &self.tree, &self.files, earlier, OnConflict::Refuse).unwrap();
        lock.forget("test");
        series.publish().map(drop)
    }
}

#[test]
fn a_branch_has_the_childs_commits_and_none_of_the_users_work() {
    let lab = Lab::new(
        "sed -i s/^1$/mine/ lines.txt; echo secret > untracked; git config user.name Me; git config user.email me@me",
    );
    let script = "git checkout -qb topic; sed -i s/^9$/nine/ lines.txt; git commit -qam 'Spell nine'
        git mv old.txt new.txt; git commit -qm Rename; echo more > more.txt";
    let (work, before) = (lab.child("a", script), (contents(&lab.repo), lab.sh("git status -s")));
    assert_eq!(work.tree.own_branches(&lab.git).unwrap(), ["topic"]);
    assert_eq!(work.branch("result").unwrap().warnings, [""; 0]);
    assert!(matches!(work.branch("result"), Err(CommitError::BranchExists(_))));
    assert!(matches!(work.branch("a..b"), Err(CommitError::BadName(_))));

    work.tree.discard(&lab.git).unwrap();
    assert_eq!(
        lab.sh("git fsck --no-dangling; git log --format='%an %s' main..result"),
        "Me the rest\nt Rename\nt Spell nine\n"
    );
    assert_eq!(lab.sh("git ls-tree --name-only result"), "lines.txt\nmore.txt\nnew.txt\nsrc\n");
    assert_eq!(lab.sh("git show result:lines.txt | xargs"), "1 2 3 4 5 6 7 8 nine\n");
    assert_eq!((contents(&lab.repo), lab.sh("git status -s")), before);
}

#[test]
fn uncommitted_work_that_a_result_needs_is_a_commit_of_its_own_on_a_branch_only() {
    let lab = Lab::new("echo draft > draft.txt; echo other > other.txt");
    let work = lab.child("a", "echo done >> draft.txt");
    assert!(matches!(work.commit(None), Err(CommitError::NeedsUncommitted(_))));
    assert!(work.branch("result").unwrap().warnings.iter().any(|it| it.contains("draft.txt")));
    assert_eq!(lab.sh("git show result~:draft.txt result:draft.txt"), "draft\ndraft\ndone\n");
    assert_eq!(lab.sh("git diff --name-only main result"), "draft.txt\n");
}

#[test]
fn a_commit_leaves_what_is_staged_or_edited_and_a_second_adds_what_is_new() {
    let lab =
        Lab::new("git checkout -q --detach; sed -i s/^1$/staged/ lines.txt; git add .; sed -i s/^4$/edited/ lines.txt");
    let work = lab.child("a", "sed -i s/^9$/nine/ lines.txt; git commit -qam first");
    work.commit(None).unwrap();
    let earlier = lab.dir.path().join("earlier");
    fs::copy(&work.files.changes, &earlier).unwrap();
    lab.work_in(work.tree, "sed -i s/^nine$/IX/ lines.txt; git commit -qam second").commit(Some(&earlier)).unwrap();

    assert_eq!(lab.sh("git log --format=%s"), "second\nfirst\na\n");
    let versions = lab.sh("git show HEAD:lines.txt | xargs; git show :lines.txt | xargs; xargs < lines.txt");
    assert_eq!(versions, "1 2 3 4 5 6 7 8 IX\nstaged 2 3 4 5 6 7 8 IX\nstaged 2 3 edited 5 6 7 8 IX\n");
}

#[test]
fn filtered_files_are_committed_only_through_their_filter() {
    let lab = Lab::new(
        "echo 'tr a-z n-za-m' > .git/rot; git config filter.rot.clean 'sh .git/rot'; git config filter.rot.smudge 'tr a-z n-za-m'",
    );
    let work = lab.child("a", "echo '*.key filter=rot' > .gitattributes; echo plain > a.key");
    work.branch("result").unwrap();
    assert_eq!(lab.sh("git show result:a.key"), "cynva\n");
    lab.sh("git config filter.rot.clean false");
    assert!(matches!(work.branch("broken"), Err(CommitError::Git(_))));
}

#[test]
fn conflicts_get_markers_unless_they_are_binary() {
    let lab = Lab::new(r"printf '\0a' > data; git add .; git commit -qm b");
    let text = lab.child("a", "sed -i s/^5$/theirs/ lines.txt; rm old.txt; echo theirs > both.txt");
    let binary = lab.child("b", r"printf '\0b' > data");
    lab.sh(r"sed -i s/^5$/ours/ lines.txt; echo edited > old.txt; echo ours > both.txt; printf '\0c' > data");
    let mark = |work: &Work| apply(&lab.git, &work.lock(), "test", &work.tree, &work.files, None, OnConflict::Mark);
    assert!(matches!(mark(&binary), Err(ApplyError::Conflict { .. })));
    assert_eq!(
        mark(&text).unwrap(),
        Applied::Marked { files: ["both.txt", "lines.txt", "old.txt"].map(String::from).into() }
    );
    assert!(lab.sh("cat lines.txt").contains("4\n<<<<<<< checkout\nours\n=======\ntheirs\n>>>>>>> worktree\n6\n"));
}
