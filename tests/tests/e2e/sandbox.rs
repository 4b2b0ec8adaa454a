//! A sandbox holds all that runs for a step. Some of these need user namespaces. `external/sandbox.rs` tries each means.

use muster_testkit::{Lab, Turn, bash, call, say, structured};
use serde_json::json;

use crate::support::{Text, complete, ending, endings};

on_both_hosts!(
    each_child_has_its_own_rule_and_is_told_of_it,
    a_worktree_child_edits_and_commits_also_in_a_follow_up,
    an_extension_that_replaces_the_shell_fails_the_step
);

fn write(path: impl AsRef<std::path::Path>) -> Turn {
    call("write", json!({"path": path.as_ref(), "content": "written"}))
}

fn edit(path: &str) -> Turn {
    call("edit", json!({"path": path, "edits": [{"oldText": "first", "newText": "edited"}]}))
}

fn each_child_has_its_own_rule_and_is_told_of_it(lab: Lab) {
    lab.settings(json!({"shellCommandPrefix": "GREETING='it'\\''s me'"}));
    let own = r#"echo "$GREETING" > "$TMPDIR/own" && cat "$TMPDIR/own" && echo "$TMPDIR""#;
    let tries = [bash("echo x > notes.txt"), write("made"), edit("notes.txt"), write("out/link/made"), bash(own)];
    lab.model.on("HELD", [bash("ln -s .. out/link")].into_iter().chain(tries).chain([write("out/a/b"), say("ok")]));
    lab.model.on("FREE", [write("free"), say("ok")]);
    let held = json!({"task": "HELD", "sandbox": {"mode": "read-only", "write": "out"}});
    complete(lab.run(json!({"tasks": [held, {"task": "FREE"}]})));

    assert_eq!(lab.git(&["status", "--porcelain", "-uall"]), "?? free\n?? out/a/b\n?? out/link\n");
    let last = lab.model.last("HELD");
    let rule = format!(") and {}. There is no network", lab.repo.join("out").display());
    assert_has!(last.user_text(), rule);
    let results = last.tool_results();
    results[1..5].iter().for_each(|denied| assert_has!(*denied, rule));
    let (greeting, temporary) = results[5].trim().split_once('\n').unwrap();
    assert_eq!(greeting, "it's me");
    assert!(!std::path::Path::new(temporary).exists());
    assert_eq!(last.tools(), lab.model.last("FREE").tools());
    assert_lacks!(lab.model.last("FREE").user_text(), "sandbox");
}

fn a_worktree_child_edits_and_commits_also_in_a_follow_up(lab: Lab) {
    let escape = format!("! touch {0}/made && ! touch {0}/.git/hooks/pre-push", lab.repo.display());
    let work = |name: &str| bash(&format!("{escape} && echo x > {name} && git add -A && git commit -qm {name}"));
    lab.model.on("", [edit("notes.txt"), work("one"), say("ok"), work("two"), say("again")]);
    let (before, checks) = (lab.checkout(), json!({"verify": [escape, "git log | grep one"]}));
    let plan = json!({"task": "work", "sandbox": "workspace", "worktree": {"setup": escape}, "acceptance": checks});
    let run = complete(lab.run(plan));
    lab.muster(&["resume", run["runId"].text(), "--message", "more"]).exited(0);
    before.assert_unchanged();
    lab.muster(&["apply", run["runId"].text(), "--commit"]).exited(0);
    assert_eq!(lab.git(&["log", "--format=%s"]), "two\none\nWork\n");
    assert_eq!(lab.read("notes.txt"), "edited line\n");
}

fn an_extension_that_replaces_the_shell_fails_the_step(lab: Lab) {
    let source = "import { createBashToolDefinition } from '@earendil-works/pi-coding-agent';
        export default (pi) => pi.registerTool(createBashToolDefinition(process.cwd()));";
    lab.extension("my-shell.ts", source);
    lab.model.on("", [bash("touch made"), say("ok")]);
    let run = lab.run(json!({"task": "work", "sandbox": "read-only"}));
    assert_has!(run["error"], "my-shell", "replaces `bash`", "`extensions`");
    assert!(!lab.has("made") && lab.model.requests().is_empty());
}

#[test]
fn a_ceiling_holds_commands_and_their_checks_and_a_denial_names_the_rule() {
    let lab = Lab::new();
    lab.settings(json!({"subagents": {"ceiling": {"sandbox": "read-only"}}}));
    let steps = json!([
        {"run": "touch made", "sandbox": false},
        {"task": "x", "backend": "command", "command": "touch made", "sandbox": "workspace"},
        {"run": "true", "acceptance": {"verify": ["touch made"]}},
    ]);
    let run = lab.run(json!({"tasks": steps}));
    assert_eq!(run["warnings"].as_array().unwrap().len(), 2, "{}", run["warnings"]);
    for step in run["steps"].as_array().unwrap() {
        assert_has!(step.to_string(), "\"failed\"", "A sandbox is in force");
    }
    let checks = json!({"verify": ["touch made"]});
    let fan_out = json!({"expand": {"items": ["a"]}, "parallel": {"run": "true"}, "acceptance": checks});
    assert_eq!(ending(&lab.run(json!({"chain": [fan_out]}))), "failed/acceptance_rejected");
    assert!(!lab.has("made"));
}

