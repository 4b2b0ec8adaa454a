//! What only one of the two does.

use std::net::TcpListener;

use muster_testkit::{bash, call, say};
use serde_json::json;

use super::with_agent;
use crate::support::{Text, complete, ending};

#[test]
fn codex_does_not_start_the_users_mcp_servers() {
    with_agent("codex", |agent| {
        let (lab, mark) = (&agent.lab, agent.lab.repo.join("started"));
        agent.add_to_codex_config(&format!(
            "[mcp_servers.'my-db']\ncommand = 'touch'\nargs = [{mark:?}]\nrequired = true\n"
        ));
        lab.model.on("THE TASK", [say("done")]);
        complete(lab.run(agent.plan(json!({}))));
        assert!(!lab.has("started"));
    });
}

#[test]
fn codex_stays_in_its_sandbox_whatever_the_users_rules_and_config_allow() {
    with_agent("codex", |agent| {
        let lab = &agent.lab;
        let rule = |program, decision| format!("prefix_rule(pattern=['{program}'], decision='{decision}')\n");
        let rules = [rule("touch", "allow"), rule("git", "allow"), rule("uname", "forbidden")];
        lab.write(lab.home.join(".codex/rules/default.rules"), rules.concat());
        agent.add_to_codex_config("[sandbox_workspace_write]\nnetwork_access = true\n");
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        server.set_nonblocking(true).unwrap();
        let fetch = format!("git ls-remote git://{}/repo", server.local_addr().unwrap());
        let tries = ["touch made", "git commit --allow-empty -m escaped", &fetch, "uname"];
        let turns = || tries.map(bash).into_iter().chain([say("done")]);
        lab.model.on("THE TASK", turns().chain(turns()));

        let reader = complete(lab.run(agent.plan(json!({}))));
        lab.muster(&["resume", reader["runId"].text(), "--message", "again"]).exited(0);
        let results = lab.model.last("THE TASK").tool_results();
        assert_has!(results[4], "Read-only file system");
        assert_has!(results[7], "forbids");
        assert!(!lab.has("made"));

        complete(lab.run(agent.writer(json!({"sandbox": "read-only"}))));
        assert!(!lab.has("made"));

        complete(lab.run(agent.writer(json!({"sandbox": "workspace"}))));
        assert!(lab.has("made"));
        assert_lacks!(lab.git(&["log"]), "escaped");
        assert!(server.accept().is_err(), "a child reached the network");
    });
}

#[test]
fn codex_is_not_prompted_in_a_sandbox_that_its_config_has_widened() {
    with_agent("codex", |agent| {
        let config = agent.lab.home.join(".codex/config.toml");
        agent.lab.write(&config, format!("default_permissions = ':read-only'\n{}", agent.lab.read(&config)));
        agent.add_to_codex_config("[permissions.muster-child.filesystem]\n':workspace_roots' = 'write'\n");
        assert_has!(agent.lab.run(agent.plan(json!({})))["error"], "did not take the sandbox");
        assert!(agent.lab.model.requests().is_empty());
    });
}

#[test]
fn codex_is_ended_if_its_gate_does_not_hold() {
    with_agent("codex", |agent| {
        let plan = agent.plan(json!({"maxTurns": 50}));
        let lab = agent.lab.with_program("head", "exit 1");
        lab.write(lab.home.join(".profile"), format!("PATH={}/bin:$PATH\n", lab.root.display()));
        lab.model.on("THE TASK", [bash("true")]);
        let run = lab.run(plan);
        assert_eq!(ending(&run), "failed/crashed");
        assert_has!(run["error"], "hooks");
    });
}

#[test]
fn claude_asks_before_tools_even_with_the_users_hooks_off() {
    with_agent("claude", |agent| {
        let lab = &agent.lab;
        lab.write(lab.home.join(".claude/settings.json"), r#"{"disableAllHooks": true}"#);
        let write = call("Write", json!({"file_path": lab.repo.join("written"), "content": "x"}));
        lab.model.on("THE TASK", [write, bash("touch ran"), say("done")]);
        let fields = json!({"permissions": {"bash": "ask"}, "control": {"questionTimeoutMs": 1}});
        complete(lab.run(agent.writer(fields)));
        assert!(lab.has("written") && !lab.has("ran"));
        assert_has!(lab.model.last("THE TASK").last_tool_result(), "needs approval");
    });
}

#[test]
fn claude_runs_a_projects_hooks_only_if_it_is_trusted() {
    with_agent("claude", |agent| {
        let lab = &agent.lab;
        let hooks = json!({"SessionStart": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]});
        lab.write(".claude/settings.json", json!({"hooks": hooks}).to_string());
        lab.model.on("THE TASK", [say("done")]);
        complete(lab.run(agent.plan(json!({}))));
        assert!(!lab.has("hooked"));
        lab.muster_with_stdin(&["run", "-", "--approve"], agent.plan(json!({})).to_string()).exited(0);
        assert!(lab.has("hooked"));
    });
}

#[test]
fn an_answer_that_claude_continues_past_the_output_limit_is_whole() {
    with_agent("claude", |agent| {
        agent.lab.model.on("THE TASK", [say("first half, ").cut_short(), say("second half")]);
        assert_eq!(complete(agent.lab.run(agent.plan(json!({}))))["output"], "first half, second half");
    });
}

#[test]
fn claude_in_a_worktree_is_kept_from_the_checkout_and_has_the_instructions_above_it() {
    with_agent("claude", |agent| {
        let lab = &agent.lab;
        lab.sh(
            "mkdir -p team/app; cd team; echo RULE FROM ABOVE > CLAUDE.md; cd app; git init -q; echo out > .gitignore",
        );
        let write = |path| call("Write", json!({"file_path": path, "content": "x"}));
        lab.model.on("THE TASK", [write(lab.repo.join("team/app/new")), write("out/report".into()), say("ok")]);
        let plan = agent.writer(json!({"worktree": true, "cwd": "team/app"})).to_string();
        let run = complete(lab.muster_with_stdin(&["run", "-", "--approve", "--json"], plan).json());
        let request = lab.model.last("THE TASK");
        assert_has!(request.system_text() + &request.user_text(), "RULE FROM ABOVE");
        assert_has!(request.tool_results()[0], "worktree/new instead");
        assert!(!lab.has("team/app/new"));
        assert_has!(run["warnings"].to_string(), "out/report");
    });
}
