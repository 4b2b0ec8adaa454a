//! Which of its parent's keys a run needs. The run knows only the providers that they are for.

use super::Run;
use crate::Refusal;
use crate::child::Providers;
use crate::ledger::FlowIx;
use crate::workflow::{ChildSpec, Node, NodeKind};

impl Run {
    /// Refuses to go on without a key that the parent gave the run's children, since a stored one would pay instead.
    #[doc(hidden)]
    pub fn check_keys(&self, at_hand: &Providers) -> Result<(), Refusal> {
        let ledger = self.ledger();
        let children = ledger[FlowIx::ROOT].nodes.iter().flat_map(|node| children_of(&ledger[*node].spec));
        // A child that delegates may name any model.
        let needed = children.flat_map(|spec| {
            if spec.spawns.is_empty() { &spec.providers.keyed } else { &ledger.workflow.caller.provider_names.keyed }
        });
        // So may a script.
        let of_script = ledger.script.iter().flat_map(|_| &ledger.workflow.caller.provider_names.keyed);
        let at_hand = at_hand.names().keyed;
        let Some(provider) = needed.chain(of_script).find(|provider| !at_hand.contains(*provider)) else {
            return Ok(());
        };
        let message = format!("the run uses its parent's `--api-key` for `{provider}`, which muster does not store");
        let hint = format!("start `pi --model {provider}/MODEL --api-key KEY`, and have it resume the run");
        Err(Refusal::new("runId", message, hint))
    }
}

/// Every child that a node can start, with its judge and reviewers.
fn children_of(node: &Node) -> Vec<&ChildSpec> {
    let mut specs = match &node.kind {
        NodeKind::Step(spec) => vec![&**spec],
        NodeKind::Group { members, .. } => members.iter().map(|member| &*member.spec).collect(),
        NodeKind::FanOut(fan_out) => [&*fan_out.spec].into_iter().chain(fan_out.check.as_deref()).collect(),
        NodeKind::Repeat { body, .. } => return body.iter().flat_map(|node| children_of(node)).collect(),
        NodeKind::Script(_) => Vec::new(),
    };
    specs.extend(node.judge().map(|judge| &**judge));
    let reviewers = specs.iter().flat_map(|spec| &spec.checks().reviewers).map(|reviewer| &*reviewer.spec);
    specs.iter().copied().chain(reviewers).collect()
}
