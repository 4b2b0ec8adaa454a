//! `muster report`: Markdown on stdout, or a page in a file.

use std::path::Path;

use muster_core::Refusal;
use muster_runner::{Error, RunHandle};
use serde_json::json;

use crate::html;
use crate::output::Output;

pub async fn report(run: &RunHandle, page: Option<&Path>, output: Output) -> Result<(), Error> {
    let document = run.document().await?;
    let Some(path) = page else {
        let markdown = document.to_markdown();
        return output.result(&json!({"runId": run.id(), "markdown": markdown}), |_| markdown.clone());
    };
    let page = html::page(&document);
    if path == Path::new("-") {
        return output.result(&json!({"runId": run.id(), "html": page}), |_| page.clone());
    }
    let unwritable = |error: std::io::Error| {
        let message = format!("the page cannot be written: {}", error.kind());
        Error::Failed(Refusal::new(
            path.display(),
            message,
            "name a file in a folder that exists, and that you can write to",
        ))
    };
    std::fs::write(path, page).map_err(unwritable)?;
    let path = path.display().to_string();
    output.result(&json!({"runId": run.id(), "path": path}), |_| path.clone())
}
