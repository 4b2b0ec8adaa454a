//! When the `job` backend submits a job, asks after it, submits it again, or gives up.
//!
//! The rule above all others: a job is never submitted twice. So a job is submitted anew only once the scheduler has
//! said that the last one failed, and a submission whose outcome is unknown is left to the user.
//!
//! ```text
//! NotSubmitted ──▶ Submitting ──▶ Open ──────▶ Completed
//!      ▲  ▲         │   ▲         │  │             ▲
//!      │  └─refused─┘   │         │  ▼             │
//!      │                └─failed──┼─ Cancelled ────┘
//!      └─────────failed───────────┘
//! ```

use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Exit;
use crate::backend::JobCommands;

/// A scheduler can be out of reach for a moment, so `status` may fail this many times in a row.
const POLL_TRIES: u32 = 5;

/// What muster knows of the job of a step with `backend: job`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum JobState {
    /// There is no job, or the last one has failed.
    #[default]
    NotSubmitted,
    /// `start` is about to run, or has run without giving an ID.
    Submitting,
    /// The job may be queued or running.
    Open {
        /// The scheduler's ID for it.
        id: String,
    },
    /// `cancel` has run. It may have come too late, so only `status` can say that the job has failed.
    Cancelled {
        /// The scheduler's ID for it.
        id: String,
    },
    /// The job's result can be fetched.
    Completed {
        /// The scheduler's ID for it.
        id: String,
    },
}

/// What the step's session file says of its job.
#[derive(Debug)]
pub enum Stored<Error> {
    /// There is no file.
    Missing,
    /// The file cannot be read.
    Damaged(Error),
    /// The file has this state.
    Holds(JobState),
}

impl JobState {
    /// The job's ID, if there is a job.
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::NotSubmitted | Self::Submitting => None,
            Self::Open { id } | Self::Cancelled { id } | Self::Completed { id } => Some(id),
        }
    }

    /// The state to go on from, given the journal's (`self`) and the session file's.
    ///
    /// The file is synced before the journal hears of a change, so it is never the older of the two. It is also all
    /// that the first release kept. The journal stands in for a file that is lost.
    pub fn reconcile<Error>(self, file: Stored<Error>) -> Result<Self, Error> {
        match file {
            Stored::Holds(state) => Ok(state),
            Stored::Missing | Stored::Damaged(_) if self.id().is_some() => Ok(self),
            // To delete the file is how the user says that an interrupted `start` submitted nothing.
            Stored::Missing => Ok(Self::NotSubmitted),
            Stored::Damaged(error) => Err(error),
        }
    }
}

/// What the `status` command says.
#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    /// The job has not begun.
    Queued,
    /// It is at work.
    Running,
    /// Its result can be fetched.
    Completed,
    /// It has ended without one. This is all that the command said.
    Failed(String),
}

/// What has happened. A text that tells of a failure is the rest of a sentence about the command.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The run has given the child its task. This comes first.
    Prompted,
    /// `start` has given this ID.
    Submitted(String),
    /// `start` has failed by itself, which means that it submitted nothing.
    NotSubmitted(String),
    /// `start` was cut off, or gave no ID.
    MaybeSubmitted(String),
    /// `status` has answered.
    Polled(Status),
    /// `status` has failed.
    PollFailed(String),
    /// `result` has failed.
    ResultFailed(String),
}

/// What to do next, once [`Tracker::state`] has been stored.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Run `start`.
    Submit,
    /// Run `status`.
    Poll {
        /// How long to wait first.
        delay: Duration,
    },
    /// Run `result`. What it prints is the child's answer.
    FetchResult,
    /// The job has failed, and this is the child's reply.
    ReportFailure(String),
    /// End the child in this way. Any job is left running, for a resume to find.
    GiveUp(Exit),
}

/// Follows one child's job.
#[derive(Debug)]
pub struct Tracker {
    state: JobState,
    poll_interval: Duration,
    failed_polls: u32,
    /// Named in advice to the user.
    session_file: PathBuf,
}

impl Tracker {
    /// Goes on from `state`.
    pub fn new(state: JobState, commands: &JobCommands, session_file: &Path) -> Self {
        let poll_interval = Duration::from_millis(commands.poll_ms.get());
        Self { state, poll_interval, failed_polls: 0, session_file: session_file.to_owned() }
    }

    /// What must be remembered.
    pub fn state(&self) -> &JobState {
        &self.state
    }

    /// Takes the outcome of the last action, and gives the next.
    pub fn handle(&mut self, event: Event) -> Action {
        match event {
            Event::Prompted => match self.state {
                JobState::NotSubmitted => self.submit(),
                JobState::Submitting => self.in_doubt("was interrupted"),
                JobState::Open { .. } | JobState::Cancelled { .. } => Action::Poll { delay: Duration::ZERO },
                JobState::Completed { .. } => Action::FetchResult,
            },
            Event::Submitted(id) => {
                self.state = JobState::Open { id };
                Action::Poll { delay: Duration::ZERO }
            }
            Event::NotSubmitted(how) => {
                self.state = JobState::NotSubmitted;
                Action::GiveUp(Exit::Unstartable(format!("the job's `start` {how}")))
            }
            Event::MaybeSubmitted(how) => self.in_doubt(&how),
            Event::Polled(status) => self.polled(status),
            Event::PollFailed(how) => {
                self.failed_polls += 1;
                if self.failed_polls < POLL_TRIES { self.poll_later() } else { self.out_of_reach("status", &how) }
            }
            Event::ResultFailed(how) => self.out_of_reach("result", &how),
        }
    }

