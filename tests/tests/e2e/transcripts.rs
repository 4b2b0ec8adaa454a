//! Transcripts, lists and `wait`: what a person finds who comes back to a run.

use std::io::Write;

use muster_testkit::{Lab, Running, Signal, bash, call, rate_limited, say, structured, wait_for, wait_until};
use serde_json::{Value, json};

use crate::support::{Text, complete, each};

fn ask(text: &str) -> muster_testkit::Turn {
    call("contact_supervisor", json!({"reason": "need_decision", "message": text}))
}

/// Each entry that has something to show, as `TYPE LABEL MARK`.
fn outline(entries: &Value) -> Vec<String> {
    let shown =
        entries.as_array().unwrap().iter().filter(|entry| entry["type"] != "reply" || entry["text"].is_string());
    let words = |entry: &Value| ["type", "label", "mark"].map(|it| entry[it].as_str().unwrap_or_default()).join(" ");
    shown.map(|entry| words(entry).trim().to_owned()).collect()
}

fn with_label<'a>(entries: &'a Value, label: &str) -> &'a Value {
    entries.as_array().unwrap().iter().find(|entry| entry["label"] == label).unwrap()
}

#[test]
fn a_transcript_has_all_that_a_child_was_told_and_did() {
    let lab = Lab::new();
    lab.settings(json!({"retry": {"enabled": true, "baseDelayMs": 1}}));
    let edit = json!({"path": "notes.txt", "edits": [{"oldText": "first", "newText": "only"}]});
    let refused = std::sync::atomic::AtomicBool::new(false);
    lab.model.rule(move |_| {
        (!refused.swap(true, std::sync::atomic::Ordering::SeqCst)).then(|| rate_limited().header("retry-after", 1))
    });
    lab.model.on(
        "MEND",
        [
            bash("seq 50000\necho tool-$((6*7))"),
            call("read", json!({"path": "absent.txt"})),
            call("edit", edit),
            ask("Red or blue?"),
            say("**done**"),
            call("write", json!({"path": "fixed", "content": "yes\n"})),
            say("really done"),
        ],
    );
    let verify = "test -f fixed || { echo verify-$((6*7)); exit 3; }";
    let id = lab.detach(json!({"task": "MEND the importer", "acceptance": {"verify": [verify]}}));
    wait_until("the question", || lab.status(&id)["steps"][0]["question"].is_object());
    lab.muster(&["steer", &id, "Be quick"]).exited(0);
    lab.muster(&["reply", &id, "Blue"]).exited(0);
    let run = complete(lab.muster(&["wait", "--json"]).json());
    assert_eq!(run["steps"][0]["editedFiles"], json!(["fixed", "notes.txt"]));

    let mut rpc = lab.serve();
    let whole = rpc.call("run.transcript", json!({"runId": id, "step": "step-1"}));
    let entries = &whole["entries"];
    let expected = [
        "task task",
        "error error",
        "retry retry after",
        "wait wait",
        "tool bash ok",
        "tool read failed",
        "tool edit ok",
        "question asks",
        "answer answer",
        "steer steer",
        "reply reply",
        "check verify failed",
        "prompt muster",
        "tool write ok",
        "reply reply",
        "check verify ok",
        "end complete ok",
    ];
    // pi waits out a short limit itself, and may leave the gate nothing to hold.
    let without_waits = |all: Vec<String>| all.into_iter().filter(|it| it != "wait wait").collect::<Vec<_>>();
    assert_eq!(without_waits(outline(entries)), without_waits(expected.map(String::from).to_vec()));
    let bash = with_label(entries, "bash");
    assert_has!(bash["text"], "tool-42");
    assert!(bash["text"].text().len() < 17 << 10 && bash["durationMs"].is_u64());
    assert_eq!(bash["input"], "seq 50000\necho tool-$((6*7))");
    assert_has!(with_label(entries, "edit")["diff"], "-first line\n+only line");
    assert_eq!(with_label(entries, "write")["diff"], "+yes\n");
    assert_eq!(with_label(entries, "verify")["text"], "verify-42\nIt exited with status 3.");

    let last = whole["next"].as_u64().unwrap();
    for window in [json!({"after": last - 1}), json!({"last": 1})] {
        let params = json!({"runId": id, "step": "step-1", "after": window["after"], "last": window["last"]});
        assert_eq!(each(&rpc.call("run.transcript", params)["entries"], "seq"), [last]);
    }
    let log = lab.muster(&["logs"]).exited(0).stdout;
    assert_has!(
        log,
        "MEND the importer",
        "tool-42",
        "more lines",
        "✗ read absent.txt",
        "ENOENT",
        "**done**",
        "✗ verify"
    );
    assert!(lab.muster(&["logs", "--full"]).stdout.lines().count() > log.lines().count() + 1000);
}

