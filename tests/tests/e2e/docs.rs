//! The manual's examples run. Those that need another agent are in the external tests, and those that install muster
//! in the package tests.

use muster_testkit::manual::{blocks, faults_in_tables, furnish, needs_other_agents, pages};
use muster_testkit::{Lab, Running, call, paths, say};
use serde_json::{Value, json};

use crate::support::{Text, complete};

fn block_with(language: &str, text: &str) -> String {
    blocks(language).into_iter().find(|block| block.contains(text)).unwrap()
}

#[test]
fn every_plan_runs() {
    let (lab, plans) = (furnish(Lab::new()), blocks("yaml"));
    lab.git(&["branch", "release-1.2"]);
    assert!(plans.len() >= 5);
    // Those that are files under `examples/` have tests of their own.
    let files = std::fs::read_dir(paths::root().join("examples")).unwrap().flatten();
    let examples: String = files.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect();
    for plan in plans.iter().filter(|plan| !needs_other_agents(plan) && !examples.contains(*plan)) {
        // A group has its tasks already.
        let task: &[&str] = if plan.lines().any(|line| line.starts_with("tasks:")) { &[] } else { &["-t", "The job"] };
        let args: &[&str] = if plan.starts_with("args:") { &["--args", r#"{"files": ["a.py"]}"#] } else { &[] };
        let run = complete(lab.muster_with_stdin(&[&["run", "-", "--json"], task, args].concat(), plan).json());
        assert_lacks!(run["warnings"].to_string(), "cannot see the changes");
    }
}

#[test]
fn the_commands_run() {
    let lab = furnish(Lab::new());
    std::fs::create_dir_all(lab.home.join(".local/share")).unwrap();
    std::os::unix::fs::symlink(paths::root(), lab.home.join(".local/share/muster")).unwrap();
    let run = complete(lab.run(json!({"agent": "worker", "task": "x", "worktree": true})));
    let patches = block_with("sh", "muster discard").replace("ID", run["runId"].text());
    let readme = block_with("sh", "muster run -a scout").replace("cargo xtask install", "");
    let script = format!(r#"muster() {{ "$0" "$@"; }}; {patches} cat work; {readme}"#);
    let mut shell = lab.command("sh");
    assert_has!(Running::start(shell.args(["-ec", &script]).arg(lab.binary()), b"").finish().exited(0).stdout, "+more");
}

#[test]
fn the_agent_file_and_the_settings_are_read_whole() {
    let lab = Lab::new();
    lab.agent("style", block_with("markdown", "description:"));
    lab.settings(serde_json::from_str(&block_with("json", "machines")).unwrap());
    let plan = json!({"chain": [{"agent": "style", "task": "x", "machine": "box"}, {"machine": "cluster"}]});
    assert_has!(lab.muster_with_stdin(&["check", "-"], plan.to_string()).exited(0).stdout, "maxTurns 20", "cluster");
    assert_eq!(lab.muster(&["agents", "--json"]).json()["warnings"], json!([]));
    lab.settings(serde_json::from_str(&block_with("json", "agentOverrides")).unwrap());
    assert_eq!(lab.muster(&["agents", "--json"]).json()["warnings"], json!([]));
}

#[test]
fn the_request_and_the_tool_call_are_taken() {
    let lab = Lab::new();
    let arguments: Value = serde_json::from_str(&block_with("json", r#""async""#)).unwrap();
    lab.model.on("PARENT", [call("subagent", arguments), call("subagent", json!({"action": "wait"})), say("")]);
    let lab = furnish(lab);
    lab.parent("PARENT");
    assert_has!(lab.model.last("PARENT").tool_results().concat(), "verify commands passed");

    let mut rpc = lab.serve();
    let request: Value = serde_json::from_str(&block_with("json", "jsonrpc")).unwrap();
    let id = rpc.call(request["method"].text(), request["params"].clone())["runId"].take();
    complete(rpc.call("run.wait", json!({"runId": id})));
}

#[test]
fn no_table_repeats_a_row_and_the_readme_lists_each_page_once() {
    assert_eq!(faults_in_tables("| a |\n|---|\n| a |\n| 1 | 2 |\n\n| a |\n"), ["| a |", "| 1 | 2 |"]);
    let readme = std::fs::read_to_string(paths::root().join("README.md")).unwrap();
    let contents = readme.split_once("\n## Manual\n").unwrap().1;
    for (path, text) in pages() {
        assert_eq!(faults_in_tables(&text), [""; 0], "in {}", path.display());
        let name = path.file_name().unwrap().display().to_string();
        assert_eq!(contents.matches(&format!("(docs/{name})")).count(), usize::from(name != "README.md"), "{name}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    for (path, text) in pages() {
        let prose: String = text.split("```").step_by(2).collect();
        for link in prose.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|it| !it.contains("://"))
        {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let page = std::fs::read_to_string(&target).unwrap_or_default();
            let mut headings = page
                .lines()
                .filter(|line| line.starts_with('#'))
                .map(|line| anchor(line.trim_start_matches('#').trim()));
            assert!(
                target.exists() && (wanted.is_empty() || headings.any(|it| it == wanted)),
                "{}: {link}",
                path.display()
            );
        }
    }
}