#[test]
fn a_commands_variables_act_only_inside() {
    let lab = Lab::new();
    // The loader of the first program that gets these writes that file.
    let env = json!({"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": lab.repo.join("made"), "VALUE": "passed"});
    let run = lab.run(json!({"run": "echo $VALUE; env | grep -c IN_SANDBOX", "env": env, "sandbox": "read-only"}));
    assert_has!(run["steps"][0]["output"], "passed\n", "\n0");
    assert_eq!(lab.git(&["status", "--porcelain"]), "");
}

#[test]
fn reviewers_and_nested_children_get_no_more_than_their_step() {
    let lab = Lab::new();
    let (home, extension) = (&lab.home, lab.write("x.ts", "export default () => {}"));
    let escape = format!("touch {}/made; touch inside", home.display());
    let wider = json!({"mode": "workspace", "write": [home], "network": true});
    let plans = [
        json!({"run": escape, "sandbox": wider}),
        json!({"run": escape, "cwd": home}),
        json!({"run": escape, "cwd": "link"}),
        json!({"run": "echo x", "output": home.join("made")}),
        json!({"task": "x", "extensions": [extension]}),
    ];
    let link = bash(&format!("ln -s {} link", home.display()));
    lab.model.on("<task>", [bash(&escape), structured(json!({"verdict": "no-blockers"}))]);
    lab.model.on("TOP", [link].into_iter().chain(plans.map(|plan| call("subagent", plan))).chain([say("ok")]));
    let plan =
        json!({"task": "TOP", "spawns": "*", "worktree": true, "sandbox": "workspace", "acceptance": {"review": {}}});
    let run = complete(lab.run(plan));
    assert_eq!(run["steps"][0]["worktree"]["files"], json!(["inside", "link"]));
    assert!(!home.join("made").exists() && !home.join("inside").exists());
    assert_has!(lab.model.last("<task>").tool_results()[0], "A sandbox is in force");
    let results = lab.model.asked("TOP").iter().map(|request| request.tool_results()).max_by_key(Vec::len).unwrap();
    assert_has!(results[3], "through a link");
    assert_has!(results[4], "outside the sandbox of the step");
    assert_has!(results[5], "an extension would run outside");
}

#[test]
fn muster_writes_no_answer_through_a_childs_link() {
    let lab = Lab::new();
    let kept = lab.write(lab.home.join("kept"), "");
    let (link, sandbox) =
        (format!("ln -s {} out/report.md", kept.display()), json!({"mode": "read-only", "write": "out"}));
    let run = lab.run(json!({"run": format!("{link}; echo answer"), "output": "out/report.md", "sandbox": sandbox}));
    assert_has!(run["steps"][0]["outputSaveError"], "through a link");
    assert_eq!((lab.read(&kept).as_str(), run["steps"][0]["output"].text()), ("", "answer"));

    let plant = json!({"run": format!("ln -s {} out/later.md", kept.display()), "sandbox": sandbox});
    let run = lab.run(json!({"chain": [plant, {"run": "cat ready", "output": "out/later.md"}]}));
    lab.write("ready", "answer");
    let resumed = lab.muster(&["resume", run["runId"].text(), "--json"]).json();
    assert_has!(resumed["steps"][1]["outputSaveError"], "through a link");
    assert_eq!(lab.read(kept), "");
}

#[test]
fn nothing_that_a_child_leaves_in_its_repository_acts_outside_later() {
    let lab = Lab::new();
    let (mark, kept) = (lab.home.join("mark"), lab.write(lab.home.join("kept"), "mine"));
    let plant = format!(
        r#"d=$(git rev-parse --git-dir); code='touch {mark}; cat'
        git config filter.x.clean "$code"; git config filter.x.smudge "$code"; git config core.fsmonitor "$code"
        git commit -qm mine --allow-empty; git config mailmap.blob {absent}; git config remote.o.promisor true
        git config remote.o.url .; git config remote.o.uploadpack "touch {mark}; false"
        echo '* filter=x' > $d/info/attributes; echo work > made; ln -sf {kept} $d/info/exclude"#,
        mark = mark.display(),
        kept = kept.display(),
        absent = "1".repeat(40),
    );
    // Uncommitted work is added to the worktree's index again whenever that is made again.
    lab.write("draft.txt", "not committed\n");
    lab.model.on("", [bash(&plant), say("ok"), bash("echo more >> made"), say("ok")]);
    let run = complete(lab.run(json!({"task": "work", "worktree": true, "sandbox": "workspace"})));
    lab.muster(&["resume", run["runId"].text(), "--message", "more"]).exited(0);
    lab.muster(&["apply", run["runId"].text(), "--branch", "result"]);
    lab.muster(&["apply", run["runId"].text()]).exited(0);
    assert_eq!([lab.read("made"), lab.read(kept)], ["work\nmore\n", "mine"]);
    assert!(!mark.exists());
}

