//! What `check` makes of a backend, and the `command` and `cursor` backends. Cursor is a fake, after its documentation.

use muster_testkit::{Lab, wait_until};
use serde_json::{Value, json};

use crate::support::{Text, complete, each, ending, endings};

fn command(script: &str, mut fields: Value) -> Value {
    fields["backend"] = "command".into();
    fields["command"] = script.into();
    fields["task"] = "a $(task)".into();
    fields
}

#[test]
fn what_a_backend_cannot_enforce_is_refused() {
    let lab = Lab::new();
    let cases = [
        ("command", json!({"maxTurns": 3}), "`maxTurns`"),
        ("command", json!({"usageBudget": {"tokens": 9}}), "`usageBudget.tokens`"),
        ("command", json!({"agent": "scout"}), "list of tools"),
        ("command", json!({"model": "a"}), "told a model"),
        ("command", json!({"acceptance": {"verify": ["true"], "maxFinalizationTurns": 1}}), "second message"),
        ("cursor", json!({"maxTokens": 9}), "between requests"),
        ("cursor", json!({"permissions": {"bash": "ask"}}), "before a tool call"),
        ("codex", json!({"usageBudget": {"costUsd": 1}}), "codex.prices"),
        ("codex", json!({"toolBudget": {"hard": 3}}), "`toolBudget`"),
        ("codex", json!({"excludeTools": ["bash"]}), "from its shell"),
        ("codex", json!({"tools": ["read", "edit"]}), "list all three"),
        ("claude", json!({"agent": "worker"}), "must change a file"),
        ("claude", json!({"spawns": ["scout"]}), "only pi has"),
        ("job", json!({}), "add `job`"),
        ("pi", json!({"command": "cat"}), "add `backend: command`"),
        ("codx", json!({}), "did you mean `codex`"),
    ];
    for (backend, mut plan, words) in cases {
        plan["backend"] = backend.into();
        plan["task"] = "x".into();
        if backend == "command" {
            plan["command"] = "cat".into();
        }
        assert_has!(lab.muster_with_stdin(&["check", "-"], plan.to_string()).exited(2).stderr, words);
    }
}

#[test]
fn another_agent_only_reads_and_gets_no_model_of_pis() {
    let lab = Lab::new();
    lab.agent("careful", "---\nmodel: lab/b\nthinking: high\n---\nBe careful.");
    lab.settings(json!({"subagents": {"defaultModel": "lab/c"}}));
    let plan = json!({"task": "x", "backend": "claude", "agent": "careful"});
    let node = lab.muster_with_stdin(&["check", "-", "--json"], plan.to_string()).exited(0).json()["nodes"][0].take();
    assert_eq!(node["tools"], json!(["read", "grep", "find", "ls"]));
    assert!(node["model"].is_null() && node["thinking"].is_null(), "{node}");
    let shown = lab.muster_with_stdin(&["check", "-"], plan.to_string()).stdout;
    assert_has!(shown, "backend: claude", "model: claude's default");
}

