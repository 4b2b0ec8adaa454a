//! What later nodes see of earlier ones: `{previous}`, named outputs and conditions.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{FlowIx, Ledger, NodeIx, StepIx};
use crate::Status;
use crate::admit::Caller;
use crate::config::template::{Placeholder, Template, item_text};
use crate::plan::{Condition, OutputMode, Source};
use crate::workflow::seed::NamedOutput;
use crate::workflow::{Mode, NodeKind, Seed};

/// Where a named output's value is.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Binding {
    Seed,
    Step(StepIx),
    Items(NodeIx),
}

impl Ledger {
    /// What later steps get of a step: its whole text, or the name of its file.
    pub(crate) fn answer(&self, step: StepIx) -> Arc<str> {
        let step = &self[step];
        let file_only = step.spec.output.as_ref().is_some_and(|output| output.mode == OutputMode::FileOnly);
        match step.end().and_then(|end| end.saved_path.as_ref()).filter(|_| file_only) {
            Some(path) => {
                let (bytes, lines) = (step.work.text.len(), step.work.text.lines().count());
                format!("Output saved to: {} ({bytes} bytes, {lines} lines)", path.display()).into()
            }
            None => step.work.text.clone(),
        }
    }

    /// `{previous}` after this node.
    pub(crate) fn node_output(&self, node: NodeIx) -> Arc<str> {
        let node = &self[node];
        if let (NodeKind::Step(_), Some(step)) = (&node.spec.kind, node.steps.first()) {
            return self.answer(*step);
        }
        let mut blocks = String::new();
        for (&ix, number) in node.steps.iter().zip(1..) {
            let agent = &self[ix].spec.agent;
            blocks.push_str(if number > 1 { "\n\n" } else { "" });
            let _ = match &self[ix].item {
                Some(item) => writeln!(blocks, "=== Dynamic Item {number} ({agent}, key {}) ===", item.key),
                None => writeln!(blocks, "=== Parallel Task {number} ({agent}) ==="),
            };
            blocks.push_str(&self.answer(ix));
        }
        blocks.into()
    }

    /// The names that a node's complete steps give their answers.
    pub(crate) fn names_of(&self, node: NodeIx) -> impl Iterator<Item = (String, Binding)> {
        let complete = self[node].steps.iter().filter(|step| self.status(**step) == Status::Complete);
        complete.filter_map(|&step| Some((self[step].spec.name.clone()?, Binding::Step(step))))
    }

    /// A fan-out's list of results.
    pub(crate) fn collection(&self, node: NodeIx) -> Value {
        let results = self[node].steps.iter().enumerate().filter_map(|(index, &ix)| {
            let (step, item) = (&self[ix], self[ix].item.as_ref()?);
            let mut result = json!({
                "key": item.key, "index": index, "item": item.value, "agent": step.spec.agent,
                "exitCode": 0, "text": self.answer(ix),
            });
            result
                .as_object_mut()?
                .extend(step.work.structured.as_deref().map(|value| ("structured".into(), value.clone())));
            Some(result)
        });
        results.collect()
    }

    pub(crate) fn named(&self, flow: FlowIx, name: &str, binding: Binding) -> Option<NamedOutput> {
        Some(match binding {
            Binding::Seed => self[flow].workflow.seed.outputs.get(name)?.clone(),
            Binding::Step(step) => {
                NamedOutput { text: self.answer(step), structured: self[step].work.structured.clone() }
            }
            Binding::Items(node) => {
                let list = self.collection(node);
                NamedOutput { text: list.to_string().into(), structured: Some(Arc::new(list)) }
            }
        })
    }

    fn lookup(&self, flow: FlowIx, name: &str) -> Option<NamedOutput> {
        self.named(flow, name, *self[flow].outputs.get(name)?)
    }

    /// The value at a place in a named output. An answer with no schema is one string.
    pub(crate) fn value_at(&self, flow: FlowIx, source: &Source) -> Option<Value> {
        let output = self.lookup(flow, &source.output)?;
        let value = output.structured.unwrap_or_else(|| Arc::new(output.text.trim().into()));
        value.pointer(&source.path).cloned()
    }

