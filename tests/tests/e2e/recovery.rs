//! Kills, damaged journals and full disks: no work is lost, and none is paid for twice.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use muster_testkit::{Gate, Lab, Running, Signal, bash, say, wait_until};
use serde_json::json;

use crate::support::{Text, cents, column, complete, gated};

on_both_hosts!(
    a_run_that_is_killed_again_and_again_pays_for_everything_once,
    a_child_does_not_spend_ahead_of_a_suspended_supervisor,
);

fn a_run_that_is_killed_again_and_again_pays_for_everything_once(lab: Lab) {
    let (start, reply) = (Gate::new(), Gate::new());
    let tool = bash("echo paid >> log; (setsid sleep 901 >/dev/null 2>&1 &); trap '' TERM; sleep 902");
    lab.model.on("THIRD two", [say("three")]).on("FIRST", [say("one").held_by(&start)]);
    lab.model.on("SECOND", [tool, say("two").interrupted_by(&reply)]);
    let second = json!({"task": "SECOND", "acceptance": {"verify": ["test -f go || sleep 903"]}});
    let id = lab.detach(json!({"chain": [{"task": "FIRST"}, second, {"task": "THIRD {previous}"}]}));
    let kill_and_resume = || {
        lab.supervisor(&id).signal(Signal::KILL);
        lab.muster(&["resume", &id, "--detach"]).exited(0);
    };

    kill_and_resume();
    start.open();
    wait_until("the tool to hang", || lab.running("sleep 90").len() == 2);
    kill_and_resume();
    assert_eq!(lab.running("sleep"), []);
    reply.wait_for(1);
    // This time pi is caught in the middle of a line.
    let session = lab.status(&id)["steps"][1]["sessionFile"].path();
    lab.write(&session, lab.read(&session) + r#"{"type":"mess"#);
    kill_and_resume();
    reply.wait_for(2);
    reply.open();
    wait_until("the verify command to hang", || !lab.running("sleep 903").is_empty());
    lab.supervisor(&id).signal(Signal::KILL);
    lab.wait_until_quiet();
    let lost = lab.muster(&["wait", &id, "--json"]).exited(1).json();
    assert_eq!((&lost["state"], column(&lost, "status")[0]), (&json!("lost"), &json!("complete")));

    lab.write("go", "");
    // Of two at once, one is refused or finds nothing left to do.
    let rivals = [(); 2].map(|()| Running::start(&mut lab.muster_command(&["resume", &id]), b""));
    assert!(rivals.map(|rival| rival.finish().code).contains(&Some(0)));
    let run = complete(lab.status(&id));
    assert_eq!(lab.model.asked("THIRD").len(), 1);
    assert_eq!(column(&run, "output"), ["one", "two", "three"]);
    assert_eq!((lab.read("log").as_str(), cents(&run["usage"]["cost"])), ("paid\n", 44));
    assert_eq!(lab.model.asked("SECOND").len(), 3, "only the reply that was cut off is asked for again");
    lab.muster(&["resume", &id, "--step", run["steps"][1]["id"].text(), "--message", "AND?"]).exited(0);
    let follow_up = lab.model.last("AND?");
    assert_eq!((follow_up.mentions("SECOND"), follow_up.turn()), (true, 2), "the conversation is whole");
    lab.wait_until_quiet();
}

fn a_child_does_not_spend_ahead_of_a_suspended_supervisor(lab: Lab) {
    // The delay gives a request that should not leave the time to do so.
    let source = r#"
        import { writeFileSync } from "node:fs";
        export default (pi) => pi.on("turn_end", (_, { cwd }) => {
            setTimeout(() => writeFileSync(`${cwd}/turned`, ""), 300);
        });"#;
    lab.extension("turns.js", source);
    let gate = Gate::new();
    lab.model.on("", [bash("true").held_by(&gate), say("done")]);
    let id = lab.detach(json!({"task": "work"}));
    gate.wait_for(1);
    let supervisor = lab.supervisor(&id);
    supervisor.signal(Signal::STOP);
    gate.open();
    wait_until("the first turn to end", || lab.has("turned"));
    supervisor.signal(Signal::KILL);
    lab.wait_until_quiet();
    assert_eq!(lab.model.requests().len(), 1);
}

fn files_in(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.filter_map(|path| Some((path.clone(), fs::read(path).ok()?))).collect();
    files.sort();
    files
}

#[test]
fn a_torn_line_is_dropped_and_other_damage_is_named() {
    let lab = Lab::with_fake_pi();
    let run = complete(lab.run(json!({"chain": [{"task": "one"}, {"task": "two"}]})));
    let (id, folder) = (run["runId"].text(), run["runDir"].path());
    let journal = folder.join("events.jsonl");
    let whole = lab.read(&journal);
    let lines: Vec<&str> = whole.split_inclusive('\n').collect();

    for (damaged, named) in [
        ([&lines[..2], &["{\"seq\": 3, \0\n"], &lines[3..]].concat().concat(), "line 3"),
        ([&lines[..2], &lines[3..]].concat().concat(), "line 3"),
        (whole.replacen("\"formatVersion\":1", "\"formatVersion\":99", 1), "formatVersion is 99"),
    ] {
        lab.write(&journal, damaged + "{\"torn");
        let before = files_in(&folder);
        assert_has!(lab.muster(&["resume", id]).exited(2).stderr, "events.jsonl", named);
        assert!(files_in(&folder) == before, "a file was changed");
    }

    let first_end = lines.iter().position(|line| line.contains("\"step.completed\"")).unwrap();
    lab.write(&journal, lines[..=first_end].concat() + &lines[first_end + 1][..20]);
    for stored in ["status.json", "result.json", "listing.json"] {
        fs::remove_file(folder.join(stored)).unwrap();
    }
    assert_eq!(lab.muster(&["list", "--json"]).json()["runs"][0]["state"], "lost");
    let resumed = complete(lab.muster(&["resume", id, "--json"]).json());
    assert_eq!((&resumed["steps"][0], cents(&resumed["usage"]["cost"])), (&run["steps"][0], 22));
}

#[test]
fn a_run_whose_end_is_not_on_record_is_not_stored_as_complete() {
    let (lab, answer) = (Lab::new(), "one ".repeat(20_000));
    lab.model.on("WORK", [say(&answer)]);
    // So long an answer is kept under `texts`. The first check puts a file in that folder's place.
    let runs = lab.state.join("runs");
    let verify = format!("cd '{}'/* && (test -e away || (mv texts away && touch texts))", runs.display());
    let run = lab.run(json!({"task": "WORK", "acceptance": {"verify": [verify]}}));
    assert_has!(run["warnings"].to_string(), "the run's end is not on record", "resume");

    let (id, folder) = (run["runId"].text(), run["runDir"].path());
    fs::remove_file(folder.join("texts")).unwrap();
    fs::rename(folder.join("away"), folder.join("texts")).unwrap();
    lab.write(folder.join("away"), "");
    assert_eq!(lab.status(id)["state"], "lost");
    let resumed = complete(lab.muster(&["resume", id, "--json"]).json());
    assert_eq!(column(&resumed, "output"), [answer.as_str()]);
    assert_eq!(lab.model.asked("WORK").len(), 1);
}

/// A file system of 2 MiB. To mount it, the test runs again in a namespace of its own, and only there is it `Some`.
fn small_disk() -> Option<PathBuf> {
    const DISK: &str = "MUSTER_TEST_DISK";
    if let Some(disk) = env::var_os(DISK) {
        return Some(disk.into());
    }
    let folder = tempfile::tempdir().unwrap();
    let with_disk = || {
        let script = format!("mount -t tmpfs -o size=2m disk \"${DISK}\" && exec \"$@\"");
        let mut command = Command::new("unshare");
        command.args(["-Urm", "sh", "-c", &script, "sh"]).env(DISK, folder.path());
        command
    };
    let trial = with_disk().arg("true").output();
    if !trial.as_ref().is_ok_and(|trial| trial.status.success()) {
        eprintln!("skipped, as this system allows no mount: {trial:?}");
        return None;
    }
    let mut again = with_disk();
    again.arg(env::current_exe().unwrap()).args(["--exact", thread::current().name().unwrap()]);
    assert_has!(Running::start(&mut again, b"").finish().exited(0).stdout, "1 passed");
    None
}

#[test]
fn on_a_full_disk_no_work_starts_and_the_run_goes_on_once_there_is_room() {
    let Some(disk) = small_disk() else { return };
    let (lab, gate) = (Lab::new().with_env("MUSTER_HOME", &disk), Gate::new());
    // Longer than what may be left in the journal's last block.
    let answer = "one ".repeat(3000);
    lab.model.on("SECOND", [say("two")]).on("FIRST", [say(&answer).held_by(&gate)]);
    lab.model.on("BYSTANDER", [gated("go"), say("unharmed")]);
    let mut server = lab.serve();
    let bystander = server.start_run(json!({"task": "BYSTANDER"}));
    let id = server.start_run(json!({"chain": [{"task": "FIRST"}, {"task": "SECOND"}]}));
    wait_until("the other run's tool", || lab.has("go.waits"));
    gate.wait_for(1);
    let waiting = server.request("run.wait", id.clone());
    server.call("run.get", id.clone());

    let ballast = disk.join("ballast");
    fs::write(&ballast, vec![1; 2 << 20]).unwrap_err();
    gate.open();
    let run = server.response(waiting).unwrap();
    assert_eq!(run["success"], false);
    assert_has!(run["error"], "No space left");
    assert!(lab.model.asked("SECOND").is_empty());
    // The run's end has freed a block or two.
    fs::write(disk.join("more"), vec![1; 1 << 20]).unwrap_err();
    assert_has!(lab.muster(&["run", "-t", "NEW"]).exited(1).stderr, "No space left");
    assert_has!(lab.muster(&["resume", id["runId"].text()]).exited(1).stderr, "No space left");

    fs::remove_file(ballast).unwrap();
    let run = complete(lab.muster(&["resume", id["runId"].text(), "--json"]).json());
    assert_eq!(column(&run, "output"), [answer.as_str(), "two"]);
    lab.write("go", "");
    let bystander = complete(server.call("run.wait", bystander));
    assert_eq!(json!([bystander["output"], bystander["warnings"]]), json!(["unharmed", []]));
    let list = lab.muster(&["list", "--json"]).json();
    assert_eq!((list["runs"].as_array().unwrap().len(), &list["warnings"]), (2, &json!([])));
}
