//! A child that works elsewhere, and is reached through four commands.
//!
//! Core's [`Tracker`] decides which command is next. Each change of the job's state is synced to the session file and
//! then given to the run for its journal, before that command runs.

use std::convert::Infallible;
use std::time::Duration;

use muster_core::backend::{CommandLine, JobCommands, Recipe};
use muster_core::child::job::{Action, Event, JobState, Status, Tracker};
use muster_core::child::{ChildEvent, Exit, Job, Launch, ReplyEnd};
use muster_core::text::excerpt;
use muster_platform::process::{Program, Shim};
use muster_protocol::job;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Child;
use super::command::reply;
use super::session::{SessionFile, Unreadable};
use super::spawner::Spawner;
use crate::executor::local::backend::program::{ProgramError, text_of};
use crate::executor::local::backend::unstartable;
use crate::files::FileError;

const COMMAND_LIMIT: Duration = Duration::from_secs(120);
/// How long a stop waits for `start` to give its ID, and then for `cancel`.
const STOP_LIMIT: Duration = Duration::from_secs(15);
const ID_VARIABLE: &str = "MUSTER_JOB_ID";
/// The job shows as one tool call, since to wait for it is no stall.
const TOOL: &str = "job";

/// Why a job may have been left running.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CancelError {
    #[error("job {id} may still be running, as its `cancel` {source}")]
    Command { id: String, source: ProgramError },
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error(transparent)]
    Unwritable(#[from] FileError),
}

pub(super) async fn run(commands: &JobCommands, child: &mut Child<'_>) -> Result<Infallible, Exit> {
    let state = child.launch.job.clone().reconcile(child.session.read_job().await).map_err(unstartable)?;
    child.report_ready().await;
    let tracker = Tracker::new(state.clone(), commands, child.session.path());
    let mut job = JobChild { commands, child, tracker, stored: state, shown: None };
    let Err(exit) = job.attend().await;
    if exit == Exit::Closed {
        job.cancel().await;
    }
    Err(exit)
}

/// Cancels the jobs of a stopped run that no step is watching any more. Returns what went wrong.
pub(crate) async fn cancel_jobs(shim: &Shim, launches: Vec<Launch>) -> Vec<CancelError> {
    let mut errors = Vec::new();
    for launch in launches {
        errors.extend(cancel_unwatched(shim, launch).await.err());
    }
    errors
}

async fn cancel_unwatched(shim: &Shim, launch: Launch) -> Result<(), CancelError> {
    let Recipe::Job(commands) = &launch.recipe else { return Ok(()) };
    let session = SessionFile::of(&launch);
    let state = launch.job.clone().reconcile(session.read_job().await)?;
    let mut tracker = Tracker::new(state, commands, session.path());
    if run_cancel(&mut tracker, commands, &Spawner::new(shim, &launch)).await? {
        session.write_job(tracker.state(), &commands.cancel, &launch.cwd).await?;
    }
    Ok(())
}

/// Runs `cancel` if the job needs it, and returns whether it did.
async fn run_cancel(tracker: &mut Tracker, commands: &JobCommands, spawner: &Spawner) -> Result<bool, CancelError> {
    let Some(id) = tracker.job_to_cancel() else { return Ok(false) };
    let program = spawner.command(&commands.cancel).envs([(ID_VARIABLE, id)]);
    let cancelled = text_of(program, &spawner.shim, STOP_LIMIT, &CancellationToken::new()).await;
    cancelled.map_err(|source| CancelError::Command { id: id.to_owned(), source })?;
    tracker.cancelled();
    Ok(true)
}

struct JobChild<'a, 'b> {
    commands: &'a JobCommands,
    child: &'a mut Child<'b>,
    tracker: Tracker,
    /// The state that was last stored.
    stored: JobState,
    /// What the job's tool call says.
    shown: Option<&'static str>,
}

impl JobChild<'_, '_> {
    async fn attend(&mut self) -> Result<Infallible, Exit> {
        let prompt = self.child.next_prompt().await?;
        self.show("submitting").await;
        self.announce_id().await;
        let mut action = self.tracker.handle(Event::Prompted);
        loop {
            let event = match action {
                Action::Submit => {
                    // Without this record, a resume after a crash would submit the job again.
                    self.store().await.map_err(unstartable)?;
                    self.submit(&prompt).await
                }
                Action::Poll { delay } => self.poll(delay).await?,
                Action::FetchResult => match self.ask(&self.commands.result).await? {
                    Ok(text) => return self.answer(reply(&text, ReplyEnd::Done)).await,
                    Err(error) => Event::ResultFailed(error.to_string()),
                },
                Action::ReportFailure(why) => return self.answer(reply("", ReplyEnd::Error(why))).await,
                Action::GiveUp(exit) => return Err(if self.child.run.is_closed() { Exit::Closed } else { exit }),
            };
            let is_new_job = matches!(event, Event::Submitted(_));
            action = self.tracker.handle(event);
            if action != Action::Submit {
                self.store_or_warn().await;
            }
            if is_new_job {
                self.child.run.emit(ChildEvent::Heard(prompt.to_string())).await;
                self.announce_id().await;
            }
        }
    }

