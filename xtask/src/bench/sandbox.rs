//! What a sandbox adds to one command.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::{Subject, Table};

const RUNS: usize = 200;

/// Each starts `bash -c true` as a child's `bash` tool does, with the rule of `workspace` in a checkout.
pub fn overhead(subject: &Subject) -> Result<Table> {
    let lab = subject.with_real_pi();
    let median_ms = |program: &str, script: &str| {
        let mut times = Vec::new();
        for _ in 0..RUNS {
            let (started, status) = (Instant::now(), lab.command(program).args(["-c", script]).status()?);
            ensure!(status.success(), "`{script}` failed");
            times.push(started.elapsed());
        }
        times.sort();
        Ok(times[RUNS / 2].as_secs_f64() * 1e3)
    };
    let bare = median_ms("/bin/bash", "true")?;
    let mut table = Table::new("A sandbox", &["Means", "Added (ms)"]);
    let (muster, repo) = (lab.binary().display(), lab.repo.display());
    let protect = format!("--protect {repo}/.git");
    let bubblewrap = lab.command("bwrap").arg("--version").output().is_ok().then_some(("Bubblewrap", &*protect));
    for (means, protect) in [("Namespaces", &*protect), ("Landlock", "")].into_iter().chain(bubblewrap) {
        let rule = format!("--write {repo} --write \"$TMPDIR\" {protect}");
        let confined =
            median_ms("/bin/sh", &format!("exec {muster} __shim --sandbox {means} {rule} -- /bin/bash -c true"))?;
        table.row([means.into(), format!("{:.1}", confined - bare)]);
    }
    Ok(table)
}
