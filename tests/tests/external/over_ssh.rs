//! Steps on a machine that is reached with OpenSSH, and shares no files.

use muster_testkit::{Gate, Lab, Running, Signal, bash, call, say, structured, wait_for, wait_until};
use serde_json::{Value, json};

use crate::isolation::must;
use crate::machines::{audit, far_ends, hang, is_hanging, with_servers};
use crate::sshd::Sshd;
use crate::support::{Text, cents, complete, ending, endings};

fn wait(lab: &Lab, id: &str) -> Value {
    lab.muster(&["wait", id, "--json"]).json()
}

#[test]
fn the_fan_out_runs_in_four_slots_over_one_login() {
    with_servers(|lab| {
        let sshd = Sshd::start(&lab, json!({"slots": 4}));
        let (rows, most) = audit(&lab, "far");
        assert!(rows.iter().all(|row| row["machine"] == "far" && row["worktree"].is_null()), "{:#}", rows[0]);
        assert_eq!((most, sshd.network.connections(), sshd.leftovers()), (4, 1, vec![]));
    });
}

#[test]
fn a_shell_step_runs_there_and_its_files_come_back() {
    with_servers(|lab| {
        let sshd = Sshd::start(&lab, json!({}));
        let command = r#"cat > made; echo shared > "$DIR/note"; echo $HOME"#;
        let far = json!({"run": command, "task": "{previous}", "env": {"DIR": "{chain_dir}"}, "machine": "far"});
        let near = json!({"run": r#"cat made "$DIR/note""#, "env": {"DIR": "{chain_dir}"}});
        let run = complete(lab.run(json!({"chain": [{"run": "echo sent-"}, far, near]})));
        assert_eq!(run["steps"][1]["output"], sshd.home.to_str().unwrap());
        assert_eq!(run["output"], "sent-shared");
    });
}

#[test]
fn a_remote_worktree_is_verified_and_reviewed_there_and_applied_here() {
    with_servers(|lab| {
        let lab = lab.with_env("SOME_API_KEY", "made-up");
        let sshd = Sshd::start(&lab, json!({"slots": 1}));
        lab.write("notes.txt", "first line\nuncommitted\n");
        lab.model.on_request("Review the work", |request| match request.turn() {
            0 => call("read", json!({"path": "mended"})),
            1 => structured(json!({"verdict": "no-blockers", "findings": [request.last_tool_result()]})),
            _ => say(""),
        });
        let edit = r"cat notes.txt; git log --format=%s; echo key=$SOME_API_KEY; echo far >>notes.txt; echo child >>set-up; printf '\0\377' >blob";
        lab.model.on("EDIT", [bash(edit), say("edited"), bash("echo by-repair >mended"), say("mended")]);
        let acceptance = json!({"verify": ["test -f mended", "echo $HOME"], "review": {}});
        let worktree = json!({"setup": "echo setup >set-up; echo setup >unchanged"});
        let run = complete(
            lab.run(json!({"task": "EDIT", "machine": "far", "worktree": worktree, "acceptance": acceptance})),
        );

        let (step, id) = (&run["steps"][0], run["runId"].text());
        assert_has!(lab.model.asked("EDIT")[1].last_tool_result(), "uncommitted\n", "\nWork\n", "key=\n");
        assert_eq!(step["acceptance"]["verifyRuns"][3]["stdout"].text().trim(), sshd.home.to_str().unwrap());
        assert_has!(step["acceptance"]["rounds"][1]["reviews"][0]["findings"][0], "by-repair");
        assert_eq!(step["children"][0]["machine"], "far");
        assert_eq!(step["worktree"]["files"], json!(["blob", "mended", "notes.txt", "set-up"]));
        assert_has!(lab.read(step["sessionFile"].path()), "by-repair");
        assert_eq!((lab.has("mended"), sshd.leftovers(), lab.processes()), (false, vec![], vec![]));

        // The setup command has run only there, so the child's change to its file needs that file here.
        lab.write("set-up", "setup\n");
        lab.muster(&["apply", id]).exited(0);
        assert_eq!([lab.read("notes.txt"), lab.read("set-up")], ["first line\nuncommitted\nfar\n", "setup\nchild\n"]);
        assert_eq!((std::fs::read(lab.repo.join("blob")).unwrap(), lab.has("unchanged")), (vec![0, 255], false));
    });
}

#[test]
fn files_that_a_task_names_go_there_and_come_back() {
    with_servers(|lab| {
        let _sshd = Sshd::start(&lab, json!({}));
        lab.write("notes.txt", "first line\nuncommitted\n");
        lab.model.on_request("FIRST", |request| match request.turn() {
            0 => bash(&format!(
                "cd {}; echo plan >plan; echo here >progress.md",
                word_after(&request.user_text(), "FIRST ")
            )),
            _ => say("first"),
        });
        // As a fork, it begins with its parent's two turns.
        lab.model
            .on_request("NESTED", |request| if request.turn() == 2 { bash("echo nested >>made") } else { say("back") });
        lab.model.on_request("SECOND", |request| {
            let named = |cue| word_after(&request.user_text(), cue);
            let (shared, read, output) = (named("SECOND "), named("Read from: "), named("output file is "));
            let script = format!("cat {shared}/plan {read}; git diff --name-only; echo far >>{shared}/progress.md; echo result >{shared}/result; echo report >{output}; echo parent >made");
            [bash(&script), call("subagent", json!({"task": "NESTED", "context": "fork"})), say("second")][request.turn()].clone()
        });
        let second = json!({"task": "SECOND {chain_dir}", "machine": "far", "reads": ["notes.txt"], "output": "out/report.md", "spawns": "*"});
        let check = json!({"task": "THIRD {previous}", "acceptance": {"verify": ["grep nested made"]}});
        lab.model.on("THIRD", [say("third")]);
        let run = complete(lab.run(json!({"chain": [{"task": "FIRST {chain_dir}"}, second, check]})));

        assert_eq!(lab.model.asked("SECOND")[1].last_tool_result().trim(), "plan\nfirst line\nuncommitted\nnotes.txt");
        assert_eq!([lab.read("made"), lab.read("out/report.md")], ["parent\nnested\n", "report\n"]);
        assert_has!(lab.model.last("THIRD").user_text(), "THIRD report");
        let shared = run["runDir"].path().join("chain");
        assert_eq!(
            [lab.read(shared.join("progress.md")), lab.read(shared.join("result"))],
            ["here\nfar\n", "result\n"]
        );
    });
}

#[test]
fn a_resume_keeps_the_output_file_that_the_child_wrote_there_and_replaces_a_stale_one() {
    with_servers(|lab| {
        let sshd = Sshd::start(&lab, json!({}));
        let write = |text: String| bash(&format!("echo by the child >{}", word_after(&text, "output file is ")));
        lab.model.on_request("WRITES", move |request| match request.turn() {
            0 => write(request.user_text()),
            _ => say("see the file"),
        });
        lab.model.on("TALKS", [say("the answer")]);
        let steps = ["WRITES", "TALKS"].map(|task| {
            let (file, mark) = (lab.write(format!("{task}.md"), "stale"), format!("~/{task}.checked"));
            let verify = format!("test -f {mark} || {{ touch {mark}; sleep 900; }}");
            json!({"task": task, "machine": "far", "output": file, "acceptance": {"verify": [verify]}})
        });
        let id = lab.detach(json!({"tasks": steps}));
        wait_until("both checks", || {
            ["WRITES", "TALKS"].iter().all(|task| sshd.home.join(format!("{task}.checked")).exists())
        });
        // A kill leaves both copies there, and the journal has their names.
        lab.supervisor(&id).signal(Signal::KILL);

        complete(lab.muster(&["resume", &id, "--json"]).json());
        assert_eq!([lab.read("WRITES.md"), lab.read("TALKS.md")], ["by the child\n", "the answer"]);
    });
}

#[test]
fn another_backend_runs_there_too_and_gets_its_task_as_text() {
    with_servers(|lab| {
        let sshd = Sshd::start(&lab, json!({}));
        let task = "it's $(echo) `echo` \"text\"; é";
        let run = complete(
            lab.run(json!({"task": task, "backend": "command", "command": "cat >task; echo $HOME", "machine": "far"})),
        );
        assert_eq!((run["output"].text().trim(), lab.read("task").trim()), (sshd.home.to_str().unwrap(), task));
    });
}

fn word_after(text: &str, cue: &str) -> String {
    text.split_once(cue).unwrap().1.split([' ', '\n', ',', ']']).next().unwrap().to_owned()
}

#[test]
fn a_steer_and_a_budget_reach_the_far_child() {
    with_servers(|lab| {
        let (_sshd, gate) = (Sshd::start(&lab, json!({})), Gate::new());
        lab.model.on("WORK", [bash("true").held_by(&gate), bash("true")]);
        let id = lab.detach(json!({"task": "WORK", "machine": "far", "usageBudget": {"costUsd": {"hard": 0.3}}}));
        gate.wait_for(1);
        lab.muster(&["steer", &id, &format!("Look at {}/notes.txt", lab.repo.display())]).exited(0);
        gate.open();
        let run = wait(&lab, &id);
        assert_eq!((ending(&run), cents(&run["usage"]["cost"])), ("partial/usage_budget".into(), 33));
        assert_eq!((lab.model.requests().len(), run["steps"][0]["steers"][0]["state"].text()), (3, "delivered"));
        assert_has!(lab.model.last("WORK").user_text(), "/worktree/notes.txt");
    });
}

#[test]
fn edits_that_conflict_with_the_checkout_are_kept_and_are_no_success() {
    with_servers(|lab| {
        let (_sshd, gate) = (Sshd::start(&lab, json!({})), Gate::new());
        lab.model.on("EDIT", [bash("echo far >notes.txt").held_by(&gate), say("edited")]);
        let id = lab.detach(json!({"task": "EDIT", "machine": "far"}));
        gate.wait_for(1);
        lab.write("notes.txt", "mine\n");
        gate.open();
        let run = wait(&lab, &id);
        assert_eq!((ending(&run), lab.read("notes.txt")), ("failed/storage_error".into(), "mine\n".into()));
        assert_has!(lab.muster(&["diff", &id]).exited(0).stdout, "+far");

        lab.git(&["checkout", "notes.txt"]);
        complete(lab.muster(&["resume", &id, "--json"]).json());
        assert_eq!((lab.read("notes.txt"), lab.model.requests().len()), ("far\n".into(), 2));
    });
}

/// Starts a step that makes one edit, and then another in a tool call that never ends.
fn start_hanging(lab: &Lab, host: &str) -> String {
    let look = bash("ls; grep -slx sleep /proc/[0-9]*/comm | wc -l");
    lab.model.on_request("You were interrupted", move |request| {
        match request.last_tool_result().contains("notes.txt") {
            true => say("finished"),
            false => look.clone(),
        }
    });
    lab.model.on("HANG", [bash("echo 1 >first"), hang("echo 2 >second")]);
    lab.model.on("OTHER", [say("other")]);
    let far = json!({"task": "HANG", "machine": "far", "worktree": true, "host": host});
    let id = lab.detach(json!({"tasks": [far, {"task": "OTHER"}]}));
    wait_until("the tool that hangs", || is_hanging(lab));
    id
}

#[test]
fn a_silent_cut_ends_both_sides_and_the_step_goes_on_on_another_node() {
    with_servers(|lab| {
        let sshd = Sshd::start(&lab, json!({"lostAfterMs": 8000}));
        let id = start_hanging(&lab, "process");
        wait_until("the first edit", || lab.muster(&["diff", &id]).stdout.contains("+1"));
        sshd.network.cut();
        let run = wait(&lab, &id);
        assert_eq!(endings(&run), ["failed/crashed", "complete"]);
        assert_has!(run["steps"][0]["error"], "machine `far` was lost", "`resume`");
        assert_eq!(run["steps"][0]["worktree"]["files"][0], "first");
        lab.wait_until_quiet();

        sshd.replace_node(&lab);
        complete(lab.muster(&["resume", &id, "--json"]).json());
        let last = lab.model.last("You were interrupted");
        assert!(last.mentions("HANG") && last.last_tool_result().contains("first\n"));
        lab.muster(&["apply", &id]).exited(0);
        assert_eq!((lab.read("first"), lab.model.asked("OTHER").len()), ("1\n".into(), 1));
    });
}

#[test]
fn a_resume_waits_for_a_far_end_that_has_not_noticed_its_loss_and_keeps_its_edits() {
    with_servers(|lab| {
        let sshd = Sshd::start(&lab, json!({"lostAfterMs": 15_000}));
        let id = start_hanging(&lab, "pooled");
        sshd.network.cut();
        lab.running("ssh ").iter().for_each(|ssh| ssh.signal(Signal::KILL));
        assert_eq!(ending(&wait(&lab, &id)), "failed/crashed");

        complete(lab.muster(&["resume", &id, "--json"]).json());
        assert_has!(lab.model.last("You were interrupted").last_tool_result(), "first\nnotes.txt\nsecond\n0\n");
        assert_eq!((sshd.leftovers(), lab.processes()), (vec![], vec![]));
    });
}

#[test]
fn a_stop_or_a_killed_supervisor_leaves_no_process_on_either_side() {
    with_servers(|lab| {
        let _sshd = Sshd::start(&lab, json!({}));
        lab.model.on("HANG", [hang("echo 1 >>edit")]);
        let id = lab.detach(json!({"task": "HANG", "machine": "far", "worktree": true}));
        wait_until("the tool that hangs", || is_hanging(&lab));
        lab.muster(&["stop", &id]).exited(0);
        let run = wait(&lab, &id);
        assert_eq!((ending(&run), &run["steps"][0]["worktree"]["files"]), ("stopped".into(), &json!(["edit"])));
        assert_eq!((far_ends(), lab.running("sleep"), lab.running("ssh")), (vec![], vec![], vec![]));

        let resumed = Running::start(&mut lab.muster_command(&["resume", &id]), b"");
        wait_until("the tool that hangs", || is_hanging(&lab));
        resumed.signal(Signal::KILL);
        lab.wait_until_quiet();
    });
}

#[test]
fn a_wide_group_stays_under_the_servers_limit_on_sessions_and_the_rest_wait() {
    with_servers(|lab| {
        let sshd = Sshd::start(&lab, json!({"slots": 12}));
        let step = json!({"task": "x", "count": 14, "machine": "far", "worktree": {"setup": "exec sleep 1003"}});
        let id = lab.detach(json!({"chain": [{"parallel": [step], "concurrency": 14}]}));
        wait_until("twelve setup commands", || lab.running("sleep 1003").len() == 12);
        assert_eq!((far_ends().len(), sshd.network.connections()), (12, 2));
        lab.muster(&["pause", &id]).exited(0);
        assert_eq!(endings(&wait(&lab, &id)), ["paused"; 14]);
        lab.wait_until_quiet();
    });
}

#[test]
fn a_shallow_clone_travels_over_the_users_own_connection() {
    with_servers(|lab| {
        let sshd = Sshd::start(&lab, json!({}));
        let config = lab.home.join(".ssh/config");
        lab.write(&config, lab.read(&config) + "ControlPath ~/master\n");
        let _master = Running::start(lab.command("ssh").args(["-M", "-N", "box"]), b"");
        wait_for("the user's connection", || lab.home.join("master").exists().then_some(()));
        lab.write("later", "");
        lab.commit();
        lab.git(&["clone", "--quiet", "--depth=1", &format!("file://{}", lab.repo.display()), "clone"]);
        lab.model.on(
            "LOG",
            [bash("git log --format=%s && git fsck --no-dangling --no-progress 2>/dev/null && ls"), say("seen")],
        );
        complete(lab.run(json!({"task": "LOG", "cwd": "clone", "machine": "far"})));
        assert_eq!(lab.model.last("LOG").last_tool_result().trim(), "Work\nlater\nnotes.txt");
        assert_eq!(sshd.network.connections(), 1);
    });
}

#[test]
fn doctor_and_a_run_name_the_fix() {
    with_servers(|lab| {
        let sshd = Sshd::start(&lab, json!({}));
        assert_has!(lab.muster(&["doctor"]).exited(0).stdout, "ok      machine far: muster ", "the default is lab/a");
        let failure = |changes| {
            sshd.redefine(&lab, changes);
            let run = lab.run(json!({"task": "x", "machine": "far"}));
            assert_eq!(ending(&run), "failed/spawn_error");
            run["error"].clone()
        };
        assert_has!(failure(json!({"muster": "absent"})), "install muster", "absent: not found");
        let old = lab.write_script(sshd.home.join("old"), r#"echo; echo 'muster-remote {"version":"0.0.1"}'; cat"#);
        assert_has!(failure(json!({"muster": old})), "it has muster 0.0.1; install");
        assert_has!(failure(json!({"sharedFiles": true})), "it has no folder", "sharedFiles: false");
        lab.write(lab.home.join(".ssh/known_hosts"), "");
        assert_has!(failure(json!({})), "Host key verification failed", "Run `ssh box`");
        assert_has!(lab.muster(&["doctor"]).exited(1).stdout, "failed  machine far: Host key verification failed");
        assert_eq!(lab.processes(), []);
    });
}

#[test]
fn nothing_that_steps_write_beside_their_patches_is_lost() {
    with_servers(|lab| {
        let sshd = Sshd::start(&lab, json!({}));
        lab.write(".gitignore", "results/\n");
        let step = |script: &str, machine| json!({"backend": "command", "command": format!("dir=$(cat); {script}; echo ok"), "task": "{chain_dir}", "machine": machine});
        // Both have their copies before either writes.
        let meet = format!(
            "mktemp {0}/met.XXX; until test $(ls {0}/met.* | wc -l) = 2; do sleep 0.02; done",
            sshd.home.display()
        );
        let write = |text| step(&format!("{meet}; echo {text} >> $dir/log; echo {text} > $dir/new"), "far");
        let run = complete(lab.run(json!({"chain": [
            step("echo first > $dir/log", "local"),
            {"parallel": [write("a"), write("b")]},
            step("mkdir results; touch results/out.csv", "far"),
        ]})));

        let shared = run["runDir"].path().join("chain");
        let texts = |prefix| must(lab.command("sh").args(["-c", &format!("cat {prefix} | sort")]).current_dir(&shared));
        assert_eq!([texts("log"), texts("new*")], ["a\nb\nfirst\n", "a\nb\n"]);
        assert_has!(run["warnings"].to_string(), "two steps wrote", "results/");
        assert_has!(must(lab.command("find").args(sshd.leftovers())), "results/out.csv");
    });
}
