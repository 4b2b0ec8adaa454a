//! The `job` backend, on a scheduler that is a few files.

use muster_testkit::{Lab, Signal, wait_until};
use serde_json::{Value, json};

use crate::support::{Text, complete, ending};

const START: &str = "cat > task; echo x >> submitted; echo queued > state; echo Submitted; echo 'id $(7)'";

fn plan(start: &str) -> Value {
    let job = json!({
        "start": start,
        "status": "cat state",
        "result": r#"echo "$MUSTER_JOB_ID did: $(cat task)""#,
        "cancel": r#"echo "$MUSTER_JOB_ID" >> cancelled"#,
        "pollMs": 10,
    });
    json!({"backend": "job", "job": job, "task": "the work"})
}

fn set_state(lab: &Lab, state: &str) {
    std::fs::rename(lab.write("next", state), lab.repo.join("state")).unwrap();
}

fn submitted(lab: &Lab) -> String {
    let id = lab.detach(plan(START));
    wait_until("the job's ID", || lab.status(&id)["steps"][0]["job"]["id"] == "id $(7)");
    id
}

fn kill(lab: &Lab, id: &str) {
    lab.supervisor(id).signal(Signal::KILL);
    lab.wait_until_quiet();
}

#[test]
fn a_job_is_found_again_after_a_crash() {
    let lab = Lab::new();
    let id = submitted(&lab);
    kill(&lab, &id);
    set_state(&lab, "COMPLETED");
    let run = complete(lab.muster(&["resume", &id, "--json"]).json());

    assert_eq!((run["output"].text(), lab.read("submitted").as_str()), ("id $(7) did: the work", "x\n"));
    assert!(!lab.has("cancelled"));
}

#[test]
fn the_journal_finds_a_job_whose_session_file_is_lost() {
    let lab = Lab::new();
    let id = submitted(&lab);
    kill(&lab, &id);
    std::fs::remove_file(lab.status(&id)["steps"][0]["sessionFile"].path()).unwrap();
    set_state(&lab, "COMPLETED");
    let run = complete(lab.muster(&["resume", &id, "--json"]).json());
    assert_eq!((run["output"].text(), lab.read("submitted").as_str()), ("id $(7) did: the work", "x\n"));
}

#[test]
fn a_stop_cancels_a_job_whose_session_file_is_damaged() {
    let lab = Lab::new();
    let id = submitted(&lab);
    kill(&lab, &id);
    lab.write(lab.status(&id)["steps"][0]["sessionFile"].path(), "");
    lab.muster(&["stop", &id]).exited(0);
    assert_eq!(lab.read("cancelled"), "id $(7)\n");
}

/// The first release kept a job's state only there.
#[test]
fn the_session_file_is_enough_to_find_a_job() {
    let lab = Lab::new();
    let run = lab.run(plan("echo x >> submitted; exit 1"));
    let record = json!({"type": "job", "id": "9", "state": "open", "cancel": "true", "cwd": lab.repo});
    lab.write(run["steps"][0]["sessionFile"].path(), record.to_string());
    lab.write("task", "old work");
    set_state(&lab, "COMPLETED");
    let run = complete(lab.muster(&["resume", run["runId"].text(), "--json"]).json());
    assert_eq!((run["output"].text(), lab.read("submitted").as_str()), ("9 did: old work", "x\n"));
}

#[test]
fn a_crash_in_the_middle_of_start_never_submits_twice() {
    let lab = Lab::new();
    let id = lab.detach(plan("echo x >> submitted; sleep 600"));
    wait_until("the submission", || lab.has("submitted"));
    kill(&lab, &id);
    let run = lab.muster(&["resume", &id, "--json"]).json();

    assert_eq!((ending(&run).as_str(), lab.read("submitted").as_str()), ("failed/spawn_error", "x\n"));
    assert_has!(run["error"], "may have been submitted", run["steps"][0]["sessionFile"].text());
}

