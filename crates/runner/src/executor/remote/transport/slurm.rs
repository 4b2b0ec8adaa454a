//! Slurm's `srun` as a launcher.

use std::ffi::OsString;
use std::path::Path;

use muster_core::machine::{Files, Machine, Resources};

use crate::executor::remote::messages::REMOTE_COMMAND;

/// Asks for one job that runs the server. `own` is this muster, which is there too if the files are.
pub(super) fn srun(machine: &Machine, resources: &Resources, job_name: &str, own: &Path) -> Vec<OsString> {
    let Resources { partition, cpus, memory, time, .. } = resources.clone();
    let options = [
        ("partition", partition),
        ("cpus-per-task", cpus.map(|cpus| cpus.to_string())),
        ("mem", memory),
        ("time", time),
        ("job-name", Some(job_name.to_owned())),
    ];
    let options = options.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
    // The server checks its folder itself, since Slurm would go on in another.
    let always = ["srun", "--nodes=1", "--ntasks=1", "--export=NONE", "--chdir=/"].map(String::from);
    let muster = match (&machine.muster, machine.files) {
        (Some(path), _) => path.into(),
        (None, Files::Shared) => own.into(),
        (None, Files::Copied) => "muster".into(),
    };
    let srun = always.into_iter().chain(options).chain(machine.args.iter().cloned()).map(OsString::from);
    outside_any_job().into_iter().chain(srun).chain([muster, REMOTE_COMMAND.into()]).collect()
}

/// Slurm sets the other variables of its prefix for a job.
const OF_THE_USER: [&str; 4] = ["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_ACCOUNT", "SLURM_PARTITION"];

/// Inside a job, `srun` would start a step of that job, and to cancel the child would cancel muster.
fn outside_any_job() -> Vec<OsString> {
    if ["SLURM_JOB_ID", "SLURM_JOBID"].iter().all(|name| std::env::var_os(name).is_none()) {
        return Vec::new();
    }
    let of_job =
        |name: &OsString| name.to_str().is_some_and(|name| name.starts_with("SLURM_") && !OF_THE_USER.contains(&name));
    let unset = std::env::vars_os().map(|(name, _)| name).filter(of_job).flat_map(|name| ["-u".into(), name]);
    ["env".into()].into_iter().chain(unset).collect()
}

pub(super) fn scancel(job: &str) -> Vec<OsString> {
    ["scancel", "--quiet", job].map(Into::into).into()
}

/// The job that `srun` says is waiting.
pub(super) fn queued_job(stderr: &str) -> Option<String> {
    let (before, _) = stderr.split_once(" queued and waiting for resources")?;
    before.rsplit_once("job ").map(|(_, id)| id.to_owned()).filter(|id| is_job_id(id))
}

pub(super) fn is_job_id(text: &str) -> bool {
    text.parse::<u64>().is_ok()
}
