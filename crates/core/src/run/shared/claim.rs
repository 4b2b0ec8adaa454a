//! What a run tells the keeper of a shared budget, and what it hears back.

use serde::{Deserialize, Serialize};

use crate::layout::RunDir;
use crate::text::dollars;
use crate::{StepId, StopReason, Timestamp, Usage, Verdict};

/// A run's use of its shared budgets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// What its own children have spent since its last claim.
    pub spent: Usage,
    /// The expected cost of its requests in flight. This replaces what it had reserved.
    pub reserved: Usage,
    /// The expected cost of each request that waits, the oldest first.
    pub wanted: Vec<Usage>,
}

/// The answer to a [`Claim`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Balance {
    /// How many of the wanted requests may leave. Their cost is now reserved.
    pub granted: usize,
    pub limits: Vec<SharedLimit>,
    /// Why nothing may be spent, though no limit is known to be reached.
    pub obstacle: Option<Verdict>,
    pub warnings: Vec<String>,
}

/// What a hard limit counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Unit {
    Tokens,
    Dollars,
}

/// A hard limit that other runs spend against too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SharedLimit {
    /// How an error names it.
    pub name: String,
    /// What to do once it is reached.
    pub fix: String,
    pub unit: Unit,
    pub hard: f64,
    pub spent: f64,
    /// When what is spent no longer counts.
    pub until: Option<Timestamp>,
}

/// A step of another run, whose child has started this process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OuterStep {
    pub run_dir: RunDir,
    pub step: StepId,
    /// `None` if nothing limits the step's spending, and dollars if anything limits those.
    pub limited_in: Option<Unit>,
}

impl Unit {
    pub(crate) fn of(self, usage: &Usage) -> f64 {
        match self {
            Self::Tokens => usage.tokens() as f64,
            Self::Dollars => usage.cost,
        }
    }
}

impl SharedLimit {
    /// How many of `wanted` may leave, with this much reserved already.
    pub(in crate::run) fn admits(&self, mut reserved: f64, wanted: &[Usage]) -> usize {
        let fits = |request: &&Usage| {
            let has_room = self.has_room(reserved);
            reserved += self.unit.of(request);
            has_room
        };
        wanted.iter().take_while(fits).count()
    }

    /// A sum of floats can fall a hair short of a limit that it has met.
    fn has_room(&self, reserved: f64) -> bool {
        self.spent + reserved + 1e-9 < self.hard
    }

    /// What is wrong, once nothing is left of it.
    pub(in crate::run) fn exhaustion(&self) -> Option<String> {
        let Self { name, hard, spent, .. } = self;
        (!self.has_room(0.0)).then(|| match self.unit {
            Unit::Dollars => format!("{name} is {}, and {} is spent", dollars(*hard), dollars(*spent)),
            Unit::Tokens => format!("{name} is {hard} tokens, and {spent} are spent"),
        })
    }
}

impl Balance {
    /// The answer when no budget stands in the way.
    pub fn granting(claim: &Claim) -> Self {
        Self { granted: claim.wanted.len(), ..Self::default() }
    }

    pub(in crate::run) fn refusing(verdict: Verdict) -> Self {
        Self { obstacle: Some(verdict), ..Self::default() }
    }

    /// Adds the answer of another keeper.
    pub fn add(&mut self, other: Self) {
        self.granted = self.granted.min(other.granted);
        self.limits.extend(other.limits);
        self.obstacle = self.obstacle.take().or(other.obstacle);
        self.warnings.extend(other.warnings);
    }
}

impl OuterStep {
    /// The variable that lists these steps for all that a child starts, the outermost first.
    pub const VARIABLE: &str = "MUSTER_OUTER";

    /// The answer when its run does not give one. A budget that cannot be asked is not taken to have room.
    pub fn unanswered(&self, claim: &Claim) -> Balance {
        let problem = format!("{self}, which started this run, does not answer");
        if self.limited_in.is_none() {
            let warnings = vec![format!("{problem}, so its usage leaves this run out")];
            return Balance { warnings, ..Balance::granting(claim) };
        }
        let fix = "delegate with the `subagent` tool, or resume this run from your own shell";
        let error = format!("{problem}, and its budget holds here too; {fix}");
        Balance::refusing(Verdict::partial(StopReason::UsageBudget, error))
    }
}

impl std::fmt::Display for OuterStep {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of run {}", self.step, self.run_dir.path().file_name().unwrap_or_default().display())
    }
}
