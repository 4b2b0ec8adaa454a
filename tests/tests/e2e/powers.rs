//! Trust, ceilings, permissions and extensions: what a child may do.

use muster_testkit::{Lab, bash, call, paths, say};
use serde_json::json;

use crate::support::{Text, column, complete, ending};

on_both_hosts!(
    a_projects_extensions_load_only_with_trust,
    permissions_decide_each_call,
    mcp_tools_follow_the_tool_list
);

/// An extension that gives the child a tool of this name.
fn offering(tool: &str) -> String {
    let fields = json!({"name": tool, "label": tool, "description": tool, "parameters": {"type": "object"}});
    format!("export default (pi) => pi.registerTool({{ ...{fields}, execute: async () => ({{ content: [] }}) }});")
}

fn trust(lab: &Lab) {
    lab.write(lab.agent_dir.join("trust.json"), json!({lab.repo.to_str().unwrap(): true}).to_string());
}

fn a_projects_extensions_load_only_with_trust(lab: Lab) {
    lab.write(".pi/extensions/ours.js", offering("of_the_project"));
    lab.model.on("", [say("ok")]);
    let loads = |flags: &[&str]| {
        lab.muster(&[&["run", "-t", "work"], flags].concat()).exited(0);
        lab.model.last("").tools().contains(&"of_the_project")
    };
    assert_eq!([loads(&["--approve"]), loads(&[])], [true, false], "approval is for one run");
    trust(&lab);
    assert!(loads(&[]));
}

fn permissions_decide_each_call(lab: Lab) {
    let write = call("write", json!({"path": "written", "content": "x"}));
    lab.model.on("", [call("read", json!({"path": "notes.txt"})), bash("touch made"), write, say("ok")]);
    let permissions = json!({"*": "deny", "read": "allow", "bash": "ask"});
    complete(lab.run(json!({"task": "work", "permissions": permissions, "control": {"questionTimeoutMs": 50}})));

    let results = lab.model.last("").tool_results();
    assert_has!(results[0], "first line");
    assert_has!(results[1], "approval");
    assert_has!(results[2], "denied");
    assert!(!lab.has("made") && !lab.has("written"));
}

fn mcp_tools_follow_the_tool_list(lab: Lab) {
    let server = json!({"command": "node", "args": [paths::root().join("tests/fixtures/mcp-server.mjs")]});
    let mut direct = server.clone();
    direct["exposure"] = "direct".into();
    lab.write(lab.agent_dir.join("mcp.json"), json!({"mcpServers": {"lab": direct, "my-docs": server}}).to_string());
    let ping = || [call("mcp__my_docs__ping", json!({})), say("ok")];
    lab.model.on("NAMED", ping()).on("ALONE", ping()).on("OTHER", [say("ok")]);
    let run = complete(lab.run(json!({"tasks": [
        {"task": "NAMED", "tools": ["read", "mcp__lab__ping", "mcp:my-docs"]},
        {"task": "ALONE", "tools": ["mcp:my-docs/ping", "mcp:absent"], "extensions": []},
        {"task": "OTHER", "tools": ["read"]},
    ]})));

    assert_eq!(lab.model.last("NAMED").tools(), ["mcp__lab__ping", "mcp__my_docs__ping", "read"]);
    assert_eq!(lab.model.last("ALONE").tools(), ["mcp__my_docs__ping"]);
    for cue in ["NAMED", "ALONE"] {
        assert_has!(lab.model.last(cue).last_tool_result(), "pong");
    }
    assert_eq!(lab.model.last("OTHER").tools(), ["read"]);
    assert_eq!(run["warnings"], json!(["`mcp__absent__*` in a tool list grants nothing; see `pi mcp list`"]));
    lab.wait_until_quiet();
}

