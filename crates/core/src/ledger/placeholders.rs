//! Fills in the placeholders of one step's task and label.

use std::borrow::Cow;

use super::outputs::Outputs;
use super::{Binding, Ledger, Row, StepIx};
use crate::config::template::{Placeholder, Template, part_text};
use crate::text::{excerpt, head};
use crate::workflow::{Mode, NodeKind};

const LABEL_CHARS: usize = 200;
/// More of a value than any label can show.
const LABEL_VALUE_BYTES: usize = 4096;

#[derive(Clone, Copy)]
pub(crate) struct Placeholders<'a> {
    pub ledger: &'a Ledger,
    pub step: StepIx,
}

impl Placeholders<'_> {
    /// The step's task. `None` if it would be too large.
    pub fn task(self) -> Option<String> {
        self.fill(&self.ledger[self.step].spec.task)
    }

    /// Any text of the step's. `None` if it would be too large.
    pub fn fill(self, text: &str) -> Option<String> {
        self.expand(text, usize::MAX)
    }

    /// The parts that its task asks of outputs which are there, and lack them.
    pub fn missing_parts(self) -> Vec<String> {
        let outputs = Outputs { ledger: self.ledger, flow: self.ledger.flow_of(self.step) };
        let template = Template { text: &self.ledger[self.step].spec.task, item: None };
        let missing = |placeholder| match placeholder {
            Placeholder::Output(name, path) if !path.is_empty() && self.ledger.call(self.step).is_none() => {
                let value = outputs.named(name)?.structured.unwrap_or_default();
                part_text(&value, path).is_none().then(|| format!("{{outputs.{name}.{path}}}"))
            }
            _ => None,
        };
        template.placeholders().filter_map(missing).collect()
    }

    /// The step's name in views.
    pub fn label(self) -> String {
        let step = &self.ledger[self.step];
        if let Some(start) = &step.start {
            return start.label.clone();
        }
        self.fresh_label()
    }

    /// Its name as the outputs now stand, even if it has started under another.
    pub fn fresh_label(self) -> String {
        let spec = &self.ledger[self.step].spec;
        let label = spec.caption.label.as_deref().and_then(|label| self.expand(label, LABEL_VALUE_BYTES));
        excerpt(label.as_deref().unwrap_or(&spec.agent), LABEL_CHARS)
    }

    /// The start of its task, on one line. An earlier step's output stays a placeholder, since it would fill the line.
    pub fn brief(self) -> Option<String> {
        let Self { ledger, step } = self;
        let spec = &ledger[step].spec;
        let text = spec.command().unwrap_or(head(&spec.task, LABEL_VALUE_BYTES, usize::MAX));
        let is_given =
            |placeholder: &Placeholder| !matches!(placeholder, Placeholder::Previous | Placeholder::Output(..));
        let text = self.expand_only(text, LABEL_VALUE_BYTES, is_given).filter(|_| !ledger.workflow.redact_tasks)?;
        Some(excerpt(&text, LABEL_CHARS)).filter(|brief| !brief.is_empty())
    }

    /// An earlier step's output is cut after `value_bytes`.
    fn expand(self, text: &str, value_bytes: usize) -> Option<String> {
        self.expand_only(text, value_bytes, |_| true)
    }

    fn expand_only(self, text: &str, value_bytes: usize, is_wanted: fn(&Placeholder) -> bool) -> Option<String> {
        let Self { ledger, step } = self;
        // A script builds its own text, much of it from what models have written.
        if ledger.call(step).is_some() {
            return Some(text.to_owned());
        }
        let node = &ledger[ledger[step].node];
        let (flow, outputs) = (&ledger[node.flow], Outputs { ledger, flow: node.flow });
        let item = match &node.spec.kind {
            NodeKind::FanOut(fan_out) => Some(fan_out.expand.item.as_deref().unwrap_or("item")),
            _ => None,
        };
        let cut = |text: &str| Cow::Owned(text[..text.floor_char_boundary(value_bytes)].to_owned());
        Template { text, item }.expand(|placeholder| match placeholder {
            _ if !is_wanted(&placeholder) => None,
            Placeholder::Task => flow.workflow.task.as_deref().map(|task| head(task, value_bytes, usize::MAX).into()),
            Placeholder::Previous => match outputs.previous_beyond(value_bytes) {
                Some(previous) => Some(cut(&previous)),
                // Outside a chain nothing comes before, so the word is the user's own text.
                None => (flow.workflow.mode == Mode::Chain).then_some("".into()),
            },
            Placeholder::ChainDir => Some(ledger.dir.shared().to_string_lossy().into_owned().into()),
            Placeholder::Arg(name, path) => part_text(outputs.arg(name)?, path).map(|part| cut(&part)),
            Placeholder::Output(name, path) if !path.is_empty() => {
                let value = outputs.named(name).and_then(|output| output.structured);
                Some(value.and_then(|value| Some(cut(&part_text(&value, path)?))).unwrap_or_default())
            }
            Placeholder::Output(name, _) => {
                let Some(output) = outputs.named(name) else { return Some("".into()) };
                // A collection's text is its JSON already.
                let is_collection = matches!(flow.outputs.get(name), Some(Binding::Collection(_)));
                Some(match (output.structured.filter(|_| !is_collection), output.long_reply) {
                    (Some(value), _) => cut(&value.to_string()),
                    (None, Some(long)) => cut(&format!("{long}\n\n{}", output.text)),
                    (None, None) => cut(&output.text),
                })
            }
            Placeholder::Item(path) => part_text(&ledger[step].item.as_ref()?.value, path),
        })
    }
}

impl Row<'_> {
    pub fn label(self, ledger: &Ledger) -> String {
        match self {
            Self::Step(step) => Placeholders { ledger, step }.label(),
            Self::Unexpanded(node, fan_out) => {
                ledger[node].spec.caption.label.clone().unwrap_or_else(|| format!("expand:{}", fan_out.spec.agent))
            }
        }
    }
}
