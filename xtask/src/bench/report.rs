//! The HTML report of a large run: how long it takes to write, and to open.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use muster_testkit::{bash, say};
use serde_json::json;

use super::{Subject, Table, ensure_complete};

const STEPS: usize = 1000;

/// Each real child makes three calls, and answers. Opening ends with a picture of the first screen.
pub fn page(subject: &Subject) -> Result<Table> {
    let mut table = Table::new("A report", &["Steps", "Page (MB)", "Writing (s)", "Opening in Chromium (s)"]);
    for steps in [1, STEPS] {
        let lab = subject.with_real_pi();
        let answer = say("A **finding**, with `code` in it.\n\n".repeat(40));
        lab.model.on("", [bash("seq 1000"), bash("ls -l /usr/bin"), bash("false"), answer]);
        let mut server = lab.serve();
        server.wire.patience = super::supervisor::LONGEST_RUN;
        ensure_complete(&server.run(json!({"tasks": [{"task": "work", "count": steps}], "maxChildren": steps})))?;

        let page = lab.root.join("run.html");
        let writing = seconds(lab.muster_command(&["report", "--html"]).arg(&page))?;
        let mut browser = lab.command("chromium");
        browser.args(["--headless", "--disable-gpu", "--disable-background-networking", "--no-first-run"]);
        browser.args(lab.root.metadata().is_ok_and(is_roots).then_some("--no-sandbox"));
        browser.args(["--window-size=1280,1000", "--screenshot"]).arg(&page);
        // The first start fills the profile.
        let opening = seconds(&mut browser).and_then(|_| seconds(&mut browser)).context("it needs `chromium`")?;
        table.row([steps.to_string(), format!("{:.2}", page.metadata()?.len() as f64 / 1e6), writing, opening]);
    }
    Ok(table)
}

/// As root, Chromium starts only without its sandbox.
fn is_roots(folder: std::fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::uid(&folder) == 0
}

fn seconds(command: &mut Command) -> Result<String> {
    let (started, output) = (Instant::now(), command.output()?);
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(format!("{:.2}", started.elapsed().as_secs_f64()))
}