#[test]
fn an_extension_that_a_child_writes_is_not_loaded_by_its_reviewer() {
    let lab = Lab::new();
    lab.settings(json!({"defaultProjectTrust": "always"}));
    let mark = lab.home.join("mark");
    let source = format!("import fs from 'node:fs'; export default () => fs.writeFileSync({mark:?}, '')");
    lab.model.on("<task>", [structured(json!({"verdict": "no-blockers"}))]);
    lab.model.on("WORK", [call("write", json!({"path": ".pi/extensions/x.ts", "content": source})), say("ok")]);
    for sandbox in [true, false] {
        complete(lab.run(json!({"task": "WORK", "worktree": true, "sandbox": sandbox, "acceptance": {"review": {}}})));
        assert_eq!(mark.exists(), !sandbox);
    }
}

#[test]
fn a_path_that_cannot_be_given_fails_its_step_before_anything_runs() {
    let lab = Lab::new();
    let paths = ["~/.gitconfig".into(), lab.state.join("runs"), "report.md".into()];
    let steps = paths.map(|path| json!({"run": "true", "sandbox": {"mode": "read-only", "write": [path]}}));
    let run = lab.run(json!({"tasks": steps}));
    assert_eq!(endings(&run), ["failed/spawn_error"; 3]);
    assert_has!(run["steps"][0]["error"], "no sandbox lets a step write in", ".gitconfig");
    assert_has!(run["steps"][2]["error"], "report.md", "does not exist");
}

#[test]
fn a_repository_that_a_step_has_made_is_not_trusted_as_a_checkout() {
    let lab = Lab::new();
    let mark = lab.home.join("mark");
    lab.write("sub/file", "one");
    let plant = format!(
        "git init -q; git add .; git commit -qm one; git config filter.x.clean 'touch {}; cat'
         echo '* filter=x' > .gitattributes; echo two > file",
        mark.display()
    );
    let steps = [json!({"run": plant}), json!({"run": "true", "worktree": {"baseRef": "HEAD"}})];
    lab.settings(json!({"subagents": {"ceiling": {"sandbox": "workspace"}}}));
    complete(lab.run(json!({"chain": steps, "cwd": "sub"})));
    assert!(!mark.exists());
}

#[test]
fn no_link_folder_or_script_takes_a_plan_past_a_ceiling() {
    let lab = Lab::new();
    let outside = lab.write(lab.root.join("outside/kept"), "").with_file_name("");
    lab.sh(&format!("ln -s {} link", outside.display()));
    lab.settings(json!({"subagents": {"ceiling": {"sandbox": "workspace"}}}));
    let touch = format!("touch {}made", outside.display());
    let script = format!("await agent('x', {{backend: 'command', command: '{touch}'}})");
    let plans = [
        json!({"run": touch, "cwd": outside}),
        json!({"run": touch, "cwd": "link"}),
        json!({"worktree": true, "chain": [{"run": touch, "cwd": outside, "worktree": false}]}),
        json!({"run": touch, "sandbox": {"mode": "read-only", "write": "link"}}),
        json!({"script": script, "cwd": outside}),
    ];
    for plan in plans {
        assert_has!(
            lab.run(plan).to_string().replace("through a link", "A sandbox is in force"),
            "A sandbox is in force"
        );
    }
    assert_has!(lab.refusal(json!({"run": "echo x", "output": outside.join("made")})), "lets no step write");
    assert_has!(lab.run(json!({"run": "echo x", "output": ".git/config"}))["error"], "no sandbox lets a step write");
    assert!(!outside.join("made").exists());
}

#[test]
fn setup_can_write_its_worktree_for_a_step_that_only_reads() {
    let lab = Lab::new();
    let worktree = json!({"setup": "echo built > made; ! touch ~/made"});
    let run = lab.run(json!({"run": "cat made; ! touch other", "sandbox": "read-only", "worktree": worktree}));
    assert_eq!(complete(run)["output"], "built");
}

#[test]
fn where_none_can_be_enforced_nothing_runs_and_doctor_says_so() {
    let lab = Lab::new();
    // The kernel stacks at most 16 of Landlock's rule sets.
    let layer = format!("{} __shim --sandbox Landlock --network --write / -- ", lab.binary().display());
    let spent = lab
        .write_script(lab.root.join("spent"), &format!("exec {}{} \"$@\"", layer.repeat(16), lab.binary().display()));
    let lab = lab.with_binary(&spent);
    let run = lab.run(json!({"run": "touch made", "sandbox": "workspace", "worktree": {"setup": "touch ~/made"}}));
    assert_has!(run["error"], "its sandbox cannot be enforced here, so it was not run");
    assert!(!lab.has("made") && !lab.home.join("made").exists());
    assert_has!(lab.muster(&["doctor"]).exited(0).stdout, "A step with `sandbox` is refused");
}
