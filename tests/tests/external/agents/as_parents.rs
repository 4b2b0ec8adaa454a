//! Codex and Claude Code delegate to pi children through `muster mcp`, registered as it prints.

use muster_testkit::{Gate, Request, Running, Turn, bash, call, say};
use serde_json::{Value, json};

use super::Agent;
use crate::support::{Text, complete};

on_both_agents!(it_delegates_and_is_told_of_a_refused_plan, a_run_outlasts_its_limit_on_a_call_and_its_session);

const TOOL: &str = "mcp__muster__subagent";

impl Agent {
    /// Runs the program to its end, with the server registered with these flags.
    fn be_parent(&self, flags: &[&str]) {
        let registration = self.lab.muster(&[&["mcp", "--config", self.backend], flags].concat()).exited(0).stdout;
        let modules = muster_testkit::Tools::get().unwrap().agents().unwrap();
        let mut command;
        if self.backend == "codex" {
            // This stands for the person's yes to Codex's own prompt.
            self.add_to_codex_config(&format!("{registration}default_tools_approval_mode = 'approve'\n"));
            command = self.lab.command(modules.join(".bin/codex"));
            command.args(["exec", "--sandbox=danger-full-access", "PARENT"]);
        } else {
            command = self.lab.command("node");
            command.arg(modules.join("@anthropic-ai/claude-code/cli-wrapper.cjs"));
            command.args(["-p", "PARENT", "--mcp-config", &registration, "--allowedTools", TOOL, "Bash"]);
        }
        Running::start(&mut command, b"").finish().exited(0);
    }

    fn told(&self) -> Vec<String> {
        self.lab.model.last("PARENT").tool_results()
    }
}

fn delegate(arguments: Value) -> Turn {
    call(TOOL, arguments)
}

fn it_delegates_and_is_told_of_a_refused_plan(agent: Agent) {
    let lab = &agent.lab;
    lab.model.on("KID", [say("the answer")]).on("LONG", [say(format!("START {}", "word ".repeat(40_000)))]);
    let reply = format!(
        "'{0}' reply $('{0}' list --json | grep -o '[0-9a-f]\\{{12\\}}' | head -1) yes",
        lab.binary().display()
    );
    let turns = [
        delegate(json!({"tasks": [{"task": "KID 1"}, {"task": "KID 2", "model": "lab/b"}]})),
        delegate(json!({"agent": "reviwer", "task": "KID"})),
        delegate(json!({"task": "LONG"})),
        delegate(json!({"chain": [{"approve": "Ship it?"}, {"run": "touch shipped"}]})),
        bash(&reply),
        say("done"),
    ];
    lab.model.on("PARENT", turns);
    agent.be_parent(&[]);
    let told = agent.told();
    assert_eq!(told[0].matches("the answer").count(), 2, "{told:?}");
    assert_eq!(lab.model.last("KID 2").model(), "b");
    assert_has!(told[1], "Nothing was done", "`reviewer`");
    assert_has!(told[2], "START", "The whole answer is in");
    assert_lacks!(told[2], "truncated");
    // With nobody at the keyboard, neither the program nor its model can approve.
    assert_has!(told[3], "The user can, with `muster reply");
    assert_has!(told[4], "only a person can answer");
    assert!(!lab.has("shipped"));
}

fn a_run_outlasts_its_limit_on_a_call_and_its_session(agent: Agent) {
    let (lab, first, second) = (&agent.lab, Gate::new(), Gate::new());
    lab.model.on("FIRST", [say("late answer").held_by(&first)]).on("SECOND", [say("later").held_by(&second)]);
    lab.model.on_request("PARENT", move |request: &Request| match request.last_tool_result() {
        told if told.is_empty() => delegate(json!({"task": "FIRST"})),
        told if told.contains("late answer") => delegate(json!({"task": "SECOND", "async": true})),
        told if told.contains("has not ended") => {
            // Two calls have taken longer than the limit on one.
            if request.turn() >= 2 {
                first.open();
            }
            delegate(json!({"action": "wait"}))
        }
        _ => say("done"),
    });
    agent.be_parent(&["--call-timeout", "8s"]);
    assert_has!(agent.told().concat(), "has not ended", "late answer", "Nothing will tell you when it ends");
    second.open();
    let id = lab.muster(&["list", "--json"]).json()["runs"][0]["runId"].take();
    assert_eq!(complete(lab.muster(&["wait", id.text(), "--json"]).json())["output"], "later");
}
