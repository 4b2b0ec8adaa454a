//! A benchmark, here for the servers' sake: `cargo xtask test --external overhead --ignored --nocapture`.

use std::time::Instant;

use muster_testkit::Lab;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::machines::with_servers;
use crate::sshd::Sshd;
use crate::support::complete;

const STEPS: usize = 11;

/// Prints the times of a chain of steps that do next to nothing.
fn measure(lab: &Lab, name: &str, machine: &str) {
    let step = json!({"task": "ping", "machine": machine, "backend": "command", "command": ["cat"]});
    let began = Instant::now();
    let run = complete(lab.run(json!({"chain": vec![step; STEPS]})));
    let took = |row: &Value| row["endedAt"].as_u64().unwrap() - row["startedAt"].as_u64().unwrap();
    let mut times: Vec<u64> = run["steps"].as_array().unwrap().iter().map(took).collect();
    let first = times.remove(0);
    times.sort_unstable();
    let load = std::fs::read_to_string("/proc/loadavg").unwrap();
    let (median, load, all) = (times[times.len() / 2], load.split(' ').next().unwrap(), began.elapsed());
    println!("| {name} | {first} ms | {median} ms | load {load}, {all:.1?} in all |");
}

#[test]
#[ignore = "a benchmark"]
fn of_a_step() {
    with_servers(|lab| {
        println!("| Machine | First step | Median of the next {} | |", STEPS - 1);
        measure(&lab, "local", "local");
        let _sshd = Sshd::start(&lab, json!({}));
        measure(&lab, "ssh, copied files", "far");
        let cluster = Cluster::start(lab, json!({}));
        measure(&cluster.lab, "Slurm, shared files", "far");
    });
}
