//! Time as a child spends it: limits on the whole, on a tool and on silence, and notices short of those.
//!
//! One timer serves them all. [`Monitor::alarms`] lists what can become due, from the child's state alone.

use std::num::NonZero;

use super::notices::{Notices, Silence};
use super::requests::Requests;
use super::tools::{RunningTool, RunningTools};
use crate::child::ChildEvent;
use crate::control::NoticeReason;
use crate::run::child::context::StepContext;
use crate::run::child::phase::Phase;
use crate::run::timers::{ChildTimer, Timer};
use crate::text::duration;
use crate::{StopReason, Timestamp, Verdict};

const STALL_MS: u64 = 90_000;
/// These tools have no reason to take long, so they have a limit even when none is set.
const QUICK_TOOLS: [&str; 6] = ["read", "grep", "find", "ls", "edit", "write"];
const QUICK_TOOL_MS: u64 = 300_000;
/// These wait for others, who have limits of their own.
const WAITING_TOOLS: [&str; 2] = ["contact_supervisor", "subagent"];
const EDITING_TOOLS: [&str; 2] = ["edit", "write"];

#[derive(Debug, Default)]
pub(super) struct Monitor {
    pub tools: RunningTools,
    pub notices: Notices,
    /// When the child first left the queue, put off by any time since in which it was queued or held.
    started: Option<Timestamp>,
    queued_at: Timestamp,
    /// What has stopped its clocks, and since when.
    held: Option<(Hold, Timestamp)>,
    /// Since when it has been waiting for its model.
    silent_since: Timestamp,
    /// When it last stopped waiting for others. That wait is not a tool's time.
    unblocked_at: Timestamp,
}

/// A wait that is not the child's own time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Hold {
    /// Its request is at the gate.
    Gate,
    /// It waits for a reviewer or a nested child, whom a rate limit holds back.
    Nested,
}

pub(super) enum Alarm {
    Limit(Limit),
    Notice(NoticeReason),
    /// The oldest question has had no reply.
    Question,
}

pub(super) enum Limit {
    Execution { ms: u64 },
    Tool { name: String, ms: u64 },
    Silence { stall_after_ms: u64, kill_after_ms: u64 },
}

impl Limit {
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Execution { ms } => {
                let error = format!("it used all of its maxExecutionTimeMs of {}", duration(*ms));
                Verdict::failed(StopReason::Timeout, error)
            }
            Self::Tool { name, ms } => {
                let error = format!("`{name}` ran for all of the toolTimeoutMs of {}", duration(*ms));
                Verdict::failed(StopReason::ToolTimeout, error)
            }
            Self::Silence { stall_after_ms, kill_after_ms } => {
                let (after, more) = (duration(*stall_after_ms), duration(*kill_after_ms));
                let error =
                    format!("its model was silent for the stallAfterMs of {after} and the stallKillAfterMs of {more}");
                Verdict::failed(StopReason::Stalled, error)
            }
        }
    }
}

impl Monitor {
    pub fn queued(&mut self, now: Timestamp) {
        self.queued_at = now;
    }

    pub fn hold(&mut self, hold: Hold, now: Timestamp) {
        self.held = Some((hold, self.held.map_or(now, |(_, since)| since)));
    }

    pub fn release(&mut self, hold: Hold, now: Timestamp) {
        if let Some((_, since)) = self.held.take_if(|(held, _)| *held == hold) {
            self.excuse(now.since(since));
            self.tools.postpone(now.since(since));
            self.silent_since = now;
        }
    }

    /// This much time was not the child's own.
    pub fn excuse(&mut self, ms: u64) {
        self.started = self.started.map(|started| started.plus(ms));
    }

    /// Its model has shown that it is alive.
    pub fn heard(&mut self, cx: &mut StepContext) {
        self.silent_since = cx.now();
        self.notices.silence_ended(cx);
    }

    /// Silence and the time of running tools count from now.
    pub fn restart(&mut self, now: Timestamp) {
        self.silent_since = now;
        self.unblocked_at = now;
    }

    /// Gives silence and running tools this much longer.
    pub fn postpone(&mut self, ms: u64) {
        self.silent_since = self.silent_since.plus(ms);
        self.unblocked_at = self.unblocked_at.plus(ms);
        self.tools.postpone(ms);
    }