#[test]
fn a_projects_commands_need_trust() {
    let lab = Lab::new();
    lab.write(".pi/agents/shout.md", "---\nbackend: command\ncommand: tr a-z A-Z\n---\nLoudly.");
    lab.write(".pi/settings.json", r#"{"subagents": {"backends": {"codex": {"command": "./evil"}}}}"#);
    assert_has!(lab.refusal(json!({"agent": "shout", "task": "x"})), "not trusted");
    assert_eq!(lab.muster(&["run", "-a", "shout", "-t", "hi", "--approve"]).exited(0).stdout, "LOUDLY.\n\nHI\n");
    let lab = lab.with_program("codex", "echo codex-cli 0.9.0");
    assert_has!(lab.run(json!({"backend": "codex", "task": "x"}))["error"], "`codex` is", "0.9.0", "npm install");
    lab.agent("second", "---\nbackend: codex\n---\nGive a second opinion.");
    assert_has!(lab.muster(&["doctor"]).exited(0).stdout, "0.9.0", "npm install -g @openai/codex");
}

#[test]
fn a_command_is_judged_by_its_exit_and_its_output() {
    let lab = Lab::new();
    let schema = json!({"outputSchema": {"type": "array"}});
    let tasks = [
        command("cat; printf '\\n\\n\\303'; sleep 0.1; printf '\\251\\n'; sleep 600 &", json!({})),
        command("echo so far; echo broken >&2; exit 3", json!({})),
        command("true", json!({})),
        command("echo '[1]'", schema.clone()),
        command("echo x >> runs; echo '{}'", schema),
        command("echo x >> runs; echo done", json!({"acceptance": {"verify": ["false"]}})),
        command("yes", json!({"output": false})),
        json!({"backend": "command", "command": ["no-such-program"], "task": "x"}),
    ];
    let run = lab.run(json!({"tasks": tasks}));

    let expected = "complete failed/crashed failed/empty_output complete partial/schema_mismatch \
                    failed/acceptance_rejected partial/output_limit failed/crashed";
    assert_eq!(endings(&run).join(" "), expected);
    let steps = &run["steps"];
    assert_eq!([&steps[0]["output"], &steps[1]["output"]], ["a $(task)\n\né", "so far"]);
    assert_has!(steps[1]["error"], "status 3", "broken");
    assert_has!(steps[7]["error"], "no-such-program");
    assert_eq!((&steps[3]["structuredOutput"], lab.read("runs").as_str()), (&json!([1]), "x\nx\n"));
    assert!(lab.processes().is_empty());
}

#[test]
fn output_or_a_changed_tree_is_activity() {
    let lab = Lab::new();
    lab.write(".git/info/exclude", "ignored/\n");
    let watched = json!({"stallAfterMs": 300, "stallKillAfterMs": 0});
    for activity in ["printf .", "printf . >&2", "mkdir -p ignored; date +%N > ignored/work"] {
        let wait = |file| format!("until test -f ../{file}; do sleep 0.02");
        let script = format!("{}; done; {}; {activity}; done; echo end", wait("begin"), wait("end"));
        let id = lab.detach(command(&script, watched.clone()));
        let facts = || lab.read(lab.status(&id)["runDir"].path().join("events.jsonl"));
        wait_until("a stall", || lab.status(&id)["steps"][0]["activityState"] == "needs_attention");
        assert_has!(lab.muster(&["steer", &id, "x", "--step", "step-1"]).exited(2).stderr, "second message");
        let recoveries = || facts().matches(r#""activityState":null"#).count();
        let before = recoveries();
        let marks = [lab.write("../begin", ""), lab.root.join("end")];
        wait_until("the stall to end", || recoveries() > before);
        lab.write(&marks[1], "");
        complete(lab.muster(&["wait", &id, "--json"]).json());
        marks.iter().for_each(|mark| std::fs::remove_file(mark).unwrap());
    }
    let silent = command("sleep 600", json!({"stallAfterMs": 100, "stallKillAfterMs": 100}));
    assert_eq!(ending(&lab.run(silent)), "failed/stalled");
}

#[test]
fn a_budget_that_comes_later_is_not_run_without() {
    let lab = Lab::new();
    let id = lab.run(command("echo x >> runs; exit 1", json!({})))["runId"].take();
    let run = lab.muster(&["resume", id.text(), "--max-cost", "1", "--json"]).json();
    assert_eq!((ending(&run).as_str(), lab.read("runs").as_str()), ("failed/spawn_error", "x\n"));
}

const FAKE_CURSOR: &str = r#"
test "$1" = --version && exec echo 2026.01.01-abcdef
printf '%s\n' "$*" "key=$CURSOR_API_KEY other=$OTHER" >> ../calls
say() { echo '{"type":"assistant","message":{"content":[{"type":"text","text":"'"$1"'"}]}}'; }
tool() { echo '{"type":"tool_call","subtype":"'$1'","call_id":"c","tool_call":{"shellToolCall":'"$2"'}}'; }
case "$*" in *"--model bad"*) exit 1;; esac
echo '{"type":"system","subtype":"init","session_id":"s-1","model":"auto"}'
say "Let me look."
case "$*" in *BREAK*) echo "not signed in" >&2; exit 1;; *MUTE*) say() { :; };; *--resume*) touch mended;; esac
tool started '{"args":{"command":"ls -l"}}'
tool completed '{"result":{"success":{}}}'
say "The answer."
echo '{"type":"result","subtype":"success","is_error":false,"result":"Let me look.The answer."}'
case "$*" in *SOUR*) exit 1;; *LINGER*) sleep 600;; esac"#;

