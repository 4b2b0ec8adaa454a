//! Exporting a child's session as a page, and sharing that as a gist.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use muster_core::view::StepRow;
use muster_core::{Refusal, StepId};
use muster_platform::process::{Capture, Ending, Program, Stdout};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::blocking::blocking;
use crate::config::Config;
use crate::error::Error;
use crate::handle::{RunHandle, select_steps};

const PROGRAM_LIMIT: Duration = Duration::from_secs(120);

/// A child's session as a page.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Export {
    /// The child.
    pub step: StepId,
    /// The page.
    pub path: PathBuf,
    /// The gist, once it has been shared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

/// Has `pi` write the page.
pub(crate) async fn export(
    pi: Vec<OsString>,
    run: &RunHandle,
    step: Option<&str>,
    to: Option<&Path>,
) -> Result<Export, Error> {
    let document = run.document().await?;
    let is_candidate = |row: &&StepRow| step.is_some() || document.steps.iter().any(|own| own.id == row.id);
    let rows = select_steps(&document, step, |_| true)?.into_iter().filter(is_candidate);
    let sessions: Vec<_> = rows.map(|row| (row.id.clone(), row.session_file.clone())).collect();
    let (step, session) = blocking(move || sessions.into_iter().rfind(|(_, session)| session.exists()))
        .await
        .ok_or_else(|| Refusal::new("step", "there is no session to export", "choose a child that has started"))?;
    let path = to.map_or_else(
        || Ok(run.dir.step(&step).path().join("session.html")),
        |to| crate::config::absolute(to, "output"),
    )?;
    let arguments = ["--export".into(), session.into(), path.clone().into()];
    run_program(&run.config, [pi, arguments.into()].concat(), "check that the file's folder exists").await?;
    Ok(Export { step, path, url: None })
}

pub(crate) async fn share(config: &Config, export: Export) -> Result<Export, Error> {
    let argv = ["gh", "gist", "create"].map(OsString::from).into_iter().chain([export.path.clone().into()]);
    let hint = format!("install GitHub's `gh` and run `gh auth login`; the page is at {}", export.path.display());
    let printed = run_program(config, argv.collect(), &hint).await?;
    Ok(Export { url: printed.lines().next_back().map(str::to_owned), ..export })
}

async fn run_program(config: &Config, argv: Vec<OsString>, hint: &str) -> Result<String, Error> {
    let program = argv.first().cloned().unwrap_or_default();
    let capture = Capture { stdout: Stdout::Tail(4000), stderr_bytes: 4000, timeout: PROGRAM_LIMIT };
    let command = Program::new(argv).cwd(&config.home);
    let why = match command.run(&config.shim(), capture, &CancellationToken::new()).await {
        Ok(finished) if finished.success() => return Ok(finished.stdout.text().trim().to_owned()),
        Ok(finished) if finished.ending == Ending::TimedOut => "it did not finish".to_owned(),
        Ok(finished) => finished.stderr.text().trim().to_owned(),
        Err(error) => format!("it could not start: {error}"),
    };
    Err(Error::Failed(Refusal::new(program.display(), format!("it failed: {why}"), hint)))
}
