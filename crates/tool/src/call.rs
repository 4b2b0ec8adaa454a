//! What one call of the tool asks for.

use muster_core::Refusal;
use muster_core::control::{Control, Destination, Only, Resume, SteerMode};
use muster_core::plan;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

const RUNS_NAMED: usize = 10;

/// The runs that a parent has launched, the oldest first.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OwnRuns {
    /// All of them.
    pub all: Vec<String>,
    /// Those whose end it has not heard of.
    pub open: Vec<String>,
}

/// A call, understood.
#[derive(Debug)]
pub enum Call {
    /// Start a plan.
    Launch { plan: Value, waiting: Waiting },
    /// Say whether a plan could start.
    Check(Value),
    /// Continue a run.
    Resume { run: String, resume: Resume, waiting: Waiting },
    /// Give an order to a live run.
    Order { run: String, order: Control, waiting: Waiting },
    /// Say where these runs stand.
    Status(Vec<String>),
    /// Wait for these runs.
    Wait(Vec<String>),
    /// Show a worktree's changes.
    Diff(Target),
    /// Show their size.
    Stat(Target),
    /// Apply them.
    Apply(Target, Option<Only>, Destination),
    /// Delete them.
    Discard(Target),
    /// Name the agents and the parent's runs.
    List,
    /// Explain the tool.
    Guide,
}

/// A run, or one step of it.
#[derive(Debug)]
pub struct Target {
    /// The run's ID, or a prefix of it.
    pub run: String,
    /// The step's ID or label.
    pub step: Option<String>,
}

/// Whether the parent waits for a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Waiting {
    /// The call returns once the run has ended, or needs the parent.
    Foreground,
    /// The call returns at once, and the parent hears of the run later.
    Background,
}

type Reader = fn(Arguments) -> Result<Call, Refusal>;

const ACTIONS: [(&str, Reader); 14] = [
    ("run", |call| call.launch()),
    ("validate", |mut call| call.waiting().map(|_| Call::Check(call.fields.into_plan()))),
    ("list", |_| Ok(Call::List)),
    ("status", |mut call| call.runs().map(Call::Status)),
    ("wait", |mut call| call.runs().map(Call::Wait)),
    ("steer", |mut call| {
        let text = call.needed_message()?;
        call.order(|step| Control::Steer { step, text, mode: SteerMode::Steer })
    }),
    ("pause", |call| call.order(|step| Control::Pause { step })),
    ("stop", |call| call.order(|step| Control::Stop { step })),
    ("resume", |call| call.resume()),
    ("reply", |mut call| {
        let text = call.needed_message()?;
        call.order(|step| Control::Reply { step, text })
    }),
    ("diff", |mut call| {
        call.target().and_then(|target| Ok(if call.flag(&["stat"])? { Call::Stat(target) } else { Call::Diff(target) }))
    }),
    ("apply", |mut call| Ok(Call::Apply(call.target()?, call.only()?, call.destination()?))),
    ("discard", |mut call| call.target().map(Call::Discard)),
    ("guide", |_| Ok(Call::Guide)),
];

pub(crate) fn action_names() -> [&'static str; ACTIONS.len()] {
    ACTIONS.map(|(name, _)| name)
}

impl Call {
    /// Reads a model's arguments as they were meant.
    pub fn read(written: Value, own: &OwnRuns) -> Result<Self, Refusal> {
        let mut call = Arguments { fields: plan::Arguments::read(written)?, own };
        match call.fields.take_word("action", &ACTIONS)? {
            Some(action) => action(call),
            None => call.launch(),
        }
    }
}

struct Arguments<'a> {
    fields: plan::Arguments,
    own: &'a OwnRuns,
}

