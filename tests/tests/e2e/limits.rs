//! Each stated limit, with muster's memory capped: at the limit it works, and past it the refusal names the limit.

use std::fs;

use muster_testkit::{Finished, Lab, Rpc, Running, paths, wait_until};
use serde_json::{Value, json};

use crate::support::{Text, complete, ending};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// A lab of fake children, in which an allocation fails once muster has this many MiB.
fn capped(mebibytes: usize) -> Lab {
    let lab = Lab::with_fake_pi();
    let body = format!("ulimit -d {}; exec '{}' \"$@\"", mebibytes * KIB, paths::muster().display());
    let script = lab.write_script(lab.root.join("capped"), &body);
    lab.with_binary(&script)
}

fn check(lab: &Lab, plan: impl ToString) -> Finished {
    lab.muster_with_stdin(&["check", "-"], plan.to_string())
}

/// `plan(limit)` is admitted, and `plan(limit + 1)` is refused with these words.
#[track_caller]
fn holds<T: ToString>(lab: &Lab, limit: usize, words: &str, plan: impl Fn(usize) -> T) {
    check(lab, plan(limit)).exited(0);
    assert_has!(check(lab, plan(limit + 1)).exited(2).stderr, words);
}

#[test]
fn the_cap_is_felt() {
    let plan = json!({"task": "x".repeat(7 * MIB)});
    check(&capped(128), &plan).exited(0);
    assert_has!(check(&capped(4), &plan).exited(2).stderr, "out of memory");
}

