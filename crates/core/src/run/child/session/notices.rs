//! Telling the supervisor that a child may be worth a look. A notice changes nothing else.

use std::num::NonZero;

use crate::Timestamp;
use crate::control::{Activity, NoticeReason};
use crate::journal::Fact;
use crate::run::child::context::StepContext;

const IDLE_MS: u64 = 60_000;
const LONG_RUNNING_MS: u64 = 240_000;
const FAILED_EDITS: u64 = 3;

#[derive(Debug, Default)]
pub(super) struct Notices {
    /// Why the child needs attention, if it does.
    trouble: Option<NoticeReason>,
    is_long_running: bool,
    /// Failed edits since the last that worked.
    failed_edits: u64,
}

/// A model that has said nothing since this time, and counts as stalled after that long.
#[derive(Clone, Copy)]
pub(super) struct Silence {
    pub since: Timestamp,
    pub stall_after_ms: Option<u64>,
}

impl Notices {
    /// The notices that have not been given, and when each is due.
    pub fn upcoming(
        &self,
        cx: &StepContext,
        started: Timestamp,
        silence: Option<Silence>,
    ) -> Vec<(Timestamp, NoticeReason)> {
        let control = cx.ledger().workflow.attention;
        let or = |set: Option<NonZero<u64>>, default| set.map_or(default, NonZero::get);
        let reached = |used: u64, limit: Option<NonZero<u64>>| limit.is_some_and(|limit| used >= limit.get());
        let mut upcoming = Vec::new();
        if control.enabled == Some(false) {
            return upcoming;
        }
        if let Some(Silence { since, stall_after_ms }) = silence {
            if self.trouble.is_none() {
                upcoming.push((since.plus(or(control.needs_attention_after_ms, IDLE_MS)), NoticeReason::Idle));
            }
            if self.trouble != Some(NoticeReason::Stalled) {
                upcoming.extend(stall_after_ms.map(|ms| (since.plus(ms), NoticeReason::Stalled)));
            }
        }
        if self.trouble.is_none()
            && self.failed_edits >= or(control.failed_tool_attempts_before_attention, FAILED_EDITS)
        {
            upcoming.push((cx.now(), NoticeReason::ToolFailures));
        }
        if !self.is_long_running {
            upcoming
                .push((started.plus(or(control.active_notice_after_ms, LONG_RUNNING_MS)), NoticeReason::TimeThreshold));
            if reached(cx.work().turns, control.active_notice_after_turns) {
                upcoming.push((cx.now(), NoticeReason::TurnThreshold));
            }
            if reached(cx.work().usage.tokens(), control.active_notice_after_tokens) {
                upcoming.push((cx.now(), NoticeReason::TokenThreshold));
            }
        }
        upcoming
    }

    pub fn give(&mut self, cx: &mut StepContext, reason: NoticeReason) {
        match reason {
            NoticeReason::Idle | NoticeReason::Stalled | NoticeReason::ToolFailures => self.trouble = Some(reason),
            NoticeReason::TimeThreshold | NoticeReason::TurnThreshold | NoticeReason::TokenThreshold => {
                self.is_long_running = true;
            }
        }
        self.record(cx, Some(reason));
    }

    pub fn silence_ended(&mut self, cx: &mut StepContext) {
        if matches!(self.trouble, Some(NoticeReason::Idle | NoticeReason::Stalled)) {
            self.withdraw(cx);
        }
    }

    pub fn edit_ended(&mut self, cx: &mut StepContext, failed: bool) {
        self.failed_edits = if failed { self.failed_edits + 1 } else { 0 };
        if !failed && self.trouble == Some(NoticeReason::ToolFailures) {
            self.withdraw(cx);
        }
    }

    fn withdraw(&mut self, cx: &mut StepContext) {
        self.trouble = None;
        self.record(cx, None);
    }

    fn record(&self, cx: &mut StepContext, reason: Option<NoticeReason>) {
        let long_running = self.is_long_running.then_some(Activity::ActiveLongRunning);
        let activity_state = self.trouble.map(|_| Activity::NeedsAttention).or(long_running);
        cx.record(Fact::StepNotice { step: cx.id(), activity_state, reason });
    }
}
