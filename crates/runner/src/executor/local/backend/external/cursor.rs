//! A Cursor child: one process for each prompt.

use std::convert::Infallible;

use muster_core::backend::Cli;
use muster_core::child::{ChildEvent, Exit};
use muster_protocol::cursor::{Cursor, Prompt};

use super::Child;
use super::agent::{AgentProcess, End};
use crate::executor::local::backend::conversation::Stop;
use crate::executor::local::backend::unstartable;

/// Linux takes 128 KiB in one argument.
const MAX_ARGUMENT_BYTES: usize = 100 << 10;

pub(super) async fn run(cli: &Cli, child: &mut Child<'_>) -> Result<Infallible, Exit> {
    let mut conversation = child.earlier_conversation().await?;
    child.report_ready().await;
    let mut task = None;
    loop {
        let message = child.next_prompt().await?;
        // Until Cursor has named a conversation, each new process knows nothing, and gets the whole task again.
        let text = match conversation {
            Some(_) => message.to_string(),
            None => task.get_or_insert_with(|| child.with_instructions(&message)).clone(),
        };
        let fits = text.len() <= MAX_ARGUMENT_BYTES && !text.contains('\0');
        let file = if fits { None } else { Some(child.spawner.task_file(text.clone()).await.map_err(unstartable)?) };
        let prompt = file.as_deref().map_or(Prompt::Text(&text), Prompt::File);
        let mut cursor = Cursor::new(&child.launch, conversation.as_deref(), prompt);
        let process = AgentProcess::spawn(&mut cursor, child.spawner.agent(cli), &child.spawner, &child.session);
        let mut process = process.map_err(unstartable)?;
        child.run.emit(ChildEvent::TurnStarted).await;
        child.run.emit(ChildEvent::Heard(message.to_string())).await;
        let failure = match process.converse(child.run).await {
            Stop::Closed(_) => return Err(Exit::Closed),
            Stop::Ended(End::Lingered) => None,
            Stop::Ended(End::Exited(report)) if report.status.success() => None,
            Stop::Ended(End::Exited(report)) if !report.status.was_killed() => Some(format!("cursor {report}")),
            Stop::Ended(end) => return Err(Exit::Died(format!("cursor{end}"))),
        };
        conversation = process.conversation.or(conversation);
        child.run.emit(ChildEvent::Reply(cursor.into_reply(failure))).await;
        child.run.emit(ChildEvent::Settled).await;
    }
}
