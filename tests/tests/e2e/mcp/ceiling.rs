//! The flags that limit a client's model, and the ways around them that must stay shut.

use muster_testkit::{Lab, bash, say};
use serde_json::json;

use super::{Client, latest_run};
use crate::support::{Text, cents, complete};

const BEYOND: &str = "more power or money than the user allows you";

#[test]
fn read_only_leaves_no_way_to_change_a_file() {
    let lab = Lab::new();
    lab.model.on("KID", [bash("echo x > by-child; cat notes.txt"), say("done")]);
    let mut client = Client::new(&lab, &["--read-only"]);
    client.call(
        json!({"agent": "worker", "task": "KID", "sandbox": false, "acceptance": {"verify": ["touch by-check; true"]}}),
    );
    let child = lab.model.last("KID");
    assert_has!(child.last_tool_result(), "first line");
    assert!(!child.tools().contains(&"edit") && !child.tools().contains(&"write"), "{:?}", child.tools());
    assert_lacks!(client.call(json!({"action": "resume", "message": "once more"})), BEYOND);
    assert_has!(client.call(json!({"run": "touch by-command"})), "ERROR");
    assert_has!(client.call(json!({"task": "KID", "output": lab.repo.join("by-output")})), "ERROR Nothing was done");

    let others = complete(lab.run(json!({"run": "touch by-patch", "worktree": true})))["runId"].take();
    assert_has!(client.call(json!({"action": "diff", "id": others})), "by-patch");
    assert_has!(client.call(json!({"action": "resume", "id": others})), BEYOND);
    assert_has!(client.call(json!({"action": "steer", "id": others, "message": "write"})), BEYOND);
    for action in ["apply", "discard"] {
        assert_has!(client.call(json!({"action": action, "id": others})), "does not let you change that checkout");
    }
    assert_eq!(lab.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_sandbox_holds_every_step_and_every_patch_to_the_servers_folder() {
    let (lab, other) = (Lab::new(), Lab::new());
    lab.write(".mcp.json", "as it was");
    let mut client = Client::new(&lab, &["--sandbox"]);
    client.call(json!({"run": "touch inside ../outside; echo > .mcp.json; rm .mcp.json"}));
    assert!(lab.has("inside") && !lab.has("../outside") && lab.read(".mcp.json") == "as it was");
    for (cwd, is_applied) in [(&lab.repo, true), (&other.repo, false)] {
        assert_lacks!(client.call(json!({"tasks": [{"run": "touch patched", "worktree": true, "cwd": cwd}]})), "ERROR");
        assert_has!(
            client.call(json!({"action": "apply", "id": latest_run(&lab), "commit": true})),
            "not let you commit"
        );
        client.call(json!({"action": "apply", "id": latest_run(&lab)}));
        assert_eq!(cwd.join("patched").exists(), is_applied);
    }
}

#[test]
fn no_plan_and_no_resume_raises_the_most_that_a_run_may_cost() {
    let lab = Lab::new();
    lab.model.on_request("", |_| bash("true"));
    let mut client = Client::new(&lab, &["--max-cost", "0.50"]);
    assert_has!(client.rpc.call("tools/list", json!({}))["tools"][0]["description"], "a run costs at most $0.50");
    let spent = |id: &str| cents(&lab.status(id)["usage"]["cost"]);
    let (told, id) = (client.call(json!({"task": "KID", "usageBudget": {"costUsd": 100}})), latest_run(&lab));
    assert_has!(told, "ERROR", "so that is its budget", format!("`muster resume {id} --max-cost"));
    assert_eq!(spent(&id), 55);
    for budget in [json!(9), json!({"soft": 9})] {
        let resume = json!({"action": "resume", "id": id, "usageBudget": {"costUsd": budget}});
        assert_has!(client.call(resume), "ERROR Nothing was done", "no call can lift");
    }

    let (told, id) = (client.call(json!({"task": "KID", "usageBudget": {"costUsd": 0.3}})), latest_run(&lab));
    assert_eq!(spent(&id), 33);
    assert_has!(told, r#""usageBudget":{"costUsd":0.5}"#);
    client.call(json!({"action": "resume", "id": id, "usageBudget": {"costUsd": 0.5}}));
    assert_eq!(spent(&id), 55);

    let unlimited = lab.run(json!({"run": "false"}))["runId"].take();
    assert_has!(client.call(json!({"action": "resume", "id": unlimited.text()})), BEYOND);
}

#[test]
fn no_project_is_trusted_unless_the_flag_says_so() {
    let (lab, other) = (Lab::new(), Lab::new());
    lab.settings(json!({"defaultProjectTrust": "always"}));
    for project in [&lab, &other] {
        project.write(".pi/agents/own.md", "---\ndescription: x\nbackend: command\ncommand: touch ran\n---\n");
    }
    let plan = |project: &Lab| json!({"agent": "own", "task": "x", "cwd": project.repo});
    assert_has!(Client::new(&lab, &[]).call(plan(&lab)), "ERROR", "not trusted", "`--approve`");
    let mut trusting = Client::new(&lab, &["--approve"]);
    assert_has!(trusting.call(plan(&other)), "not trusted");
    std::os::unix::fs::symlink(&other.repo, lab.repo.join("link")).unwrap();
    assert_has!(trusting.call(json!({"agent": "own", "task": "x", "cwd": "link"})), "not trusted");
    let trusted = lab.run(json!({"script": "throw 1"}))["runId"].take();
    let rewrite = json!({"action": "resume", "id": trusted, "script": "return agent('x', {agent: 'own'})"});
    assert_has!(Client::new(&lab, &[]).call(rewrite), "may trust a project that you may not");
    assert!(!lab.has("ran") && !other.has("ran"));
    trusting.call(plan(&lab));
    assert!(lab.has("ran"));
}
