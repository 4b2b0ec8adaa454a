use super::*;

const DIRTY: &str = "sed 's/^1$/mine/' lines.txt > t; mv t lines.txt; echo draft > draft.txt; git rm -q old.txt";

#[test]
fn starts_clean_with_the_callers_work() {
    let lab = Lab::new(DIRTY);
    let work = lab.child("w", "test -z \"$(git status --porcelain)\"; git clean -fdq; git checkout -q .");
    assert_eq!(contents(work.tree.path()), contents(&lab.repo));
    assert_eq!(work.patch, Patch::default());
    assert_eq!(work.apply().unwrap(), Applied::Empty);
    assert_eq!(work.restore(), Restored::StillThere);
    assert_eq!(work.remove(), Removal::Removed);
}

#[test]
fn a_patch_holds_every_kind_of_change() {
    let lab = Lab::new(DIRTY);
    let work = lab.child(
        "w",
        r"git checkout -qb topic; echo 10 >> lines.txt; git commit -qam b; git mv src/lib.txt moved.txt
          printf '\000\377' > blob; chmod +x draft.txt; ln -s nowhere link; : > empty; printf 'no end ' > tail",
    );
    assert_eq!(
        work.patch.files,
        ["blob", "draft.txt", "empty", "lines.txt", "link", "moved.txt", "src/lib.txt", "tail"]
    );
    assert_eq!((work.patch.files_changed, work.patch.insertions, work.patch.deletions), (8, 3, 0));
    work.assert_round_trip(&lab);
    assert!(!lab.repo.join("src").exists());
}

#[test]
fn files_folders_and_links_can_trade_places() {
    for script in [
        "rm old.txt; mkdir old.txt; echo x > old.txt/x; rm -r src; echo x > src",
        "mv src real; ln -s real src; rm old.txt; ln -s lines.txt old.txt",
    ] {
        let lab = Lab::new("");
        lab.child("w", script).assert_round_trip(&lab);
    }
}

