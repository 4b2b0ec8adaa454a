//! The interactive pi in tmux: what a person sees, and what their keys do.

use muster_testkit::{Lab, Tmux, bash, call, fail, paths, say, wait_until};
use serde_json::json;

use crate::extension::delegate;

const WAIT: &str = "until test -f \"$HOME/go\"; do sleep 0.05; done";

fn start_pi(lab: &Lab, columns: u16) -> Tmux<'_> {
    let (binary, package) = (format!("MUSTER_BIN={}", lab.binary().display()), paths::root().display().to_string());
    let screen = Tmux::start(lab, (columns, 40), &["env", &binary, "pi", "-e", &package]);
    screen.wait_for_line(&["parallel-review"]);
    screen
}

fn enter(screen: &Tmux, line: &str) {
    screen.keys(&["-l", line]);
    screen.wait_for_line(&[line]);
    screen.keys(&["Enter"]);
}

#[test]
fn a_person_approves_in_a_dialog_and_dismissing_it_is_no_answer() {
    let lab = Lab::new();
    let plan = |file: &str, lines: u32| json!([{"run": format!("seq {lines}")}, {"approve": "Make {previous}?"}, {"run": format!("touch {file}")}]);
    lab.model.on("BACKGROUND", [call("subagent", json!({"chain": plan("second", 60), "async": true})), say("Noted.")]);
    lab.model.on("FOREGROUND", [call("subagent", json!({"chain": plan("first", 1)})), say("It is made.")]);
    let screen = start_pi(&lab, 100);

    enter(&screen, "FOREGROUND");
    screen.wait_for_line(&["Decide later"]);
    assert_eq!(lab.model.requests().len(), 1);
    screen.keys(&["Down", "Enter"]);
    screen.wait_for_line(&["It is made."]);
    assert!(lab.has("first"));

    enter(&screen, "/new");
    screen.wait_for_line(&["New session"]);
    enter(&screen, "BACKGROUND");
    screen.wait_for_line(&["approval of the text above"]);
    screen.wait_for_line(&["60?"]);
    screen.keys(&["Escape"]);
    screen.wait_for_line(&["still waits"]);
    enter(&screen, "/subagents");
    screen.wait_for_line(&["r reply", "x stop"]);
    assert!(!lab.has("second"));
    screen.keys(&["r"]);
    enter(&screen, "approved");
    wait_until("the last step", || lab.has("second"));
}

#[test]
fn a_person_starts_watches_steers_and_applies_a_background_run() {
    let lab = Lab::new();
    let question = call("contact_supervisor", json!({"reason": "need_decision", "message": "Red or blue?"}));
    lab.model.rule(|request| request.tools().contains(&"subagent").then(|| say("Noted.")));
    lab.model.on("PAINT", [bash(WAIT), question, bash("echo blue > wall.txt"), say("The wall is blue.")]);
    lab.agent("painter", "---\nname: painter\ndescription: Paints\nworktree: true\n---\nPaint.");
    let screen = start_pi(&lab, 100);

    enter(&screen, "/run painter PAINT the wall");
    screen.wait_for_line(&["running", "$0.11", "PAINT the wall"]);
    enter(&screen, "/reload");
    screen.wait_for_line(&["Reloaded"]);
    screen.wait_for_line(&["1 in the background"]);
    enter(&screen, "/subagents");
    screen.wait_for_line(&["● bash", "until test"]);
    screen.keys(&["s"]);
    enter(&screen, "Use a roller");
    screen.wait_for_line(&["queued"]);
    lab.write(lab.home.join("go"), "");
    screen.wait_for_line(&["asks: Red or blue?"]);
    screen.keys(&["r"]);
    enter(&screen, "Blue, please");
    screen.wait_for_line(&["complete", "+1 -0"]);
    screen.keys(&["d"]);
    screen.wait_for_line(&["+blue"]);
    screen.keys(&["a"]);
    screen.wait_for_line(&["Apply", "y/n"]);
    screen.keys(&["y"]);
    screen.wait_for_line(&["applied to wall.txt"]);
    assert_eq!(lab.read("wall.txt"), "blue\n");
    let childs = lab.model.requests().into_iter().rfind(|request| !request.tools().contains(&"subagent")).unwrap();
    assert_has!(childs.body.to_string(), "Use a roller", "Blue, please");

    screen.wait_for_line(&["The wall is blue."]);
    screen.keys(&["q"]);
    screen.wait_for_line(&["subagent news"]);
    let told = || lab.model.requests().last().unwrap().user_text().matches("The wall is blue.").count();
    wait_until("the parent to be woken", || told() == 1);
    assert!(lab.model.requests().last().unwrap().mentions("PAINT the wall"), "the parent knows what was asked");
    enter(&screen, "/subagent-cost");
    screen.wait_for_line(&["$0.44", "in all"]);
    enter(&screen, "/subagents-doctor");
    screen.wait_for_line(&["ok", "pi: version"]);
}

