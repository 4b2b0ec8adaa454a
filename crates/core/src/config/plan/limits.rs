//! Limits on what a child or a run may spend, and when it asks for attention.

use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Refusal;
use crate::config::amount::Amount;
use crate::config::input::{Fields, Place, Read, object};
use crate::config::tools::{READ_ONLY, ToolList};

pub(crate) const DEFAULT_GRACE_TURNS: u64 = 2;

/// What one child may spend, over all its attempts and repair turns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Limits {
    /// After this many replies it is told to wrap up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_turns: Option<NonZeroU64>,
    /// After this many tokens (input, output and cache writes) it is told to wrap up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<NonZeroU64>,
    /// After this many US dollars it is told to wrap up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost: Option<Amount>,
    /// How many more replies it gets once told to wrap up. Default 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_turns: Option<u64>,
    /// It fails after this long, not counting time in a queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_execution_time_ms: Option<NonZeroU64>,
    /// It fails if one tool call takes this long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_timeout_ms: Option<NonZeroU64>,
    /// Limits the number of its tool calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_budget: Option<ToolBudget>,
    /// It has stalled when its model is silent for this long. Default 90 s; 0 is never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stall_after_ms: Option<u64>,
    /// It fails when a stall lasts this much longer. Default 90 s; 0 is never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stall_kill_after_ms: Option<u64>,
}

impl Limits {
    pub(super) fn take_from(fields: &mut Fields) -> Result<Self, Refusal> {
        Ok(Self {
            max_turns: fields.take("maxTurns")?,
            max_tokens: fields.take("maxTokens")?,
            max_cost: fields.take("maxCost")?,
            grace_turns: fields.take("graceTurns")?,
            max_execution_time_ms: fields.take("maxExecutionTimeMs")?,
            tool_timeout_ms: fields.take("toolTimeoutMs")?,
            tool_budget: fields.take("toolBudget")?,
            stall_after_ms: fields.take("stallAfterMs")?,
            stall_kill_after_ms: fields.take("stallKillAfterMs")?,
        })
    }

    /// These limits, with `weaker`'s wherever they set none.
    pub(crate) fn or(self, weaker: &Self) -> Self {
        Self {
            max_turns: self.max_turns.or(weaker.max_turns),
            max_tokens: self.max_tokens.or(weaker.max_tokens),
            max_cost: self.max_cost.or(weaker.max_cost),
            grace_turns: self.grace_turns.or(weaker.grace_turns),
            max_execution_time_ms: self.max_execution_time_ms.or(weaker.max_execution_time_ms),
            tool_timeout_ms: self.tool_timeout_ms.or(weaker.tool_timeout_ms),
            tool_budget: self.tool_budget.or_else(|| weaker.tool_budget.clone()),
            stall_after_ms: self.stall_after_ms.or(weaker.stall_after_ms),
            stall_kill_after_ms: self.stall_kill_after_ms.or(weaker.stall_kill_after_ms),
        }
    }
}

/// Limits the number of a child's tool calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolBudget {
    /// From this many calls on, it is urged to finish.
    pub soft: Option<u64>,
    /// Past this many calls, the tools in `block` are refused.
    pub hard: Option<u64>,
    /// Names and `*` patterns. The default is the tools that only look, so that work can still be finished.
    #[serde(default = "looking_tools")]
    pub block: Vec<String>,
}

fn looking_tools() -> Vec<String> {
    READ_ONLY.map(Into::into).into()
}

/// What a run may spend, with every reviewer and nested run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, try_from = "Value")]
#[schemars(!try_from)]
#[non_exhaustive]
pub struct UsageBudget {
    /// Input, output and cache writes.
    pub tokens: Thresholds,
    /// US dollars.
    pub cost_usd: Thresholds,
}

/// The two levels of a budget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Thresholds {
    /// From here on, children are told to wrap up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soft: Option<Amount>,
    /// From here on, no request to a model is sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hard: Option<Amount>,
}

impl UsageBudget {
    /// This budget, with `weaker`'s at each level that it does not set.
    pub(crate) fn or(self, weaker: Self) -> Self {
        let or = |own: Thresholds, weaker: Thresholds| Thresholds {
            soft: own.soft.or(weaker.soft),
            hard: own.hard.or(weaker.hard),
        };
        Self { tokens: or(self.tokens, weaker.tokens), cost_usd: or(self.cost_usd, weaker.cost_usd) }
    }

