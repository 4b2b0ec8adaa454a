//! The tables in which a Codex agent switches tools on and off.

use serde_json::{Map, Value};

use crate::config::tools::tool_name;

/// Codex adds these to its tools. pi has neither.
const EXTRAS: [&str; 2] = ["view_image", "web_search"];

/// Returns the tools that are switched off, under pi's names.
pub(super) fn take_switches(fields: &mut Map<String, Value>) -> Vec<String> {
    if let Some(Value::Object(tools)) = fields.get_mut("tools") {
        tools.retain(|name, _| !EXTRAS.contains(&name.as_str()));
        if tools.is_empty() {
            fields.shift_remove("tools");
        }
    }
    let has_no_shell = fields.get("features").is_some_and(|features| features["shell_tool"] == false);
    let servers = fields.get("mcp_servers").and_then(Value::as_object).into_iter().flatten();
    let of_servers = servers.flat_map(|(name, server)| {
        // pi can only deny, so a list of the tools to keep takes them all.
        if server["enabled"] == false || server["enabled_tools"].is_array() {
            return vec![format!("mcp:{name}")];
        }
        let tools = server["disabled_tools"].as_array().into_iter().flatten().filter_map(Value::as_str);
        tools.map(|tool| format!("mcp:{name}/{tool}")).collect()
    });
    has_no_shell.then(|| "bash".to_owned()).into_iter().chain(of_servers).map(|name| tool_name(&name)).collect()
}
