//! The plans under `examples/`.

use muster_testkit::{Gate, Lab, bash, call, fail, paths, say, structured};
use serde_json::{Value, json};

use crate::actions::wait_for_approval;
use crate::support::{Text, column, complete};

fn run_example(lab: &Lab, name: &str) -> Value {
    let plan = paths::root().join(format!("examples/{name}.yaml"));
    let run = complete(lab.muster(&["run", plan.to_str().unwrap(), "-t", "THE JOB", "--json"]).json());
    assert!(run["warnings"][0].is_null(), "{}", run["warnings"]);
    run
}

#[test]
fn parallel_review() {
    let (lab, together) = (Lab::new(), Gate::opening_at(3));
    lab.model.on("Merge these reviews of THE JOB", [say("merged")]);
    for side in ["correctness", "test coverage", "simplicity"] {
        lab.model.on(&format!("THE JOB for {side}"), [say(format!("on {side}")).held_by(&together)]);
    }
    assert_eq!(run_example(&lab, "parallel-review")["output"], "merged");
    assert_has!(lab.model.last("Merge").user_text(), "on correctness", "on test coverage", "on simplicity");
}

#[test]
fn review_until_clean() {
    let lab = Lab::new();
    lab.model.on("Fix these findings", [bash("echo mended > work"), say("fixed")]);
    lab.model.on_request("Review the uncommitted", |request| match request.turn() {
        0 => call("read", json!({"path": "work"})),
        1 if request.last_tool_result().contains("mended") => structured(json!({"clean": true, "findings": []})),
        1 => structured(json!({"clean": false, "findings": ["it is sloppy"]})),
        _ => say(""),
    });
    lab.model.on("THE JOB", [bash("echo sloppy > work"), say("made")]);
    let run = run_example(&lab, "review-until-clean");

    assert_eq!(column(&run, "label"), ["implement", "review", "repair", "review", "repair"]);
    assert_eq!(column(&run, "status"), ["complete", "complete", "complete", "complete", "skipped"]);
    assert!(lab.model.last("Fix these findings").mentions("it is sloppy"));
}

#[test]
fn isolated_review_loop() {
    let lab = Lab::new();
    lab.model.on("Fix these findings", [bash("echo mended > work"), say("fixed")]);
    lab.model.on_request("Review the changes", |request| match request.turn() {
        0 => call("read", json!({"path": "work"})),
        1 => structured(json!({"clean": request.last_tool_result().contains("mended"), "findings": []})),
        _ => say(""),
    });
    lab.model.on("THE JOB", [bash("echo sloppy > work"), say("made")]);
    let run = run_example(&lab, "isolated-review-loop");

    assert_eq!(column(&run, "status"), ["complete", "complete", "complete", "complete", "skipped"]);
    lab.muster(&["apply", run["runId"].as_str().unwrap(), "--branch", "done"]).exited(0);
    assert_eq!(lab.git(&["show", "--format=%s", "--name-only", "done"]), "THE JOB\n\nwork\n");
    assert_eq!(lab.git(&["show", "done:work"]) + &lab.git(&["status", "--porcelain"]), "mended\n");
}

#[test]
fn a_branch_each() {
    let lab = Lab::new();
    for (task, name) in [("smallest change", "Small"), ("thoroughly", "Thorough")] {
        let commit = format!("echo {name} > notes.txt; git -c user.name=c -c user.email=c@c commit -qam {name}");
        lab.model.on(task, [bash(&commit), say("made")]);
    }
    let run = run_example(&lab, "a-branch-each");
    lab.muster(&["apply", run["runId"].as_str().unwrap(), "--branch", "try/{label}"]).exited(0);
    let branches = lab.git(&["for-each-ref", "--format=%(refname:short) %(subject)", "refs/heads/try"]);
    assert_eq!(branches, "try/small Small\ntry/thorough Thorough\n");
}

#[test]
fn map_reduce() {
    let lab = Lab::new();
    lab.write("src/other.txt", "second file\n");
    let files = ["notes.txt", "src/other.txt"];
    lab.model.on("Answer this question", [say("the answer")]);
    lab.model.on("List the files", [structured(json!({"files": files})), say("")]);
    for file in files {
        lab.model.on_request(&format!("Read {file}"), move |request| match request.turn() {
            0 => call("read", json!({"path": file})),
            _ => say(request.last_tool_result()),
        });
    }
    let run = run_example(&lab, "map-reduce");

    assert_eq!(column(&run, "label"), ["pick files", "notes.txt", "src/other.txt", "answer"]);
    assert_has!(lab.model.last("Answer this question").user_text(), "THE JOB", "first line", "second file");
}

#[test]
fn plan_approve_build() {
    let lab = Lab::new();
    lab.model.on("approved plan", [bash("touch built"), say("built")]).on("THE JOB", [say("THE PLAN")]);
    let plan = paths::root().join("examples/plan-approve-build.yaml");
    let started = lab.muster(&["run", plan.to_str().unwrap(), "-t", "THE JOB", "--detach", "--json"]).json();
    let id = started["runId"].text();
    wait_for_approval(&lab, id);
    assert_has!(lab.muster(&["status", id]).stdout, "THE PLAN", "Build this?", "yes|no");
    assert!(lab.model.asked("approved plan").is_empty());

    lab.muster(&["reply", id, "yes"]).exited(0);
    assert_eq!(complete(lab.muster(&["wait", id, "--json"]).json())["output"], "built");
    assert!(lab.model.last("approved plan").mentions("THE PLAN"));
}