#[test]
fn what_a_crash_cuts_off_is_marked_and_a_torn_line_loses_no_other() {
    let lab = Lab::new();
    lab.model.on("WORK", [bash("echo so far; sleep 900"), say("done")]);
    let id = lab.detach(json!({"task": "WORK"}));
    let (mut rpc, step) = (lab.serve(), json!({"runId": id, "step": "step-1"}));
    wait_until("the call", || outline(&rpc.call("run.transcript", step.clone())["current"]) == ["tool bash running"]);
    wait_until("its output", || rpc.call("run.transcript", step.clone())["current"][0]["text"] == "so far\n");
    let is_at_the_call = |row: &Value| row["note"] == "bash echo so far; sleep 900";
    let row = wait_for("its row", || Some(rpc.call("run.rows", json!({}))["rows"][1].take()).filter(is_at_the_call));
    assert_eq!(row["actions"], json!(["steer", "pause", "stop"]));

    let file = lab.status(&id)["runDir"].path().join("steps/step-1/transcript.jsonl");
    lab.supervisor(&id).signal(Signal::KILL);
    wait_until("the run to be lost", || lab.status(&id)["state"] == "lost");
    assert_eq!(outline(&rpc.call("run.transcript", step.clone())["current"]), ["tool bash interrupted"]);
    std::fs::File::options().append(true).open(file).unwrap().write_all(br#"{"at":1,"ty"#).unwrap();
    complete(lab.muster(&["resume", &id, "--json"]).json());
    let after = outline(&rpc.call("run.transcript", step)["entries"]);
    let expected = [
        "task task",
        "note muster",
        "tool bash interrupted",
        "resumed resumed",
        "prompt muster",
        "reply reply",
        "end complete ok",
    ];
    assert_eq!(after, expected);
}

#[test]
fn a_commands_output_is_followed_line_by_line_and_folded_as_one() {
    let lab = Lab::new();
    let command = "echo early >&2; until test -f go; do sleep 0.05; done; seq 20000; printf '1%%\\r99%%\\n'";
    let id = lab.detach(json!({"chain": [{"run": command}]}));
    let following = Running::start(&mut lab.muster_command(&["logs", "--follow"]), b"");
    wait_until("the first line", || following.stdout().contains("│ early"));
    lab.write("go", "");
    let followed = following.finish().exited(0).stdout;
    let printed: Vec<_> = followed.lines().filter_map(|line| Some(line.split_once("│ ")?.1.to_owned())).collect();
    let numbers = (1..=20000).map(|number| number.to_string());
    assert!(printed == ["early".into()].into_iter().chain(numbers).chain(["99%".into()]).collect::<Vec<String>>());
    let log = lab.muster(&["logs", &id]).exited(0).stdout;
    assert!(log.lines().count() < 12 && log.find("✓ run") < log.find("│ early"), "{log}");
}

#[test]
fn a_secret_task_is_in_no_view() {
    let lab = Lab::new();
    lab.model.on("", [say("done")]);
    complete(lab.run(json!({"tasks": [{"task": "SECRET one"}, {"task": "SECRET two"}], "redactTasks": true})));
    for view in [&["list"][..], &["status", "--json"], &["logs", "--json"], &["report"], &["report", "--html", "-"]] {
        assert_lacks!(lab.muster(view).exited(0).stdout, "SECRET");
    }
}

#[test]
fn a_list_has_the_asking_first_and_a_command_without_an_id_keeps_to_its_folder() {
    let lab = Lab::new();
    lab.model.on("PAINT", [ask("Red or blue?"), say("painted")]);
    let asking = lab.detach(json!({"task": "PAINT the shed"}));
    wait_until("the question", || lab.status(&asking)["steps"][0]["question"].is_object());
    assert_has!(lab.muster(&["list"]).stdout, "asking");
    let (below, elsewhere) = (lab.write("sub/file", "").with_file_name(""), lab.home.clone());
    let other = lab.run(json!({"chain": [{"run": "echo elsewhere"}], "cwd": elsewhere}));
    let ids = |args: &[&str]| {
        let listed = lab.muster(&[&["list"], args].concat()).exited(0).stdout;
        listed.lines().skip(1).map(|line| line[..12].to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(ids(&[]), [&asking, other["runId"].text()]);
    assert_has!(lab.muster(&["list"]).stdout, "PAINT the shed", "asks: Red or blue?", "echo elsewhere");
    assert_eq!(each(&lab.muster(&["list", "--json"]).json()["runs"], "state"), ["complete", "running"]);
    assert_eq!([ids(&["--here"]), ids(&["--state", "asking,lost"]), ids(&["--state", "running"])], [[&*asking]; 3]);
    assert_eq!(ids(&["--cwd", elsewhere.to_str().unwrap()]), [other["runId"].text()]);

    let status_in =
        |folder| Running::start(lab.muster_command(&["status", "--json"]).current_dir(folder), b"").finish();
    assert_eq!(status_in(&below).json()["runId"], asking);
    assert_has!(status_in(&lab.agent_dir).exited(2).stderr, "has had no run", "muster list");

    let waiting = Running::start(&mut lab.muster_command(&["wait"]), b"");
    wait_until("the question to be shown", || waiting.stderr().contains(&format!("muster reply {asking}")));
    lab.muster(&["reply", &asking, "Blue"]).exited(0);
    let waited = waiting.finish().exited(0);
    assert_eq!((waited.stderr.matches("Red or blue?").count(), waited.stdout.as_str()), (1, "painted\n"));
    assert_has!(waited.stderr, "complete step-1");
}

#[test]
fn an_unanswered_question_is_a_warning_and_a_reviewer_is_counted_once() {
    let lab = Lab::new();
    lab.model.rule(|request| {
        request.tools().contains(&"structured_output").then(|| structured(json!({"verdict": "no-blockers"})))
    });
    lab.model.on("PAINT", [ask("Red or blue?"), say("painted")]);
    let plan =
        json!({"task": "PAINT", "acceptance": {"review": {"agent": "reviewer"}}, "control": {"questionTimeoutMs": 1}});
    let run = complete(lab.run(plan));
    assert_has!(run["warnings"].to_string(), "nobody answered", "Red or blue?");
    let rows = lab.serve().call("run.rows", json!({"unfold": run["runId"]}));
    let cents: Vec<_> = each(&rows["rows"], "cost").into_iter().map(crate::support::cents).collect();
    assert_eq!(cents, [33, 22, 11]);
    for view in ["status", "report"] {
        assert_eq!(["$0.33", "$0.22", "$0.11"].map(|it| lab.muster(&[view]).stdout.matches(it).count()), [1; 3]);
    }
}
