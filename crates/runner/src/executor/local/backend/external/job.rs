//! A child that works elsewhere, and is reached through four commands.
//!
//! The session file says that a job is being submitted before `start` runs, and which job it is afterwards. So a resume
//! finds the job again, or knows that it cannot. It is cleared only once the job is known to have failed.

use std::path::Path;
use std::time::Duration;

use muster_core::backend::{Backend, CommandLine, JobCommands};
use muster_core::child::{ChildEvent, Exit, Job, ReplyEnd};
use muster_core::text::excerpt;
use muster_core::view::Document;
use muster_platform::process::Shim;
use muster_protocol::job::{self, Status};

use super::command::reply;
use super::program::{Failure, Spawner};
use super::session::{JobState, Record, Session};
use super::{Child, Life};

const COMMAND_LIMIT: Duration = Duration::from_secs(120);
/// How long a stop waits for `start` to give its ID, and then for `cancel`.
const STOP_LIMIT: Duration = Duration::from_secs(15);
/// A scheduler can be out of reach for a moment.
const STATUS_TRIES: u32 = 5;
const ID_VARIABLE: &str = "MUSTER_JOB_ID";
/// The job shows as one tool call, since to wait for it is no stall.
const TOOL: &str = "job";

pub(super) async fn run(commands: &JobCommands, child: &mut Child<'_>) -> Life {
    child.ready().await;
    let Err(exit) = attend(commands, child).await;
    if exit == Exit::Closed
        && let Err(problem) = cancel(&mut child.spawner, &mut child.session).await
    {
        child.run.emit(ChildEvent::Warning(problem)).await;
    }
    Err(exit)
}

async fn attend(commands: &JobCommands, child: &mut Child<'_>) -> Life {
    let prompt = child.next_prompt().await?;
    child.run.emit(doing("submitting")).await;
    let event = loop {
        let (id, state) = match &child.session.record {
            Some(Record::Job { id, state, .. }) => (id.clone(), *state),
            Some(_) => return Err(in_doubt("was interrupted", &child.session)),
            None => (submit(commands, &prompt, child).await?, JobState::Open),
        };
        child.spawner.env.push((ID_VARIABLE, id.as_str().into()));
        child.run.emit(ChildEvent::Placed(Job::new(id.clone(), None))).await;
        let ended = if state == JobState::Completed { Ok(()) } else { wait(commands, child).await? };
        let Err(reason) = ended else {
            child.session.mark_job(JobState::Completed).map_err(Exit::Died)?;
            let text = call(&commands.result, child).await?;
            break reply(&text.map_err(|failure| unreachable("result", &failure, &child.session))?, ReplyEnd::Done);
        };
        child.session.store(None).map_err(Exit::Died)?;
        if state == JobState::Open {
            break reply("", ReplyEnd::Error(format!("job {id}: {reason}")));
        }
    };
    child.run.emit(event).await;
    child.settle_for_good().await
}

async fn submit(commands: &JobCommands, prompt: &str, child: &mut Child<'_>) -> Life<String> {
    let stdin = child.with_instructions(prompt);
    child.session.store(Some(Record::Submitting)).map_err(Exit::Unstartable)?;
    let mut start = match child.spawner.plain(commands.start.argv(), Some(&stdin)) {
        Ok(start) => start,
        Err(problem) => return Err(not_submitted(&problem, &mut child.session)),
    };
    let (outcome, is_closed) = match child.run.unless_closed(start.finish(COMMAND_LIMIT)).await {
        Some(outcome) => (outcome, false),
        None => (start.finish(STOP_LIMIT).await, true),
    };
    let id = match outcome {
        Ok(output) => job::id(&output).ok_or_else(|| in_doubt("printed no ID", &child.session))?.to_owned(),
        Err(Failure::Exited(how)) => return Err(not_submitted(&how, &mut child.session)),
        Err(Failure::CutOff(how)) if is_closed => {
            child.run.emit(ChildEvent::Warning(format!("the job's `start` {how}, and may have submitted it"))).await;
            return Err(Exit::Closed);
        }
        Err(Failure::CutOff(how)) => return Err(in_doubt(&how, &child.session)),
    };
    let (cancel, cwd) = (commands.cancel.clone(), child.spawner.cwd.clone());
    let record = Record::Job { id: id.clone(), state: JobState::Open, cancel, cwd };
    if let Err(problem) = child.session.store(Some(record)) {
        child.run.emit(ChildEvent::Warning(format!("job {id} cannot be found again after a crash: {problem}"))).await;
    }
    child.run.emit(ChildEvent::Heard(prompt.into())).await;
    if is_closed { Err(Exit::Closed) } else { Ok(id) }
}

