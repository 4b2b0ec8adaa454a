//! Positions in a ledger's lists. Flows, nodes and steps are only ever added, so an index stays valid.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FlowIx(pub(super) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeIx(pub(super) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StepIx(pub(super) usize);

impl FlowIx {
    /// The run's own plan.
    pub const ROOT: Self = Self(0);
}