    /// The job that a stop must cancel, if there is one.
    pub fn job_to_cancel(&self) -> Option<&str> {
        self.state.id().filter(|_| matches!(self.state, JobState::Open { .. }))
    }

    /// `cancel` has succeeded.
    pub fn cancelled(&mut self) {
        if let Some(id) = self.job_to_cancel() {
            self.state = JobState::Cancelled { id: id.to_owned() };
        }
    }

    fn polled(&mut self, status: Status) -> Action {
        self.failed_polls = 0;
        let id = self.state.id().unwrap_or_default().to_owned();
        match status {
            Status::Queued | Status::Running => self.poll_later(),
            Status::Completed => {
                self.state = JobState::Completed { id };
                Action::FetchResult
            }
            // The failure is of our own making, and the user has resumed the step since.
            Status::Failed(_) if matches!(self.state, JobState::Cancelled { .. }) => self.submit(),
            Status::Failed(reason) => {
                self.state = JobState::NotSubmitted;
                Action::ReportFailure(format!("job {id}: {reason}"))
            }
        }
    }

    fn submit(&mut self) -> Action {
        self.state = JobState::Submitting;
        Action::Submit
    }

    fn poll_later(&self) -> Action {
        Action::Poll { delay: self.poll_interval }
    }

    fn in_doubt(&self, how: &str) -> Action {
        let fix = format!("if it was not, delete {} and resume", self.session_file.display());
        Action::GiveUp(Exit::Unstartable(format!("the job's `start` {how}, so the job may have been submitted; {fix}")))
    }

    fn out_of_reach(&self, command: &str, how: &str) -> Action {
        let (id, file) = (self.state.id().unwrap_or_default(), self.session_file.display());
        let fix = format!("`resume` finds it again, or submits a new one if you write `null` into {file}");
        Action::GiveUp(Exit::Died(format!("the `{command}` of job {id} {how}; {fix}")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NOW: Action = Action::Poll { delay: Duration::ZERO };
    const LATER: Action = Action::Poll { delay: Duration::from_secs(2) };

    fn tracker(state: JobState) -> Tracker {
        let commands = json!({"start": "a", "status": "b", "result": "c", "cancel": "d"});
        Tracker::new(state, &serde_json::from_value(commands).unwrap(), Path::new("session.jsonl"))
    }

    fn open() -> JobState {
        JobState::Open { id: "7".into() }
    }

    fn failed() -> Event {
        Event::Polled(Status::Failed("out of memory".into()))
    }

    #[test]
    fn a_job_is_on_record_before_it_is_submitted() {
        let mut job = tracker(JobState::NotSubmitted);
        assert_eq!((job.handle(Event::Prompted), job.state()), (Action::Submit, &JobState::Submitting));
        assert_eq!((job.handle(Event::Submitted("7".into())), job.state()), (NOW, &open()));
        assert_eq!(job.handle(Event::Polled(Status::Running)), LATER);
        assert_eq!(job.handle(Event::Polled(Status::Completed)), Action::FetchResult);
        assert_eq!(job.job_to_cancel(), None);
        assert_eq!(tracker(job.state).handle(Event::Prompted), Action::FetchResult);
    }

    #[test]
    fn only_a_start_that_failed_by_itself_may_run_again() {
        for (event, may) in [(Event::NotSubmitted("x".into()), true), (Event::MaybeSubmitted("x".into()), false)] {
            let mut job = tracker(JobState::NotSubmitted);
            job.handle(Event::Prompted);
            assert!(matches!(job.handle(event), Action::GiveUp(Exit::Unstartable(_))));
            assert_eq!(tracker(job.state).handle(Event::Prompted) == Action::Submit, may);
        }
    }

    #[test]
    fn a_failure_is_reported_unless_it_follows_our_own_cancel() {
        let mut job = tracker(open());
        assert_eq!(job.handle(failed()), Action::ReportFailure("job 7: out of memory".into()));
        assert_eq!(job.state, JobState::NotSubmitted);

        let mut job = tracker(open());
        job.cancelled();
        assert_eq!(job.job_to_cancel(), None);
        assert_eq!([job.handle(Event::Prompted), job.handle(failed())], [NOW, Action::Submit]);
    }

    #[test]
    fn five_failed_polls_in_a_row_give_up_and_keep_the_job() {
        let mut job = tracker(open());
        let miss = || Event::PollFailed("exited with status 1".into());
        for event in [miss(), miss(), miss(), miss(), Event::Polled(Status::Queued), miss(), miss(), miss(), miss()] {
            assert_eq!(job.handle(event), LATER);
        }
        assert!(matches!(job.handle(miss()), Action::GiveUp(Exit::Died(why)) if why.contains("job 7")));
        assert_eq!(job.job_to_cancel(), Some("7"));
    }

    #[test]
    fn the_journal_stands_in_for_a_lost_session_file_and_never_overrules_one() {
        use JobState::{NotSubmitted, Submitting};
        let cases = [
            (NotSubmitted, Stored::Holds(open()), Ok(open())),
            (open(), Stored::Holds(Submitting), Ok(Submitting)),
            (open(), Stored::Missing, Ok(open())),
            (open(), Stored::Damaged(()), Ok(open())),
            (Submitting, Stored::Missing, Ok(NotSubmitted)),
            (Submitting, Stored::Damaged(()), Err(())),
            (NotSubmitted, Stored::Damaged(()), Err(())),
        ];
        for (journal, file, expected) in cases {
            assert_eq!(journal.reconcile(file), expected);
        }
    }
}
