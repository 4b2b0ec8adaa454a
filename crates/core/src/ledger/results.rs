//! What the steps of one node have produced, taken together.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Binding, Ledger, NodeIx, NodeState, Row, Step, StepIx};
use crate::plan::MaxOutput;
use crate::text::excerpt;
use crate::workflow::NodeKind;
use crate::workflow::seed::NamedOutput;
use crate::{Status, Verdict};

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
        if let Some(script) = self.ledger.script.as_ref().filter(|script| script.node == self.node) {
            return script.output.clone().unwrap_or_default();
        }
        if let Some(step) = self.only_step() {
            return self.text_of(step);
        }
        if let (Some(failure), true) = (&node.failure, node.steps.is_empty()) {
            return failure_note(failure).into();
        }
        let mut blocks = String::new();
        for (&ix, number) in node.steps.iter().zip(1..) {
            let step = &self.ledger[ix];
            if blocks.len() > bytes {
                break;
            }
            let agent = &step.spec.agent;
            blocks.push_str(if number > 1 { "\n\n" } else { "" });
            let _ = match &step.item {
                Some(item) => writeln!(blocks, "=== Dynamic Item {number} ({agent}, key {}) ===", item.key),
                None => writeln!(blocks, "=== Parallel Task {number} ({agent}) ==="),
            };
            let output = self.text_of(ix);
            blocks.push_str(&output[..output.ceil_char_boundary(bytes)]);
        }
        blocks.into()
    }

    /// The step that speaks for the node: its only one, or the one that was picked.
    fn only_step(self) -> Option<StepIx> {
        let node = &self.ledger[self.node];
        let own = node.steps.first().copied().filter(|_| matches!(node.spec.kind, NodeKind::Step(_)));
        own.or(node.picked.as_ref().map(|picked| picked.step))
    }

    /// Later nodes see a step that is not complete only if the flow has gone on without it, and they are told so.
    fn text_of(self, step: StepIx) -> Arc<str> {
        let (text, verdict) = (self.ledger[step].handed_on(), Row::Step(step).verdict(self.ledger));
        if verdict.is_complete() || self.ledger[self.node].failure.is_none() {
            return text;
        }
        format!("{}\n{text}", failure_note(&verdict)).trim_end().into()
    }

    /// The output of a node that has one step to speak for it, if that is a structured value and nothing else.
    pub fn bare_value(self) -> Option<Arc<str>> {
        let step = &self.ledger[self.only_step()?];
        step.whole_answer()?.is_bare_value().then(|| step.output())
    }

    /// The names that the node's steps give their answers. A failed step has one only if the flow has gone on.
    pub fn names(self) -> impl Iterator<Item = (String, Binding)> + use<'a> {
        let (ledger, node) = (self.ledger, &self.ledger[self.node]);
        let picked = node.picked.as_ref().map(|picked| picked.step);
        let counts = move |step: &StepIx| match &node.spec.pick {
            Some(_) => picked == Some(*step),
            None => {
                ledger.status(*step) == Status::Complete || (node.failure.is_some() && ledger[*step].end().is_some())
            }
        };
        let own =
            node.steps.iter().copied().filter(counts).filter_map(|step| Some((ledger[step].spec.name.clone()?, step)));
        let of_pick = node.spec.pick.as_ref().and_then(|pick| pick.name.clone()).zip(picked);
        own.chain(of_pick).map(|(name, step)| (name, Binding::Step(step)))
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
        let results = self.ledger[self.node].steps.iter().enumerate().filter_map(|(index, &ix)| {
            let (step, verdict) = (&self.ledger[ix], Row::Step(ix).verdict(self.ledger));
            let (item, whole) = (step.item.as_ref()?, text_of(step));
            let text = shorten(&whole);
            let is_truncated = text.len() < whole.len();
            let mut result = json!({
                "key": item.key, "index": index, "item": item.value, "agent": step.spec.agent, "exitCode": u8::from(!verdict.is_complete()), "text": text,
            });
            let fields = result.as_object_mut()?;
            fields.extend(step.work.structured.as_deref().map(|value| ("structured".into(), value.clone())));
            fields.extend((!verdict.is_complete()).then(|| ("error".into(), failure_note(&verdict).into())));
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

fn failure_note(verdict: &Verdict) -> String {
    let what = if verdict.status == Status::Failed { "failed".into() } else { format!("failed ({})", verdict.status) };
    let why = verdict.error.as_ref().map(|error| format!(": {}", excerpt(error, 2000))).unwrap_or_default();
    format!("[This step {what}{why}]")
}
