//! A run's side of the budgets that it shares: what it has to tell their keepers, and what they last answered.

use std::collections::BTreeSet;

use crate::journal::OVERSPENT;
use crate::ledger::StepIx;
use crate::run::shared::{Balance, Claim, OuterStep, SharedLimit, Sharing, Unit};
use crate::{Refusal, StopReason, Timestamp, Usage, Verdict};

#[derive(Debug, Default)]
pub(in crate::run) struct Shared {
    /// `None` for a run whose caller keeps no shared budget, and would answer no claim.
    sharing: Option<Sharing>,
    /// What the run has spent since its last claim.
    unclaimed: Usage,
    /// What the keepers hold for it.
    reserved: Usage,
    /// The requests that wait for the keepers alone, with the expected cost of each.
    wanted: Vec<(StepIx, Usage)>,
    /// Those in the claim that has no answer yet.
    asked: Option<Vec<(StepIx, Usage)>>,
    /// The steps whose requests the last answer has let go.
    permitted: Vec<StepIx>,
    is_claim_due: bool,
    /// Since when other runs' reservations have kept all of its requests back.
    pub starved_since: Option<Timestamp>,
}

impl Shared {
    pub fn new(sharing: Option<Sharing>) -> Self {
        // A first claim finds out how the outer runs' budgets stand.
        Self { is_claim_due: sharing.as_ref().is_some_and(|it| !it.outer.is_empty()), sharing, ..Self::default() }
    }

    pub fn outer(&self) -> Option<&[OuterStep]> {
        Some(&self.sharing.as_ref()?.outer)
    }

    /// `None` if no shared budget has a limit, and dollars if any has one on those.
    pub fn unit(&self) -> Option<Unit> {
        let sharing = self.sharing.as_ref()?;
        sharing.outer.iter().filter_map(|outer| outer.limited_in).chain(sharing.daily).max()
    }

    /// The limits as they stood at the last answer, with what this run has spent since.
    pub fn limits(&self) -> &[SharedLimit] {
        self.sharing.as_ref().map_or(&[], |sharing| &sharing.balance.limits)
    }

    /// Forgets how a day that is over stood.
    pub fn expire(&mut self, now: Timestamp) {
        if let Some(sharing) = &mut self.sharing {
            sharing.balance.limits.retain(|limit| limit.until.is_none_or(|until| now < until));
        }
    }

    /// A limit of which nothing is left.
    pub fn reached(&self) -> Option<Refusal> {
        self.limits().iter().find_map(|limit| Some(Refusal::new("", limit.exhaustion()?, &limit.fix)))
    }

    /// Why nothing more may be spent.
    pub fn exhausted(&self) -> Option<Verdict> {
        let reached = self.reached().map(|Refusal { message, hint, .. }| format!("{message}; {hint}"));
        let reached = reached.map(|error| Verdict::partial(StopReason::UsageBudget, error));
        reached.or_else(|| self.sharing.as_ref()?.balance.obstacle.clone())
    }

    /// A warning for a run that ends past a limit.
    pub fn overspent(&self) -> Option<String> {
        let passed = self.limits().iter().find(|limit| limit.spent > limit.hard + 1e-9)?;
        Some(format!("{OVERSPENT}: {}", passed.exhaustion()?))
    }

    pub fn spend(&mut self, usage: Usage) {
        self.unclaimed += usage;
        self.is_claim_due |= usage != Usage::default();
        self.count(usage);
    }

    fn count(&mut self, usage: Usage) {
        for limit in self.sharing.iter_mut().flat_map(|sharing| &mut sharing.balance.limits) {
            limit.spent += limit.unit.of(&usage);
        }
    }

    pub(super) fn permits(&self, step: StepIx) -> bool {
        self.unit().is_none() || self.permitted.contains(&step)
    }

    /// Ends a pass over the gate's queue. A permit that was not used in it is given back.
    pub(super) fn want(&mut self, wanted: Vec<(StepIx, Usage)>) {
        let known: BTreeSet<StepIx> = self.wanted.iter().map(|(step, _)| *step).collect();
        self.is_claim_due |= wanted.iter().any(|(step, _)| !known.contains(step));
        self.wanted = wanted;
        self.permitted.clear();
    }

    pub fn has_reserved(&self) -> bool {
        self.reserved != Usage::default()
    }

    pub fn claim_again(&mut self) {
        self.is_claim_due = true;
    }

    /// The claim to send now, if any. Only a run's last does not wait for the answer to the one before.
    pub(super) fn next_claim(&mut self, reserved: Usage, is_last: bool) -> Option<Claim> {
        let has_news = self.is_claim_due || reserved != self.reserved;
        if self.sharing.is_none() || !has_news || (self.asked.is_some() && !is_last) {
            return None;
        }
        self.is_claim_due = false;
        self.reserved = reserved;
        self.asked = Some(self.wanted.clone());
        let wanted = self.wanted.iter().map(|(_, expected)| *expected).collect();
        Some(Claim { spent: std::mem::take(&mut self.unclaimed), reserved, wanted })
    }

    /// Takes the answer to the last claim. Returns whether a request in it got no room.
    pub fn answered(&mut self, balance: Balance) -> bool {
        let asked = self.asked.take().unwrap_or_default();
        let is_short = balance.granted < asked.len();
        for (step, expected) in asked.into_iter().take(balance.granted) {
            self.permitted.push(step);
            self.reserved += expected;
        }
        self.wanted.retain(|(step, _)| !self.permitted.contains(step));
        if let Some(sharing) = &mut self.sharing {
            sharing.balance = balance;
        }
        self.count(self.unclaimed);
        is_short
    }
}