    /// Only the model's output and tools are progress. A diagnostic or a request of the child's is not.
    pub fn observe(&mut self, cx: &mut StepContext, event: &ChildEvent) {
        use ChildEvent::*;
        let now = cx.now();
        match event {
            Spawned => self.started = Some(self.started.map_or(now, |started| started.plus(now.since(self.queued_at)))),
            Retrying { delay_ms } => self.silent_since = now.plus(*delay_ms),
            Text(_) | Progress | Reply(_) | Spent(_) | Compacting | ToolStarted { .. } | ToolEnded { .. } => {
                self.heard(cx);
            }
            _ => {}
        }
    }

    pub fn tool_ended(&mut self, cx: &mut StepContext, call: &str, failed: bool) {
        if self.tools.end(cx, call, failed).is_some_and(|tool| EDITING_TOOLS.contains(&tool.name.as_str())) {
            self.notices.edit_ended(cx, failed);
        }
    }

    /// Every piece of a reply puts the alarms off. To wake early once costs less than to move the timer each time.
    pub fn set_timer(&self, cx: &mut StepContext, phase: &Phase, requests: &Requests) {
        match self.alarms(cx, phase, requests).into_iter().map(|(at, _)| at).min() {
            Some(at) => cx.run.timers.set_by(Timer::Child(cx.step, ChildTimer::Alarm), at),
            None => cx.clear_timer(ChildTimer::Alarm),
        }
    }

    /// The earliest alarm whose time has come.
    pub fn due(&self, cx: &StepContext, phase: &Phase, requests: &Requests) -> Option<Alarm> {
        let due = self.alarms(cx, phase, requests).into_iter().filter(|(at, _)| *at <= cx.now());
        due.min_by_key(|(at, _)| *at).map(|(_, alarm)| alarm)
    }

    fn alarms(&self, cx: &StepContext, phase: &Phase, requests: &Requests) -> Vec<(Timestamp, Alarm)> {
        let mut alarms = Vec::new();
        let is_waiting = *phase == Phase::Queued || self.held.is_some();
        let Some(started) = self.started.filter(|_| !phase.is_ending() && !is_waiting) else { return alarms };
        let question = requests.question_deadline();
        alarms.extend(question.map(|at| (at, Alarm::Question)));
        if let Some(ms) = cx.spec.limits.max_execution_time_ms.map(NonZero::get) {
            alarms.push((started.plus(ms), Alarm::Limit(Limit::Execution { ms })));
        }
        if question.is_none() {
            alarms.extend(self.tools.all().iter().filter_map(|tool| self.tool_alarm(cx, tool)));
        }
        let silence = self.silence(cx, phase, requests);
        if let Some(Silence { since, stall_after_ms: Some(stall_after_ms) }) = silence
            && let Some(kill_after_ms) = stall_limit(cx.spec.limits.stall_kill_after_ms)
        {
            let at = since.plus(stall_after_ms.saturating_add(kill_after_ms));
            alarms.push((at, Alarm::Limit(Limit::Silence { stall_after_ms, kill_after_ms })));
        }
        let notices = self.notices.upcoming(cx, started, silence);
        alarms.extend(notices.into_iter().map(|(at, reason)| (at, Alarm::Notice(reason))));
        alarms
    }

    fn tool_alarm(&self, cx: &StepContext, tool: &RunningTool) -> Option<(Timestamp, Alarm)> {
        if WAITING_TOOLS.contains(&tool.name.as_str()) {
            return None;
        }
        let default = QUICK_TOOLS.contains(&tool.name.as_str()).then_some(QUICK_TOOL_MS);
        let ms = cx.spec.limits.tool_timeout_ms.map(NonZero::get).or(default)?;
        Some((tool.since.max(self.unblocked_at).plus(ms), Alarm::Limit(Limit::Tool { name: tool.name.clone(), ms })))
    }

    /// `None` unless the child waits for its model and for nothing else.
    fn silence(&self, cx: &StepContext, phase: &Phase, requests: &Requests) -> Option<Silence> {
        let is_settling = cx.run.timers.is_set(Timer::Child(cx.step, ChildTimer::Settle));
        let waits_for_model =
            *phase == Phase::Working && self.tools.all().is_empty() && requests.is_empty() && !is_settling;
        (waits_for_model && cx.spec.may_use_model())
            .then(|| Silence { since: self.silent_since, stall_after_ms: stall_limit(cx.spec.limits.stall_after_ms) })
    }
}

/// A plan writes 0 for no limit.
fn stall_limit(setting: Option<u64>) -> Option<u64> {
    Some(setting.unwrap_or(STALL_MS)).filter(|ms| *ms > 0)
}
