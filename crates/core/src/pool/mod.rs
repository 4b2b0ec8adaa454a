//! The life cycle of the pool, the pi process that many children share.
//!
//! The runner gives a [`Lifecycle`] each [`Event`], does what [`Lifecycle::next_action`] says, and asks
//! [`Lifecycle::placement`] where a new child goes. Every time is measured from the pool's start.
//!
//! ```text
//! Starting ──first answer──▶ Serving ──idle, retired and empty, exited, or hung──▶ Ended
//!     └──exited, or silent──▶ Failed: new children are declined until it is time for another try
//! ```
//!
//! One child's extension can block the whole pool, for example with a synchronous type check. To end the pool then
//! would kill every sibling's command, so silence alone is not death. What a probe sees decides how long it may last:
//!
//! | A silent pool | Is hung after |
//! |---|---|
//! | is stopped by a signal | 10 s |
//! | has no command running under it | 2 minutes of that |
//! | has | 30 minutes |

#[cfg(test)]
mod tests;

use std::time::Duration;

use crate::child::Exit;

const START_LIMIT: Duration = Duration::from_secs(30);
const IDLE_LIMIT: Duration = Duration::from_mins(5);
const PING_AFTER: Duration = Duration::from_secs(3);
/// From this much silence on, the pool is probed, and new children go to another.
const BUSY_AFTER: Duration = Duration::from_secs(10);
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
const LIMIT_WITHOUT_COMMANDS: Duration = Duration::from_mins(2);
const LIMIT_WITH_COMMANDS: Duration = Duration::from_mins(30);
/// How often the clock is read while silence matters.
const TICK: Duration = Duration::from_secs(1);
/// A longer gap between two readings means that muster itself was suspended, and could have heard nothing.
const LONGEST_TICK: Duration = Duration::from_secs(2);
/// The wait after the first, second, … failed start in a row. The last goes for all later ones.
const RETRY_DELAYS: [Duration; 4] =
    [Duration::ZERO, Duration::from_mins(1), Duration::from_mins(2), Duration::from_mins(5)];

/// Something that has happened to the pool.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// A child has been placed in it.
    ChildJoined,
    /// A child has left it.
    ChildLeft,
    /// It has written a line.
    Heard,
    /// The outcome of [`Action::Probe`].
    Probed(Activity),
    /// It must take no new child, and end with its last: a session would not close, another pool has taken its place,
    /// or muster is shutting down.
    Retired,
    /// Its process did not start or has ended, for this reason.
    Exited(String),
}

/// What can be seen of a silent pool from outside.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    /// A signal has stopped it.
    Stopped,
    /// Its children have started processes that are still running.
    CommandsRunning,
    /// They have not.
    NoCommands,
}

/// What the runner should do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Nothing, until this time or the next event.
    WaitUntil(Duration),
    /// Ask the pool to say something.
    Ping,
    /// Look at its processes. Its children's silence is the pool's, and must not count as a stall.
    Probe,
    /// Let it exit. It has no children.
    Close,
    /// End its processes, and then tell its children of [`Lifecycle::exit_of_children`].
    Kill,
}

/// Where a new child goes.
#[derive(Clone, Debug, PartialEq)]
pub enum Placement {
    /// Into this pool.
    Here,
    /// Into a [successor](Lifecycle::successor).
    NewPool,
    /// Into no pool, for this reason.
    Declined(String),
}

/// One pool. The default is the first, just started.
#[derive(Debug, Default)]
pub struct Lifecycle {
    phase: Phase,
    is_retired: bool,
    children: usize,
    silence: Silence,
    /// How many starts in a row have failed, this one's included once it has.
    failed_starts: usize,
}

#[derive(Debug, Default, PartialEq)]
enum Phase {
    #[default]
    Starting,
    Serving,
    Failed {
        reason: String,
        retry_at: Duration,
    },
    Ended {
        reason: String,
    },
}

/// How long the pool has said nothing while muster was listening, and what has been done about that.
#[derive(Debug, Default)]
struct Silence {
    length: Duration,
    /// When `length` was last brought up to date.
    measured_at: Duration,
    was_pinged: bool,
    /// The `length` at the last probe.
    probed_at: Option<Duration>,
    /// The `length` at the last probe that saw a command.
    commands_seen_at: Duration,
}

impl Silence {
    fn beginning(now: Duration) -> Self {
        Self { measured_at: now, ..Self::default() }
    }

    fn measure(&mut self, now: Duration) {
        self.length += now.saturating_sub(self.measured_at).min(LONGEST_TICK);
        self.measured_at = now;
    }

    fn is_probe_due(&self) -> bool {
        self.length >= self.probed_at.map_or(BUSY_AFTER, |last| last + PROBE_INTERVAL)
    }