#[test]
fn any_file_name_will_do() {
    let odd = if cfg!(target_os = "linux") { r"$(printf 'x\377')" } else { "x" };
    let each = format!(r#"for n in 'a b' -rf ':(top)*' 'q"\' é "$(printf 'l\nf')" "{odd}"; do echo x >> "./$n"; done"#);
    let mut lab = Lab::new(&each);
    let renamed = lab.repo.with_file_name("re: po\nsitory");
    fs::rename(&lab.repo, &renamed).unwrap();
    lab.repo = renamed;
    let work = lab.child("-w x", &each);
    assert_eq!(work.patch.files_changed, 7);
    work.assert_round_trip(&lab);
}

#[test]
fn works_before_the_first_commit_and_with_sha256() {
    let lab = Lab::unborn("--object-format=sha256");
    lab.sh("echo a > a; echo b > b; git add a");
    lab.child("w", "echo more >> a; rm b").assert_round_trip(&lab);
}

#[test]
fn leaving_the_starting_commit_does_not_undo_the_callers_work() {
    let lab = Lab::new(DIRTY);
    let work = lab.child("w", "git checkout -q --detach main; echo 10 >> lines.txt; git commit -qam b");
    assert_eq!(
        work.patch,
        Patch { files: vec!["lines.txt".into()], files_changed: 1, insertions: 1, ..Patch::default() }
    );
    work.apply().unwrap();
    assert_eq!(lab.sh("head -1 lines.txt; tail -1 lines.txt; cat draft.txt"), "mine\n10\ndraft\n");
}

#[test]
fn what_setup_made_is_not_the_childs() {
    let lab = Lab::new("printf '.env\\ntarget/\\n' > .gitignore");
    let mut tree = lab.worktree("w");
    sh(tree.path(), "echo x > generated; echo x > .env; echo setup >> old.txt");
    tree.mark_baseline(&lab.git).unwrap();
    let tree = serde_json::from_str(&serde_json::to_string(&tree).unwrap()).unwrap();
    let work = lab.work_in(tree, "echo x > new; mkdir target; echo x > target/x");
    assert_eq!(work.patch.files, ["new"]);
    assert_eq!(work.remove(), Removal::Removed);
}

#[test]
fn keeps_what_a_patch_cannot_carry() {
    let lab = Lab::new("echo .env > .gitignore");
    lab.child("a", "git init -q inner; echo x > inner/x").assert_kept("inner");
    lab.child("b", "echo x > .env").assert_kept(".env");
    lab.child("c", "mkdir new; echo x > new/.env; echo x > new/x").assert_kept(".env");
    lab.child("d", "mkdir new; echo x > new/.env").assert_kept(".env");
    lab.child("e", "echo x > old.txt; git commit -qam b; git checkout -q HEAD~").assert_kept("made commit");
}

#[test]
fn keeps_a_worktree_whose_patch_is_stale_damaged_or_missing() {
    let lab = Lab::new("");
    let work = lab.child("w", "echo x > x");
    sh(work.tree.path(), "echo late > late");
    work.assert_kept("late");
    fs::write(&work.files.changes, "rubbish").unwrap();
    work.assert_kept("git apply");
    fs::remove_file(&work.files.changes).unwrap();
    work.assert_kept("cannot read");
    sh(work.tree.path(), "rm .git");
    work.assert_kept("no longer a git worktree");
    work.tree.discard(&lab.git).unwrap();
    assert!(!work.tree.path().exists());
}

#[test]
fn nothing_that_git_does_in_a_worktree_reaches_the_checkout() {
    let lab =
        Lab::new(&format!("echo stashed >> old.txt; git stash -q; git tag v1; git config user.name Local; {DIRTY}"));
    let before = lab.everything();
    let work = lab.child(
        "w",
        r#"test "$(git config user.name)" = Local; test "$(git describe --tags main)" = v1; test -z "$(git stash list)"
           git config core.hooksPath .husky; git checkout -qb topic; echo x > x; git add x; git commit -qm x
           git branch -qD main; git tag -d v1; git gc -q --prune=now"#,
    );
    assert_eq!(work.remove(), Removal::Removed);
    work.restore();
    assert_eq!(sh(work.tree.path(), "git log -1 --format=%s topic; git status --porcelain"), "x\n");
    assert!(matches!(Worktree::create(&lab.git, &lab.base(), work.tree.path(), None), Err(GitError::Occupied(_))));
    work.tree.discard(&lab.git).unwrap();
    work.tree.discard(&lab.git).unwrap();
    assert_eq!(sh(&lab.git.home(), "ls trees"), "w.originals\nw.patch\n");
    assert_eq!(lab.everything(), before);
}

#[test]
fn each_worktree_has_a_stash_of_its_own() {
    let lab = Lab::new("");
    let trees = ["a", "b"].map(|name| lab.worktree(name));
    for (tree, name) in trees.iter().zip(["a", "b"]) {
        sh(tree.path(), &format!("echo {name} > {name}; git stash -qu"));
    }
    let [a, b] = trees;
    assert_eq!(lab.work_in(a, "git stash pop -q").patch.files, ["a"]);
    lab.work_in(b, "").assert_kept("stash");
}

#[test]
fn a_childs_commit_runs_the_checkouts_hooks() {
    let lab =
        Lab::new(r"mkdir -p .git/hooks; printf '#!/bin/sh\nexit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/*");
    let tree = lab.worktree("w");
    assert_eq!(sh(tree.path(), "git commit -q --allow-empty -m x || echo refused"), "refused\n");
}

#[test]
fn a_checkout_that_has_moved_is_named() {
    let lab = Lab::new("");
    let work = lab.child("w", "echo x > x");
    fs::rename(&lab.repo, lab.repo.with_file_name("moved")).unwrap();
    assert!(matches!(work.tree.capture(&lab.git, &work.files), Err(GitError::CheckoutGone(_))));
    assert!(matches!(work.apply(), Err(ApplyError::Git(GitError::CheckoutGone(_)))));
}

#[test]
fn a_cancelled_call_ends_a_git_that_hangs() {
    let lab = Lab::new("");
    let began = lab.dir.path().join("began");
    lab.sh(&format!("git config filter.slow.clean 'touch {}; sleep 900'", began.display()));
    lab.sh("echo '*.bin filter=slow' > .gitattributes; echo x > data.bin");
    let (cancel, path) = (tokio_util::sync::CancellationToken::new(), lab.dir.path().join("w"));
    std::thread::scope(|threads| {
        let creating = threads.spawn(|| Worktree::create(&lab.git.cancelled_by(&cancel), &lab.base(), &path, None));
        while !began.exists() && !creating.is_finished() {
            std::thread::yield_now();
        }
        cancel.cancel();
        assert!(matches!(creating.join().unwrap(), Err(GitError::Cancelled)));
    });
    assert!(!path.exists());
}

#[test]
fn many_at_once() {
    let lab = Lab::new(DIRTY);
    let base = lab.base();
    std::thread::scope(|threads| {
        for n in 0..8 {
            let (lab, base) = (&lab, &base);
            threads.spawn(move || {
                let tree = lab.create(base, &n.to_string()).0;
                let work = lab.work_in(tree, &format!("echo {n} > out{n}"));
                assert_eq!(work.remove(), Removal::Removed);
                work.apply().unwrap();
                snapshot(&lab.git, &lab.repo).unwrap();
                work.tree.discard(&lab.git).unwrap();
            });
        }
    });
    assert_eq!(lab.sh("cat out*"), "0\n1\n2\n3\n4\n5\n6\n7\n");
}

#[test]
fn a_worktree_is_made_again_after_its_uncommitted_work_was_pruned_from_the_checkout() {
    let lab = Lab::new("mkdir new; echo staged > new/a; git add new; git write-tree");
    let work = lab.child("w", "echo more >> new/a");
    assert_eq!(work.remove(), Removal::Removed);
    lab.sh("git reset -q; git gc -q --prune=now");
    work.restore();
    assert_eq!(sh(work.tree.path(), "cat new/a"), "staged\nmore\n");
}

#[test]
fn many_files_and_locked_folders_are_removed() {
    let lab = Lab::new("echo out > .gitignore");
    let work =
        lab.child("w", "mkdir -p out/a; cd out/a; seq 600 | xargs touch; ln -s ../../../../../repo link; chmod 500 .");
    let before = lab.everything();
    assert_eq!(work.remove(), Removal::Removed);
    assert_eq!((sh(&lab.git.home(), "ls trees"), lab.everything()), ("w.git\nw.originals\nw.patch\n".into(), before));
}

#[test]
fn a_check_sees_the_users_work_that_the_child_had_checked_out_of() {
    let lab = Lab::new("echo mine >> lines.txt; echo draft > draft");
    let work = lab.child("w", "git checkout -q main; sed -i.x 1s/1/one/ lines.txt; rm lines.txt.x");
    work.tree.begin_check(&lab.git).unwrap();
    let work = lab.work_in(work.tree, "");
    work.apply().unwrap();
    assert_eq!(work.patch.files, ["lines.txt"]);
    assert_eq!(sh(work.tree.path(), "cat lines.txt draft"), lab.sh("cat lines.txt draft"));
    assert_eq!(work.remove(), Removal::Removed);
}
