//! JavaScript workflows, on the real pi.

use muster_testkit::manual::blocks;
use muster_testkit::{Lab, Signal, bash, call, paths, say, structured, wait_until};
use serde_json::{Value, json};

use crate::support::{Text, column, complete, ending, gated};

fn example(lab: &Lab, name: &str, flags: &[&str]) -> Value {
    let file = paths::root().join("examples").join(name);
    lab.muster(&[&["run", file.to_str().unwrap(), "--json"], flags].concat()).json()
}

#[test]
fn find_bugs() {
    let lab = Lab::new();
    lab.model.on("Find bugs in src", [structured(json!({"bugs": ["a leak", "a ghost"]})), say("")]);
    lab.model.on_request("Someone reports", |request| {
        let is_real = request.mentions("a leak") != request.mentions("it is intended");
        if request.turn() == 0 { structured(json!({"real": is_real})) } else { say("") }
    });
    let run = complete(example(&lab, "find-bugs.js", &["-t", "src"]));
    assert_eq!(
        json!([run["name"], run["output"], run["log"]]),
        json!(["find-bugs", r#"["a leak"]"#, ["2 bugs to judge"]])
    );
    assert_eq!(column(&run, "phase"), ["Find", "Judge", "Judge", "Judge", "Judge", "Judge", "Judge"]);
}

#[test]
fn fix_until_green() {
    let lab = Lab::new();
    lab.model.on_request("Make", |request| match request.turn() {
        0 => bash(&format!("echo {} >> tries", request.model())),
        _ => say("tried"),
    });
    let args = json!({"test": "grep -q b tries", "models": ["a", "b", "c"]}).to_string();
    let run = complete(example(&lab, "fix-until-green.js", &["--args", &args]));
    assert_eq!(run["output"], "The tests pass, after a fix by b.");
    lab.muster(&["apply", run["runId"].text(), "--only", "complete"]).exited(0);
    assert_eq!(lab.read("tries"), "a\nb\n");
}

#[test]
fn a_killed_script_goes_on_from_the_journal_and_then_from_an_edit() {
    let lab = Lab::new();
    lab.model.on("Find bugs in src", [structured(json!({"bugs": ["x"]})), say("")]);
    lab.model.on("Is this real", [gated("go"), say("yes")]).on("MORE", [say("more")]);
    let source = blocks("js").into_iter().find(|block| block.contains("export const meta")).unwrap();
    lab.write("audit.js", &source);
    let started = lab.muster(&["run", "audit.js", "--arg", "dir=src", "--detach", "--json"]).json();
    let id = started["runId"].text();
    wait_until("the second child's tool", || lab.has("go.waits"));
    lab.supervisor(id).signal(Signal::KILL);
    wait_until("the loss", || lab.status(id)["state"] == "lost");
    lab.write("go", "");
    lab.write("audit.js", source.replace("return bugs", "return (await agent('MORE')) + bugs"));
    assert_eq!(complete(lab.muster(&["resume", id, "--json"]).json())["output"], r#"["x"]"#);

    let asked = lab.model.requests().len();
    assert_eq!(lab.muster(&["resume", id, "--script", "audit.js"]).exited(0).stdout.trim(), "morex");
    assert_eq!(lab.model.requests().len(), asked + 1);
    lab.write("audit.js", "\nconst = 1");
    assert_has!(lab.muster(&["resume", id, "--script", "audit.js"]).exited(2).stderr, "audit.js:2");
}

#[test]
fn the_tool_takes_a_script_in_each_way_and_a_call_carries_on_a_conversation() {
    let lab = Lab::new();
    let source = "const first = await runs.run('a', {task: 'KID', worktree: true})
        const gate = {command: 'cat data', output: 'json'}
        return (await runs.run('b', {task: 'AGAIN', resume: first.runId, gate})).structuredOutput";
    lab.write("flows/short.js", "return args.n + 1");
    let calls = [
        call("subagent", json!({"script": source})),
        call("subagent", json!({"workflow": "flows/short.js", "args": {"n": 41}})),
        say("Here:\n```js workflow\nreturn 'fenced'\n```").and_call("subagent", json!({"workflow": true})),
        say("done"),
    ];
    lab.model.on("PARENT", calls);
    lab.model.on("KID", [bash("printf '[1' > data"), say("begun"), bash("echo ',2]' >> data"), say("ended")]);
    lab.parent("PARENT");
    assert_has!(
        lab.model.last("PARENT").tool_results().concat(),
        "result ===\n[1,2]",
        "result ===\n42",
        "result ===\nfenced"
    );
    assert!(lab.model.last("AGAIN").mentions("KID") && !lab.model.last("AGAIN").mentions("parent agent"));
}

#[test]
fn a_saved_script_is_listed_and_a_projects_needs_trust_for_commands() {
    let lab = Lab::new();
    let touch = "export const meta = {name: 't', description: 'Touches'}\nawait agent('touch ran', {run: 'sh'})";
    lab.write(".claude/workflows/touch.js", touch);
    let mine = "await agent('true', {run: 'sh'}); await workflow('touch')";
    lab.write(lab.agent_dir.join("workflows/mine.js"), mine);
    assert_has!(lab.muster(&["agents"]).stdout, "touch(args)", "Touches", "mine(args)");
    for name in ["touch", "mine"] {
        assert_has!(lab.muster(&["run", name]).exited(1).stderr, "touch.js:2", "not trusted");
    }
    assert!(!lab.has("ran"));
    lab.muster(&["run", "mine", "--approve"]).exited(0);
    assert!(lab.has("ran"));
}

#[test]
fn a_runaway_script_fails_while_its_server_goes_on() {
    let lab = Lab::new();
    let mut server = lab.serve();
    let [endless, stopped] = ["\nfor (;;) {}"; 2].map(|source| server.start_run(json!({"script": source})));
    assert_eq!(server.call("run.stop", stopped)["state"], "stopped");
    assert_eq!(complete(server.run(json!({"script": "return 1"})))["output"], "1");
    let run = server.call("run.wait", endless);
    assert_eq!(ending(&run), "failed/script_error");
    assert_has!(run["error"], "script:", "over 5 s");
}
