//! Budgets that a run shares with runs in other processes: the day's, and those over a child that started it.
//!
//! Each has a keeper: the [`Tally`] for the day, and the outer run for its child. A run sends its keepers a [`Claim`]
//! whenever it has spent or wants to, and a request under a shared limit leaves only once all have reserved its cost.
//! A run claims only for its own children, and asks every outer run itself, so nothing is counted twice.

mod claim;
mod tally;

pub use self::claim::{Balance, Claim, OuterStep, SharedLimit, Unit};
pub use self::tally::{DailyLimits, Tally};

/// The budgets that a run shares, as it starts or is resumed.
#[derive(Clone, Debug, Default)]
pub struct Sharing {
    /// [`DailyLimits::unit`].
    pub daily: Option<Unit>,
    pub outer: Vec<OuterStep>,
    /// What is known of them already.
    pub balance: Balance,
}
