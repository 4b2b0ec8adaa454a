//! `muster report`. The page is also looked at in a browser, by the external tests.

use muster_testkit::{Lab, bash, say};
use serde_json::json;

use crate::support::{Text, complete};

#[test]
fn a_report_has_the_task_the_checks_and_the_patch_and_is_the_summary() {
    let lab = Lab::new();
    lab.model.on("MEND", [bash("echo mended > fixed"), say("It is **mended**. <script>alert(1)</script>")]);
    let run =
        complete(lab.run(json!({"task": "MEND it", "worktree": true, "acceptance": {"verify": ["test -f fixed"]}})));
    let markdown = lab.muster(&["report"]).exited(0).stdout;
    assert_has!(markdown, "# MEND it", "✓ complete", "$0.22", "1/1 passed", "(1 file, +1 -0): `fixed`");
    assert_lacks!(markdown, lab.root.to_str().unwrap());
    assert_eq!(markdown, lab.read(run["runDir"].path().join("summary.md")));

    lab.muster(&["report", "--html", "run.html"]).exited(0);
    assert_has!(lab.read("run.html"), "<strong>mended</strong>", "&lt;script&gt;", "+mended", "test -f fixed");
    assert_lacks!(lab.read("run.html"), "<script");
    assert_has!(lab.muster(&["report", "--html", "no/such/folder.html"]).exited(1).stderr, "no/such/folder.html");
}

#[test]
fn the_report_of_a_large_run_fits_a_pull_request_and_keeps_what_went_wrong() {
    let lab = Lab::new();
    let mut tasks = vec![json!({"run": "seq 5000", "label": "*".repeat(300)}); 150];
    tasks[3] = json!({"run": "echo the reason; false", "label": "broken"});
    assert_eq!(lab.run(json!({"tasks": tasks, "maxChildren": 150}))["success"], false);
    let markdown = lab.muster(&["report"]).exited(0).stdout;
    assert!(markdown.chars().count() < 65_536, "{}", markdown.len());
    assert_has!(markdown, "| broken | ✗ failed", "the reason", "| 90 more |", "130 more answers");
}
