//! A child that is any program: the task on stdin, the answer on stdout.

use std::path::PathBuf;
use std::time::Duration;

use muster_core::Usage;
use muster_core::backend::Program;
use muster_core::child::{ChildEvent, Exit, Reply, ReplyEnd};
use tokio::time::timeout;

use super::program::Plain;
use super::{Child, Life};
use crate::executor::local::backend::output::Line;
use crate::git::Fingerprint;

pub(super) async fn run(program: &Program, child: &mut Child<'_>) -> Life {
    child.ready().await;
    let prompt = child.next_prompt().await?;
    let stdin = child.with_instructions(&prompt);
    let mut plain = child.spawner.plain(program.command.argv(), Some(&stdin)).map_err(Exit::Unstartable)?;
    child.run.emit(ChildEvent::Heard(prompt.to_string())).await;
    let watched = watch(&mut plain, Duration::from_millis(program.look_after_ms), child).await;
    plain.output.tree().end().await;
    let end = match watched {
        Ok(()) if plain.is_full() => ReplyEnd::Length,
        Ok(()) if plain.output.succeeded() => ReplyEnd::Done,
        _ => ReplyEnd::Aborted,
    };
    child.run.emit(reply(&plain.stdout, end.clone())).await;
    watched?;
    if end == ReplyEnd::Aborted {
        return Err(Exit::Died(format!("the command {}", plain.output.epitaph())));
    }
    child.settle_for_good().await
}

pub(super) fn reply(text: &str, end: ReplyEnd) -> ChildEvent {
    let usage = Usage { turns: u64::from(matches!(end, ReplyEnd::Done | ReplyEnd::Length)), ..Usage::default() };
    ChildEvent::Reply(Reply::new(text.trim_end(), end, usage))
}

/// Passes on output until the program ends. Its folder is looked at only while it is silent.
async fn watch(plain: &mut Plain, look_after: Duration, child: &mut Child<'_>) -> Life<()> {
    let mut last_seen = None;
    loop {
        match child.run.unless_closed(timeout(look_after, plain.next())).await.ok_or(Exit::Closed)? {
            Ok(None) => return Ok(()),
            Ok(Some(Line::Stdout(text))) => child.run.emit(ChildEvent::Text(text)).await,
            Ok(Some(Line::Stderr(text))) => {
                child.run.emit(ChildEvent::Diagnostic(text)).await;
                child.run.emit(ChildEvent::Progress).await;
            }
            Err(_) => {
                let now = child.run.unless_closed(look(child.launch.cwd.clone())).await.ok_or(Exit::Closed)?;
                // The first look has nothing to compare with, and the program gets the benefit of the doubt.
                if now.is_some() && std::mem::replace(&mut last_seen, now) != last_seen {
                    child.run.emit(ChildEvent::Progress).await;
                }
            }
        }
    }
}

async fn look(folder: PathBuf) -> Option<Fingerprint> {
    tokio::task::spawn_blocking(move || Fingerprint::of_folder(&folder)).await.ok()
}
