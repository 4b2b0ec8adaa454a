//! A run that an earlier muster left paused must open, and go on, in every later one.
//!
//! `fixtures/format-1` is such a folder, with `/lab` for the place where it ran, and without the sessions and the
//! longest files of its finished steps. Never make it anew: a change that breaks this test needs a new format, and
//! a reader for the old one.

use std::fs;
use std::path::Path;

use muster_testkit::{Lab, paths, say};
use serde_json::{Value, json};

use crate::support::{Text, cents, column, complete};

fn install(lab: &Lab, from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            install(lab, &from, &to);
        } else {
            lab.write(to, lab.read(from).replace("/lab/", &format!("{}/", lab.root.display())));
        }
    }
}

#[test]
fn a_paused_run_is_listed_shown_and_resumed() {
    let lab = Lab::new();
    install(&lab, &paths::root().join("tests/fixtures/format-1"), &lab.state.join("runs"));
    let list = lab.muster(&["list", "--json"]).json();
    assert_eq!(json!([list["runs"][0]["state"], list["warnings"]]), json!(["paused", []]));
    let id = list["runs"][0]["runId"].text();
    let stored = lab.status(id);

    assert_has!(lab.muster(&["logs", id]).exited(0).stdout, "› task", "[bash] sleep 901");
    assert!(list["runs"][0]["task"].is_string() && stored["task"].is_string());
    lab.muster(&["report", id, "--html", "run.html"]).exited(0);

    fs::remove_file(stored["runDir"].path().join("status.json")).unwrap();
    let replayed = lab.status(id);
    let gist = |run: &Value| {
        let fields = ["id", "status", "output", "usage", "steers", "acceptance", "worktree", "modelAttempts"];
        json!([run["outputs"], run["usage"], fields.map(|field| column(run, field))])
    };
    assert_eq!(gist(&replayed), gist(&stored), "the journal tells what it told then");

    lab.model.on("APPENDED", [say("the end")]).on("LAST", [say("last")]).on("PAUSED", [say("went on")]);
    let run = complete(lab.muster(&["resume", id, "--json"]).json());
    assert_eq!((&run["output"], lab.model.requests().len()), (&json!("the end"), 3));
    assert_eq!(cents(&run["usage"]["cost"]), cents(&stored["usage"]["cost"]) + 33);
    assert_has!(lab.model.last("PAUSED").tool_results().concat(), "ultramarine", "from the leaf");
    assert_has!(lab.model.last("LAST").user_text(), "went on", "made b", "the end of a long answer");
}