#[test]
fn the_size_of_a_plan() {
    let lab = capped(128);
    holds(&lab, 8 * MIB, "8 MiB", |bytes| json!({"task": "x".repeat(bytes - r#"{"task":""}"#.len())}));
    let endless = Running::start(lab.command("sh").args(["-c", "yes | \"$0\" check -"]).arg(lab.binary()), b"");
    assert_has!(endless.finish().exited(2).stderr, "8 MiB");
}

#[test]
fn a_small_plan_cannot_ask_for_much_memory() {
    let lab = capped(128);
    let doubling = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    assert_has!(check(&lab, format!("a0: &a0 x\n{}", String::from_iter(doubling))).exited(2).stderr, "YAML");
    let copies = format!("task: &big {}\nreads: [{}]", "x".repeat(MIB), "*big,".repeat(10_000));
    assert_has!(check(&lab, copies).exited(2).stderr, "YAML");
    let many = json!({"tasks": [{"task": "x".repeat(MIB), "count": 4_000_000_000_u64}]});
    assert_has!(check(&lab, many).exited(2).stderr, "100000");
}

#[test]
fn a_plan_of_tiny_values_is_refused_before_they_take_memory() {
    let lab = capped(256);
    let full_of = |item: &str| item.repeat((8 * MIB - 100) / item.len());
    for item in ["1,", "[1],", r#"{"a":1},"#] {
        assert_has!(
            check(&lab, format!(r#"{{"task":"x","reads":[{}1]}}"#, full_of(item))).exited(2).stderr,
            "1000000 values"
        );
    }
    check(&lab, format!(r#"{{"task":"x","reads":[{}1]}}"#, "1234567,".repeat(999_990))).exited(0);
}

#[test]
fn the_counts_in_a_plan() {
    let lab = capped(64);
    let until = json!({"output": "it", "equals": "done"});
    let step = json!({"task": "x", "as": "it"});
    holds(&lab, 64, "maxChildren", |count| json!({"tasks": [{"task": "x", "count": count}]}));
    holds(
        &lab,
        1000,
        "1 to 1000",
        |rounds| json!({"chain": [{"repeat": [step], "until": until, "maxRounds": rounds}]}),
    );
    holds(&lab, 10, "0 to 10", |turns| json!({"task": "x", "acceptance": {"maxFinalizationTurns": turns}}));
    holds(&lab, 100, "100 entries", |count| json!({"task": "x", "acceptance": {"verify": vec!["true"; count]}}));
    let schema = |levels| (1..levels).fold(json!({}), |inner, _| json!({"items": inner}));
    holds(&lab, 64, "levels", |levels| json!({"task": "x", "outputSchema": schema(levels)}));
    let loops = |levels| {
        let nested =
            (2..levels).fold(step.clone(), |inner, _| json!({"repeat": [inner], "until": until, "maxRounds": 1}));
        json!({"chain": [nested]})
    };
    holds(&lab, 16, "16 levels", loops);
}

#[test]
fn the_steps_of_a_run() {
    let lab = capped(512);
    holds(&lab, 100_000, "100000", |count| json!({"tasks": [{"task": "x", "count": count}], "maxChildren": 200_000}));
}

#[test]
fn ten_times_the_usual_run() {
    let lab = capped(64);
    let group = json!({"parallel": [{"task": "fake:bytes=20000 fake:unstreamed", "count": 160}], "concurrency": 80});
    let run = complete(lab.run(json!({"chain": [group, {"task": "{previous}"}], "maxChildren": 640})));
    assert_eq!(run["usage"]["turns"], 161);
}

#[test]
fn the_files_of_a_user() {
    let lab = capped(128);
    let padded = |start: &str, bytes: usize| start.to_owned() + &" ".repeat(bytes - start.len());
    holds(&lab, MIB, "1024 KiB", |bytes| {
        lab.agent("big", padded("---\ndescription: big\n---\nWork.", bytes));
        json!({"task": "x", "agent": "big"})
    });
    holds(&lab, 256 * KIB, "big", |bytes| {
        lab.write(lab.agent_dir.join("skills/big/SKILL.md"), padded("---\ndescription: big\n---\nWork.", bytes));
        json!({"task": "x", "skills": ["big"]})
    });
    holds(&lab, 8 * MIB, "8192 KiB", |bytes| {
        lab.write(lab.agent_dir.join("settings.json"), padded("{}", bytes));
        json!({"task": "x"})
    });
}

#[test]
fn the_files_of_an_agent_folder() {
    let lab = capped(128);
    let warnings = || lab.muster(&["agents", "--json"]).exited(0).json()["warnings"].to_string();
    // The folder itself is one entry.
    (1..500).for_each(|n| drop(lab.agent(&format!("a{n}"), "Work.")));
    (500..10_000).for_each(|n| drop(lab.write(lab.agent_dir.join(format!("agents/{n}.txt")), "")));
    assert_lacks!(warnings(), "10000");
    lab.agent("last", "Work.");
    assert_has!(warnings(), "first 10000");
}

#[test]
fn the_size_of_a_task() {
    let lab = capped(512);
    let run = |copies: usize, tail: &str| {
        let task = "{previous}".repeat(copies) + tail;
        lab.run(json!({"chain": [{"task": format!("fake:bytes={MIB} fake:unstreamed")}, {"task": task}]}))
    };
    complete(run(64, ""));
    for past in [run(64, "!"), run(10_000, "")] {
        assert_has!(past["error"], "more than 64 MiB");
    }
}

#[test]
fn the_output_of_a_verify_command_and_of_a_child() {
    let lab = capped(64);
    let run = complete(lab.run(json!({"task": "x", "acceptance": {"verify": ["head -c 200000000 /dev/zero"]}})));
    assert_has!(run["steps"][0]["acceptance"]["verifyRuns"][0]["stdout"], "[199988000 earlier bytes are left out]");

    let lab = capped(640);
    let answer = |bytes: usize| lab.run(json!({"task": format!("fake:bytes={bytes} fake:unstreamed")}));
    assert_eq!(fs::metadata(complete(answer(64 * MIB))["steps"][0]["outputPath"].path()).unwrap().len(), 64 << 20);
    let past = answer(65 * MIB);
    assert_eq!(ending(&past), "failed/provider_error");
    assert_has!(past["error"], "over 65 MiB");
}

#[test]
fn the_output_file_of_a_child() {
    let lab = capped(640);
    let run = |bytes: usize| {
        let write = format!("head -c {bytes} /dev/zero | tr '\\0' x > {bytes}.md");
        complete(lab.run(json!({"task": "x", "output": format!("{bytes}.md"), "acceptance": {"verify": [write]}})))
    };
    assert_eq!(run(64 * MIB)["steps"][0]["truncated"], true);
    assert_has!(run(64 * MIB + 1)["steps"][0]["outputSaveError"], "more than 64 MiB");
}

fn held_run(lab: &Lab) -> (Rpc, Value) {
    let mut server = lab.serve();
    let run = server.start_run(json!({"chain": [{"task": "fake:hold"}, {"task": "later"}]}));
    let is_holding = |entry: fs::DirEntry| entry.file_name().to_string_lossy().starts_with("holding.");
    wait_until("the child to start", || fs::read_dir(&lab.repo).unwrap().flatten().any(is_holding));
    (server, run)
}

#[test]
fn the_steers_of_a_step() {
    let lab = capped(64);
    let (mut server, run) = held_run(&lab);
    let steer = |step: &str, bytes: usize| json!({"runId": run["runId"], "step": step, "text": "x".repeat(bytes)});
    server.call("run.steer", steer("step-1", 128 * KIB));
    assert_has!(server.error("run.steer", steer("step-1", 128 * KIB + 1)).to_string(), "128 KiB");
    server.call("run.stop", run.clone());

    let (mut server, run) = held_run(&lab);
    let steer = json!({"runId": run["runId"], "step": "step-2", "text": "x"});
    (0..1000).for_each(|_| drop(server.call("run.steer", steer.clone())));
    assert_has!(server.error("run.steer", steer).to_string(), "at most 1000 steers");
}

#[test]
fn the_lines_calls_and_subscriptions_of_a_server() {
    let lab = capped(128);
    let (mut server, run) = held_run(&lab);
    let call = json!({"jsonrpc": "2.0", "id": "long", "method": "run.list"}).to_string();
    for (bytes, answer) in [(16 * MIB, "runs"), (16 * MIB + 1, "16 MiB"), (160 * MIB, "16 MiB")] {
        server.wire.send_line(call.clone() + &" ".repeat(bytes - call.len()));
        assert_has!(server.wire.receive().to_string(), answer);
    }
    let from_now = json!({"runId": run["runId"], "afterSeq": 1000});
    (0..1024).for_each(|_| drop(server.call("run.subscribe", from_now.clone())));
    assert_eq!(server.error("run.subscribe", from_now)["code"], -32009);
    (0..1025).for_each(|_| _ = server.request("run.wait", run.clone()));
    assert_eq!(server.wire.receive_where(|message| message.get("id").is_some())["error"]["code"], -32009);
}
