//! What is particular to Windows, and what it refuses.

use muster_testkit::{Lab, call, say};
use serde_json::json;

use crate::support::{Text, complete};

#[test]
fn a_step_with_a_sandbox_is_refused_by_name() {
    let lab = Lab::new();
    let run = lab.run(json!({"run": "echo ran > ran.txt", "sandbox": "workspace"}));
    assert_has!(run["steps"][0]["error"], "the sandbox is not ported to Windows");
    assert!(!lab.has("ran.txt"));
}

#[test]
fn other_machines_are_refused_by_name() {
    let lab = Lab::new();
    lab.settings(json!({"subagents": {"machines": {"far": {"ssh": "localhost"}, "queue": {"slurm": {}}}}}));
    for (machine, name) in [("far", "ssh"), ("queue", "Slurm")] {
        let run = lab.run(json!({"run": "true", "machine": machine}));
        assert_has!(run["steps"][0]["error"], format!("{name} is not ported to Windows"));
    }
}

#[test]
fn commands_run_in_the_shell_that_pis_settings_name() {
    let lab = Lab::new();
    // It is given `-c SCRIPT`, for which Node checks the syntax of that file.
    lab.settings(json!({"shellPath": which::which("node").unwrap()}));
    lab.write("valid.js", "");
    complete(lab.run(json!({"run": "valid.js"})));
    lab.settings(json!({"shellPath": "~/no-bash.exe"}));
    assert_has!(lab.run(json!({"run": "true"}))["steps"][0].to_string(), "no-bash.exe", "shellPath");
}

#[test]
fn a_status_of_256_is_no_success() {
    let command = ["node", "-e", "console.log('answer'); process.exitCode = 256"];
    let run = Lab::new().run(json!({"task": "work", "backend": "command", "command": command}));
    assert_has!(run["steps"][0]["error"], "256");
}

#[test]
fn a_launcher_of_npms_passes_on_what_cmd_could_not() {
    let lab = Lab::new();
    // The tests' `pi` is npm's `pi.cmd`.
    let command = ["pi", "--version", "two\nlines"];
    let run = complete(lab.run(json!({"task": "work", "backend": "command", "command": command})));
    assert!(run["output"].text().starts_with("1."), "{run:#}");
    lab.write("plain.cmd", "@echo off\r\necho from %1\r\n");
    let run = complete(lab.run(json!({"task": "work", "backend": "command", "command": ["./plain", "cmd"]})));
    assert_eq!(run["output"].text().trim(), "from cmd");
}

#[test]
fn no_spelling_of_the_checkouts_path_leads_out_of_a_worktree() {
    let lab = Lab::new();
    let notes = lab.repo.join("notes.txt").display().to_string();
    let as_in_git_bash = format!("/{}", notes.replacen(':', "", 1).replace('\\', "/"));
    let writes = [notes.to_uppercase(), as_in_git_bash].map(|path| call("write", json!({"path": path, "content": ""})));
    lab.model.on("WORK", writes.into_iter().chain([say("ok")]));
    let before = lab.checkout();
    lab.run(json!({"task": "WORK", "worktree": true}));
    assert_eq!(lab.model.asked("WORK").len(), 3);
    before.assert_unchanged();
}

#[test]
fn a_pooled_child_finds_a_variable_by_any_case_of_its_name() {
    let lab = Lab::on_host("pooled").with_env("Mixed_Case", "found");
    let source = r#"
        import { writeFileSync } from "node:fs";
        export default (pi) => pi.on("agent_end", (_, { cwd }) => writeFileSync(`${cwd}/seen`, process.env.MIXED_CASE));"#;
    lab.extension("reads.js", source);
    lab.model.on("WORK", [say("ok")]);
    assert_eq!(complete(lab.run(json!({"task": "WORK"})))["steps"][0]["host"], "pooled");
    assert_eq!(lab.read("seen"), "found");
}