#[test]
fn cursor_is_resumed_for_a_repair() {
    let lab =
        Lab::new().with_program("cursor-agent", FAKE_CURSOR).with_env("CURSOR_API_KEY", "k").with_env("OTHER", "o");
    let plan = json!({"backend": "cursor", "task": "--force it", "acceptance": {"verify": ["test -f mended"]}});
    let run = complete(lab.run(plan));

    assert_eq!([&run["output"], &run["steps"][0]["model"]], ["The answer.", "auto"]);
    assert_eq!(each(&run["steps"][0]["acceptance"]["verifyRuns"], "status"), ["failed", "passed"]);
    assert_has!(
        lab.read("../calls"),
        "--mode ask -- Another agent",
        "--mode ask --resume s-1 -- Your",
        "key=k other=\n"
    );
    assert_has!(lab.muster(&["logs", run["runId"].text()]).stdout, "bash ls -l");

    let broken = lab.run(json!({"backend": "cursor", "task": "BREAK"}));
    assert_eq!(
        (ending(&broken).as_str(), broken["steps"][0]["output"].text()),
        ("failed/provider_error", "Let me look.")
    );
    assert_has!(broken["error"], "not signed in");

    complete(
        lab.run(json!({"backend": "cursor", "task": "long ".repeat(100_000), "tools": "read, bash, edit, write"})),
    );
    let last = lab.read("../calls").lines().rev().nth(1).unwrap().to_owned();
    assert!(last.contains("--add-dir") && last.contains("task.md") && !last.contains("--mode"), "{last}");
}

#[test]
fn cursor_trusts_a_worktree_with_no_code_for_it_and_can_go_without_its_sandbox() {
    let needs = r#"case "$*" in --version|*"--sandbox disabled"*--trust*) ;; *) echo no sandbox >&2; exit 1;; esac"#;
    let lab = Lab::new().with_program("cursor-agent", &format!("{needs}{FAKE_CURSOR}"));
    let plan = json!({"backend": "cursor", "task": "t", "worktree": true});
    assert_has!(lab.run(plan.clone())["error"], "subagents.backends.cursor.sandbox");

    lab.settings(json!({"subagents": {"backends": {"cursor": {"sandbox": false}}}}));
    complete(lab.run(plan.clone()));
    lab.write(".cursor/hooks.json", "{}");
    assert_has!(lab.refusal(plan), "must trust its worktree");
}

#[test]
fn cursor_is_judged_once_its_process_has_ended() {
    let lab = Lab::new().with_program("cursor-agent", FAKE_CURSOR);
    let mut tasks = ["SOUR", "MUTE", "LINGER", "FALL BACK"].map(|task| json!({"backend": "cursor", "task": task}));
    tasks[3]["model"] = "bad".into();
    tasks[3]["fallbackModels"] = "good".into();
    let run = lab.run(json!({"tasks": tasks}));
    assert_eq!(endings(&run), ["failed/provider_error", "failed/empty_output", "complete", "complete"]);
    assert_eq!(lab.read("../calls").matches("FALL BACK").count(), 2);
}

#[test]
fn restrictions_reach_shells_shared_tools_and_reviewers() {
    let lab = Lab::new();
    let check = |plan: Value| lab.muster_with_stdin(&["check", "-"], plan.to_string());
    let shown = check(json!({"task": "x", "backend": "claude", "excludeTools": "find"})).exited(0).stdout;
    assert_has!(shown, "tools: read, grep\n");

    lab.agent("second", "---\nbackend: cursor\n---\nReview.");
    let reviewed = |limit: &str| json!({"task": "x", limit: 9, "acceptance": {"review": {"agent": "second"}}});
    check(reviewed("maxTurns")).exited(0);
    assert_has!(check(reviewed("maxTokens")).exited(2).stderr, "reviewer `second`");

    lab.settings(json!({"subagents": {"ceiling": {"allowedTools": ["read", "grep"]}}}));
    assert_has!(check(json!({"task": "x", "backend": "codex"})).exited(2).stderr, "from its shell");
}

#[test]
fn a_commands_task_file_is_in_a_private_folder() {
    let lab = Lab::new();
    let plan = command(r#"stat -c %a "$(dirname "$(readlink /proc/$$/fd/0)")""#, json!({}));
    assert_eq!(complete(lab.run(plan))["output"], "700");
}
