//! However the user has set git up, the same work gives the same result.

use super::*;

const WORK: &str = r"printf 'Trailing  \r\nmixed\n' >> lines.txt; printf 'é\r\n' > é.txt; chmod +x old.txt";

fn assert_unaffected_by(setup: &str) -> Lab {
    let lab = Lab::new(&format!("echo draft > draft.txt; {setup}"));
    assert!(!lab.changes("touch old.txt").changed);
    let work = lab.child("w", "");
    assert_eq!(contents(work.tree.path()), contents(&lab.repo));
    let before = snapshot(&lab.git, work.tree.path()).unwrap();
    let work = lab.work_in(work.tree, WORK);
    let changes = changes_since(&lab.git, work.tree.path(), &before, 10_000).unwrap();
    assert_eq!(changes.files.unwrap(), ["lines.txt", "old.txt", "é.txt"]);
    let shown = if setup.contains("filter=") { "not shown: lines.txt" } else { "\n+mixed\n" };
    assert!(changes.diff.contains(shown), "{}", changes.diff);
    assert_eq!(work.patch.files, ["lines.txt", "old.txt", "é.txt"]);
    assert_eq!((work.patch.insertions, work.patch.deletions), (3, 0));
    work.assert_round_trip(&lab);
    work.tree.discard(&lab.git).unwrap();
    lab
}

/// Checks the files out again, with times old enough for git to trust its index.
const RENEW: &str = "rm lines.txt old.txt; git checkout -q .; touch -t 202001010000 *.txt; git add -u";

#[test]
fn hooks_never_run() {
    let lab = assert_unaffected_by(
        r#"mkdir -p .git/hooks
        for hook in post-checkout reference-transaction post-index-change pre-commit monitor; do
            printf '#!/bin/sh\ntouch "%s/../ran"; exit 1\n' "$PWD" > .git/hooks/$hook; chmod +x .git/hooks/$hook
        done
        git config core.fsmonitor "$PWD/.git/hooks/monitor""#,
    );
    assert!(!lab.dir.path().join("ran").exists());
}

#[test]
fn diff_apply_and_commit_settings() {
    assert_unaffected_by(
        "echo '*.txt diff=odd merge=odd' > .gitattributes
        for pair in diff.external=false diff.odd.textconv=false diff.odd.binary=true color.ui=always \
            diff.noprefix=true diff.relative=true diff.renames=copies diff.context=0 apply.whitespace=fix \
            commit.gpgSign=true gpg.program=false user.useConfigOnly=true core.quotePath=false core.fileMode=false
        do git config ${pair%=*} ${pair#*=}; done",
    );
}

#[test]
fn line_endings() {
    assert_unaffected_by(&format!("git config core.autocrlf true; {RENEW}; git config core.safecrlf true"));
    assert_unaffected_by("echo '* text eol=crlf' > .gitattributes");
}

#[test]
fn filters_that_convert_lose_or_fail() {
    let filter = |clean, smudge| {
        format!(
            "echo '*.txt filter=f' > .gitattributes; git config filter.f.required true
            git config filter.f.clean '{clean}'; git config filter.f.smudge '{smudge}'"
        )
    };
    assert_unaffected_by(&format!("{}; {RENEW}", filter("tr A-Z a-z", "tr a-z A-Z")));
    assert_unaffected_by(&filter("head -1", "cat"));
    assert_unaffected_by(&filter("false", "false"));
}

#[test]
fn index_settings() {
    assert_unaffected_by("git config core.splitIndex true; git update-index --split-index --index-version 4");
    assert_unaffected_by(
        "git update-index --assume-unchanged lines.txt; git update-index --skip-worktree old.txt
        echo local >> lines.txt; echo local >> old.txt; git add -N draft.txt",
    );
}

#[test]
fn a_sparse_checkout_deletes_nothing() {
    for index in ["--sparse-index", "--no-sparse-index"] {
        let lab = Lab::new(&format!("git sparse-checkout set --cone {index} elsewhere"));
        assert_eq!(lab.changes("echo x > x").files.unwrap(), ["x"]);
        let work = lab.child("w", "test ! -e src; git sparse-checkout add src; echo more >> src/lib.txt");
        assert_eq!(work.patch.files, ["src/lib.txt"]);
        assert_eq!(work.remove(), Removal::Removed);
        work.apply().unwrap();
        assert_eq!(lab.sh("cat src/lib.txt"), "lib\nmore\n");
    }
}

#[test]
fn inherited_variables() {
    // A test cannot change its own environment, so it runs another one in a new process.
    let (_, module) = module_path!().split_once("::").unwrap();
    let decoy = Lab::new("");
    let before = (decoy.git_state(), contents(&decoy.repo));
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", &format!("{module}::diff_apply_and_commit_settings")])
        .env("GIT_DIR", decoy.repo.join(".git"))
        .env("GIT_INDEX_FILE", decoy.repo.join(".git/index"))
        .env("GIT_WORK_TREE", &decoy.repo)
        .envs([("GIT_EXTERNAL_DIFF", "false"), ("GIT_DIFF_OPTS", "-u0"), ("LANGUAGE", "de")])
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains("ok. 1 passed"), "{said}");
    assert!((decoy.git_state(), contents(&decoy.repo)) == before);
}

#[test]
fn a_shallow_clone_and_a_linked_worktree_can_be_the_caller() {
    for make in ["git clone -q --depth 1 \"file://$PWD\" ../other", "git worktree add -q ../other"] {
        let mut lab = Lab::new(&format!("git commit -q --allow-empty -m b; {make}; echo draft > ../other/draft.txt"));
        lab.repo.set_file_name("other");
        let work = lab.child("w", "echo more >> draft.txt; git commit -qam c");
        assert_eq!(work.remove(), Removal::Removed);
        work.apply().unwrap();
        assert_eq!(lab.sh("cat draft.txt; git status --porcelain"), "draft\nmore\n?? draft.txt\n");
    }
}

#[test]
fn a_clone_that_lacks_files_gets_a_worktree_that_lacks_the_same() {
    let mut lab = Lab::new("git config uploadpack.allowFilter true");
    lab.sh("git clone -q --sparse --filter=blob:none \"file://$PWD\" ../other");
    lab.repo.set_file_name("other");
    assert_eq!(lab.changes("echo x > x").files.unwrap(), ["x"]);
    lab.child("w", "test ! -e src; test -z \"$(git status --porcelain)\"; echo 10 >> lines.txt")
        .assert_round_trip(&lab);
}
