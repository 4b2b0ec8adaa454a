//! Schemas, RPC methods, tool parameters and flags, as each of the two builds describes its own.

use std::path::Path;

use muster_testkit::breaks::{self, Direction};
use muster_testkit::{Lab, Request, Running, call, paths, released, say};
use serde_json::{Value, json};

use super::before_upgrade;

#[track_caller]
fn assert_none(what: &str, breaks: &[String]) {
    assert!(breaks.is_empty(), "{what} breaks the release:\n{}", breaks.join("\n"));
}

#[test]
fn the_schemas_and_the_rpc_methods_hold() {
    let labs = [before_upgrade(), Lab::new()];
    let schemas = |name| labs.each_ref().map(|lab| lab.muster(&["schema", name]).exited(0).json());
    for (name, direction) in [("plan", Direction::Input), ("document", Direction::Output), ("event", Direction::Output)]
    {
        let [old, new] = schemas(name);
        assert_none(name, &breaks::in_schema(&old, &new, direction));
    }
    let [old, new] = schemas("rpc");
    assert_none("rpc", &breaks::in_openrpc(&old, &new));
}

#[test]
fn the_commands_and_their_flags_hold() {
    let labs = [before_upgrade(), Lab::new()];
    let pages = |args: &[&str]| labs.each_ref().map(|lab| lab.muster(args).exited(0).stdout);
    let [overview, new_overview] = pages(&["--help"]);
    assert_none("muster", &breaks::in_help(&overview, &new_overview));
    let commands = breaks::subcommands(&overview);
    assert!(commands.contains(&"resume"), "{overview}");
    for command in commands {
        let [old, new] = pages(&[command, "--help"]);
        assert_none(command, &breaks::in_help(&old, &new));
    }
}

#[test]
fn the_parameters_of_the_tools_hold() {
    let old = delegate(&before_upgrade(), &released::source().unwrap());
    let new = delegate(&Lab::new(), paths::root());
    for (what, tool, old, new) in [
        ("the parent's tool", "subagent", &old.parent, &new.parent),
        ("a child's tool", "subagent", &old.child, &new.child),
        ("a child's tool", "contact_supervisor", &old.child, &new.child),
        ("a child's tool", "structured_output", &old.child, &new.child),
    ] {
        let breaks = breaks::in_schema(parameters(old, tool), parameters(new, tool), Direction::Input);
        assert_none(&format!("{what} `{tool}`"), &breaks);
    }
}

/// What the model was asked in a delegation.
struct Requests {
    parent: Request,
    child: Request,
}

/// Has a pi with this package start a child that gets every tool of muster's.
fn delegate(lab: &Lab, package: &Path) -> Requests {
    let plan = json!({"task": "CHILD", "spawns": ["*"], "outputSchema": {"type": "object"}});
    lab.model.on("PARENT", [call("subagent", plan), say("bye")]);
    lab.model.on("CHILD", [muster_testkit::structured(json!({})), say("done")]);
    let mut pi = lab.pi_command(&["--mode", "json", "-p", "PARENT", "-e"]);
    Running::start(pi.arg(package).env("MUSTER_BIN", lab.binary()), b"").finish().exited(0);
    Requests { parent: lab.model.last("PARENT"), child: lab.model.last("CHILD") }
}

fn parameters<'a>(request: &'a Request, tool: &str) -> &'a Value {
    let mut functions = request.body["tools"].as_array().unwrap().iter().map(|offered| &offered["function"]);
    &functions.find(|function| function["name"] == tool).unwrap_or_else(|| panic!("{tool} is not offered"))["parameters"]
}