/// Polls until the job has completed, or has failed for a reason.
async fn wait(commands: &JobCommands, child: &mut Child<'_>) -> Life<Result<(), String>> {
    let (mut failures, mut shown) = (0, None);
    loop {
        let status = call(&commands.status, child).await?.and_then(|output| {
            let expected = "`queued`, `running`, `completed` or `failed`";
            job::status(&output).ok_or_else(|| format!("printed \"{}\", not {expected}", excerpt(&output, 100)))
        });
        failures = if status.is_ok() { 0 } else { failures + 1 };
        match status {
            Ok(Status::Completed) => return Ok(Ok(())),
            Ok(Status::Failed(reason)) => return Ok(Err(reason)),
            Ok(status) if shown.as_ref() != Some(&status) => {
                child.run.emit(ChildEvent::ToolEnded { call: TOOL.into(), failed: false }).await;
                child.run.emit(doing(if status == Status::Queued { "queued" } else { "running" })).await;
                shown = Some(status);
            }
            Err(failure) if failures == STATUS_TRIES => return Err(unreachable("status", &failure, &child.session)),
            _ => {}
        }
        let pause = tokio::time::sleep(Duration::from_millis(commands.poll_ms.get()));
        child.run.unless_closed(pause).await.ok_or(Exit::Closed)?;
    }
}

async fn call(command: &CommandLine, child: &mut Child<'_>) -> Life<Result<String, String>> {
    let mut plain = child.spawner.plain(command.argv(), None).map_err(Exit::Died)?;
    let outcome = child.run.unless_closed(plain.finish(COMMAND_LIMIT)).await;
    plain.output.tree().end().await;
    Ok(outcome.ok_or(Exit::Closed)?.map_err(|failure| failure.to_string()))
}

/// A job outlives a supervisor or a step that has lost sight of it, but not a stop. Returns what went wrong.
pub(crate) async fn cancel_jobs(shim: &Shim, run: &Document) -> Vec<String> {
    let mut problems = Vec::new();
    for row in run.all_steps().into_iter().filter(|row| row.backend == Backend::Job) {
        problems.extend(cancel_left(shim, &row.session_file).await.err());
    }
    problems
}

async fn cancel_left(shim: &Shim, session: &Path) -> Result<(), String> {
    let mut session = Session::open(Some(session.into()))?;
    let Some(Record::Job { cwd, .. }) = &session.record else { return Ok(()) };
    cancel(&mut Spawner::new(shim, cwd.clone()), &mut session).await
}

async fn cancel(spawner: &mut Spawner<'_>, session: &mut Session) -> Result<(), String> {
    let Some(Record::Job { id, cancel, state: JobState::Open, .. }) = &session.record else { return Ok(()) };
    spawner.env.push((ID_VARIABLE, id.into()));
    let outcome = spawner.plain(cancel.argv(), None)?.finish(STOP_LIMIT).await;
    outcome.map_err(|failure| format!("job {id} may still be running, as its `cancel` {failure}"))?;
    session.mark_job(JobState::Cancelled)
}

fn doing(what: &str) -> ChildEvent {
    ChildEvent::ToolStarted { call: TOOL.into(), tool: TOOL.into(), summary: what.into() }
}

fn not_submitted(how: &str, session: &mut Session) -> Exit {
    Exit::Unstartable(session.store(None).err().unwrap_or_else(|| format!("the job's `start` {how}")))
}

fn in_doubt(how: &str, session: &Session) -> Exit {
    let fix = format!("if it was not, delete {} and resume", session.shown());
    Exit::Unstartable(format!("the job's `start` {how}, so the job may have been submitted; {fix}"))
}

fn unreachable(command: &str, failure: &str, session: &Session) -> Exit {
    let fix = format!("`resume` finds it again, or submits a new one if you delete {}", session.shown());
    Exit::Died(format!("the `{command}` of job {} {failure}; {fix}", session.id().unwrap_or_default()))
}
