//! Other runners' files, read where they are.

use muster_testkit::Lab;
use serde_json::{Value, json};

use crate::support::{Text, each};

fn check(lab: &Lab, arguments: &[&str]) -> Value {
    lab.muster(&[&["check", "--json"], arguments].concat()).exited(0).json()
}

#[test]
fn agents_are_found_in_other_programs_folders_and_in_packages() {
    let lab = Lab::with_fake_pi();
    let codex = "name = 'mapper'\nsandbox_mode = 'read-only'\ndeveloper_instructions = '''\nMap it.\n'''\n";
    lab.write(".codex/agents/map.toml", codex);
    lab.write(".opencode/agent/tidy.md", "---\ntools: {bash: true, edit: false}\n---\nTidy.\n");
    lab.write(lab.home.join(".codex/agents/broken.toml"), "name = 'broken'\nmodel = gpt\n");
    lab.write(lab.home.join(".config/opencode/agents/mine.md"), "Mine.\n");
    lab.write(lab.home.join("flows/one/agents/scanned.md"), "Scanned.\n");
    lab.write(lab.home.join("flows/old/agents/excluded.md"), "Excluded.\n");
    lab.write(lab.home.join("notes/private.md"), "Private.\n");
    lab.write(".pi/settings.json", json!({"subagents": {"agentScanDirs": ["~/notes"]}}).to_string());
    let package = lab.agent_dir.join("npm/node_modules/@acme/kit");
    lab.write(package.join("package.json"), json!({"pi-subagents": {"agents": ["./agents"]}}).to_string());
    lab.write(package.join("agents/worker.md"), "---\npackage: kit\n---\nWork.\n");
    let folders = json!({"agentScanDirs": ["~/flows/*/agents"], "agentExcludeDirs": ["~/flows/old"]});
    lab.settings(json!({"packages": ["npm:@acme/kit@1.0.0"], "subagents": folders}));

    let list = lab.muster(&["agents", "--json"]).exited(0).json();
    let mut agents = list["agents"].clone();
    agents.as_array_mut().unwrap().retain(|agent| agent["source"] != "builtin");
    assert_eq!(each(&agents, "name"), ["kit.worker", "mapper", "mine", "scanned", "tidy"]);
    assert_has!(list["warnings"].to_string(), "not valid TOML at line 2", "not trusted");

    let node = |agent| check(&lab, &["-a", agent, "-t", "work"])["nodes"][0].take();
    assert_eq!(node("mapper")["tools"], json!(["read", "grep", "find", "ls"]));
    assert_eq!((&node("tidy")["tools"], &node("tidy")["excludeTools"]), (&Value::Null, &json!(["edit", "write"])));
    for (asked, found) in [("worker", "worker"), ("Explore", "scout"), ("Plan", "planner")] {
        assert_eq!(node(asked)["agent"], found);
    }
}

#[test]
fn a_saved_chain_runs_by_its_name_or_its_path() {
    let lab = Lab::with_fake_pi();
    lab.write(
        ".pi/chains/a.chain.md",
        "---\nname: ship\ndescription: Ships\n---\n## scout\n\nFind {task}\n\n## planner\n",
    );
    let steps = json!([{"agent": "scout", "task": "Find {task}"}, {"agent": "planner"}]);
    lab.write(lab.agent_dir.join("chains/b.chain.json"), json!({"name": "other", "chain": steps}).to_string());
    lab.write("plan.json", json!({"chain": steps}).to_string());
    for chain in ["ship", "a", "b", ".pi/chains/a.chain.md"] {
        assert_eq!(check(&lab, &[chain, "-t", "it"]), check(&lab, &["plan.json", "-t", "it"]), "{chain}");
    }
}

#[test]
fn an_extension_is_named_as_it_is_installed_and_a_projects_needs_trust() {
    let lab = Lab::with_fake_pi();
    lab.write(lab.agent_dir.join("extensions/helper/index.ts"), "");
    lab.write(".pi/extensions/local.js", "");
    lab.agent("mine", "---\nextensions: [helper, mcp]\n---\nWork.\n");
    lab.agent("theirs", "---\nextensions: [local]\n---\nWork.\n");
    check(&lab, &["-a", "mine", "-t", "work"]);
    check(&lab, &["-a", "theirs", "-t", "work", "--approve"]);
    assert_has!(lab.refusal(json!({"agent": "theirs", "task": "work"})), "`local`");
}

#[test]
fn doctor_names_what_does_not_carry_over() {
    let lab = Lab::new();
    let config = lab.agent_dir.join("extensions/subagent/config.json");
    lab.write(&config, json!({"fleetView": false, "permissions": {"rules": {"write": "deny"}}}).to_string());
    lab.write(".claude/settings.json", json!({"permissions": {"deny": ["Bash"]}}).to_string());
    lab.agent("jailed", "---\nlauncher: net\n---\nWork.\n");
    assert_eq!(check(&lab, &["-t", "work"])["nodes"][0]["excludeTools"], json!(["write"]));

    let report = lab.muster(&["doctor", "--json"]).exited(0).json();
    let setup = report["checks"].as_array().unwrap().iter().filter(|check| check["name"] == "setup");
    let told: String = setup.map(|check| check["detail"].text()).collect();
    assert_has!(told, "fleetView", "permissions.deny", "launcher");

    lab.write(&config, "{\"permissions\": ");
    assert_has!(lab.refusal(json!({"task": "work"})), "config.json", "ends too soon");
}
