//! A scout, three reviewers, a summary and a worker on a sample repository, within a budget. The worker claims
//! success too soon, and a real test sends it back. Only the model is make-believe.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use muster_testkit::{Api, Lab, Model, Request, Tools, Turn, call, paths, say};
use serde_json::{Value, json};

use crate::shell::build_debug;

/// Runs the demo on this terminal.
pub fn run() -> Result<()> {
    Tools::get()?;
    let muster = build_debug()?;
    // The run's files outlive the lab, for a look afterwards.
    let mut lab =
        Lab::new().metered(Api::Chat).with_binary(&muster).with_env("MUSTER_HOME", paths::root().join("target/demo"));
    for name in ["TERM", "COLORTERM", "NO_COLOR"] {
        if let Some(value) = std::env::var_os(name) {
            lab = lab.with_env(name, value);
        }
    }
    let mut command = stage(&lab)?;

    eprintln!("\nThe model in this demo is scripted and runs on loopback: no key is used, and its costs are made up.");
    eprintln!("The children are real pi sessions, and their tool calls really run, in a scratch repository.\n");
    eprintln!("$ muster run xtask/demo/plan.yaml");
    let status = command.status()?;
    ensure!(status.success(), "the demo's run did not complete ({status})");
    eprintln!(
        "\nFor its report, put the run's ID in: MUSTER_HOME=target/demo target/debug/muster report ID --html target/run.html"
    );
    Ok(())
}

/// Puts the sample repository and the script in place, and returns the command that runs the plan.
fn stage(lab: &Lab) -> Result<Command> {
    let demo = paths::root().join("xtask/demo");
    for file in fs::read_dir(demo.join("repo"))? {
        let file = file?;
        lab.write(file.file_name(), fs::read(file.path())?);
    }
    lab.commit();
    script(&lab.model);
    let mut command = lab.muster_command(&["run"]);
    command.arg(demo.join("plan.yaml"));
    Ok(command)
}

/// Each answer quotes what its tools really returned.
fn script(model: &Model) {
    let read = |path: &str| ("read", json!({"path": path}));
    let bash = |command: &str| ("bash", json!({"command": command}));
    model.on_request("Mend these faults", worker);
    model.on_request("Merge these reviews", |request| {
        let task = request.user_text();
        let findings = task.lines().filter(|line| line.starts_with("cart."));
        spoken(findings.zip(1..).map(|(finding, number)| format!("{number}. {finding}\n")).collect())
    });
    child(model, "Map this repository", vec![("ls", json!({})), read("cart.js")], |results| {
        let sources: Vec<&str> = results[0].lines().filter(|name| name.ends_with(".js")).collect();
        format!("A shopping cart and its test: {}.", sources.join(", "))
    });
    let two_items = "[{price: 5, quantity: 1}, {price: 7, quantity: 1}]";
    let probe = format!("node -e 'import(\"./cart.js\").then((cart) => console.log(cart.total({two_items}, 0)))'");
    child(model, "Check that the code is correct", vec![read("cart.js"), bash(&probe)], |results| {
        format!("cart.js:3 skips the first item: a cart of $5 and $7 comes to ${}.", results[1].trim())
    });
    let count = bash("node --test --test-reporter=tap | grep -c '^ok'");
    child(model, "Check what the tests miss", vec![read("cart.test.js"), count], |results| {
        format!("cart.test.js has {} passing test, of an empty cart. None has items or a discount.", results[1].trim())
    });
    child(model, "Check for code that could go", vec![bash("git grep -n oldTotal | cut -d: -f1,2")], |results| {
        format!("{} defines oldTotal, which nothing calls.", results[0].trim())
    });
}

/// Adds a test, and says that it passes. It mends the code only once it is shown the failure.
fn worker(request: &Request) -> Turn {
    let test = "test('every item counts', () => assert.equal(total([{ price: 5, quantity: 2 }], 0), 10));";
    let mend = json!({"path": "cart.js", "edits": [{"oldText": "let i = 1", "newText": "let i = 0"}]});
    match (request.turn(), request.mentions("every item counts")) {
        (0, _) => typed("bash", json!({"command": format!("echo \"{test}\" >> cart.test.js")})),
        (2, true) => typed("edit", mend),
        (_, true) => spoken("The new test failed, as total() skipped the first item. cart.js now counts it.".into()),
        (_, false) => spoken("I added a test, and all tests pass.".into()),
    }
}

/// A child that makes these tool calls, one a turn, and then answers from their results.
fn child(model: &Model, cue: &str, calls: Vec<(&'static str, Value)>, answer: fn(&[String]) -> String) {
    model.on_request(cue, move |request: &Request| match calls.get(request.turn()) {
        Some((tool, arguments)) => typed(tool, arguments.clone()),
        None => spoken(answer(&request.tool_results())),
    });
}

fn typed(tool: &str, arguments: Value) -> Turn {
    call(tool, arguments).typed_in(Duration::from_millis(600))
}

fn spoken(text: String) -> Turn {
    say(text).chunked(4).paced(Duration::from_millis(30))
}

#[cfg(test)]
mod tests {
    use muster_testkit::{Api, Lab, Running};

    #[test]
    fn the_tools_find_a_fault_and_a_test_gets_it_mended() {
        let lab = Lab::new().metered(Api::Chat);
        let answer = Running::start(&mut super::stage(&lab).unwrap(), b"").finish().exited(0).stdout;
        assert!(answer.contains("The new test failed") && lab.read("cart.js").contains("let i = 0"), "{answer}");
        let summary = lab.model.last("Mend these faults").user_text();
        for found in ["comes to $7.", "has 1 passing test", "cart.js:9 defines oldTotal"] {
            assert!(summary.contains(found), "{summary}");
        }
        assert!(lab.model.last("The scout says").mentions("cart.js, cart.test.js"));
    }
}
