//! Time as a child spends it: limits on the whole, on a tool and on silence, and notices short of those.
//!
//! One timer serves them all. [`Child::alarms`] lists what can be due, from the child's state alone.

use std::num::NonZero;

use super::{Child, Phase};
use crate::child::ChildEvent;
use crate::control::{Activity, NoticeReason};
use crate::journal::{Fact, Live};
use crate::run::Effect;
use crate::run::context::Context;
use crate::run::timers::{ChildTimer, Timer};
use crate::text::{duration, excerpt};
use crate::{StopReason, Timestamp, Verdict};

const STALL_MS: u64 = 90_000;
const IDLE_NOTICE_MS: u64 = 60_000;
const LONG_RUNNING_MS: u64 = 240_000;
const FAILED_EDITS: u64 = 3;
/// These tools have no reason to take long, so they have a limit even when none is set.
const QUICK_TOOLS: [&str; 6] = ["read", "grep", "find", "ls", "edit", "write"];
const QUICK_TOOL_MS: u64 = 300_000;
const WAITING_TOOLS: [&str; 2] = ["contact_supervisor", "subagent"];
const MAX_OPEN_TOOLS: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Watch {
    /// When it first left the queue, put off by any time in the queue since.
    since: Option<Timestamp>,
    pub queued_at: Timestamp,
    /// Since when it has been waiting for its model.
    quiet_since: Timestamp,
    /// When a question of its own was last open. Waiting for a person is not a tool's time.
    unblocked_at: Timestamp,
    tools: Vec<OpenTool>,
    failed_edits: u64,
    /// What its `needs_attention` is about.
    trouble: Option<NoticeReason>,
    long_running: bool,
    pub tool_calls: u64,
    /// pi takes no steer while it compacts.
    pub steers_held: bool,
}

#[derive(Debug)]
struct OpenTool {
    call: String,
    tool: String,
    summary: String,
    since: Timestamp,
}

enum Alarm {
    Fail(StopReason, Box<dyn Fn() -> String>),
    Notice(NoticeReason),
    Question,
}

impl Watch {
    pub fn restart(&mut self, now: Timestamp) {
        (self.quiet_since, self.unblocked_at, self.steers_held) = (now, now, false);
    }
}

impl Child {
    pub fn current_tool(&self) -> Option<&str> {
        self.watch.tools.last().map(|open| open.tool.as_str())
    }

    /// Only the model's output and tools are progress. A diagnostic or a request of its own is not.
    pub(super) fn note_activity(&mut self, cx: &mut Context, event: &ChildEvent) {
        use ChildEvent::*;
        match event {
            Spawned => {
                let queued_ms = cx.now.since(self.watch.queued_at);
                self.watch.since = Some(self.watch.since.map_or(cx.now, |since| since.plus(queued_ms)));
            }
            Retrying { delay_ms } => self.watch.quiet_since = cx.now.plus(*delay_ms),
            TurnStarted => self.watch.restart(cx.now),
            Text(_) | Progress | Reply(_) | Spent(_) | Compacting | ToolStarted { .. } | ToolEnded { .. } => {
                self.watch.quiet_since = cx.now;
                if matches!(self.watch.trouble, Some(NoticeReason::Idle | NoticeReason::Stalled)) {
                    self.recover(cx);
                }
            }
            _ => {}
        }
    }

    /// Takes time that muster was suspended for off the stall, tool and start-up clocks. Limits on the whole still count it.
    pub fn excuse_silence(&mut self, cx: &mut Context, ms: u64) {
        self.watch.quiet_since = self.watch.quiet_since.plus(ms);
        self.watch.unblocked_at = self.watch.unblocked_at.plus(ms);
        self.watch.tools.iter_mut().for_each(|open| open.since = open.since.plus(ms));
        for timer in [ChildTimer::Start, ChildTimer::Settle, ChildTimer::Save] {
            cx.timers.postpone(Timer::Child(self.step, timer), ms);
        }
    }

    pub(super) fn tool_started(&mut self, cx: &mut Context, call: String, tool: &str, summary: String) {
        if self.watch.tools.len() < MAX_OPEN_TOOLS {
            self.watch.tools.push(OpenTool { call, tool: excerpt(tool, 100), summary, since: cx.now });
            self.show_tool(cx);
        }
    }

    pub(super) fn tool_ended(&mut self, cx: &mut Context, call: &str, failed: bool) {
        let ended = self.watch.tools.extract_if(.., |open| open.call == call).next();
        self.show_tool(cx);
        if ended.is_some_and(|open| ["edit", "write"].contains(&open.tool.as_str())) {
            self.watch.failed_edits = if failed { self.watch.failed_edits + 1 } else { 0 };
            if !failed && self.watch.trouble == Some(NoticeReason::ToolFailures) {
                self.recover(cx);
            }
        }
    }

    pub(super) fn forget_tools(&mut self, cx: &mut Context) {
        if !std::mem::take(&mut self.watch.tools).is_empty() {
            self.show_tool(cx);
        }
    }

    fn show_tool(&self, cx: &mut Context) {
        let (tool, summary) = self.watch.tools.last().map(|open| (open.tool.clone(), open.summary.clone())).unzip();
        cx.emit(Effect::Show(Live::Tool { step: self.id.clone(), tool, summary }));
    }

    /// Every piece of a reply puts the alarms off. To wake early once costs less than to move the timer each time.
    pub(super) fn set_watch(&self, cx: &mut Context) {
        match self.alarms(cx).into_iter().map(|(at, _)| at).min() {
            Some(at) => cx.timers.set_by(Timer::Child(self.step, ChildTimer::Watch), at),
            None => self.clear_timer(cx, ChildTimer::Watch),
        }
    }

