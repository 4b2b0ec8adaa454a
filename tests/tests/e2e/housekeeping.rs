//! `export` and `gc`.

use muster_testkit::{Lab, Signal, say};
use serde_json::json;

use crate::support::{Text, complete, each};

#[test]
fn a_session_is_exported_and_shared_only_when_asked() {
    let gh = r#"test "$1 $2" = "gist create" && cp "$3" "$HOME/shared" && echo https://gist.example/1"#;
    let lab = Lab::new().with_program("gh", gh);
    lab.model.on("", [say("ok")]);
    let run = complete(lab.run(json!({"task": "work"})));
    let id = run["runId"].text();

    lab.muster(&["export", id, "--output", "a page.html"]).exited(0);
    assert_has!(lab.read("a page.html"), "<html");
    assert!(!lab.has(lab.home.join("shared")));
    let shared = lab.muster(&["export", id, "--share", "--json"]).exited(0).json();
    assert_eq!(shared["url"], "https://gist.example/1");
    assert!(lab.read(lab.home.join("shared")) == lab.read(shared["path"].path()));

    let lab = lab.with_program("gh", "echo not logged in >&2; exit 4");
    assert_has!(lab.muster(&["export", id, "--share"]).exited(1).stderr, "not logged in", shared["path"].text());
}

#[test]
fn gc_removes_only_runs_that_are_over() {
    let lab = Lab::with_fake_pi();
    let done = complete(lab.run(json!({"task": "work"})));
    let [live, paused, lost] = [(); 3].map(|()| lab.detach(json!({"task": "fake:hold"})));
    lab.muster(&["pause", &paused]).exited(0);
    lab.supervisor(&lost).signal(Signal::KILL);
    lab.muster(&["wait", &lost]).exited(1);
    let gc = |args: &[&str]| lab.muster(&[&["gc", "--json"], args].concat()).exited(0).json();

    assert_eq!(gc(&[]), json!({"removed": [], "kept": []}));
    let foreseen = gc(&["--older-than", "0", "--dry-run"]);
    assert!(lab.has(done["runDir"].path()));
    assert_eq!(gc(&["--older-than", "0"]), foreseen);
    assert_eq!(foreseen["removed"], json!([done["runId"]]));
    assert_eq!(each(&foreseen["kept"], "runId"), [&lost, &paused, &live].map(String::as_str));

    lab.supervisor(&live).signal(Signal::TERM);
    assert_eq!(lab.muster(&["wait", &live, "--json"]).json()["state"], "stopped");
    for id in [&paused, &lost] {
        lab.muster(&["stop", id]).exited(0);
    }
    gc(&["--older-than", "0"]);
    assert_eq!(lab.muster(&["list", "--json"]).json(), json!({"runs": [], "warnings": []}));
}
