//! The phases of a child, and the transitions that its helpers can ask for. `lifecycle.rs` joins the two.

use std::path::PathBuf;
use std::sync::Arc;

use crate::run::{Saved, Shell};
use crate::{StopReason, Verdict};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Phase {
    /// Its files and its worktree are being set up.
    Preparing,
    /// It starts once the nested plans that were resumed with it have ended.
    Prepared,
    /// It is an approval, and waits for a person.
    Asking,
    /// Its program waits for a free slot.
    Queued,
    /// Its program is starting, or is changing its model.
    Starting,
    /// Its model and its tools are at work.
    Working,
    /// Its model has stalled, so its program is being ended, to start again on the next.
    Restarting,
    /// Its answer is checked once its watchdog has finished.
    Answered,
    Checking(Stage),
    /// Its program, its commands and its nested plans are being ended.
    Closing(Ending),
    /// Its answer and its patch are being stored.
    Saving(Ending),
    Done,
}

impl Phase {
    pub fn is_ending(&self) -> bool {
        matches!(self, Self::Closing(_) | Self::Saving(_) | Self::Done)
    }
}

/// What a round of acceptance waits for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    Inspecting,
    Verifying,
    Reviewing,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Ending {
    /// The child's own work earned this. A cancellation that comes later changes nothing.
    Earned(Verdict),
    /// It was cut off. A graver cancellation replaces this.
    Cancelled(Verdict),
}

impl Ending {
    pub fn verdict(&self) -> &Verdict {
        let (Self::Earned(verdict) | Self::Cancelled(verdict)) = self;
        verdict
    }

    pub fn cancelled(self, verdict: Verdict) -> Self {
        match self {
            Self::Cancelled(earlier) if earlier.status.severity() < verdict.status.severity() => {
                Self::Cancelled(verdict)
            }
            unchanged => unchanged,
        }
    }

    /// Work that cannot be brought back is no success, even if it was earned. The cause also explains a crash.
    pub fn with_work_lost(self, cause: &Verdict) -> Self {
        let is_overruled = self.verdict().is_complete() || self.verdict().stop_reason == Some(StopReason::Crashed);
        if is_overruled { Self::Cancelled(cause.clone()) } else { self }
    }
}

/// What moves a child on.
#[derive(Debug)]
pub(super) enum Transition {
    /// Its workplace is ready.
    Prepared,
    /// Its question to a person is open.
    AwaitApproval,
    /// Start its program.
    Launch,
    /// Its program has left the queue, or has been told to change its model.
    AwaitReady,
    Prompt(Prompt),
    /// End its program, and start that again.
    Restart,
    /// Its program is gone, with the pool or for a restart, and its session goes on in another.
    Relaunch,
    /// It has given a whole answer.
    Answered,
    /// Find what has changed in this folder since that baseline.
    Inspect(PathBuf, String),
    Verify(Box<Shell>),
    /// A reviewer has been started.
    Review,
    /// Its answer has passed every check.
    Accepted,
    /// End it with a verdict that its own work has earned.
    Finish(Verdict),
    /// Cut it off, unless it has earned a verdict already.
    Cancel(Verdict),
    /// Its machine is gone, and its work with it.
    MachineLost(Verdict),
    /// Nothing runs for it any more.
    Closed,
    Saved(Box<Saved>),
}

/// What to tell a child that is idle.
#[derive(Clone, Debug)]
pub(super) enum Prompt {
    /// This, and the steers that should not wait for its answer.
    Text(Arc<str>),
    /// Only its steers, follow-ups included.
    Steers,
}

impl Transition {
    pub fn say(text: impl Into<Arc<str>>) -> Self {
        Self::Prompt(Prompt::Text(text.into()))
    }
}
