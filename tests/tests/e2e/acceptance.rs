//! Work is judged by real commands, real git and a reviewer that really runs.

use muster_testkit::{Lab, Request, Turn, bash, say, structured, wait_until};
use serde_json::{Value, json};

use crate::support::{Text, cents, column, complete, each, ending};

on_both_hosts!(a_failure_goes_back_to_the_same_child_and_then_to_a_reviewer);

fn verdict(request: &Request, blocker: Option<&str>) -> Turn {
    match (request.turn(), blocker) {
        (0, Some(finding)) => structured(json!({"verdict": "blockers", "findings": [finding]})),
        (0, None) => structured(json!({"verdict": "no-blockers", "findings": []})),
        _ => say("reviewed"),
    }
}

fn a_failure_goes_back_to_the_same_child_and_then_to_a_reviewer(lab: Lab) {
    lab.write("sub/keep", "the caller's own\n");
    lab.model.on_request("Review the work", |request| {
        verdict(request, request.mentions("+sloppy").then_some("it is sloppy"))
    });
    let turns =
        [say("all pass"), bash("echo sloppy > sub/fixed"), say("second"), bash("echo neat > sub/fixed"), say("final")];
    lab.model.on("THE JOB", turns);
    let check = "test -f fixed || { seq 200000; echo \"$WORD in ${PWD##*/}\" >&2; exit 3; }";
    let verify = json!([
        {"id": "tests", "command": check, "cwd": "sub", "env": {"WORD": "missing"}},
        {"command": "(setsid sleep 901 >/dev/null 2>&1 &); false", "allowFailure": true},
    ]);
    let acceptance = json!({"verify": verify, "review": {"focus": "neatness"}});
    let run =
        complete(lab.run(json!({"task": "THE JOB", "acceptance": acceptance, "output": lab.repo.join("answer.md")})));

    let ledger = &run["steps"][0]["acceptance"];
    assert_eq!((&ledger["status"], lab.read("answer.md").trim()), (&json!("reviewed"), "final"));
    let statuses = ["failed", "allowed-failure", "passed", "allowed-failure", "passed", "allowed-failure"];
    assert_eq!(each(&ledger["verifyRuns"], "status"), statuses);
    let told = lab.model.last("not accepted").user_text();
    assert_has!(told, "exited with 3", "\n200000", "missing in sub", "it is sloppy");
    assert!(told.len() < 100_000, "the output is cut");
    let review = lab.model.last("Review the work").user_text();
    assert_has!(review, "THE JOB", "neatness", "+neat", "final");
    assert_lacks!(review, "the caller's own");
    assert_eq!(each(&run["steps"][0]["children"], "agent"), ["reviewer"; 2]);
    assert_eq!(cents(&run["usage"]["cost"]), 11 * lab.model.requests().len() as u64);
    assert_eq!(lab.running("sleep"), []);
}

#[test]
fn a_verify_command_ends_with_all_its_processes_at_its_limit_and_at_a_pause() {
    let lab = Lab::new();
    lab.model.on("", [say("the answer")]);
    let hang = "test -f go && exit; (setsid sleep 901 >/dev/null 2>&1 &); trap '' TERM; sleep 902";
    let plan = |ms| json!({"task": "work", "acceptance": {"verify": [{"command": hang, "timeoutMs": ms}], "maxFinalizationTurns": 0}});
    let mut server = lab.serve();
    let run = server.run(plan(300));
    assert_eq!((ending(&run).as_str(), &run["output"]), ("failed/acceptance_rejected", &json!("the answer")));
    assert_eq!(run["steps"][0]["acceptance"]["verifyRuns"][0]["status"], "timed-out");
    assert_eq!(lab.running("sleep"), []);

    let id = server.start_run(plan(600_000));
    wait_until("the command to hang", || lab.running("sleep 90").len() == 2);
    server.call("run.pause", id.clone());
    assert_eq!(server.call("run.wait", id.clone())["state"], "paused");
    assert_eq!(lab.running("sleep"), []);

    lab.write("go", "");
    server.call("run.resume", id.clone());
    assert_eq!(complete(server.call("run.wait", id))["steps"][0]["acceptance"]["status"], "verified");
    assert_eq!(lab.model.requests().len(), 2, "an answer is checked again, and not asked for again");
}

#[test]
fn claims_are_checked_against_git() {
    let lab = Lab::new();
    lab.write("mine.txt", "the caller's own\n");
    let report = |text: &str, files: Value| {
        say(format!("{text}\n```acceptance-report\n{}\n```", json!({"changedFiles": files, "noStagedFiles": true})))
    };
    lab.model.on("IDLE", [bash("ls"), say("I will")]);
    lab.model.on(
        "CLAIM",
        [
            bash("echo new > 'nüe file.txt'; git add 'nüe file.txt'"),
            report("boast", json!(["mine.txt", "nüe file.txt"])),
            bash("git reset --quiet"),
            report("truth", json!(["nüe file.txt"])),
        ],
    );
    let claim = json!({"task": "CLAIM", "acceptance": {"evidence": ["changed-files", "no-staged-files"]}});
    let run = lab.run(json!({"chain": [claim, {"agent": "worker", "task": "IDLE {previous}"}]}));

    let ledger = &run["steps"][0]["acceptance"];
    assert_eq!((&ledger["status"], &run["steps"][0]["output"]), (&json!("checked"), &json!("truth")));
    assert_has!(ledger["rounds"][0]["failures"].to_string(), "mine.txt", "staged", "nüe file.txt");
    assert_eq!((ending(&run).as_str(), lab.model.asked("IDLE").len()), ("failed/no_changes", 3));
    assert_lacks!(lab.model.last("IDLE").user_text(), "acceptance-report");
}

