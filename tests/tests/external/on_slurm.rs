//! Steps that are Slurm jobs.

use std::collections::BTreeSet;

use muster_testkit::{Lab, Signal, bash, call, say, structured, wait_for, wait_until};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::machines::{audit, hang, is_hanging, with_servers};
use crate::support::{Text, complete, ending, endings};

fn wait(lab: &Lab, id: &str) -> Value {
    lab.muster(&["wait", id, "--json"]).json()
}

#[test]
fn the_fan_out_runs_in_four_slots_on_two_nodes() {
    with_servers(|lab| {
        let cluster = Cluster::start(lab, json!({}));
        let (rows, most) = audit(&cluster.lab, "far");
        let all = |field: &str| rows.iter().map(|row| row["job"][field].text()).collect::<BTreeSet<_>>();
        assert_eq!((most, all("id").len(), all("node")), (4, 32, ["n1", "n2"].into()));
        cluster.wait_until_idle();
    });
}

#[test]
fn one_job_has_the_resources_and_holds_the_repairs_and_the_reviewer() {
    with_servers(|lab| {
        // As if muster itself ran in a job, which its children must neither join nor cancel.
        let lab = lab.with_env("SOME_API_KEY", "made-up").with_env("SLURM_JOB_ID", "999").with_env("SLURM_NTASKS", "9");
        let resources = json!({"partition": "agents", "cpus": 2, "memory": "100M", "time": "10"});
        let cluster = Cluster::start(lab, json!({"slurm": resources, "slots": 1}));
        let lab = &cluster.lab;
        lab.model.on_request("Review the work", |request| match request.turn() {
            0 => call("read", json!({"path": "job"})),
            1 => structured(json!({"verdict": "no-blockers", "findings": [request.last_tool_result()]})),
            _ => say(""),
        });
        lab.model.on("EDIT", [say("edited"), bash("echo $SLURM_JOB_ID key=$SOME_API_KEY >job"), say("mended")]);
        let acceptance = json!({"verify": ["test $SLURM_JOB_ID = $(cut -d' ' -f1 job)"], "review": {}});
        let run =
            complete(lab.run(json!({"task": "EDIT", "machine": "far", "worktree": true, "acceptance": acceptance})));

        let (step, id) = (&run["steps"][0], run["runId"].text());
        assert_has!(step["acceptance"]["rounds"][1]["reviews"][0]["findings"][0], "1 key=");
        assert_eq!((step["job"]["id"].text(), &step["children"][0]["job"]), ("1", &step["job"]));
        assert_has!(lab.muster(&["status", id]).stdout, "WHERE", "far, job 1 on n");
        cluster.wait_until_idle();
        let jobs = cluster.ask(&["squeue", "--noheader", "--states=all", "--format=%i %P %c %m %l %T"]);
        assert_eq!(jobs, "1 agents 2 100M 10:00 COMPLETED\n");
        lab.muster(&["apply", id]).exited(0);
        assert_eq!(lab.read("job"), "1 key=\n");
    });
}

#[test]
fn a_timeout_a_pause_or_a_killed_supervisor_takes_a_job_out_of_the_queue() {
    with_servers(|lab| {
        let cluster = Cluster::start(lab, json!({}));
        let lab = &cluster.lab;
        cluster.ask(&["scontrol", "update", "PartitionName=agents", "State=DOWN"]);
        let timed_out = lab.run(json!({"task": "WAIT", "machine": "far", "timeoutMs": 1500}));
        assert_eq!(
            (ending(&timed_out), timed_out["steps"][0]["timeoutPhase"].text()),
            ("failed/timeout".into(), "queued")
        );
        cluster.wait_until_idle();

        lab.model.on("WAIT", [say("at last")]);
        let id = lab.detach(json!({"task": "WAIT", "machine": "far"}));
        let job = wait_for("the job's ID", || lab.status(&id)["steps"][0]["job"]["id"].as_str().map(str::to_owned));
        assert_has!(lab.muster(&["status", &id]).stdout, format!("far, job {job} queued"));
        lab.muster(&["pause", &id]).exited(0);
        assert_eq!(ending(&wait(lab, &id)), "paused");
        cluster.wait_until_idle();

        lab.muster(&["resume", &id, "--detach"]).exited(0);
        wait_until("another job", || lab.status(&id)["steps"][0]["job"]["id"] != job);
        lab.supervisor(&id).signal(Signal::KILL);
        cluster.wait_until_idle();

        lab.muster(&["resume", &id, "--detach"]).exited(0);
        wait_until("a waiting job", || !cluster.ask(&["squeue", "--noheader"]).is_empty());
        cluster.ask(&["scontrol", "update", "PartitionName=agents", "State=UP"]);
        assert_eq!(complete(wait(lab, &id))["output"], "at last");
    });
}

