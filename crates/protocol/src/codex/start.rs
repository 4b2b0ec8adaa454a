//! How Codex is started, and how its thread is set up.

use muster_core::child::{Ambient, Launch};
use muster_core::plan::Thinking;
use serde_json::{Map, Value, json};

use crate::dialect::{list, string};

/// The variable that names the gate's pipe.
pub const GATE_VARIABLE: &str = "MUSTER_GATE";
/// Codex waits for this hook before each request, but ignores what it prints. So the hook only waits for a line from
/// us, and a refusal is an interrupt.
const GATE_HOOK: &str =
    r#"hooks.PreModelRequest=[{hooks=[{type="command",command="head -n 1 \"$MUSTER_GATE\"",timeout=86400}]}]"#;

/// These features act outside the sandbox, spend outside the thread, or throw a paid reply away when a steer comes.
const FEATURES_OFF: [&str; 9] = [
    "apps",
    "browser_use",
    "computer_use",
    "goals",
    "image_generation",
    "instant_interrupt",
    "memories",
    "multi_agent",
    "plugins",
];

pub(super) fn arguments(launch: &Launch) -> Vec<String> {
    let gate: &[&str] = if launch.setup.ask_before_model { &["--enable", "hooks", "-c", GATE_HOOK] } else { &[] };
    ["app-server"].iter().chain(gate).map(|&argument| argument.into()).collect()
}

/// Codex forgets its settings on resume, so a new thread and a resumed one get the same.
pub(super) fn thread(launch: &Launch) -> Value {
    let mut config: Map<_, _> = FEATURES_OFF.iter().map(|name| (format!("features.{name}"), false.into())).collect();
    config.extend([("agents.enabled".into(), false.into()), ("web_search".into(), "disabled".into())]);
    if launch.powers.context_files == Ambient::Off {
        config.insert("project_doc_max_bytes".into(), 0.into());
    }
    json!({
        "model": launch.model.id,
        "approvalPolicy": "never",
        "baseInstructions": launch.setup.replace_prompt,
        "developerInstructions": Some(&launch.setup.append_prompt).filter(|text| !text.is_empty()),
        "config": config,
    })
}

/// Turns off the MCP servers in the user's `config`, since they would run outside the sandbox.
pub(super) fn disable_mcp_servers(thread: &mut Value, config: &Value) {
    let names = config["mcp_servers"].as_object().into_iter().flat_map(Map::keys);
    thread["config"]["mcp_servers"] = names.map(|name| (name, json!({"enabled": false}))).collect();
}

/// Codex runs only hooks that are trusted. This trusts ours, for this thread alone; `None` if it was not loaded.
pub(super) fn trust_gate(thread: &mut Value, listed: &Value) -> Option<()> {
    let hook = list(&listed["data"][0]["hooks"]).iter().find(|hook| is_gate(hook))?;
    thread["config"]["hooks.state"] = json!({string(&hook["key"]): {"trusted_hash": hook["currentHash"]}});
    Some(())
}

pub(super) fn is_gate(hook: &Value) -> bool {
    hook["source"] == "sessionFlags" && hook["eventName"] == "preModelRequest"
}

pub(super) fn effort(thinking: Thinking) -> String {
    if thinking == Thinking::Off { "none".into() } else { thinking.to_string() }
}
