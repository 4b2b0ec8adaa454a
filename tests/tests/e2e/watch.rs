//! `muster watch` in tmux, and `muster logs --follow`.

use muster_testkit::{Lab, Running, Signal, Tmux, bash, call, say, wait_until};
use serde_json::{Value, json};

use crate::support::Text;

const WAIT: &str = "until test -f \"$HOME/go\"; do sleep 0.05; done";

fn detach(lab: &Lab, plan: &Value) -> String {
    let started = lab.muster_with_stdin(&["run", "-", "--detach", "--json"], plan.to_string()).json();
    started["runId"].as_str().unwrap().to_owned()
}

#[test]
fn a_person_answers_steers_and_applies_a_run_from_the_inspector() {
    let lab = Lab::new();
    let question = call("contact_supervisor", json!({"reason": "need_decision", "message": "red or blue?"}));
    lab.model.on("GREENER", [say("**painted** &#27;]0;TITLE\x07")]);
    lab.model.on("PAINT", [question, bash(&format!("echo wet > wall.txt; {WAIT}"))]);
    let id = detach(&lab, &json!({"task": "PAINT", "label": "壁を塗る", "worktree": true}));
    let screen = Tmux::start(&lab, (80, 24), &[lab.binary().to_str().unwrap(), "watch"]);

    screen.wait_for_line(&["壁を塗る", "asking", "asks: red"]);
    screen.keys(&["r", "blue", "Enter"]);
    screen.wait_for_line(&["● bash echo wet"]);
    assert_eq!(lab.model.last("PAINT").last_tool_result(), "blue");
    screen.keys(&["s", "GREENER", "Enter"]);
    screen.wait_for_line(&["steer queued"]);
    lab.write(lab.home.join("go"), "");
    screen.wait_for_line(&["PAINT", "complete", "patch"]);
    screen.wait_for_line(&["painted \u{fffd}]0;TITLE"]);
    screen.wait_for_line(&["─", &id, "step-1"]);

    screen.keys(&["d"]);
    screen.wait_for_line(&["+wet"]);
    assert!(!lab.has("wall.txt"));
    screen.keys(&["a", "y"]);
    screen.wait_for_line(&["applied to wall.txt"]);
    assert_eq!(lab.read("wall.txt"), "wet\n");
}

#[test]
fn a_hundred_children_scroll_and_the_run_stops_and_resumes_without_colour() {
    let lab = Lab::new().with_env("NO_COLOR", "1");
    lab.model.on("WORK", [bash(WAIT)]);
    let steps: Vec<Value> = (1..=100).map(|n| json!({"task": "WORK", "label": format!("child-{n}.")})).collect();
    let id = detach(&lab, &json!({"tasks": steps, "concurrency": 1, "maxChildren": 100}));
    let screen = Tmux::start(&lab, (200, 30), &[lab.binary().to_str().unwrap(), "watch", &id]);

    screen.wait_for_line(&["child-1.", "running", "$0.11", "bash"]);
    screen.wait_for_line(&["WORK", "running", "─", &id, "110 tok"]);
    assert_lacks!(screen.with_styles(), "[36m", "[38;");
    screen.keys(&["End"]);
    screen.wait_for_line(&["> ", "child-100.", "pending"]);
    screen.keys(&["Home", "x", "y"]);
    screen.wait_for_line(&["> ", "WORK", "stopped"]);
    screen.keys(&["c", "Enter"]);
    screen.wait_for_line(&["> ", "WORK", "running"]);
    assert_eq!(lab.muster(&["stop", &id]).code, Some(0));
}

#[test]
fn a_lost_run_is_replayed_once_however_long_it_is_watched() {
    let lab = Lab::new();
    let step = |command: &str| json!({"backend": "command", "task": "x".repeat(20_000), "command": command});
    let lost = detach(&lab, &json!({"chain": vec![step(WAIT); 25]}));
    let journal = std::fs::metadata(lab.status(&lost)["runDir"].path().join("events.jsonl")).unwrap().len();
    lab.supervisor(&lost).signal(Signal::KILL);
    let screen = Tmux::start(&lab, (140, 100), &[lab.binary().to_str().unwrap(), "watch"]);
    screen.wait_for_line(&["> ", &lost, "lost"]);

    let watcher = lab.running(&format!("{} watch", lab.binary().display())).pop().unwrap();
    let bytes_read_after_a_refresh = || {
        let other = lab.run(step("echo done"));
        screen.wait_for_line(&[other["runId"].text(), "complete"]);
        watcher.figure("io", "rchar").unwrap()
    };
    let before = bytes_read_after_a_refresh();
    let more = bytes_read_after_a_refresh() - before;
    assert!(more < journal, "it read {more} bytes, and the journal has {journal}");
}

#[test]
fn logs_follow_a_run_of_another_process_to_its_end() {
    let lab = Lab::new();
    lab.model.on("NEXT", [say("the end")]).on("WORK", [bash(WAIT), say("one\ntwo")]);
    let id = detach(&lab, &json!({"chain": [{"task": "WORK"}, {"task": "NEXT"}]}));
    let mut follow = lab.command("sh");
    follow.args(["-c", "\"$0\" logs \"$1\" --follow > \"$HOME/seen\""]).arg(lab.binary()).arg(&id);
    let following = Running::start(&mut follow, b"");

    let seen = || std::fs::read_to_string(lab.home.join("seen")).unwrap_or_default();
    wait_until("the running tool's line", || seen().contains("● bash until"));
    lab.write(lab.home.join("go"), "");
    assert_eq!(following.finish().code, Some(0));
    let is_a_time = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit());
    let gist =
        |line: &str| line.split_whitespace().filter(|word| !is_a_time(word)).take(4).collect::<Vec<_>>().join(" ");
    let expected = [
        "1 | › task",
        "1 | WORK",
        "1 | ● bash",
        "1 | ✓ bash",
        "1 | │ (no",
        "1 | › reply",
        "1 | one",
        "1 | two",
        "1 | ✓ complete",
        "2 | › task",
        "2 | NEXT",
        "2 | › reply",
        "2 | the end",
        "2 | ✓ complete",
    ];
    assert_eq!(
        seen().lines().filter(|line| !line.starts_with("==")).map(gist).collect::<Vec<_>>(),
        expected.map(|line| format!("step-{line}"))
    );
}
