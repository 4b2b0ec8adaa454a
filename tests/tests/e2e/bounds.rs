//! Edges that no other test stands on: a full log, a child's reach, absurd plans, and `nohup`.

use muster_testkit::{Gate, Lab, Running, Signal, call, say, structured};
use serde_json::json;

#[test]
fn a_full_transcript_ends_with_a_marker_and_one_warning_and_the_answer_is_whole() {
    const BYTES: u64 = 51 << 20;
    let lab = Lab::new();
    lab.model.on("LONG", [say("x".repeat(BYTES as usize))]);
    let run = lab.run(json!({"task": "LONG"}));
    let answer = std::path::PathBuf::from(run["steps"][0]["outputPath"].as_str().unwrap());
    assert_eq!(std::fs::metadata(&answer).unwrap().len(), BYTES);
    assert_eq!(run["warnings"], json!(["step-1: its transcript.log is full, and ends early"]));
    assert_has!(std::fs::read_to_string(answer.with_file_name("transcript.log")).unwrap(), "reached 50 MiB");
}

#[test]
fn a_read_only_child_cannot_run_or_write_through_its_own_plan() {
    let lab = Lab::new();
    let delegate = |field: &str, value| call("subagent", json!({"task": "INNER", field: value}));
    let tries = delegate("acceptance", json!({"verify": ["touch ran"]}))
        .and_call("subagent", json!({"task": "INNER", "worktree": {"setup": "touch ran"}}))
        .and_call("subagent", json!({"task": "INNER", "output": "written"}));
    lab.model.on("OUTER", [tries, say("refused")]);
    assert_eq!(lab.run(json!({"task": "OUTER", "tools": ["read"], "spawns": "*"}))["success"], true);
    let results = lab.model.last("OUTER").tool_results();
    assert_eq!(results.iter().filter(|result| result.contains("only a child that has")).count(), 3, "{results:?}");
}

#[test]
fn a_run_under_nohup_outlives_its_terminal() {
    let (lab, gate) = (Lab::new(), Gate::new());
    lab.model.on("WORK", [say("done").held_by(&gate)]);
    let run = Running::start(lab.command("nohup").arg(lab.binary()).args(["run", "-t", "WORK"]), b"");
    gate.wait_for(1);
    run.signal(Signal::HUP);
    gate.open();
    assert_eq!(run.finish().exited(0).stdout, "done\n");
}

#[test]
fn a_child_with_every_tool_denied_can_still_hand_in_its_value() {
    let lab = Lab::new();
    lab.model.on("COUNT", [structured(json!(7))]);
    let run =
        lab.run(json!({"task": "COUNT", "excludeTools": "*", "outputSchema": {"type": "integer"}, "maxTurns": 2}));
    assert_eq!((&run["output"], lab.model.last("COUNT").tools()), (&json!("7"), vec!["structured_output"]));
}

#[test]
fn too_many_steps_and_too_deep_a_plan_are_told_from_other_faults() {
    let lab = Lab::new();
    let refusal = |text: String| lab.muster_with_stdin(&["check", "-"], text).exited(2).stderr;
    assert_has!(refusal(format!("{{\"chain\": [{}{{}}]}}", "{},".repeat(100_000))), "more than 100000 steps");
    assert_has!(refusal((0..300).map(|depth| format!("{:depth$}a:\n", "")).collect()), "16 levels");
    assert_has!(refusal(format!("a: {}", "[".repeat(5000))), "16 levels");
    assert_lacks!(refusal("depth: 1\ndepth: 2\n".into()), "16 levels");
}