#[test]
fn the_card_holds_at_any_width_and_children_cannot_control_the_terminal() {
    let lab = Lab::new().with_env("NO_COLOR", "1");
    let retitle = "\x1b]2;HIJACKED\x07";
    lab.model
        .on("GOOD", [say(format!("{retitle}the answer"))])
        .on("BAD", [fail(400, retitle)])
        .on("BUSY", [bash(WAIT)]);
    let mut tasks = vec![
        json!({"task": "GOOD", "label": format!("good{retitle}")}),
        json!({"task": "BAD", "label": "bad"}),
        json!({"task": "BUSY", "label": "漢字のとても長いラベル🦀".repeat(5)}),
    ];
    tasks.push(json!({"task": "BUSY", "label": "queued", "count": 97}));
    delegate(&lab, json!({"tasks": tasks, "concurrency": 1, "maxChildren": 100, "usageBudget": {"costUsd": 5}}));
    let screen = start_pi(&lab, 200);

    enter(&screen, "PARENT");
    screen.wait_for_line(&["漢字", "lab/a", "110 tok", "$0.11", "bash"]);
    screen.wait_for_line(&["1/100 done", "$0.22 of $5.00"]);
    let coloured = screen.with_styles();
    assert_lacks!(
        coloured.lines().find(|line| line.contains("110 tok") && line.contains("bash")).unwrap().to_owned(),
        "\x1b[3"
    );
    screen.resize(60);
    screen.wait_for_line(&["漢字", "…", "$0.11", "bash"]);
    screen.wait_for_line(&["bad", "failed"]);
    screen.wait_for_line(&["90 more"]);

    enter(&screen, "/subagents");
    screen.wait_for_line(&["s steer", "x stop"]);
    screen.keys(&["Down"]);
    screen.wait_for_line(&["the answer"]);
    screen.keys(&["Up"]);
    screen.keys(&["x"]);
    screen.wait_for_line(&["Stop the whole run?"]);
    screen.keys(&["y"]);
    screen.wait_for_line(&["stopped", "1/100 done"]);
    screen.keys(&["q"]);
    screen.wait_for_line(&["bye"]);
    screen.keys(&["C-o"]);
    screen.wait_for_line(&["the answer"]);
    assert_lacks!(screen.title(), "HIJACKED");

    enter(&screen, "/subagents");
    screen.wait_for_line(&["Subagents"]);
    screen.keys(&["c"]);
    screen.wait_for_line(&["Resume"]);
    screen.keys(&["Enter"]);
    screen.wait_for_line(&["›", "running", "1/100 done"]);
}

#[test]
fn a_person_opens_a_child_by_arrow_keys_sends_its_run_to_the_background_and_leaves() {
    let lab = Lab::new();
    let listener = r#"import { appendFileSync } from "node:fs";
        export default (pi) => ["started", "ended"].forEach((it) =>
            pi.events.on(`muster:run-${it}`, ({ run }) => appendFileSync("events", `${it} ${run.task}\n`)));"#;
    lab.extension("listener.ts", listener);
    lab.model.on(
        "PARENT",
        [
            call("subagent", json!({"task": "QUICK"})),
            call("subagent", json!({"task": "SLOW", "label": "tortoise"})),
            say("I do something else."),
        ],
    );
    lab.model.on("QUICK", [say("a **bold** answer")]);
    lab.model.on("SLOW", [bash("echo first"), bash(&format!("echo once >> began; {WAIT}")), say("at last")]);
    let screen = start_pi(&lab, 80);

    enter(&screen, "PARENT");
    screen.wait_for_line(&["a bold answer"]);
    screen.wait_for_line(&["tortoise", "s bash echo once"]);
    screen.keys(&["C-o"]);
    screen.wait_for_line(&["✓ bash echo first"]);
    screen.keys(&["Down"]);
    screen.wait_for_line(&["›", "tortoise"]);
    screen.keys(&["Enter"]);
    screen.wait_for_line(&["│ first"]);
    screen.keys(&["q"]);
    screen.wait_for_line(&["to stop waiting"]);
    screen.keys(&["C-M-b"]);
    screen.wait_for_line(&["I do something else."]);
    assert_has!(lab.model.last("PARENT").last_tool_result(), "chosen not to wait");
    assert_eq!(lab.read("events"), "started QUICK\nended QUICK\nstarted SLOW\n");

    enter(&screen, "/new");
    screen.wait_for_line(&["is still running"]);
    enter(&screen, "/subagents");
    screen.wait_for_line(&["started elsewhere"]);
    screen.wait_for_line(&["QUICK", "complete"]);
    drop(screen);
    lab.write(lab.home.join("go"), "");
    assert_eq!(lab.muster(&["wait"]).exited(0).stdout, "at last\n");
    assert_eq!(lab.read("began"), "once\n", "the child was never interrupted");
    lab.wait_until_quiet();
}

#[test]
fn the_review_loop_template_holds_a_valid_plan() {
    let lab = Lab::new();
    let template = lab.read(paths::root().join("prompts/review-loop.md"));
    let plan = template.split("```").nth(1).unwrap().trim_start_matches("json");
    assert_has!(lab.muster_with_stdin(&["check", "-"], plan).exited(0).stdout, "review", "repair");
}

#[test]
fn a_person_completes_the_name_of_a_saved_plan_and_starts_it() {
    let lab = Lab::new();
    lab.model.rule(|request| request.tools().contains(&"subagent").then(|| say("Noted.")));
    lab.model.on("TIDY", [say("tidied")]);
    let plan =
        json!({"description": "Tidies up", "args": {"room": null}, "chain": [{"task": "TIDY {args.room}: {task}"}]});
    lab.write(".pi/workflows/spring-clean.json", plan.to_string());
    let screen = start_pi(&lab, 100);

    screen.keys(&["-l", "/run spr"]);
    screen.wait_for_line(&["spring-clean", "plan: Tidies up"]);
    screen.keys(&["Tab"]);
    enter(&screen, r#"room="the hall" and be quick"#);
    screen.wait_for_line(&["Noted."]);
    assert_eq!(lab.model.asked("TIDY the hall: and be quick").len(), 1);
    assert_has!(lab.model.requests().last().unwrap().body.to_string(), "spring-clean(task, room): Tidies up");
}
