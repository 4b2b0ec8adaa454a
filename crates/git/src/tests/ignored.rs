//! Which ignored files keep a worktree.

use super::*;

const IGNORE: &str = r"printf '.env\nresults/\nnode_modules/\n__pycache__/\ntarget/\n' > .gitignore
    mkdir node_modules; echo a > node_modules/a; echo .env > .worktreeinclude; echo a > .env";

fn reason(script: &str, written: &[&str], in_folders: bool) -> Option<String> {
    let lab = Lab::new(IGNORE);
    let work = lab.child("w", script);
    let ignored = IgnoredWork { written: written.iter().map(PathBuf::from).collect(), in_folders };
    let reason = work.tree.reason_to_keep(&lab.git, &work.files, &ignored).unwrap();
    reason.map(|reason| reason.rsplit(": ").next().unwrap().to_owned())
}

#[test]
fn a_step_that_may_go_on_keeps_all_that_it_made() {
    let script = "mkdir results; echo 42 > results/a.csv; echo b > node_modules/b";
    assert_eq!(reason(script, &[], true).unwrap(), "node_modules/b, results/a.csv");
    assert_eq!(reason(script, &[], false), None);
    assert_eq!(reason("", &[], true), None);
}

#[test]
fn what_a_file_tool_wrote_is_always_kept() {
    let script = "mkdir results; echo x | tee results/report.md results/other node_modules/a new.txt";
    let written = ["results/report.md", "node_modules/a", "new.txt", "results/deleted"];
    assert_eq!(reason(script, &written, false).unwrap(), "results/report.md, node_modules/a");
    assert_eq!(reason("echo b > .env", &[], false).unwrap(), ".env");
}

#[test]
fn caches_keep_nothing() {
    let script =
        "mkdir -p .pytest_cache/v src/__pycache__ target node_modules/.cache; echo '*' > .pytest_cache/.gitignore
        touch .pytest_cache/v/x src/__pycache__/a.pyc target/CACHEDIR.TAG target/x node_modules/.cache/x";
    assert_eq!([reason(script, &[], false), reason(script, &[], true)], [None, None]);
}

#[test]
fn what_a_check_made_is_not_the_childs_work() {
    let lab = Lab::new(&format!("{IGNORE}; echo '*.log' >> .gitignore"));
    let mut work = lab.child("w", "echo a > childs.log; echo b > node_modules/b");
    let start = work.tree.begin_check(&lab.git).unwrap();
    sh(work.tree.path(), "mkdir results; echo b | tee -a childs.log test.log results/a");
    work.tree.end_check(start).unwrap();
    let reason = work.tree.reason_to_keep(&lab.git, &work.files, &IgnoredWork::default()).unwrap();
    assert!(reason.as_ref().unwrap().ends_with(": childs.log"), "{reason:?}");
    assert_eq!(work.tree.changed_ignored_folders(&lab.git).unwrap(), [Path::new("node_modules")]);
}
