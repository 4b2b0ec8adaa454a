//! A worktree behaves as the checkout does, and nothing that happens in it reaches the checkout.

use muster_testkit::{Lab, bash, call, say};
use serde_json::{Value, json};

use crate::support::{Text, complete, ending};

on_both_hosts!(
    a_child_has_the_same_instructions_guards_and_skills,
    file_tools_refuse_the_checkout_and_name_the_worktree,
    an_activated_environment_is_the_worktrees_own,
);

const GUARD: &str = r#"export default (pi) => pi.on("tool_call", (e) =>
    e.input.command === "WORD" ? { block: true, reason: "WORD is guarded" } : undefined);"#;

fn workspace(lab: &Lab) {
    lab.sh("echo node_modules > .gitignore; mkdir -p packages/core node_modules/@shop; echo 'exports.a = 1' > packages/core/index.js
            ln -s ../../packages/core node_modules/@shop/core; echo dep > node_modules/dep");
    lab.commit();
}

fn warnings(run: &Value) -> String {
    run["warnings"].to_string()
}

fn a_child_has_the_same_instructions_guards_and_skills(lab: Lab) {
    lab.write(".gitignore", ".pi/\n.agents/\nCLAUDE.md\n");
    lab.commit();
    lab.write("../AGENTS.md", "RULE FROM ABOVE");
    lab.write(lab.state.join("AGENTS.md"), "RULE OF ANOTHER FOLDER");
    lab.write("CLAUDE.md", "IGNORED RULE");
    lab.write(".pi/APPEND_SYSTEM.md", "APPENDED RULE");
    lab.write(".agents/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: A TIDY SKILL\n---\nTidy.\n");
    lab.write(".pi/extensions/guard.js", GUARD.replace("WORD", "inner"));
    lab.write("../shared/guard.js", GUARD.replace("WORD", "outer"));
    lab.write(".pi/settings.json", r#"{"extensions": ["../../shared/guard.js"]}"#);
    lab.model.on("", [bash("inner").and_call("bash", json!({"command": "outer"})), say("ok")]);
    let (before, plan) = (lab.checkout(), json!({"tasks": [{"task": "PLAIN"}, {"task": "APART", "worktree": true}]}));
    let run = complete(lab.muster_with_stdin(&["run", "-", "--approve", "--json"], plan.to_string()).json());

    let [plain, apart] = ["PLAIN", "APART"].map(|task| lab.model.last(task));
    for request in [&plain, &apart] {
        assert_has!(request.system_text(), "RULE FROM ABOVE", "IGNORED RULE", "APPENDED RULE", "A TIDY SKILL");
        assert_lacks!(request.system_text(), "ANOTHER FOLDER");
        assert_eq!(request.tool_results(), ["inner is guarded", "outer is guarded"]);
    }
    assert_has!(apart.user_text(), "a copy (git worktree)", run["steps"][1]["worktree"]["path"].text());
    assert_lacks!(plain.user_text(), "a copy (git worktree)");
    assert_eq!(run["steps"][1]["worktree"].get("kept"), None);
    before.assert_unchanged();
}

#[test]
fn a_project_that_is_not_trusted_is_not_in_a_worktree_either() {
    let lab = Lab::new();
    lab.write(".pi/extensions/guard.js", GUARD.replace("WORD", "true"));
    lab.write(lab.agent_dir.join("trust.json"), json!({lab.state.to_str().unwrap(): true}).to_string());
    lab.model.on("", [bash("true"), say("ok")]);
    complete(lab.run(json!({"task": "work", "worktree": true})));
    assert_lacks!(lab.model.last("").last_tool_result(), "guarded");
}

fn file_tools_refuse_the_checkout_and_name_the_worktree(lab: Lab) {
    lab.sh("echo data > .gitignore; echo rows > data; ln -s repo ../alias");
    let [notes, data, aliased, report] =
        ["repo/notes.txt", "repo/data", "alias/new.txt", "repo/report.md"].map(|path| lab.root.join(path));
    let calls = [
        call("write", json!({"path": notes, "content": "broken"})),
        call("write", json!({"path": format!("@{}", aliased.display()), "content": "broken"})),
        call(
            "edit",
            json!({"path": "../../../../../../repo/notes.txt", "edits": [{"oldText": "first", "newText": "x"}]}),
        ),
        call("read", json!({"path": notes})),
        call("read", json!({"path": data})),
        call("subagent", json!({"task": "NESTED", "cwd": lab.repo})),
        call("subagent", json!({"task": "NESTED"})),
        call("write", json!({"path": report, "content": "the report"})),
    ];
    lab.model.on("OUTER", calls.into_iter().chain([say("ok")]));
    lab.model.on("NESTED", [call("write", json!({"path": notes, "content": "broken"})), say("ok")]);
    let before = lab.checkout();
    let run = complete(lab.run(json!({"task": "OUTER", "worktree": true, "spawns": "*", "output": "report.md"})));

    let (root, results) = (run["steps"][0]["worktree"]["path"].text(), lab.model.last("OUTER").tool_results());
    for (result, name) in results.iter().zip(["notes.txt", "new.txt", "notes.txt", "notes.txt"]) {
        assert_has!(*result, format!("Use {root}/{name} instead"));
    }
    assert_has!(results[4], "rows");
    assert_has!(results[5], "refused", root);
    let nested = lab.model.requests().into_iter().rfind(|request| !request.mentions("OUTER")).unwrap();
    assert_has!(nested.last_tool_result(), format!("Use {root}/notes.txt instead"));
    assert_eq!(before.changes(), [std::path::PathBuf::from("report.md")], "only the step's own `output` file");
}

fn an_activated_environment_is_the_worktrees_own(lab: Lab) {
    lab.sh("echo .venv > .gitignore; mkdir -p .venv/bin; touch .venv/pyvenv.cfg; echo good > code");
    lab.write_script(".venv/bin/check", &format!("cat {0}/code; grep -q good {0}/code", lab.repo.display()));
    let path = format!("{}/.venv/bin:{}", lab.repo.display(), lab.sh("printf %s \"$PATH\""));
    let lab = lab.with_env("PATH", path);
    lab.model.on("", [bash("echo bad > code; check; true"), say("ok")]);
    let checks = json!({"verify": [{"command": "check", "cwd": lab.repo}], "maxFinalizationTurns": 0});
    let run = lab.run(json!({"task": "work", "worktree": true, "acceptance": checks}));
    assert_eq!(
        (ending(&run).as_str(), lab.model.last("").last_tool_result().trim()),
        ("failed/acceptance_rejected", "bad")
    );
    assert_eq!(run["warnings"], json!([]));
}

#[test]
fn verify_loads_the_worktrees_packages_and_an_install_spares_the_checkouts() {
    let lab = Lab::new();
    workspace(&lab);
    lab.model.on("BREAK", [bash("echo 'syntax error(' > packages/core/index.js"), say("ok")]);
    lab.model.on("MEND", [bash("echo 'exports.a = 2' > packages/core/index.js; rm node_modules/dep"), say("ok")]);
    let step = |task, test| json!({"task": task, "acceptance": {"verify": [format!("node -e \"{test}\"")], "maxFinalizationTurns": 0}});
    let steps = [step("BREAK", "require('@shop/core')"), step("MEND", "process.exit(require('@shop/core').a - 2)")];
    let before = lab.checkout();
    let run = lab.run(json!({"tasks": steps, "worktree": {"setup": "echo changed > node_modules/dep"}}));
    assert_eq!(crate::support::endings(&run), ["failed/acceptance_rejected", "complete"]);
    lab.apply_checked(&before, &run);
}

#[test]
fn a_check_that_may_load_the_checkout_is_named() {
    let lab = Lab::new();
    lab.model.on("", [say("ok")]);
    let command = format!("cd {} && true", lab.repo.display());
    let run = complete(lab.run(json!({"task": "work", "worktree": true, "acceptance": {"verify": [command]}})));
    assert_has!(warnings(&run), "may use the checkout's code", command);
}

#[test]
fn ignored_files_outlast_an_ending_that_can_be_resumed() {
    let lab = Lab::new();
    lab.write(".gitignore", "results/\n");
    lab.model.on("", [bash("mkdir results; echo 42 > results/a.csv"), bash("cat results/a.csv"), say("ok")]);
    let run = lab.run(json!({"task": "work", "worktree": true, "usageBudget": {"costUsd": {"hard": 0.1}}}));
    assert_has!(run["steps"][0]["worktree"]["kept"], "results/a.csv");
    let run = complete(lab.muster(&["resume", run["runId"].text(), "--max-cost", "5", "--json"]).json());
    assert_eq!(lab.model.last("").last_tool_result().trim(), "42");
    assert!(!run["steps"][0]["worktree"]["path"].path().exists());
}

#[test]
fn an_ignored_file_that_a_tool_wrote_is_kept_and_named_after_a_kill_too() {
    let lab = Lab::new();
    lab.write(".gitignore", "results/\n");
    let write = call("write", json!({"path": "results/report.md", "content": "findings"}));
    lab.model.on("", [write, bash("echo more >> notes.txt; sleep 901"), say("ok")]);
    let id = lab.detach(json!({"task": "work", "worktree": true}));
    muster_testkit::wait_until("the command", || !lab.running("sleep 901").is_empty());
    lab.supervisor(&id).signal(muster_testkit::Signal::KILL);
    let run = complete(lab.muster(&["resume", &id, "--json"]).json());

    assert_has!(warnings(&run), "results/report.md");
    assert_eq!(lab.read(run["steps"][0]["worktree"]["path"].path().join("results/report.md")), "findings");
    assert_has!(lab.muster(&["apply", &id]).exited(0).stderr, "results/report.md");
    assert_has!(lab.muster(&["gc", "--older-than", "0"]).stdout, "kept", "results/report.md");
    lab.muster(&["discard", &id]).exited(0);
    assert_has!(lab.muster(&["gc", "--older-than", "0"]).stdout, "removed 1");
}

#[test]
fn a_follow_up_has_what_setup_had_built() {
    let lab = Lab::new();
    lab.write(".gitignore", "dist/\n");
    lab.model.on("", [bash("echo child >> notes.txt"), say("ok"), bash("cat dist/a notes.txt"), say("again")]);
    let setup = "mkdir dist; echo built > dist/a; echo setup >> notes.txt";
    let run = complete(lab.run(json!({"task": "work", "worktree": {"setup": setup}})));
    assert!(!run["steps"][0]["worktree"]["path"].path().exists());
    complete(lab.muster(&["resume", run["runId"].text(), "--message", "more", "--json"]).json());
    assert_eq!(lab.model.last("").last_tool_result().trim(), "built\nfirst line\nsetup\nchild");
}

#[test]
fn a_patch_that_cannot_be_taken_fails_its_step() {
    let lab = Lab::new();
    lab.model.on("", [bash("echo work > new.txt; rm .git"), say("ok")]);
    let run = lab.run(json!({"task": "work", "worktree": true}));
    assert_eq!(ending(&run), "failed/storage_error");
    assert_has!(run["error"], "patch could not be taken", run["steps"][0]["worktree"]["path"].text());
    assert_has!(lab.muster(&["gc", "--older-than", "0"]).stdout, "kept");
}

#[test]
fn a_plain_worker_writes_nothing_into_the_repository() {
    let lab = Lab::new();
    lab.sh("truncate -s 200M data.bin; echo draft > draft.txt");
    lab.model.on("", [bash("echo more >> notes.txt"), say("ok")]);
    let before = muster_testkit::Checkout::of(&lab.repo.join(".git"));
    complete(lab.run(json!({"agent": "worker", "task": "work"})));
    before.assert_unchanged();
}

#[test]
fn an_old_git_is_named_and_fails_only_worktrees() {
    let old_git = r#"case "$*" in *\ version) echo git version 2.30.2;; *) exec git "$@";; esac"#;
    let lab = Lab::new().with_program("git", old_git);
    lab.model.on("", [bash("echo more >> notes.txt"), say("ok")]);
    assert_has!(lab.muster(&["doctor"]).exited(0).stdout, "2.30.2 is too old", "2.32");
    assert_has!(lab.run(json!({"task": "work", "worktree": true}))["error"], "2.30.2 is too old");
    complete(lab.run(json!({"agent": "worker", "task": "work"})));
}

#[test]
fn a_deadline_ends_a_git_that_hangs() {
    let lab = Lab::new();
    lab.sh("git config filter.slow.clean 'sleep 901'; echo '*.bin filter=slow' > .gitattributes; echo x > data.bin");
    let id = lab.detach(json!({"task": "work", "worktree": true}));
    muster_testkit::wait_until("the filter", || !lab.running("sleep 901").is_empty());
    assert_eq!(lab.muster(&["stop", &id, "--json"]).json()["state"], "stopped");
    assert_eq!(ending(&lab.run(json!({"task": "work", "worktree": true, "timeoutMs": 1500}))), "failed/timeout");
    lab.wait_until_quiet();
}
