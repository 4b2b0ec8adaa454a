//! A shell step: its command runs once, and the run hears how that ended and what it printed.

use std::convert::Infallible;

use encoding_rs::{Decoder, UTF_8};
use muster_core::backend::{CommandLine, Script};
use muster_core::child::{ChildEvent, Exit, Exited};
use muster_platform::process::{Chunk, Running, Tail};

use super::Child;
use crate::executor::local::backend::channel::{Channel, Closed};
use crate::executor::local::backend::unstartable;
use crate::executor::local::shell::text_of;

/// How much is kept of the end of each stream.
const KEPT_BYTES: usize = 1 << 20;
/// JSON is of no use without its start, so more of it is kept.
const KEPT_JSON_BYTES: usize = 16 << 20;

pub(super) async fn run(script: Script, child: &mut Child<'_>) -> Result<Infallible, Exit> {
    child.report_ready().await;
    let stdin = child.next_prompt().await?;
    let command = CommandLine::Shell(script.command);
    let program = child.spawner.command_reading(&command, stdin.to_string()).await.map_err(unstartable)?;
    let mut running = child.spawner.spawn(program.envs(script.env)).map_err(unstartable)?;
    let mut stdout = Stream::new(if child.launch.setup.output_schema.is_some() { KEPT_JSON_BYTES } else { KEPT_BYTES });
    let mut stderr = Stream::new(KEPT_BYTES);
    let relayed = relay(&mut running, &mut stdout, &mut stderr, child.run).await;
    running.tree.end().await;
    let mut exited = Exited {
        code: running.tree.wait().await.code().filter(|_| relayed.is_ok()),
        stdout: text_of(&stdout.kept),
        stderr: text_of(&stderr.kept),
        is_cut: stdout.kept.dropped() + stderr.kept.dropped() > 0,
    };
    if let Some(sandbox) = child.launch.setup.sandbox.as_ref().filter(|_| exited.code != Some(0)) {
        sandbox.explain(&exited.stdout, &mut exited.stderr);
    }
    child.run.emit(ChildEvent::Exited(exited)).await;
    relayed?;
    Ok(child.run.unless_closed(std::future::pending()).await?)
}

/// Keeps and shows the command's output until it has ended.
async fn relay(
    running: &mut Running,
    stdout: &mut Stream,
    stderr: &mut Stream,
    run: &mut Channel,
) -> Result<(), Closed> {
    while let Some(chunk) = run.unless_closed(running.next()).await? {
        let shown = match chunk {
            Chunk::Stdout(bytes) => stdout.push(bytes).map(ChildEvent::Text),
            Chunk::Stderr(bytes) => stderr.push(bytes).map(ChildEvent::Diagnostic),
        };
        if let Some(event) = shown {
            run.emit(event).await;
        }
    }
    Ok(())
}

struct Stream {
    kept: Tail,
    decoder: Decoder,
}

impl Stream {
    fn new(kept_bytes: usize) -> Self {
        Self { kept: Tail::new(kept_bytes), decoder: UTF_8.new_decoder() }
    }

    /// Returns the text to show. A stream that has outgrown what is kept would only flood the log.
    fn push(&mut self, bytes: &[u8]) -> Option<String> {
        self.kept.push(bytes);
        if self.kept.dropped() > 0 {
            return None;
        }
        let mut text = String::with_capacity(self.decoder.max_utf8_buffer_length(bytes.len())?);
        let _ = self.decoder.decode_to_string(bytes, &mut text, false);
        Some(text).filter(|text| !text.is_empty())
    }
}
