//! The daily budget, and the tally that all of the user's runs keep of what they spend.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::claim::{Balance, Claim, SharedLimit, Unit};
use crate::admit::StatedLimit;
use crate::agent::Settings;
use crate::plan::Amount;
use crate::{RunId, StopReason, Timestamp, Usage, Verdict};

/// Midnight falls on a quarter of an hour in every time zone, so processes in different zones can share a tally.
const PERIOD_MS: u64 = 15 * 60_000;
const KEPT_MS: u64 = 48 * 3_600_000;

/// The tightest `dailyBudget` of any settings file, for each unit, with that file.
#[derive(Clone, Debug, Default)]
pub struct DailyLimits(Vec<(Unit, Amount, PathBuf)>);

/// What the user's runs have spent lately, and what their requests in flight reserve.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// By the start of the period in which it was spent.
    spent: BTreeMap<Timestamp, Usage>,
    reserved: BTreeMap<RunId, Usage>,
}

impl DailyLimits {
    pub fn of(settings: &[Settings]) -> Self {
        let tightest = |unit| {
            let limits = settings.iter().filter_map(|file| match unit {
                Unit::Dollars => Some((unit, file.daily_budget.cost_usd?, file.path.clone())),
                Unit::Tokens => Some((unit, file.daily_budget.tokens?, file.path.clone())),
            });
            limits.min_by(|(_, a, _), (_, b, _)| a.0.total_cmp(&b.0))
        };
        Self([Unit::Dollars, Unit::Tokens].into_iter().filter_map(tightest).collect())
    }

    /// `None` if there is no limit, and dollars if any limit is on those.
    pub fn unit(&self) -> Option<Unit> {
        self.0.iter().map(|(unit, ..)| *unit).max()
    }

    /// The limits as `check` shows them.
    pub fn stated(&self, spent: Option<Usage>) -> impl Iterator<Item = StatedLimit> {
        self.0.iter().map(move |(unit, hard, file)| StatedLimit {
            field: field(*unit).into(),
            value: hard.0,
            source: file.display().to_string(),
            spent: spent.map(|spent| unit.of(&spent)),
        })
    }

    /// The answer when the tally cannot be read or written. A tally that is damaged is not taken to be empty.
    pub fn untallied(&self, claim: &Claim, problem: &str) -> Balance {
        let problem =
            format!("{problem}; if that file is damaged, restore it, or delete it to count today's spending from zero");
        if self.0.is_empty() {
            let warnings = vec![format!("this run would not count towards a dailyBudget: {problem}")];
            return Balance { warnings, ..Balance::granting(claim) };
        }
        Balance::refusing(Verdict::failed(
            StopReason::UsageBudget,
            format!("the dailyBudget cannot be kept: {problem}"),
        ))
    }
}

fn field(unit: Unit) -> &'static str {
    match unit {
        Unit::Dollars => "dailyBudget.costUsd",
        Unit::Tokens => "dailyBudget.tokens",
    }
}

impl Tally {
    /// Frees what runs that have died had reserved.
    pub fn keep_reservations(&mut self, is_live: impl Fn(&RunId) -> bool) {
        self.reserved.retain(|run, _| is_live(run));
    }

    pub fn spent_in(&self, day: &Range<Timestamp>) -> Usage {
        self.spent.iter().filter(|(at, _)| day.contains(at)).map(|(_, usage)| *usage).sum()
    }

    /// Where the limits stand on this day.
    pub fn limits(&self, limits: &DailyLimits, day: &Range<Timestamp>) -> Vec<SharedLimit> {
        let spent = self.spent_in(day);
        let limits = limits.0.iter().map(|(unit, hard, file)| SharedLimit {
            name: format!("today's {}", field(*unit)),
            fix: format!("raise it under `subagents` in {}, or wait until midnight, and then resume", file.display()),
            unit: *unit,
            hard: hard.0,
            spent: unit.of(&spent),
            until: Some(day.end),
        });
        limits.collect()
    }

    /// Counts a run's claim, and reserves the requests that there is room for.
    pub fn take(
        &mut self,
        run: &RunId,
        claim: &Claim,
        limits: &DailyLimits,
        now: Timestamp,
        day: &Range<Timestamp>,
    ) -> Balance {
        self.spent.retain(|at, _| at.0.abs_diff(now.0) < KEPT_MS);
        if claim.spent != Usage::default() {
            *self.spent.entry(Timestamp(now.0 - now.0 % PERIOD_MS)).or_default() += claim.spent;
        }
        self.reserved.insert(run.clone(), claim.reserved);
        let (limits, reserved) = (self.limits(limits, day), self.reserved.values().copied().sum());
        let granted = limits
            .iter()
            .map(|limit| limit.admits(limit.unit.of(&reserved), &claim.wanted))
            .fold(claim.wanted.len(), Ord::min);
        *self.reserved.entry(run.clone()).or_default() += claim.wanted[..granted].iter().copied().sum();
        self.reserved.retain(|_, usage| *usage != Usage::default());
        Balance { granted, limits, ..Balance::default() }
    }
}
