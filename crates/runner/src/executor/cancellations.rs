//! The cancellation token of each step's current effect. A step has one such effect at a time.

use std::collections::HashMap;

use muster_core::StepId;
use tokio_util::sync::{CancellationToken, DropGuard};

/// Dropping this cancels every effect.
#[derive(Default)]
pub(super) struct Cancellations(HashMap<StepId, DropGuard>);

impl Cancellations {
    /// The token for a step's next effect.
    pub fn issue(&mut self, step: &StepId) -> CancellationToken {
        let token = CancellationToken::new();
        self.0.insert(step.clone(), token.clone().drop_guard());
        token
    }

    /// Cancels the step's effect, if it has one, and forgets the step.
    pub fn cancel(&mut self, step: &StepId) {
        self.0.remove(step);
    }
}
