//! What the steps of one node have produced, taken together.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Binding, Ledger, NodeIx, NodeState, Step};
use crate::Status;
use crate::plan::MaxOutput;
use crate::workflow::NodeKind;
use crate::workflow::seed::NamedOutput;

#[derive(Clone, Copy)]
pub(crate) struct Results<'a> {
    pub ledger: &'a Ledger,
    pub node: NodeIx,
}

impl<'a> Results<'a> {
    /// `{previous}` after this node.
    pub fn text(self) -> Arc<str> {
        self.text_beyond(usize::MAX)
    }

    /// The same, but it may end anywhere past this many bytes. That spares joining what a view would cut off.
    pub fn text_beyond(self, bytes: usize) -> Arc<str> {
        let node = &self.ledger[self.node];
        if let (NodeKind::Step(_), Some(step)) = (&node.spec.kind, node.steps.first()) {
            return self.ledger[*step].handed_on();
        }
        let mut blocks = String::new();
        for (step, number) in node.steps.iter().map(|step| &self.ledger[*step]).zip(1..) {
            if blocks.len() > bytes {
                break;
            }
            let agent = &step.spec.agent;
            blocks.push_str(if number > 1 { "\n\n" } else { "" });
            let _ = match &step.item {
                Some(item) => writeln!(blocks, "=== Dynamic Item {number} ({agent}, key {}) ===", item.key),
                None => writeln!(blocks, "=== Parallel Task {number} ({agent}) ==="),
            };
            let output = step.handed_on();
            blocks.push_str(&output[..output.ceil_char_boundary(bytes)]);
        }
        blocks.into()
    }

    /// The output of a node that is one step, if that is a structured value and nothing else.
    pub fn bare_value(self) -> Option<Arc<str>> {
        let node = &self.ledger[self.node];
        let step = &self.ledger[*node.steps.first().filter(|_| matches!(node.spec.kind, NodeKind::Step(_)))?];
        step.whole_answer()?.is_bare_value().then(|| step.output())
    }

    /// The names that the node's complete steps give their answers.
    pub fn names(self) -> impl Iterator<Item = (String, Binding)> + use<'a> {
        let ledger = self.ledger;
        let complete = ledger[self.node].steps.iter().filter(move |step| ledger.status(**step) == Status::Complete);
        complete.filter_map(move |&step| Some((ledger[step].spec.name.clone()?, Binding::Step(step))))
    }

    /// A fan-out's list of results. Once the node is complete, it is built only once.
    pub fn collection(self) -> NamedOutput {
        let node = &self.ledger[self.node];
        let build = || NamedOutput::of_value(self.list(replies, |text| text.into()));
        if node.state == NodeState::Complete { node.collection.get_or_init(build).clone() } else { build() }
    }

    /// That list with each answer cut to this limit, and marked `truncated` if that has shortened it.
    pub fn shortened_collection(self, limit: MaxOutput) -> Value {
        self.list(replies, |whole| limit.cut(whole).into())
    }

    /// That list as a condition reads it, with each step's `output` alone.
    pub fn outputs(self) -> Value {
        self.list(Step::output, |text| text.into())
    }

    fn list(self, text_of: fn(&Step) -> Arc<str>, shorten: impl Fn(&str) -> String) -> Value {
        let steps = self.ledger[self.node].steps.iter().map(|step| &self.ledger[*step]);
        let results = steps.enumerate().filter_map(|(index, step)| {
            let (item, whole) = (step.item.as_ref()?, text_of(step));
            let text = shorten(&whole);
            let is_truncated = text.len() < whole.len();
            let mut result = json!({
                "key": item.key, "index": index, "item": item.value, "agent": step.spec.agent, "exitCode": 0, "text": text,
            });
            let fields = result.as_object_mut()?;
            fields.extend(step.work.structured.as_deref().map(|value| ("structured".into(), value.clone())));
            fields.extend(is_truncated.then(|| ("truncated".into(), true.into())));
            Some(result)
        });
        results.collect()
    }
}

/// A step's whole answer without its value, which has a field of its own in a collection.
fn replies(step: &Step) -> Arc<str> {
    step.long_reply().map_or_else(|| step.output(), |long| format!("{long}\n\n{}", step.output()).into())
}
