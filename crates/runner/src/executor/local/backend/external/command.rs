//! A child that is any program: the task on stdin, the answer on stdout.

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use muster_core::Usage;
use muster_core::backend::Program;
use muster_core::child::{ChildEvent, Exit, Reply, ReplyEnd};
use muster_platform::process::{Chunk, Running};
use muster_protocol::pi::LINE_LIMIT;
use tokio::time::timeout;

use super::Child;
use crate::executor::local::backend::channel::Closed;
use crate::executor::local::backend::program::ExitReport;
use crate::executor::local::backend::unstartable;
use muster_git::Fingerprint;

pub(super) async fn run(command: &Program, child: &mut Child<'_>) -> Result<Infallible, Exit> {
    child.report_ready().await;
    let prompt = child.next_prompt().await?;
    let stdin = child.with_instructions(&prompt);
    let program = child.spawner.command_reading(&command.command, stdin).await.map_err(unstartable)?;
    let mut running = child.spawner.spawn(program).map_err(unstartable)?;
    child.run.emit(ChildEvent::Heard(prompt.to_string())).await;
    let mut answer = String::new();
    let relayed = relay(&mut running, &mut answer, Duration::from_millis(command.look_after_ms), child).await;
    running.tree.end().await;
    let status = running.tree.wait().await;
    let end = match relayed {
        Ok(()) if answer.len() > LINE_LIMIT => ReplyEnd::Length,
        Ok(()) if status.success() => ReplyEnd::Done,
        _ => ReplyEnd::Aborted,
    };
    child.run.emit(reply(&answer, end.clone())).await;
    relayed?;
    if end == ReplyEnd::Aborted {
        let mut why = format!("the command {}", ExitReport::new(status, running.stderr()));
        child.launch.setup.sandbox.iter().for_each(|sandbox| sandbox.explain("", &mut why));
        return Err(Exit::Died(why));
    }
    child.settle_for_good().await
}

/// The one reply of a child that has no model.
pub(super) fn reply(text: &str, end: ReplyEnd) -> ChildEvent {
    let usage = Usage { turns: u64::from(matches!(end, ReplyEnd::Done | ReplyEnd::Length)), ..Usage::default() };
    ChildEvent::Reply(Reply::new(text.trim_end(), end, usage))
}

/// Passes on output until the program ends or has written too much. While it is silent, a change in its folder counts
/// as progress.
async fn relay(
    running: &mut Running,
    answer: &mut String,
    look_after: Duration,
    child: &mut Child<'_>,
) -> Result<(), Closed> {
    let mut decoder = encoding_rs::UTF_8.new_decoder_with_bom_removal();
    let mut last_seen = None;
    while answer.len() <= LINE_LIMIT {
        match child.run.unless_closed(timeout(look_after, running.next())).await? {
            Ok(None) => break,
            Ok(Some(Chunk::Stdout([]) | Chunk::Stderr([]))) => {}
            Ok(Some(Chunk::Stdout(bytes))) => {
                let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
                let _ = decoder.decode_to_string(bytes, &mut text, false);
                answer.push_str(&text);
                child.run.emit(ChildEvent::Text(text)).await;
            }
            Ok(Some(Chunk::Stderr(bytes))) => {
                child.run.emit(ChildEvent::Diagnostic(String::from_utf8_lossy(bytes).into_owned())).await;
                child.run.emit(ChildEvent::Progress).await;
            }
            Err(_silent) => {
                let now = child.run.unless_closed(look(child.launch.cwd.clone())).await?;
                // The first look has nothing to compare with, and the program gets the benefit of the doubt.
                if now.is_some() && std::mem::replace(&mut last_seen, now) != last_seen {
                    child.run.emit(ChildEvent::Progress).await;
                }
            }
        }
    }
    Ok(())
}

async fn look(folder: PathBuf) -> Option<Fingerprint> {
    tokio::task::spawn_blocking(move || Fingerprint::of_folder(&folder)).await.ok()
}