    pub(super) fn check_watch(&mut self, cx: &mut Context) {
        match self.alarms(cx).into_iter().filter(|(at, _)| *at <= cx.now).min_by_key(|(at, _)| *at) {
            Some((_, Alarm::Fail(reason, error))) => self.cancel(cx, Verdict::failed(reason, error())),
            Some((_, Alarm::Notice(reason))) => self.notice(cx, reason),
            Some((_, Alarm::Question)) => self.close_question(cx, None),
            None => {}
        }
    }

    fn alarms(&self, cx: &Context) -> Vec<(Timestamp, Alarm)> {
        let Some(since) = self.watch.since.filter(|_| self.listens() && self.phase != Phase::Queued) else {
            return Vec::new();
        };
        let (limits, watch) = (&self.spec.limits, &self.watch);
        let mut alarms: Vec<_> = self.question_deadline().map(|at| (at, Alarm::Question)).into_iter().collect();
        let mut fail = |from: Timestamp, ms: u64, reason, error: Box<dyn Fn() -> String>| {
            alarms.push((from.plus(ms), Alarm::Fail(reason, error)));
        };
        if let Some(ms) = limits.max_execution_time_ms.map(NonZero::get) {
            fail(
                since,
                ms,
                StopReason::Timeout,
                Box::new(move || format!("it used all of its maxExecutionTimeMs of {}", duration(ms))),
            );
        }
        let blocked = self.question_deadline().is_some();
        for open in watch.tools.iter().filter(|open| !blocked && !WAITING_TOOLS.contains(&open.tool.as_str())) {
            let quick = QUICK_TOOLS.contains(&open.tool.as_str()).then_some(QUICK_TOOL_MS);
            let Some(ms) = limits.tool_timeout_ms.map(NonZero::get).or(quick) else { continue };
            let tool = open.tool.clone();
            let error = move || format!("`{tool}` ran for all of the toolTimeoutMs of {}", duration(ms));
            fail(open.since.max(watch.unblocked_at), ms, StopReason::ToolTimeout, Box::new(error));
        }
        let (after, more) = (limits.stall_after_ms.unwrap_or(STALL_MS), limits.stall_kill_after_ms.unwrap_or(STALL_MS));
        if self.waits_for_model(cx) && after > 0 && more > 0 {
            let error = move || {
                format!(
                    "its model was silent for the stallAfterMs of {} and the stallKillAfterMs of {}",
                    duration(after),
                    duration(more)
                )
            };
            fail(watch.quiet_since, after.saturating_add(more), StopReason::Stalled, Box::new(error));
        }
        alarms.extend(self.notices(cx, since, after).map(|(at, reason)| (at, Alarm::Notice(reason))));
        alarms
    }

    fn waits_for_model(&self, cx: &Context) -> bool {
        let is_settling = cx.timers.is_set(Timer::Child(self.step, ChildTimer::Settle));
        self.phase == Phase::Working && self.watch.tools.is_empty() && self.asks.is_empty() && !is_settling
    }

    /// The notices that have not been given, and when each is due.
    fn notices(
        &self,
        cx: &Context,
        since: Timestamp,
        stall_after: u64,
    ) -> impl Iterator<Item = (Timestamp, NoticeReason)> {
        use NoticeReason::*;
        let (control, watch, work) = (cx.ledger.workflow.attention, &self.watch, &cx.ledger[self.step].work);
        let or = |set: Option<NonZero<u64>>, default| set.map_or(default, NonZero::get);
        let reached = |used: u64, limit: Option<NonZero<u64>>| limit.is_some_and(|limit| used >= limit.get());
        let (quiet, calm, short) = (self.waits_for_model(cx), watch.trouble.is_none(), !watch.long_running);
        let failing = watch.failed_edits >= or(control.failed_tool_attempts_before_attention, FAILED_EDITS);
        let due = [
            (quiet && calm, watch.quiet_since.plus(or(control.needs_attention_after_ms, IDLE_NOTICE_MS)), Idle),
            (quiet && stall_after > 0 && watch.trouble != Some(Stalled), watch.quiet_since.plus(stall_after), Stalled),
            (calm && failing, cx.now, ToolFailures),
            (short, since.plus(or(control.active_notice_after_ms, LONG_RUNNING_MS)), TimeThreshold),
            (short && reached(work.turns, control.active_notice_after_turns), cx.now, TurnThreshold),
            (short && reached(work.usage.tokens(), control.active_notice_after_tokens), cx.now, TokenThreshold),
        ];
        due.into_iter()
            .filter(move |(applies, ..)| *applies && control.enabled != Some(false))
            .map(|(_, at, reason)| (at, reason))
    }

    fn notice(&mut self, cx: &mut Context, reason: NoticeReason) {
        match reason {
            NoticeReason::Idle | NoticeReason::Stalled | NoticeReason::ToolFailures => {
                self.watch.trouble = Some(reason)
            }
            _ => self.watch.long_running = true,
        }
        self.publish_activity(cx, Some(reason));
    }

    fn recover(&mut self, cx: &mut Context) {
        self.watch.trouble = None;
        self.publish_activity(cx, None);
    }

    fn publish_activity(&self, cx: &mut Context, reason: Option<NoticeReason>) {
        let long_running = self.watch.long_running.then_some(Activity::ActiveLongRunning);
        let activity_state = self.watch.trouble.map(|_| Activity::NeedsAttention).or(long_running);
        cx.record(Fact::StepNotice { step: self.id.clone(), activity_state, reason });
    }
}
