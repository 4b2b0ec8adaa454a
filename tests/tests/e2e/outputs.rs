//! Answers that go to files.

use std::collections::BTreeSet;

use muster_testkit::{Lab, Signal, bash, call, say, wait_until};
use serde_json::json;

use crate::support::{Text, column, complete};

#[test]
fn file_only_passes_on_the_name_of_the_file() {
    let lab = Lab::new();
    lab.model.on("READER", [say("ok")]).on("WRITER", [say("the long report")]);
    let run = complete(lab.run(json!({"outputBaseDir": "out", "chain": [
        {"task": "WRITER", "output": "deep/report.md", "outputMode": "file-only"},
        {"task": "READER {previous}", "reads": ["deep/report.md", "notes.txt"], "progress": true},
    ]})));

    let path = run["steps"][0]["savedPath"].text();
    assert_eq!(lab.repo.join("out/deep/report.md").to_string_lossy(), path);
    assert_eq!(lab.read(path).trim(), "the long report");
    let (writer, reader) = (lab.model.last("WRITER"), lab.model.last("READER").user_text());
    assert_eq!(writer.user_text().matches(path).count(), 1);
    assert_eq!(reader.matches(path).count(), 2, "once for `reads` and once for `{{previous}}`");
    assert_has!(reader, "notes.txt", "progress.md");
    assert_lacks!(reader, "the long report");
}

#[test]
fn a_file_that_the_child_wrote_is_kept_and_an_older_one_is_replaced() {
    let lab = Lab::new();
    lab.write("own.md", "stale");
    lab.write("saved.md", "stale");
    lab.model.on("OWN", [bash("echo by the child > own.md"), say("see the file")]).on("SAVED", [say("the answer")]);
    let steps = json!([{"task": "OWN", "output": "own.md"}, {"task": "SAVED", "output": "saved.md"}]);
    complete(lab.run(json!({"tasks": steps})));
    assert_eq!([lab.read("own.md").trim(), lab.read("saved.md").trim()], ["by the child", "the answer"]);
}

/// A detached run whose child has written its `output` file and answered, and whose check hangs the first time.
fn written_and_being_checked(lab: &Lab) -> String {
    lab.write("report.md", "stale");
    lab.model.on("", [bash("echo by the child > report.md"), say("see the file")]);
    let acceptance = json!({"verify": ["test -f began || { touch began; sleep 900; }"]});
    let id = lab.detach(json!({"task": "work", "output": "report.md", "acceptance": acceptance}));
    wait_until("the check", || lab.has("began"));
    id
}

#[test]
fn a_file_that_the_child_wrote_is_still_its_answer_after_a_crash() {
    let lab = Lab::new();
    let id = written_and_being_checked(&lab);
    lab.supervisor(&id).signal(Signal::KILL);
    let run = complete(lab.muster(&["resume", &id, "--json"]).json());
    assert_eq!([run["output"].text(), &lab.read("report.md")], ["by the child\n"; 2]);
}

#[test]
fn a_journal_without_the_files_baseline_leaves_the_file_alone_and_says_so() {
    let lab = Lab::new();
    let id = written_and_being_checked(&lab);
    let journal = lab.muster(&["pause", &id, "--json"]).json()["runDir"].path().join("events.jsonl");
    lab.write(&journal, lab.read(&journal).replace("outputBaseline", "unknownField"));
    let run = complete(lab.muster(&["resume", &id, "--json"]).json());
    assert_eq!([run["output"].text(), &lab.read("report.md")], ["see the file", "by the child\n"]);
    assert_has!(run["steps"][0]["outputSaveError"], "report.md", "left as it is");
    lab.model.on("MORE", [say("a remark")]);
    complete(lab.muster(&["resume", &id, "--message", "MORE", "--json"]).json());
    assert_eq!(lab.read("report.md"), "by the child\n");
}

#[test]
fn a_file_that_someone_else_changes_during_a_pause_is_not_the_answer() {
    let lab = Lab::new();
    lab.model.on("", [say("the answer")]);
    let acceptance = json!({"verify": ["test -f began || { touch began; sleep 900; }"]});
    let id = lab.detach(json!({"task": "work", "output": "report.md", "acceptance": acceptance}));
    wait_until("the check", || lab.has("began"));
    let folder = lab.muster(&["pause", &id, "--json"]).json()["runDir"].path().join("steps/step-1");
    lab.write("report.md", "my notes");
    let run = complete(lab.muster(&["resume", &id, "--json"]).json());
    assert_eq!([run["output"].text(), &lab.read("report.md")], ["the answer"; 2]);
    assert_eq!(lab.read(folder.join("output.replaced")), "my notes");
}

#[test]
fn a_file_that_the_child_wrote_in_its_worktree_is_its_answer_and_applies() {
    let lab = Lab::new();
    lab.model.on("", [call("write", json!({"path": "report.md", "content": "the report"})), say("see the file")]);
    let run = complete(lab.run(json!({"task": "work", "output": "report.md", "worktree": true})));
    lab.muster(&["apply", run["runId"].text()]).exited(0);
    assert_eq!([run["output"].text(), &lab.read("report.md")], ["the report"; 2]);
}

#[test]
fn parallel_children_never_share_a_file() {
    let lab = Lab::new();
    lab.model.on("ONE", [say("one")]).on("TWO", [say("two")]);
    let steps = json!([{"task": "ONE", "output": "same.md", "count": 2}, {"task": "TWO", "output": "same.md"}]);
    let run = complete(lab.run(json!({"tasks": steps})));

    let paths: Vec<&str> = column(&run, "savedPath").into_iter().map(Text::text).collect();
    assert_eq!(BTreeSet::from_iter(&paths).len(), 3);
    assert_eq!(paths.iter().map(|path| lab.read(path).trim().to_owned()).collect::<Vec<_>>(), ["one", "one", "two"]);
}

#[test]
fn a_failed_save_is_reported_and_the_text_is_kept() {
    let lab = Lab::new();
    lab.model.on("", [say("the answer")]);
    let run = lab.run(json!({"task": "work", "output": "notes.txt/report.md", "outputMode": "file-only"}));
    assert_eq!(run["output"], "the answer");
    assert_has!(run["steps"][0]["outputSaveError"], "notes.txt/report.md");
    assert_has!(run["warnings"].to_string(), "notes.txt/report.md");
}

#[test]
fn children_share_the_chain_dir() {
    let lab = Lab::new();
    lab.model.on_request("", |request| match request.turn() {
        0 => bash(&request.user_text()),
        _ => say(request.last_tool_result()),
    });
    let steps = json!([{"task": "echo handed over > {chain_dir}/note"}, {"task": "cat {chain_dir}/note"}]);
    assert_eq!(complete(lab.run(json!({"chain": steps})))["output"].text().trim(), "handed over");
}

#[test]
fn a_redacted_task_reaches_the_child_but_not_its_artifact() {
    let lab = Lab::new();
    lab.model.on("CONFIDENTIAL", [say("ok")]);
    let run = complete(lab.run(json!({"task": "CONFIDENTIAL", "redactTasks": true})));
    for artifact in ["input.md", "meta.json", "transcript.log"] {
        assert_lacks!(lab.read(run["steps"][0]["outputPath"].path().with_file_name(artifact)), "CONFIDENTIAL");
    }
}