#[test]
fn a_stop_cancels_the_job_even_while_it_is_submitted() {
    let lab = Lab::new();
    let id = lab.detach(plan("touch began; until test -f go; do sleep 0.02; done; echo 8"));
    wait_until("the submission", || lab.has("began"));
    let stop = muster_testkit::Running::start(&mut lab.muster_command(&["stop", &id]), b"");
    wait_until("the stop", || lab.read(lab.status(&id)["runDir"].path().join("events.jsonl")).contains("run.stopping"));
    lab.write("go", "");
    stop.finish().exited(0);

    assert_eq!(lab.muster(&["wait", &id, "--json"]).json()["state"], "stopped");
    assert_eq!(lab.read("cancelled"), "8\n");
}

#[test]
fn only_a_job_that_is_known_to_have_failed_is_submitted_again() {
    let lab = Lab::new();
    let id = submitted(&lab);
    set_state(&lab, "0/5 completed");
    let run = lab.muster(&["wait", &id, "--json"]).json();
    assert_eq!(ending(&run), "failed/crashed");
    assert_has!(run["error"], "0/5 completed", "resume");

    set_state(&lab, "FAILED: out of memory");
    let run = lab.muster(&["resume", &id, "--json"]).json();
    assert_eq!((ending(&run).as_str(), lab.read("submitted").as_str()), ("failed/provider_error", "x\n"));
    assert_has!(run["error"], "out of memory");

    let resumed = muster_testkit::Running::start(&mut lab.muster_command(&["resume", &id, "--json"]), b"");
    wait_until("a second submission", || lab.read("state") == "queued\n");
    set_state(&lab, "done");
    complete(resumed.finish().json());
    assert_eq!(lab.read("submitted"), "x\nx\n");
}

#[test]
fn to_stop_a_lost_run_cancels_its_job_once() {
    let lab = Lab::new();
    let id = submitted(&lab);
    kill(&lab, &id);
    for _ in 0..2 {
        lab.muster(&["stop", &id]).exited(0);
    }
    assert_eq!(lab.read("cancelled"), "id $(7)\n");
}

#[test]
fn after_a_cancel_only_the_jobs_status_decides_whether_it_is_submitted_again() {
    for (state, submissions) in [("completed", "x\n"), ("cancelled", "x\nx\n")] {
        let lab = Lab::new();
        let id = lab.detach(plan(
            "test -f task && echo done > state || echo queued > state; cat > task; echo x >> submitted; echo 7",
        ));
        wait_until("the job's ID", || lab.status(&id)["steps"][0]["job"]["id"] == "7");
        lab.muster(&["pause", &id]).exited(0);
        set_state(&lab, state);
        complete(lab.muster(&["resume", &id, "--json"]).json());
        assert_eq!((lab.read("submitted").as_str(), lab.read("cancelled").as_str()), (submissions, "7\n"));
    }
}

#[test]
fn a_start_that_is_killed_may_have_submitted() {
    let lab = Lab::new();
    let id = lab.run(plan("echo x >> submitted; kill -9 $$"))["runId"].take();
    assert_has!(lab.muster(&["resume", id.text(), "--json"]).json()["error"], "may have been submitted");
    assert_eq!(lab.read("submitted"), "x\n");
}

#[test]
fn a_stop_cancels_a_job_that_its_step_has_lost_sight_of() {
    let lab = Lab::new();
    let mut job = plan("echo 7");
    job["worktree"] = true.into();
    let id = lab.detach(json!({"tasks": [job, {"backend": "command", "command": "sleep 600", "task": "x"}]}));
    wait_until("the job's step to fail", || lab.status(&id)["steps"][0]["status"] == "failed");
    let run = lab.muster(&["stop", &id, "--json"]).json();
    assert_eq!(lab.read(run["steps"][0]["worktree"]["path"].path().join("cancelled")), "7\n");
}