    pub(crate) fn holds(&self, flow: FlowIx, condition: &Condition) -> bool {
        self.value_at(flow, &condition.source).is_some_and(|value| same_json(&value, &condition.equals))
    }

    /// The run's whole output: what `{previous}` would be after the last node that ran.
    pub fn output(&self) -> Arc<str> {
        let root = &self[FlowIx::ROOT];
        root.last_ran
            .map(|node| self.node_output(node))
            .or_else(|| root.workflow.seed.previous.clone())
            .unwrap_or_default()
    }

    /// What nodes that are appended to this run are admitted with: its caller, and the names that
    /// its nodes give or will give. The values are stand-ins.
    pub fn scope_for_appending(&self) -> (Caller, Seed) {
        let mut outputs = self.workflow.seed.outputs.clone();
        let mut nodes: Vec<_> = self[FlowIx::ROOT].nodes.iter().map(|node| &self[*node].spec).collect();
        let mut name = |name: &Option<String>, structured: bool| {
            let stand_in = NamedOutput { text: "".into(), structured: structured.then(Arc::default) };
            outputs.extend(name.clone().map(|name| (name, stand_in)));
        };
        while let Some(node) = nodes.pop() {
            match &node.kind {
                NodeKind::Step(spec) => name(&spec.name, spec.output_schema.is_some()),
                NodeKind::Group { members, .. } => {
                    members.iter().for_each(|member| name(&member.spec.name, member.spec.output_schema.is_some()))
                }
                NodeKind::FanOut(fan_out) => name(&fan_out.collect.as_ref().map(|collect| collect.name.clone()), true),
                NodeKind::Repeat { body, .. } => nodes.extend(body),
            }
        }
        (self.workflow.caller.clone(), Seed { previous: Some("".into()), outputs })
    }

    /// What a run that starts from this one gets. `None` unless this one is complete.
    pub fn seed(&self) -> Option<Seed> {
        self.end().filter(|(verdict, _)| verdict.is_complete())?;
        let root = &self[FlowIx::ROOT];
        let outputs = root.outputs.keys().filter_map(|name| Some((name.clone(), self.lookup(FlowIx::ROOT, name)?)));
        Some(Seed { previous: self.previous(FlowIx::ROOT), outputs: outputs.collect() })
    }

    fn previous(&self, flow: FlowIx) -> Option<Arc<str>> {
        self[flow].previous.map(|node| self.node_output(node)).or_else(|| self[flow].workflow.seed.previous.clone())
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

/// The values that one step's templates can use.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub ledger: &'a Ledger,
    pub step: StepIx,
}

impl Scope<'_> {
    /// `None` if the result would be too large.
    pub fn expand(self, text: &str) -> Option<String> {
        let Self { ledger, step } = self;
        let node = &ledger[ledger[step].node];
        let workflow = &ledger[node.flow].workflow;
        let item = match &node.spec.kind {
            NodeKind::FanOut(fan_out) => Some(fan_out.expand.item.as_deref().unwrap_or("item")),
            _ => None,
        };
        let owned = |text: Arc<str>| Cow::Owned(text.to_string());
        Template { text, item }.expand(|placeholder| match placeholder {
            Placeholder::Task => workflow.task.as_deref().map(Cow::Borrowed),
            // Outside a chain nothing comes before, so the word is the user's own text.
            Placeholder::Previous => {
                ledger.previous(node.flow).map(owned).or((workflow.mode == Mode::Chain).then_some("".into()))
            }
            Placeholder::ChainDir => Some(ledger.dir.shared().to_string_lossy().into_owned().into()),
            Placeholder::Output(name) => Some(match ledger.lookup(node.flow, name) {
                Some(NamedOutput { structured: Some(value), .. }) => value.to_string().into(),
                Some(NamedOutput { text, .. }) => owned(text),
                None => "".into(),
            }),
            Placeholder::Item(path) => item_text(&ledger[step].item.as_ref()?.value, path),
        })
    }

    /// The step's name in views.
    pub fn label(self) -> String {
        let step = &self.ledger[self.step];
        let label = step.spec.caption.label.as_deref().and_then(|label| self.expand(label));
        crate::text::excerpt(label.as_deref().unwrap_or(&step.spec.agent), 200)
    }
}
