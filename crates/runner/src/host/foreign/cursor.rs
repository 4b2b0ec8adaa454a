//! A Cursor child: one process for each prompt.

use muster_core::child::{ChildEvent, Exit};
use muster_protocol::cursor::{Cursor, Prompt};

use super::agent::Process;
use super::{Child, Life};
use crate::shim::Input;

/// Linux takes 128 KiB in one argument.
const MAX_ARGUMENT_BYTES: usize = 100 << 10;

pub(super) async fn run(child: &mut Child<'_>) -> Life {
    child.ready().await;
    loop {
        let message = child.next_prompt().await?;
        let text = if child.session.id().is_some() { message.to_string() } else { child.with_instructions(&message) };
        let fits = text.len() <= MAX_ARGUMENT_BYTES && !text.contains('\0');
        let file = (!fits).then(|| child.spawner.task_file(&text)).transpose().map_err(Exit::Unstartable)?;
        let prompt = file.as_deref().map_or(Prompt::Text(&text), Prompt::File);
        let mut cursor = Cursor::new(&child.launch, child.session.id(), prompt);
        let mut process = Process::spawn(&mut cursor, child, Input::Null)?;
        child.run.emit(ChildEvent::Heard(message.to_string())).await;
        process.converse(child).await?;
        if !process.is_idle() {
            return Err(process.death(child));
        }
        child.run.emit(ChildEvent::Settled).await;
    }
}