#[test]
fn scout_plan_implement() {
    let lab = Lab::new();
    lab.model.on("THE PLAN", [call("write", json!({"path": "change", "content": "made"})), say("done")]);
    lab.model.on("THE MAP", [say("THE PLAN")]).on("THE JOB", [say("THE MAP")]);
    let run = run_example(&lab, "scout-plan-implement");

    assert_eq!(column(&run, "agent"), ["scout", "planner", "worker"]);
    assert!(lab.model.requests().iter().all(|request| request.mentions("THE JOB")));
    assert_eq!(lab.read("change"), "made");
}

#[test]
fn best_of_three() {
    let lab = Lab::new();
    let provider = lab.model.provider(&["a", "claude-opus-5-5", "claude-sonnet-5-5", "claude-haiku-5-5"]);
    lab.write(lab.agent_dir.join("models.json"), json!({"providers": {"lab": provider}}).to_string());
    lab.write("package.json", r#"{"scripts": {"test": "grep -q good notes.txt"}}"#);
    lab.model.on("Pick the best", [structured(json!({"pick": "step-1-agent-2", "reason": "It is shorter."})), say("")]);
    lab.model.on_request("THE JOB", |request| {
        let text = [("claude-opus-5-5", "good-$((6*7))"), ("claude-sonnet-5-5", "good")]
            .into_iter()
            .find(|it| it.0 == request.model());
        let turn = match request.turn() {
            0 => bash(&format!("echo {} > notes.txt", text.map_or("bad", |it| it.1))),
            _ => say(format!("by {}", request.model())),
        };
        turn.usage(10, 10)
    });
    let plan = paths::root().join("examples/best-of-three.yaml");
    let done = lab.muster(&["run", plan.to_str().unwrap(), "-t", "THE JOB"]).exited(0);

    assert_eq!(done.stdout.trim(), "by claude-sonnet-5-5");
    assert_has!(lab.model.last("Pick the best").user_text(), "+good-42", "`npm test` passed", "smallest change");
    let line = |model| done.stderr.lines().find(|line| line.contains(model) && line.contains('$')).unwrap().to_owned();
    assert_has!(line("lab/claude-sonnet-5-5"), "picked", "1/1 passed", "1 file");
    assert_has!(line("lab/claude-haiku-5-5"), "acceptance_rejected", "0/1 passed");
    assert_has!(done.stderr, "It is shorter.");
    let runs = lab.muster(&["list", "--json"]).json();
    lab.muster(&["apply", runs["runs"][0]["runId"].as_str().unwrap()]).exited(0);
    assert_eq!(lab.read("notes.txt"), "good\n");
}

#[test]
fn audit() {
    let lab = Lab::new();
    lab.write(".pi/workflows/audit.yaml", std::fs::read(paths::root().join("examples/audit.yaml")).unwrap());
    lab.model.on("Rank these", [say("ranked")]).on("a.py for leaks", [say("a leak")]).on("b.py", [fail(400, "no")]);
    assert_has!(lab.muster(&["agents"]).stdout, r#"audit(files, focus="security")  Audits each file"#);
    assert_has!(lab.muster(&["run", "audit"]).exited(2).stderr, "args.files", "--args");
    assert_has!(lab.muster(&["run", "audit", "--arg", "fokus=x"]).exited(2).stderr, "did you mean `focus`");

    let run =
        lab.muster(&["run", "audit", "--args", r#"{"files": ["a.py", "b.py"]}"#, "--arg", "focus=leaks", "--json"]);
    assert_eq!(column(&complete(run.json()), "label"), ["a.py", "b.py", "reviewer"]);
    assert_has!(lab.model.last("a.py for leaks").system_text(), "You audit one file");
    assert_has!(lab.model.last("Rank these").user_text(), "a leak", "key b.py) ===\n[This step failed");
    assert_has!(lab.muster(&["list"]).stdout, "audit: Audit a.py");
}

#[test]
fn lint_and_fix() {
    let lab = Lab::new();
    lab.write("package.json", r#"{"scripts": {"lint": "! grep -s TODO code"}}"#);
    let plan = paths::root().join("examples/lint-and-fix.yaml");
    let run = || lab.muster(&["run", plan.to_str().unwrap(), "--json"]).json();
    assert_eq!(column(&complete(run()), "status"), ["complete", "skipped", "complete"]);
    assert!(lab.model.requests().is_empty());

    lab.model.on("TODO hard", [fail(400, "too hard")]).on("TODO easy", [bash("echo done > code"), say("mended")]);
    lab.write("code", "TODO easy\n");
    assert_eq!(column(&complete(run()), "status"), ["failed", "complete", "complete"]);
    assert_has!(lab.read("lint-report.md"), "mended");

    lab.write("code", "TODO hard\n");
    assert_eq!(run()["state"], "failed");
    assert_has!(lab.read("lint-report.md"), "This step failed", "too hard");
}

#[test]
fn the_recipes_show_the_examples_as_they_are() {
    let read = |path: &str| std::fs::read_to_string(paths::root().join(path)).unwrap();
    let recipes = read("docs/recipes.md");
    let sections: Vec<&str> = recipes.split("```yaml\n").skip(1).collect();
    assert_eq!(sections.len(), 6);
    for section in sections {
        let (plan, rest) = section.split_once("```").unwrap();
        let example = read(&rest.split_whitespace().find(|word| word.starts_with("$examples/")).unwrap()[1..]);
        assert_eq!(example.split_inclusive('\n').filter(|line| !line.starts_with('#')).collect::<String>(), plan);
    }
}
