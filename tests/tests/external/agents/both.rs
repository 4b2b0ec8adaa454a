//! What holds for Codex and Claude Code alike.

use muster_testkit::{Gate, Signal, bash, call, fail, say, wait_until};
use serde_json::json;

use super::Agent;
use crate::support::{Text, complete, each, ending, gated};

on_both_agents!(
    a_writer_is_repaired_in_its_own_conversation,
    the_transcript_has_results_and_edits,
    without_writing_tools_nothing_is_written,
    a_worktree_child_is_told_and_has_the_checkouts_instructions,
    structured_output_is_checked_by_us,
    failures_get_their_true_verdicts,
    a_steer_reaches_the_next_request,
    a_stop_keeps_the_text_and_leaves_no_process,
    a_killed_run_goes_on_in_the_same_conversation,
);

fn a_writer_is_repaired_in_its_own_conversation(agent: Agent) {
    let lab = &agent.lab;
    let first = bash(r#"echo "$PASSED_ON/$OTHER_SECRET" > env.txt"#);
    lab.model.on("THE TASK", [first, say("first"), bash("touch mended"), say("second")]);
    let fields = json!({"agent": "worker", "thinking": "high", "acceptance": {"verify": ["test -f mended"]}});
    let run = complete(lab.run(agent.writer(fields)));

    let (step, last) = (&run["steps"][0], lab.model.last("THE TASK"));
    assert_eq!((step["output"].text(), step["backend"].text()), ("second", agent.backend));
    assert_eq!(each(&step["acceptance"]["verifyRuns"], "status"), ["failed", "passed"]);
    assert_eq!([&run["usage"]["input"], &run["usage"]["output"], &run["usage"]["turns"]], [400, 40, 4]);
    assert_eq!(lab.read("env.txt"), "listed/\n");
    assert_has!(last.system_text(), "You are a worker");
    assert_eq!((last.thinking(), last.model()), (Some("high"), step["model"].text()));
    assert_has!(lab.muster(&["logs", run["runId"].text()]).stdout, "✓ bash", "touch mended");
    assert_lacks!(lab.read(lab.home.join(".codex/config.toml")), "trust");
    assert!(lab.processes().is_empty());
}

fn the_transcript_has_results_and_edits(agent: Agent) {
    let (lab, notes) = (&agent.lab, agent.lab.repo.join("notes.txt"));
    let patch = "*** Begin Patch\n*** Update File: notes.txt\n@@\n-first line\n+only line\n*** End Patch";
    let [look, edit] = match agent.backend {
        "codex" => [bash("cat notes.txt"), bash(&format!("apply_patch <<'END'\n{patch}\nEND"))],
        _ => [
            call("Read", json!({"file_path": notes})),
            call("Edit", json!({"file_path": notes, "old_string": "first", "new_string": "only"})),
        ],
    };
    lab.model.on("THE TASK", [bash("echo tool-$((6*7)); exit 3"), look, edit, say("done")]);
    let run = complete(lab.run(agent.writer(json!({}))));
    assert_eq!(run["steps"][0]["editedFiles"], json!(["notes.txt"]));
    assert_has!(lab.muster(&["logs"]).stdout, "✗ bash", "│ tool-42", "✓ edit", "│ -first line", "│ +only line");
}

fn a_worktree_child_is_told_and_has_the_checkouts_instructions(agent: Agent) {
    let lab = &agent.lab;
    lab.sh("printf 'AGENTS.md\\nCLAUDE.md\\n' > .gitignore; echo IGNORED RULE | tee AGENTS.md > CLAUDE.md");
    lab.model.on("THE TASK", [bash("touch made"), say("ok")]);
    let fields = json!({"worktree": true, "acceptance": {"verify": ["test -f made"]}});
    let (before, plan) = (lab.checkout(), agent.writer(fields).to_string());
    let run = complete(lab.muster_with_stdin(&["run", "-", "--approve", "--json"], plan).json());
    let request = lab.model.last("THE TASK");
    assert_has!(request.system_text() + &request.user_text(), "IGNORED RULE", "a copy (git worktree)");
    lab.apply_checked(&before, &run);
}

fn without_writing_tools_nothing_is_written(agent: Agent) {
    let lab = &agent.lab;
    lab.model.on("THE TASK", [bash("touch made"), say("tried"), bash("touch made"), say("tried again")]);
    let run = complete(lab.run(agent.plan(json!({}))));
    let resumed = lab.muster(&["resume", run["runId"].text(), "--message", "/usage and go on", "--json"]).json();

    assert_eq!(complete(resumed.clone())["output"], "tried again");
    assert!(!lab.has("made"));
    assert_eq!([&resumed["usage"]["input"], &resumed["usage"]["turns"]], [400, 4]);
    let last = lab.model.last("/usage and go on");
    assert!(!last.tools().iter().any(|tool| tool.to_lowercase().contains("agent") || tool.contains("search")));
}

fn structured_output_is_checked_by_us(agent: Agent) {
    let lab = &agent.lab;
    lab.model.on("THE TASK", [say(r#"{"count": "many"}"#), say("Here:\n{\"count\": 3}")]);
    let schema = json!({"type": "object", "required": ["count"], "properties": {"count": {"type": "integer"}}});
    let run = complete(lab.run(agent.plan(json!({"outputSchema": schema}))));

    assert_eq!(run["steps"][0]["structuredOutput"], json!({"count": 3}));
    assert_has!(lab.model.last("THE TASK").user_text(), "at /count");
    assert_has!(lab.model.requests()[0].system_text(), r#""required":["count"]"#);
}

fn failures_get_their_true_verdicts(agent: Agent) {
    let lab = &agent.lab;
    lab.model.on("DOWN", [fail(400, "out of order")]);
    lab.model.on("CUT", [say("half").cut_short()]);
    lab.model.on("MUTE", [say("Let me look.").and_call("bash", json!({"command": "true"})), say("")]);
    lab.model.on_request("SWITCH", |request| if request.model() == "good" { say("saved") } else { fail(400, "no") });
    let step = |task| json!({"backend": agent.backend, "task": task, "tools": ["read", "bash"]});
    let mut tasks = ["DOWN", "CUT", "MUTE", "SWITCH"].map(step);
    tasks[3]["model"] = "bad".into();
    tasks[3]["fallbackModels"] = "good".into();
    let run = lab.run(json!({"tasks": tasks, "concurrency": 2}));

    let endings: Vec<String> = run["steps"].as_array().unwrap().iter().map(ending).collect();
    assert_eq!(endings, ["failed/provider_error", "partial/output_limit", "failed/empty_output", "complete"]);
    assert_has!(run["steps"][0]["error"], "out of order");
    assert_has!(run["steps"][1]["output"], "half");
    assert_eq!(each(&run["steps"][3]["modelAttempts"], "model"), ["bad", "good"]);
    let tried = lab.model.asked("DOWN");
    assert!(tried.iter().all(|request| request.model() == tried[0].model()), "a model that nobody named was used");
}

fn a_steer_reaches_the_next_request(agent: Agent) {
    let (lab, writing) = (&agent.lab, Gate::new());
    lab.model.on("THE TASK", [gated("go"), say("early").interrupted_by(&writing), say("late")]);
    let id = lab.detach(agent.writer(json!({"maxTurns": 10})));
    wait_until("the tool to show", || lab.status(&id)["steps"][0]["currentTool"] == "bash");
    lab.muster(&["steer", &id, "FIRST STEER"]).exited(0);
    lab.write("go", "");
    writing.wait_for(1);
    lab.muster(&["steer", &id, "SECOND STEER"]).exited(0);
    writing.open();
    let run = complete(lab.muster(&["wait", &id, "--json"]).json());

    assert_has!(lab.model.last("THE TASK").body.to_string(), "FIRST STEER", "SECOND STEER");
    assert_eq!(each(&run["steps"][0]["steers"], "state"), ["delivered", "delivered"]);
    assert_eq!(run["output"], "late");
    assert_eq!(run["usage"]["input"], 100 * lab.model.requests().len());
}

fn a_stop_keeps_the_text_and_leaves_no_process(agent: Agent) {
    let (lab, writing) = (&agent.lab, Gate::new());
    lab.model.on("THE TASK", [bash("setsid sleep 600 >/dev/null 2>&1 &"), say("so far").interrupted_by(&writing)]);
    let id = lab.detach(agent.writer(json!({})));
    wait_until("the text to show", || lab.muster(&["logs", &id]).stdout.contains("so far"));
    lab.muster(&["stop", &id]).exited(0);
    let run = lab.muster(&["wait", &id, "--json"]).json();

    assert_eq!((run["state"].text(), run["steps"][0]["output"].text()), ("stopped", "so far"));
    assert!(run["usage"]["input"].as_u64() >= Some(100));
    lab.wait_until_quiet();
}

fn a_killed_run_goes_on_in_the_same_conversation(agent: Agent) {
    let (lab, never) = (&agent.lab, Gate::new());
    lab.model.on("You were interrupted", [say("finished")]);
    lab.model.on("THE TASK", [bash("echo once >> count"), say("lost").held_by(&never)]);
    let id = lab.detach(agent.writer(json!({})));
    never.wait_for(1);
    wait_until("the first reply to be counted", || lab.status(&id)["usage"]["turns"] == 1);
    lab.supervisor(&id).signal(Signal::KILL);
    lab.wait_until_quiet();
    let run = complete(lab.muster(&["resume", &id, "--json"]).json());

    assert_eq!((run["output"].text(), lab.read("count").as_str()), ("finished", "once\n"));
    assert!(lab.model.last("You were interrupted").mentions("THE TASK"));
    assert_eq!([&run["usage"]["input"], &run["usage"]["turns"]], [200, 2]);
}