    /// This budget, with `earlier`'s thresholds for tokens or dollars where it sets none.
    pub(crate) fn over(self, earlier: Self) -> Self {
        let pick = |new: Thresholds, old| if new == Thresholds::default() { old } else { new };
        Self { tokens: pick(self.tokens, earlier.tokens), cost_usd: pick(self.cost_usd, earlier.cost_usd) }
    }
}

/// When a child asks for attention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Attention {
    /// `false` turns notices off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// `needs_attention` after this long without a sign from its model. Default 60 s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs_attention_after_ms: Option<NonZeroU64>,
    /// `needs_attention` after this many failed edits in a row. Default 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_tool_attempts_before_attention: Option<NonZeroU64>,
    /// `active_long_running` after this long. Default 4 minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active_notice_after_ms: Option<NonZeroU64>,
    /// `active_long_running` after this many replies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active_notice_after_turns: Option<NonZeroU64>,
    /// `active_long_running` after this many tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active_notice_after_tokens: Option<NonZeroU64>,
    /// How long a child waits for a reply to a question. Default 10 minutes, or 30 s if nobody watches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question_timeout_ms: Option<NonZeroU64>,
    /// The longest wait for a rate limit; past it the run is paused. Default 5 minutes, or 6 hours if it is detached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_wait_ms: Option<u64>,
}

impl Attention {
    /// These settings, with `weaker`'s wherever they set none.
    pub fn or(self, weaker: Self) -> Self {
        Self {
            enabled: self.enabled.or(weaker.enabled),
            needs_attention_after_ms: self.needs_attention_after_ms.or(weaker.needs_attention_after_ms),
            failed_tool_attempts_before_attention: self
                .failed_tool_attempts_before_attention
                .or(weaker.failed_tool_attempts_before_attention),
            active_notice_after_ms: self.active_notice_after_ms.or(weaker.active_notice_after_ms),
            active_notice_after_turns: self.active_notice_after_turns.or(weaker.active_notice_after_turns),
            active_notice_after_tokens: self.active_notice_after_tokens.or(weaker.active_notice_after_tokens),
            question_timeout_ms: self.question_timeout_ms.or(weaker.question_timeout_ms),
            max_wait_ms: self.max_wait_ms.or(weaker.max_wait_ms),
        }
    }
}

fn levels<T: Read + PartialOrd>(fields: &mut Fields) -> Result<(Option<T>, Option<T>), Refusal> {
    match (fields.take("soft")?, fields.take("hard")?) {
        (Some(soft), Some(hard)) if soft > hard => {
            Err(Refusal::new(fields.place, "`soft` is above `hard`", "swap them"))
        }
        levels => Ok(levels),
    }
}

/// A bare number is a hard limit.
impl Read for Thresholds {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let (soft, hard) =
            if value.is_object() { object(value, place, levels)? } else { (None, Some(Amount::read(value, place)?)) };
        Ok(Self { soft, hard })
    }
}

impl Read for ToolBudget {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        if !value.is_object() {
            return Ok(Self { soft: None, hard: Some(u64::read(value, place)?), block: looking_tools() });
        }
        object(value, place, |fields| {
            let (soft, hard) = levels(fields)?;
            Ok(Self {
                soft,
                hard,
                block: fields.take::<ToolList>("block")?.map_or_else(looking_tools, |list| list.denied()),
            })
        })
    }
}

impl Read for UsageBudget {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        if !value.is_object() {
            return Err(place.expected(r#"an object such as `{"costUsd": 5}`"#, value));
        }
        object(value, place, |fields| {
            Ok(Self {
                tokens: fields.take("tokens")?.unwrap_or_default(),
                cost_usd: fields.take("costUsd")?.unwrap_or_default(),
            })
        })
    }
}

impl TryFrom<Value> for UsageBudget {
    type Error = Refusal;

    fn try_from(value: Value) -> Result<Self, Refusal> {
        Self::read(&value, &Place::default())
    }
}

impl Read for Attention {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        object(value, place, |fields| {
            Ok(Self {
                enabled: fields.take("enabled")?,
                needs_attention_after_ms: fields.take("needsAttentionAfterMs")?,
                failed_tool_attempts_before_attention: fields.take("failedToolAttemptsBeforeAttention")?,
                active_notice_after_ms: fields.take("activeNoticeAfterMs")?,
                active_notice_after_turns: fields.take("activeNoticeAfterTurns")?,
                active_notice_after_tokens: fields.take("activeNoticeAfterTokens")?,
                question_timeout_ms: fields.take("questionTimeoutMs")?,
                max_wait_ms: fields.take("maxWaitMs")?,
            })
        })
    }
}
