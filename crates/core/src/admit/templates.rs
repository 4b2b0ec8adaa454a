//! The placeholders in a step's texts: each must have a value, and what only looks like one is warned of.

use super::{Admission, Caller};
use crate::config::input::{Place, same_name};
use crate::config::template::{Placeholder, Template, part_text, split};
use crate::plan::{self, OutputTarget, Plan, Shape, Source};
use crate::{Refusal, Remedy};

/// What people write for each placeholder.
const NEAR_MISSES: [(&str, &str); 6] = [
    ("prev previous previousOutput previousResult prevOutput previos pervious last lastOutput", "previous"),
    ("task tasks taks originalTask userTask", "task"),
    ("chainDir", "chain_dir"),
    ("output outputs ouputs outpus results steps", "outputs"),
    ("arg args arguments params inputs", "args"),
    ("item items", "item"),
];

/// What `{task}` stands for in a plan.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TaskValue {
    Given,
    /// The plan is a file's, and its caller has left the task out.
    Forgotten,
    /// The plan is a chain that has none, so the word is probably a slip.
    Absent,
    /// The plan's tasks are its author's own words.
    Literal,
}

impl TaskValue {
    pub fn of(plan: &Plan, caller: &Caller) -> Self {
        match &plan.shape {
            // A running chain has its own.
            _ if plan.is_appendix => Self::Given,
            Shape::Tasks { task: Some(_), .. } | Shape::Chain { task: Some(_), .. } => Self::Given,
            Shape::Chain { chain, .. } if first_task(chain).is_some() => Self::Given,
            _ if plan.awaits_task || caller.plan_awaits_task => Self::Forgotten,
            Shape::Chain { .. } => Self::Absent,
            Shape::Tasks { .. } | Shape::Single(_) | Shape::Script(_) => Self::Literal,
        }
    }
}

/// `{task}` in a chain that has no `task` of its own. A first step that asks for it cannot give it,
/// and nor can a command or a list.
pub(super) fn first_task(nodes: &[plan::Node]) -> Option<&str> {
    let step = match &nodes.first()?.kind {
        plan::NodeKind::Step(step) => step,
        plan::NodeKind::Group { parallel, .. } => &parallel.first()?.step,
        plan::NodeKind::FanOut(fan_out) if fan_out.expand.items.is_some() || fan_out.expand.from.arg.is_some() => {
            return None;
        }
        plan::NodeKind::FanOut(fan_out) => &fan_out.parallel.step,
        plan::NodeKind::Repeat(repeat) => return first_task(&repeat.repeat),
    };
    step.task.as_deref().filter(|task| step.action.is_none() && !task.contains("{task}"))
}

impl Admission<'_> {
    pub(super) fn check_template(&mut self, text: &str, place: &Place) -> Result<(), Refusal> {
        let item = self.scope.item.clone();
        let template = Template { text, item: item.as_deref() };
        template.placeholders().try_for_each(|placeholder| self.check_placeholder(placeholder, place))?;
        // A lone task is often code, whose braces mean nothing to us.
        if self.scope.is_in_chain || self.run.args.is_some() || self.task == TaskValue::Given {
            for written in template.other_braces() {
                if let Some(meant) = self.near_miss(written) {
                    self.warn(format!(
                        "{place}: `{{{written}}}` is no placeholder, and stays as written; did you mean `{{{meant}}}`?"
                    ));
                }
            }
        }
        Ok(())
    }

    /// These fields take no placeholders, so that siblings share a prompt and no model's text names a file.
    pub(super) fn warn_of_unfilled(&mut self, step: &plan::Step, place: &Place) {
        let output = match &step.options.output {
            Some(OutputTarget::Path(path)) => Some(path.to_string_lossy().replacen("{chain_dir}", "", 1)),
            _ => None,
        };
        let item = self.scope.item.clone();
        for (field, text) in [("systemPrompt", step.system_prompt.as_deref()), ("output", output.as_deref())] {
            if let Some(written) = text.and_then(|text| Template { text, item: item.as_deref() }.as_written().next()) {
                self.warn(format!("{}: `{written}` is never filled in here; put it in `task`", place.key(field)));
            }
        }
    }

    fn check_placeholder(&mut self, placeholder: Placeholder, place: &Place) -> Result<(), Refusal> {
        match placeholder {
            Placeholder::Output(name, path) => self.scope.check_output(name, !path.is_empty(), place),
            Placeholder::Arg(name, path) if self.run.args.is_some() => {
                if self.arg(name, place)?.is_some_and(|arg| part_text(arg, path).is_none()) {
                    place.report(Refusal::new(place, format!("`args.{name}` has no `{path}`"), "correct the path"))?;
                }
                Ok(())
            }
            Placeholder::Task if self.task == TaskValue::Forgotten => {
                let refusal = Refusal::new(place, "the plan uses `{task}`, and was given none", "give it a task");
                place.report(refusal.with(Remedy::GiveTask))
            }
            Placeholder::Task if self.task == TaskValue::Absent => {
                self.warn(format!("{place}: `{{task}}` stays as written, since there is no `task` beside `chain`"));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// The placeholder that was probably meant by these words in braces.
    fn near_miss(&self, written: &str) -> Option<String> {
        let (first, path) = split(written.trim());
        let dotted = |root: &str| if path.is_empty() { root.to_owned() } else { format!("{root}.{path}") };
        if self.scope.has_output(first) {
            return Some(format!("outputs.{}", dotted(first)));
        }
        if self.run.args.as_ref().is_some_and(|args| args.contains_key(first)) {
            return Some(format!("args.{}", dotted(first)));
        }
        let (_, meant) = NEAR_MISSES.iter().find(|(words, _)| words.split(' ').any(|word| same_name(word, first)))?;
        match *meant {
            "outputs" | "args" => (!path.is_empty()).then(|| dotted(meant)),
            "item" => self.scope.item.as_deref().map(dotted),
            word => Some(word.to_owned()),
        }
    }

    /// The place that a condition reads.
    pub(super) fn check_source(&self, source: &Source, place: &Place) -> Result<(), Refusal> {
        match &source.arg {
            Some(name) => self.arg(name, &place.key("arg")).map(drop),
            None => self.scope.check_output(&source.output, !source.path.is_empty(), &place.key("output")),
        }
    }
}