impl Arguments<'_> {
    fn waiting(&mut self) -> Result<Waiting, Refusal> {
        Ok(if self.fields.in_background()? { Waiting::Background } else { Waiting::Foreground })
    }

    fn id(&mut self) -> Result<Option<String>, Refusal> {
        Ok(self.fields.take::<String>(&["id", "runId"])?.map(|id| id.trim().to_owned()))
    }

    fn only(&mut self) -> Result<Option<Only>, Refusal> {
        self.fields.take_word("only", &[("complete", Only::Complete)])
    }

    fn flag(&mut self, names: &[&str]) -> Result<bool, Refusal> {
        Ok(self.fields.take(names)?.unwrap_or_default())
    }

    fn destination(&mut self) -> Result<Destination, Refusal> {
        let branch = self.fields.take::<String>(&["branch"])?.filter(|name| !name.trim().is_empty());
        Destination::of(branch, self.flag(&["commit"])?, self.flag(&["3way", "threeWay"])?)
    }

    fn message(&mut self) -> Result<Option<String>, Refusal> {
        self.fields.take(&["message", "text", "task"])
    }

    fn needed_message(&mut self) -> Result<String, Refusal> {
        self.message()?.ok_or_else(|| Refusal::new("message", "it is missing", "add the text for the child"))
    }

    /// The run that is named; else the open ones; else the latest.
    fn runs(&mut self) -> Result<Vec<String>, Refusal> {
        Ok(match self.id()? {
            Some(id) => vec![id],
            None if self.own.open.is_empty() => self.own.all.last().cloned().into_iter().collect(),
            None => self.own.open.clone(),
        })
    }

    /// The run and step to act on. The ID may be left out only if the parent has exactly one run.
    fn target(&mut self) -> Result<Target, Refusal> {
        let missing = |hint: String| Refusal::new("id", "it is missing", hint);
        let run = match (self.id()?, self.own.all.as_slice()) {
            (Some(id), _) => id,
            (None, [only]) => only.clone(),
            (None, []) => return Err(missing("add a run's ID; this conversation has started none".into())),
            (None, all) => {
                return Err(missing(format!("add one of: {}", all[all.len().saturating_sub(RUNS_NAMED)..].join(", "))));
            }
        };
        Ok(Target { run, step: self.fields.take(&["step", "stepId"])? })
    }

    fn order(mut self, order: impl FnOnce(Option<String>) -> Control) -> Result<Call, Refusal> {
        let Target { run, step } = self.target()?;
        Ok(Call::Order { run, order: order(step), waiting: self.waiting()? })
    }

    fn resume(mut self) -> Result<Call, Refusal> {
        let Target { run, step } = self.target()?;
        let mut resume = Resume::default();
        resume.step = step;
        resume.message = self.message()?;
        resume.usage_budget = self.fields.take(&["usageBudget"])?;
        resume.max_items = self.fields.take(&["maxItems"])?;
        resume.max_children = self.fields.take(&["maxChildren"])?;
        resume.script = self.fields.take(&["script"])?;
        resume.script_path = self.fields.take(&["scriptPath", "workflow"])?;
        Ok(Call::Resume { run, resume, waiting: self.waiting()? })
    }

    fn launch(mut self) -> Result<Call, Refusal> {
        let (waiting, id) = (self.waiting()?, self.id()?);
        if let Some(id) = id.as_ref().filter(|_| self.fields.has_plan()) {
            let hint = if self.own.all.iter().any(|own| own.starts_with(id)) {
                r#"to ask that run's child for more, add "action":"resume"; to start a new run, leave `id` out"#
            } else {
                "leave it out; `label` names a step"
            };
            return Err(Refusal::new("id", "a new run gets an ID of its own", hint));
        }
        // Any other field may be the task by another name, which the plan's reader points out.
        if id.is_some() || self.fields.is_empty() {
            let hint = "give `task`, `tasks` or `chain` to delegate, or `action` to act on a run";
            return Err(Refusal::new("", "the call has no plan and no action", hint));
        }
        Ok(Call::Launch { plan: self.fields.into_plan(), waiting })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::perform::GUIDE;

    fn read(written: Value, all: &[&str]) -> Result<Call, Refusal> {
        Call::read(written, &OwnRuns { all: all.iter().map(|id| (*id).into()).collect(), open: Vec::new() })
    }

    #[test]
    fn an_id_is_guessed_only_when_there_is_no_choice() {
        let apply = json!({"action": "Apply", "id": "", "step": null});
        assert!(
            matches!(read(apply.clone(), &["a"]), Ok(Call::Apply(Target { run, step: None }, None, _)) if run == "a")
        );
        assert_eq!(read(apply, &["a", "b"]).unwrap_err().hint, "add one of: a, b");
    }

    #[test]
    fn mistakes_name_their_fix() {
        assert_eq!(read(json!({"action": "stear"}), &[]).unwrap_err().hint, "did you mean `steer`?");
        assert_eq!(read(json!({"action": "reply", "id": "a"}), &[]).unwrap_err().path, "message");
        assert!(read(json!({"id": "a"}), &[]).unwrap_err().hint.contains("`action`"));
    }

    #[test]
    fn the_guides_examples_are_plans() {
        let examples: Vec<&str> = GUIDE.lines().filter(|line| line.starts_with("{\"")).collect();
        assert_eq!(examples.len(), 3);
        for example in examples {
            let Ok(Call::Launch { plan, .. }) = read(example.into(), &[]) else { unreachable!("{example}") };
            muster_core::plan::Plan::from_value(&plan).unwrap();
        }
    }
}
