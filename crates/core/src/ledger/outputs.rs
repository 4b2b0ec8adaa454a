//! What the later nodes of a flow see of earlier ones: `{previous}`, named outputs and conditions.

use std::mem::discriminant;
use std::sync::Arc;

use serde_json::Value;

use super::results::Results;
use super::{Binding, FlowIx, Ledger};
use crate::plan::{Condition, Expand, Source};
use crate::text::excerpt;
use crate::workflow::caller::Caller;
use crate::workflow::seed::{NamedOutput, Seed};
use crate::workflow::{self, NodeKind};

#[derive(Clone, Copy)]
pub(crate) struct Outputs<'a> {
    pub ledger: &'a Ledger,
    pub flow: FlowIx,
}

impl<'a> Outputs<'a> {
    /// `{previous}`. It may end anywhere past this many bytes.
    pub fn previous_beyond(self, bytes: usize) -> Option<Arc<str>> {
        let Self { ledger, flow } = self;
        let of_node = ledger[flow].previous.map(|node| Results { ledger, node }.text_beyond(bytes));
        of_node.or_else(|| ledger[flow].workflow.seed.previous.clone())
    }

    /// What `{previous}` would be after the last node that ran, except that a bare value stays alone, for programs.
    /// It may end anywhere past this many bytes.
    pub fn last_beyond(self, bytes: usize) -> Arc<str> {
        let Self { ledger, flow } = self;
        let results = ledger[flow].last_ran.map(|node| Results { ledger, node });
        let of_node = results.map(|results| results.bare_value().unwrap_or_else(|| results.text_beyond(bytes)));
        of_node.or_else(|| ledger[flow].workflow.seed.previous.clone()).unwrap_or_default()
    }

    pub fn named(self, name: &str) -> Option<NamedOutput> {
        self.bound(name, *self.ledger[self.flow].outputs.get(name)?)
    }

    pub fn bound(self, name: &str, binding: Binding) -> Option<NamedOutput> {
        let ledger = self.ledger;
        Some(match binding {
            Binding::Seed => ledger[self.flow].workflow.seed.outputs.get(name)?.clone(),
            Binding::Step(step) => {
                let (long_reply, structured) =
                    (ledger[step].long_reply().cloned(), ledger[step].work.structured.clone());
                NamedOutput { text: ledger[step].output(), long_reply, structured }
            }
            Binding::Collection(node) => Results { ledger, node }.collection(),
        })
    }

    /// The value at a place in a named output. An answer with no schema is one string.
    pub fn value_at(self, source: &Source) -> Option<Value> {
        if let Some(name) = &source.arg {
            return self.arg(name)?.pointer(&source.path).cloned();
        }
        let output = self.named(&source.output)?;
        let value = output.structured.unwrap_or_else(|| Arc::new(output.text.trim().into()));
        value.pointer(&source.path).cloned()
    }

    pub fn arg(self, name: &str) -> Option<&'a Value> {
        self.ledger[self.flow].workflow.args.as_ref()?.get(name)
    }

    /// A fan-out's list.
    pub fn list(self, expand: &Expand) -> Option<Vec<Value>> {
        expand.items.clone().or_else(|| serde_json::from_value(self.value_at(&expand.from)?).ok())
    }

    pub fn satisfy(self, condition: &Condition) -> bool {
        self.tested_by(condition).is_some_and(|value| {
            let not_equals = condition.not_equals.as_ref();
            not_equals.map_or_else(|| same_json(&value, &condition.equals), |it| !same_json(&value, it))
        })
    }

    /// What shows a condition to be a slip: it would have come out the same, whatever the step had done.
    pub fn slip_in(self, condition: &Condition) -> Option<String> {
        let Condition { source, equals, not_equals } = condition;
        let wanted = not_equals.as_ref().unwrap_or(equals);
        let Some(found) = self.tested_by(condition) else {
            let is_there = source.arg.is_some() || self.named(&source.output).is_some();
            return is_there.then(|| format!("`{source}` is not there, so `{condition}` does not hold"));
        };
        let differs_in_kind = discriminant(&found) != discriminant(wanted) && !found.is_null() && !wanted.is_null();
        let differs_in_spaces = found != *wanted && found.as_str().is_some_and(|text| *wanted == text.trim());
        let [found, wanted] = [&found, wanted].map(|value| excerpt(&value.to_string(), 80));
        (differs_in_kind || differs_in_spaces)
            .then(|| format!("`{source}` is {found}, which is not the same as {wanted}"))
    }

    fn tested_by(self, Condition { source, .. }: &Condition) -> Option<Value> {
        match self.ledger[self.flow].outputs.get(&source.output) {
            Some(&Binding::Collection(node)) => {
                Results { ledger: self.ledger, node }.outputs().pointer(&source.path).cloned()
            }
            _ => self.value_at(source),
        }
    }
}

impl Ledger {
    /// The run's whole output: what `{previous}` would be after the last node that ran.
    pub fn output(&self) -> Arc<str> {
        Outputs { ledger: self, flow: FlowIx::ROOT }.last_beyond(usize::MAX)
    }

    /// What nodes that are appended to this run are admitted with: its caller, and the names that
    /// its nodes give or will give. The values are stand-ins.
    pub fn scope_for_appending(&self) -> (Caller, Seed) {
        let mut outputs = self.workflow.seed.outputs.clone();
        let mut nodes: Vec<_> = self[FlowIx::ROOT].nodes.iter().map(|node| &self[*node].spec).collect();
        let mut name = |name: &Option<String>, structured: bool| {
            let stand_in = NamedOutput { text: "".into(), long_reply: None, structured: structured.then(Arc::default) };
            outputs.extend(name.clone().map(|name| (name, stand_in)));
        };
        while let Some(node) = nodes.pop() {
            if let Some(pick) = &node.pick {
                name(
                    &pick.name,
                    workflow::specs(std::slice::from_ref(node)).iter().all(|it| it.output_schema.is_some()),
                );
            }
            match &node.kind {
                NodeKind::Step(spec) => name(&spec.name, spec.has_value()),
                NodeKind::Group { members, .. } => {
                    members.iter().for_each(|member| name(&member.spec.name, member.spec.has_value()))
                }
                NodeKind::FanOut(fan_out) => name(&fan_out.collect.as_ref().map(|collect| collect.name.clone()), true),
                NodeKind::Repeat { body, .. } => nodes.extend(body),
                NodeKind::Script(_) => {}
            }
        }
        let mut worktrees = crate::workflow::specs(&self.workflow.nodes).into_iter().flat_map(|spec| &spec.worktree);
        let worktree = worktrees.find(|worktree| worktree.shared_at_depth == Some(0)).cloned();
        (
            self.workflow.caller.clone(),
            Seed { previous: Some("".into()), outputs, worktree, args: self.workflow.args.clone() },
        )
    }

    /// What a run that starts from this one gets. `None` unless this one is complete.
    pub fn seed(&self) -> Option<Seed> {
        let (root, outputs) = (&self[FlowIx::ROOT], Outputs { ledger: self, flow: FlowIx::ROOT });
        let named = root.outputs.keys().filter_map(|name| Some((name.clone(), outputs.named(name)?)));
        root.is_complete().then(|| Seed {
            previous: outputs.previous_beyond(usize::MAX),
            outputs: named.collect(),
            ..Seed::default()
        })
    }
}

/// JSON has one kind of number, so 1 equals 1.0.
fn same_json(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_json(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same_json(a, b)))
        }
        _ => a == b,
    }
}