#[test]
fn a_watchdog_warns_as_the_child_works_and_its_open_blocker_rejects() {
    let lab = Lab::new();
    lab.model.on_request("Review the work", |request| {
        verdict(request, request.mentions("+hunter2").then_some("a password is in the source"))
    });
    lab.model.on_request("THE JOB", |request| match request.turn() {
        0 => bash("echo hunter2 > config"),
        _ if request.mentions("a password is in the source") => say("I am keeping it"),
        _ => bash("sleep 0.1"),
    });
    let acceptance = json!({"watchdog": {"everyTools": 1}, "maxFinalizationTurns": 0});
    let run = lab.run(json!({"task": "THE JOB", "acceptance": acceptance}));

    assert_eq!((ending(&run).as_str(), &run["output"]), ("failed/acceptance_rejected", &json!("I am keeping it")));
    assert_has!(run["error"], "a password is in the source");
    assert_eq!(each(&run["steps"][0]["steers"], "state"), ["delivered"]);
}

#[test]
fn a_fan_out_is_judged_as_a_whole() {
    let lab = Lab::new();
    lab.model.on("LIST", [say(r#"["a", "b"]"#)]);
    lab.model.on("MAKE a", [bash("touch a"), say("made a")]).on("MAKE b", [bash("touch b"), say("made b")]);
    let plan = |verify: &str| {
        json!({"chain": [
            {"task": "LIST", "as": "names", "outputSchema": {"type": "array"}},
            {"expand": {"from": {"output": "names", "path": ""}, "maxItems": 2}, "parallel": {"task": "MAKE {item}"},
             "collect": {"as": "made"}, "acceptance": {"verify": [verify]}},
        ]})
    };
    let mut server = lab.serve();
    let run = complete(server.run(plan("test -f a && test -f b && echo ran >> log")));
    assert_eq!(lab.read("log"), "ran\n");
    assert_has!(run["output"], "made a", "made b");

    let run = server.run(plan("echo c is missing; false"));
    assert_eq!(ending(&run), "failed/acceptance_rejected");
    assert_has!(run["error"], "c is missing");
    assert_eq!(column(&run, "status")[..3], ["complete"; 3]);
}

#[test]
fn a_failure_that_is_allowed_is_no_pass() {
    let lab = Lab::new();
    lab.model.on("", [say("ok")]);
    let allowed = json!({"command": "false", "allowFailure": true});
    let mut server = lab.serve();
    for (verify, status) in [(json!([allowed]), "attested"), (json!([allowed, "true"]), "verified")] {
        let run = server.run(json!({"task": "work", "acceptance": {"verify": verify}}));
        assert_eq!([&run["state"], &run["steps"][0]["acceptance"]["status"]], ["complete", status]);
        let told = &server.call("tool.report", json!({"runId": run["runId"]}))["text"];
        assert_has!(*told, "`false` failed");
        assert_lacks!(*told, "Its verify commands passed");
        assert_has!(lab.muster(&["status", run["runId"].text()]).stdout, "`false` failed");
    }
}

#[test]
fn a_check_that_cannot_start_buys_no_repair_unless_the_child_broke_it() {
    let lab = Lab::new();
    lab.write_script("check.sh", "true");
    lab.write("package.json", "{}");
    lab.model
        .on("IDLE", [say("ok")])
        .on("BREAK", [bash("chmod -x check.sh"), say("ok"), bash("chmod +x check.sh"), say("ok")]);
    let mut server = lab.serve();
    let mut run = |task, check| server.run(json!({"task": task, "acceptance": {"verify": [check]}}));
    let missing = [
        (json!("true && no-such-tool"), "`no-such-tool` is not on PATH"),
        (json!("npm test"), "package.json has no `test` script"),
        (json!("cd app && npm test"), "app does not exist"),
        (json!({"command": "true", "cwd": "gone"}), "gone does not exist"),
    ];
    let mut id = String::new();
    for (check, cause) in missing {
        let ended = run("IDLE", check);
        assert_eq!(ended["steps"][0]["acceptance"]["verifyRuns"][0]["status"], "not-started");
        assert_has!(ended["error"], "could not start", cause);
        id = ended["runId"].text().into();
    }
    lab.write("gone/now-there", "");
    assert_eq!(lab.muster(&["resume", &id, "--json"]).json()["steps"][0]["acceptance"]["status"], "verified");
    assert_eq!(lab.model.requests().len(), 4);
    assert_eq!(run("BREAK", json!("./check.sh"))["steps"][0]["acceptance"]["status"], "verified");
}