#[test]
fn a_projects_agent_needs_trust_to_bring_code() {
    let lab = Lab::new();
    lab.write(".pi/agents/tool.js", offering("brought"));
    lab.write(".pi/agents/armed.md", "---\nextensions: ./tool.js\n---\nWork.\n");
    lab.model.on("", [say("ok")]);
    let plan = json!({"agent": "armed", "task": "work"});
    assert_has!(lab.refusal(plan.clone()), "armed.md", "--approve");

    lab.muster(&["run", "-a", "armed", "-t", "work", "--approve"]).exited(0);
    assert!(lab.model.last("").tools().contains(&"brought"));
    trust(&lab);
    lab.muster_with_stdin(&["check", "-"], plan.to_string()).exited(0);
}

#[test]
fn listed_extensions_replace_the_users_but_not_the_required_ones() {
    let lab = Lab::new();
    lab.extension("ambient.js", &offering("ambient"));
    let [listed, required] = ["listed", "required"].map(|name| lab.write(format!("../{name}.js"), offering(name)));
    lab.settings(json!({"subagents": {"requiredExtensions": [required]}}));
    lab.model.on("", [say("ok")]);
    let run = complete(lab.run(json!({"task": "work", "extensions": [listed]})));

    assert_eq!(
        lab.model.last("").tools(),
        ["bash", "contact_supervisor", "edit", "listed", "read", "required", "write"]
    );
    assert_eq!(column(&run, "host"), ["process"]);
}

#[test]
fn a_child_whose_extension_exits_harms_no_sibling() {
    let lab = Lab::new();
    let bomb = lab.write("../exits.js", "export default (pi) => pi.on('tool_call', () => process.exit(3));");
    lab.model.on("", [bash("true"), say("unharmed")]);
    let run = lab.run(json!({"tasks": [{"task": "work", "extensions": [bomb]}, {"task": "work"}]}));
    assert_eq!((ending(&run["steps"][0]), run["steps"][1]["output"].text()), ("failed/crashed".into(), "unharmed"));
}

#[test]
fn the_ceilings_of_the_settings_and_the_caller_both_hold() {
    let lab = Lab::new();
    lab.settings(json!({"subagents": {"ceiling": {"allowedTools": ["read", "grep", "bash"], "denyExtensions": true}}}));
    lab.extension("ambient.js", "throw new Error('this must not load');");
    lab.model.on("", [say("ok")]);
    let mut server = lab.serve();
    let ceiling =
        json!({"allowedTools": ["read", "grep", "write"], "allowedAgents": ["delegate"], "maxThinking": "low"});
    server.call("initialize", json!({"ceiling": ceiling, "thinking": "high"}));
    complete(server.run(json!({"task": "work", "tools": ["read", "bash", "write"]})));

    let request = lab.model.last("");
    assert_eq!((request.tools(), request.thinking()), (vec!["read"], Some("low")));
    for beyond in [json!({"agent": "worker"}), json!({"thinking": "high"}), json!({"extensions": ["notes.txt"]})] {
        let refusal = server.error("run.start", json!({"plan": {"task": "work", "chain": [beyond]}}));
        assert_has!(refusal["data"]["message"], "ceiling");
    }
}

#[test]
fn a_muster_that_a_child_starts_inherits_the_ceiling() {
    let lab = Lab::new();
    let nested =
        format!("echo '{}' | '{}' check -", json!({"agent": "worker", "task": "work"}), lab.binary().display());
    lab.model.on("", [bash(&nested), say("ok")]);
    let mut server = lab.serve();
    server.call("initialize", json!({"ceiling": {"allowedAgents": ["delegate"]}}));
    complete(server.run(json!({"task": "work"})));
    assert_has!(lab.model.last("").last_tool_result(), "outside the capability ceiling");
}

#[test]
fn the_launch_digest_follows_what_a_step_was_given() {
    let lab = Lab::with_fake_pi();
    let digest =
        |tools: &str| complete(lab.run(json!({"task": "work", "tools": tools})))["steps"][0]["launchDigest"].take();
    assert_eq!(digest("read"), digest("read"));
    assert_ne!(digest("read"), digest("read, bash"));
}