    /// Takes a probe's finding, and returns whether the pool is hung.
    fn judge(&mut self, activity: Activity) -> bool {
        match activity {
            Activity::Stopped => return true,
            Activity::CommandsRunning => self.commands_seen_at = self.length,
            Activity::NoCommands => {}
        }
        self.length >= LIMIT_WITH_COMMANDS.min(self.commands_seen_at + LIMIT_WITHOUT_COMMANDS)
    }
}

impl Lifecycle {
    /// The life cycle of the pool that takes this one's place.
    #[must_use]
    pub fn successor(&self) -> Self {
        Self { failed_starts: self.failed_starts, ..Self::default() }
    }

    /// Whether the pool has answered, and has not ended.
    pub fn is_serving(&self) -> bool {
        self.phase == Phase::Serving
    }

    /// Where a child that comes now goes.
    pub fn placement(&self, now: Duration) -> Placement {
        match &self.phase {
            Phase::Failed { reason, retry_at } if now < *retry_at => Placement::Declined(reason.clone()),
            Phase::Failed { .. } | Phase::Ended { .. } => Placement::NewPool,
            _ if self.is_retired => Placement::NewPool,
            Phase::Serving if self.silence.length >= BUSY_AFTER => Placement::NewPool,
            Phase::Starting | Phase::Serving => Placement::Here,
        }
    }

    /// How the children of a pool that has ended have ended.
    pub fn exit_of_children(&self) -> Exit {
        match &self.phase {
            Phase::Failed { reason, .. } => Exit::Declined(reason.clone()),
            Phase::Ended { reason } => Exit::HostLost(reason.clone()),
            Phase::Starting | Phase::Serving => Exit::HostLost("the pool ended".into()),
        }
    }

    /// Takes an event. [`Self::next_action`] says what follows from it.
    pub fn handle(&mut self, now: Duration, event: Event) {
        match event {
            Event::ChildJoined => {
                self.children += 1;
                // No one listened to the pool while it was idle.
                if self.children == 1 && self.is_serving() {
                    self.silence = Silence::beginning(now);
                }
            }
            Event::ChildLeft => {
                self.children = self.children.saturating_sub(1);
                // The idle time starts here.
                self.silence.measure(now);
            }
            Event::Heard if matches!(self.phase, Phase::Starting | Phase::Serving) => {
                self.phase = Phase::Serving;
                self.failed_starts = 0;
                self.silence = Silence::beginning(now);
            }
            Event::Heard => {}
            Event::Probed(activity) => {
                if self.silence.probed_at.is_some() && self.silence.judge(activity) {
                    self.end_for_silence(now);
                }
            }
            Event::Retired => self.is_retired = true,
            Event::Exited(cause) => self.end(now, &cause),
        }
    }

    /// What to do now. Ask again after each action and each event, until the answer is to close or to kill.
    pub fn next_action(&mut self, now: Duration) -> Action {
        match self.phase {
            Phase::Failed { .. } | Phase::Ended { .. } => Action::Kill,
            Phase::Starting => self.await_start(now),
            Phase::Serving if self.children == 0 => self.idle(now),
            Phase::Serving => self.watch(now),
        }
    }

    fn await_start(&mut self, now: Duration) -> Action {
        self.silence.measure(now);
        if self.is_retired && self.children == 0 {
            self.end(now, "it was closed");
            Action::Kill
        } else if self.silence.length >= START_LIMIT {
            self.end_for_silence(now);
            Action::Kill
        } else if !self.silence.was_pinged {
            self.ping()
        } else {
            Action::WaitUntil(now + TICK)
        }
    }

    fn idle(&mut self, now: Duration) -> Action {
        let deadline = self.silence.measured_at + IDLE_LIMIT;
        if self.is_retired || now >= deadline {
            self.end(now, "it was closed");
            Action::Close
        } else {
            Action::WaitUntil(deadline)
        }
    }

    fn watch(&mut self, now: Duration) -> Action {
        self.silence.measure(now);
        if self.silence.length >= PING_AFTER && !self.silence.was_pinged {
            self.ping()
        } else if self.silence.is_probe_due() {
            self.silence.probed_at = Some(self.silence.length);
            Action::Probe
        } else {
            Action::WaitUntil(now + TICK)
        }
    }

    fn ping(&mut self) -> Action {
        self.silence.was_pinged = true;
        Action::Ping
    }

    fn end_for_silence(&mut self, now: Duration) {
        self.end(now, &format!("pi did not answer for {} s", self.silence.length.as_secs()));
    }

    fn end(&mut self, now: Duration, cause: &str) {
        match self.phase {
            Phase::Starting => {
                let delay = RETRY_DELAYS[self.failed_starts.min(RETRY_DELAYS.len() - 1)];
                self.failed_starts += 1;
                self.phase =
                    Phase::Failed { reason: format!("the pool did not start: {cause}"), retry_at: now + delay };
            }
            Phase::Serving => self.phase = Phase::Ended { reason: format!("the pool was lost: {cause}") },
            Phase::Failed { .. } | Phase::Ended { .. } => {}
        }
    }
}
