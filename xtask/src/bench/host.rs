//! Whether the pooled host gives memory back.

use anyhow::{Result, bail, ensure};
use muster_testkit::{bash, say};
use serde_json::json;

use super::{Subject, Table, ensure_complete, status_mb};

const BATCH: usize = 100;
const BATCHES: usize = 10;

/// The host's memory after each batch of real children, which run one at a time.
pub fn memory_over_time(subject: &Subject) -> Result<Table> {
    let lab = subject.with_real_pi();
    lab.model.on("", [bash("echo hi"), say("done")]);
    let mut server = lab.serve();
    let mut table = Table::new("Host memory", &["Children so far", "RSS (MB)"]);
    let mut first_host = None;
    for batch in 1..=BATCHES {
        let plan = json!({"tasks": [{"task": "work", "count": BATCH}], "concurrency": 1, "maxChildren": BATCH});
        ensure_complete(&server.run(plan))?;
        let hosts = lab.running("pi");
        let [host] = hosts.as_slice() else { bail!("expected one host, and found {hosts:?}") };
        ensure!(*first_host.get_or_insert(host.pid) == host.pid, "the host was replaced in batch {batch}");
        table.row([(batch * BATCH).to_string(), format!("{:.0}", status_mb(host, "VmRSS")?)]);
    }
    Ok(table)
}
