//! A Cursor child: one process for each prompt.

use muster_core::child::{ChildEvent, Exit};
use muster_platform::process::Input;
use muster_protocol::cursor::{Cursor, Prompt};

use super::agent::{End, Process};
use super::{Child, Life};

/// Linux takes 128 KiB in one argument.
const MAX_ARGUMENT_BYTES: usize = 100 << 10;

pub(super) async fn run(child: &mut Child<'_>) -> Life {
    child.ready().await;
    let mut task = None;
    loop {
        let message = child.next_prompt().await?;
        // A process that failed before it had a session has left the next one knowing nothing.
        let text = match child.session.id() {
            Some(_) => message.to_string(),
            None => task.get_or_insert_with(|| child.with_instructions(&message)).clone(),
        };
        let fits = text.len() <= MAX_ARGUMENT_BYTES && !text.contains('\0');
        let file = (!fits).then(|| child.spawner.task_file(&text)).transpose().map_err(Exit::Unstartable)?;
        let prompt = file.as_deref().map_or(Prompt::Text(&text), Prompt::File);
        let mut cursor = Cursor::new(&child.launch, child.session.id(), prompt);
        let mut process = Process::spawn(&mut cursor, child, Input::Null)?;
        child.run.emit(ChildEvent::TurnStarted).await;
        child.run.emit(ChildEvent::Heard(message.to_string())).await;
        let failure = match process.converse(child).await? {
            End::Exited if process.output.was_killed() => return Err(process.death(child)),
            End::Exited if !process.output.succeeded() => Some(format!("cursor {}", process.output.epitaph())),
            End::Exited | End::Lingered => None,
        };
        child.run.emit(ChildEvent::Reply(cursor.into_reply(failure))).await;
        child.run.emit(ChildEvent::Settled).await;
    }
}
