//! Runs from their start to their end.

use muster_testkit::{Gate, Lab, bash, call, say};
use serde_json::json;

use crate::support::{Text, cents, column, complete};

on_both_hosts!(a_chain_passes_its_output_on_and_is_verified);

fn a_chain_passes_its_output_on_and_is_verified(lab: Lab) {
    lab.model.on("SECOND", [say("two")]).on("FIRST", [bash("echo made > made.txt"), say("one, größer")]);
    let first = json!({"task": "FIRST", "acceptance": {"verify": ["test -f made.txt"]}});
    let run = complete(lab.run(json!({"chain": [first, {"task": "SECOND after {previous}"}]})));
    assert_eq!(column(&run, "output"), ["one, größer", "two"]);
    assert!(lab.model.last("SECOND").mentions("after one, größer"));
    assert_eq!(run["steps"][0]["acceptance"]["verifyRuns"][0]["status"], "passed");
    assert_eq!(cents(&run["usage"]["cost"]), 33);
    assert_eq!(run["warnings"], json!([]), "the children had the host that was asked for");
    lab.wait_until_quiet();
}

#[test]
fn a_command_reaches_the_shell_as_written_and_its_failure_is_one() {
    let lab = Lab::new();
    let script = "word='a \"b\" \\ %PATH% ^&'\nprintf '%s|' \"$word\" $((6*7))";
    assert_eq!(complete(lab.run(json!({"run": script})))["output"], r#"a "b" \ %PATH% ^&|42|"#);
    assert_eq!(lab.run(json!({"run": "exit 3"}))["state"], "failed");
}

#[test]
fn pi_delegates_through_the_extension() {
    let lab = Lab::new();
    lab.model.on("KID", [say("from the child")]).on("PARENT", [call("subagent", json!({"task": "KID"})), say("bye")]);
    lab.parent("PARENT");
    assert!(lab.model.last("PARENT").body.to_string().contains("from the child"));
    lab.wait_until_quiet();
}

#[test]
fn a_detached_run_outlives_its_starter_and_holds_none_of_its_pipes() {
    let (lab, gate) = (Lab::new(), Gate::new());
    lab.model.on("WORK", [say("done").held_by(&gate)]);
    // This returns only once every copy of the pipes is closed.
    let started = lab.muster_command(&["run", "--detach", "--json", "-t", "WORK"]).output().unwrap();
    let run: serde_json::Value = serde_json::from_slice(&started.stdout).unwrap();
    let id = run["runId"].text();
    gate.wait_for(1);
    assert_eq!(lab.status(id)["state"], "running");
    assert_has!(lab.muster(&["resume", id]).exited(2).stderr, "is running");
    gate.open();
    assert_eq!(lab.muster(&["wait", id]).exited(0).stdout, "done\n");
    lab.wait_until_quiet();
    assert_has!(lab.read(run["runDir"].path().join("status.json")), r#""state":"complete""#);
    assert_eq!(lab.muster(&["gc", "--older-than", "0", "--json"]).exited(0).json()["removed"], json!([id]));
}