#[test]
fn however_a_job_ends_its_processes_do_and_its_step_can_go_on() {
    with_servers(|lab| {
        let cluster = Cluster::start(lab, json!({}));
        let lab = &cluster.lab;
        let ends = 4;
        lab.model.on_request(
            "HANG",
            move |request| if request.turn() < ends { hang("echo x >>edits") } else { say("done") },
        );
        lab.model.on("OTHER", [say("other")]);
        let tasks = json!([{"task": "HANG", "machine": "far", "worktree": true}, {"task": "OTHER", "machine": "far"}]);
        let id = lab.detach(json!({"tasks": tasks}));
        wait_until("the other step", || lab.status(&id)["steps"][1]["status"] == "complete");
        let end_by = |end: &dyn Fn(&Value)| {
            wait_until("the tool that hangs", || is_hanging(lab));
            end(&wait_for("its node", || {
                Some(lab.status(&id)).filter(|run| run["steps"][0]["job"]["node"].is_string())
            }));
            cluster.wait_until_idle();
            let run = lab.status(&id);
            lab.muster(&["resume", &id, "--detach"]).exited(0);
            run
        };
        let run = end_by(&|run| drop(cluster.ask(&["scancel", run["steps"][0]["job"]["id"].text()])));
        assert_eq!(endings(&run), ["failed/crashed", "complete"]);
        let run = end_by(&|_| lab.running("srun").iter().for_each(|srun| srun.signal(Signal::KILL)));
        assert_has!(run["steps"][0]["error"], "machine `far` was lost");
        assert_eq!(run["steps"][0]["worktree"]["insertions"], 2);
        assert_eq!(ending(&end_by(&|_| drop(lab.muster(&["stop", &id]).exited(0)))), "stopped");
        assert_eq!(ending(&end_by(&|_| lab.supervisor(&id).signal(Signal::KILL))), "lost");

        complete(wait(lab, &id));
        lab.muster(&["apply", &id]).exited(0);
        assert_eq!((lab.read("edits"), lab.model.asked("OTHER").len()), ("x\n".repeat(ends), 1));
    });
}

#[test]
fn large_files_cross_a_jobs_pipe_both_ways() {
    with_servers(|lab| {
        let binary = lab.binary().to_owned();
        let cluster = Cluster::start(lab, json!({"sharedFiles": false, "muster": binary}));
        let lab = &cluster.lab;
        cluster.ask(&["sh", "-c", "head -c 1500000 /dev/urandom >out"]);
        lab.model.on("COPY", [bash("pwd; tac out >back"), say("copied")]);
        complete(lab.run(json!({"task": "COPY", "machine": "far"})));
        assert_has!(lab.model.last("COPY").last_tool_result(), "/remote/steps/");
        cluster.ask(&["sh", "-c", "tac out | cmp - back"]);
    });
}

#[test]
fn doctor_runs_a_job_and_passes_on_what_slurm_refuses() {
    with_servers(|lab| {
        let cluster = Cluster::start(lab, json!({}));
        assert_has!(cluster.lab.muster(&["doctor"]).exited(0).stdout, "ok      machine far: muster ", "job 1 on n");
        cluster.redefine(json!({"slurm": {"partition": "absent"}}));
        assert_has!(cluster.lab.muster(&["doctor"]).exited(1).stdout, "what it asks of Slurm", "invalid partition");
    });
}