    /// Runs `start`. A stop gives it time to finish, since only with its ID can the job be cancelled.
    async fn submit(&mut self, prompt: &str) -> Event {
        let stdin = self.child.with_instructions(prompt);
        let program = match self.child.spawner.command_reading(&self.commands.start, stdin).await {
            Ok(program) => program,
            Err(error) => return Event::NotSubmitted(format!("could not be given its task: {error}")),
        };
        match self.run_command(program, STOP_LIMIT).await {
            Ok(output) => match job::id(&output) {
                Some(id) => Event::Submitted(id.to_owned()),
                None => Event::MaybeSubmitted("printed no ID".into()),
            },
            Err(error) if error.was_cut_off() => {
                if self.child.run.is_closed() {
                    self.warn(format!("the job's `start` {error}, and may have submitted it")).await;
                }
                Event::MaybeSubmitted(error.to_string())
            }
            Err(error) => Event::NotSubmitted(error.to_string()),
        }
    }

    async fn poll(&mut self, delay: Duration) -> Result<Event, Exit> {
        self.child.run.unless_closed(sleep(delay)).await?;
        let output = match self.ask(&self.commands.status).await? {
            Ok(output) => output,
            Err(error) => return Ok(Event::PollFailed(error.to_string())),
        };
        let Some(status) = job::status(&output) else {
            let expected = "`queued`, `running`, `completed` or `failed`";
            return Ok(Event::PollFailed(format!("printed \"{}\", not {expected}", excerpt(&output, 100))));
        };
        match status {
            Status::Queued => self.show("queued").await,
            Status::Running => self.show("running").await,
            Status::Completed | Status::Failed(_) => {}
        }
        Ok(Event::Polled(status))
    }

    async fn cancel(&mut self) {
        match run_cancel(&mut self.tracker, self.commands, &self.child.spawner).await {
            Ok(true) => self.store_or_warn().await,
            Ok(false) => {}
            Err(error) => self.warn(error.to_string()).await,
        }
    }

    async fn answer(&mut self, reply: ChildEvent) -> Result<Infallible, Exit> {
        self.child.run.emit(reply).await;
        self.child.settle_for_good().await
    }

    /// Runs `status` or `result`, which a stop ends at once.
    async fn ask(&mut self, command: &CommandLine) -> Result<Result<String, ProgramError>, Exit> {
        let program = self.child.spawner.command(command).envs(self.tracker.state().id().map(|id| (ID_VARIABLE, id)));
        let output = self.run_command(program, Duration::ZERO).await;
        if self.child.run.is_closed() { Err(Exit::Closed) } else { Ok(output) }
    }

    /// If the child is closed meanwhile, the command has `grace` before it is ended.
    async fn run_command(&mut self, program: Program, grace: Duration) -> Result<String, ProgramError> {
        let cancel = CancellationToken::new();
        let running = text_of(program, &self.child.spawner.shim, COMMAND_LIMIT, &cancel);
        tokio::pin!(running);
        if let Ok(output) = self.child.run.unless_closed(&mut running).await {
            return output;
        }
        if let Ok(output) = timeout(grace, &mut running).await {
            return output;
        }
        cancel.cancel();
        running.await
    }

    async fn store(&mut self) -> Result<(), FileError> {
        let state = self.tracker.state().clone();
        if state == self.stored {
            return Ok(());
        }
        let written = self.child.session.write_job(&state, &self.commands.cancel, &self.child.launch.cwd).await;
        self.child.run.emit(ChildEvent::JobChanged(state.clone())).await;
        self.stored = state;
        written
    }

    async fn store_or_warn(&mut self) {
        if let Err(error) = self.store().await {
            self.warn(format!("its job may not be found again after a crash: {error}")).await;
        }
    }

    async fn announce_id(&mut self) {
        if let Some(id) = self.tracker.state().id() {
            self.child.run.emit(ChildEvent::Placed(Job::new(id.to_owned(), None))).await;
        }
    }

    async fn show(&mut self, doing: &'static str) {
        match self.shown.replace(doing) {
            Some(before) if before == doing => return,
            Some(_) => self.child.run.emit(ChildEvent::ToolEnded { call: TOOL.into(), failed: false }).await,
            None => {}
        }
        self.child
            .run
            .emit(ChildEvent::ToolStarted { call: TOOL.into(), tool: TOOL.into(), summary: doing.into() })
            .await;
    }

    async fn warn(&mut self, text: String) {
        self.child.run.emit(ChildEvent::Warning(text)).await;
    }
}
