//! Has a script's calls admitted. Calls that differ only in task, label and phase are admitted once.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::Poll;

use serde_json::{Map, Value, json};

use crate::agent::Ceiling;
use crate::backend::Recipe;
use crate::config::input::same_name;
use crate::journal::{Admitted, Fact, Refused};
use crate::plan::{CallNode, UsageBudget};
use crate::run::context::Context;
use crate::run::{Delegation, Effect};
use crate::script::{Call, Reply};
use crate::text::excerpt;
use crate::workflow::caller::InScript;
use crate::workflow::{ChildSpec, NodeKind, Workflow};
use crate::{Ledger, StepId};

/// One is under way at a time, for the request whose turn it is.
#[derive(Debug, Default)]
pub(super) struct Admissions {
    state: State,
    /// By a call's fields: its place in the ledger's `kinds`, or why it was refused.
    kinds: HashMap<String, Result<usize, String>>,
}

#[derive(Debug, Default)]
enum State {
    #[default]
    Idle,
    Asked,
    Answered(Result<Box<Workflow>, String>),
}

impl Admissions {
    pub fn take(&mut self, admitted: Result<Box<Workflow>, String>) {
        self.state = State::Answered(admitted);
    }

    /// The kind of child that a call is.
    pub fn kind(&mut self, cx: &mut Context, call: &Call, place: &str) -> Poll<Result<usize, Refused>> {
        let is_projects = cx.ledger.script.as_ref().is_some_and(|script| script.project_file.is_some());
        let key = json!([call.fields, is_projects]).to_string();
        let kind = match (&call.fault, self.kinds.get(&key)) {
            (Some(fault), _) => Err(excerpt(fault, 1000)),
            (None, Some(kind)) => kind.clone(),
            (None, None) => {
                let kind = std::task::ready!(self.admit_call(cx, call, place));
                self.kinds.entry(key).or_insert(kind).clone()
            }
        };
        let kind = kind.and_then(|kind| unlinkable(&cx.ledger, call, kind).map_or(Ok(kind), Err));
        let field = |name| call.fields.iter().find(|(key, _)| same_name(key, name)).map(|(_, value)| value);
        Poll::Ready(kind.map_err(|why| Refused {
            agent: excerpt(field("agent").and_then(Value::as_str).unwrap_or("none"), 100),
            allow_failure: call.may_fail(),
            error: format!("{place}: {why}"),
        }))
    }

    /// The script that these fields of a plan name.
    pub fn load(&mut self, cx: &mut Context, name: &Map<String, Value>) -> Poll<Reply> {
        self.admit(cx, || json!(name))
            .map(|admitted| admitted.and_then(|it| loaded(&it)).unwrap_or_else(Reply::Refused))
    }

    pub fn is_under_way(&self) -> bool {
        !matches!(self.state, State::Idle)
    }

    fn admit_call(&mut self, cx: &mut Context, call: &Call, place: &str) -> Poll<Result<usize, String>> {
        let Some(script) = cx.ledger.script.as_ref().map(|script| Arc::clone(&script.spec)) else {
            return Poll::Pending;
        };
        let CallNode { node, warnings } = CallNode::of(&call.fields, &script.defaults);
        let plan = || json!({"chain": [node], "outputBaseDir": script.output_base_dir});
        let admitted = std::task::ready!(self.admit(cx, plan));
        let of_admission = admitted.iter().flat_map(|workflow| &workflow.warnings).map(|it| without_path(it));
        warnings.into_iter().chain(of_admission).for_each(|warning| cx.warn(format!("{place}: {warning}")));
        Poll::Ready(admitted.map_err(|why| without_path(&why)).and_then(|workflow| {
            let spec = child_of(&workflow, node.keys().any(|key| same_name(key, "output")))?;
            let kind = cx.ledger.script.as_ref().map_or(0, |script| script.kinds.len());
            cx.record(Fact::ScriptAdmitted { child: Admitted(Arc::new(spec)) });
            Ok(kind)
        }))
    }

    /// Asks once, and is ready when it is called again after the answer has come.
    fn admit(&mut self, cx: &mut Context, plan: impl FnOnce() -> Value) -> Poll<Result<Box<Workflow>, String>> {
        match std::mem::replace(&mut self.state, State::Asked) {
            State::Answered(admitted) => {
                self.state = State::Idle;
                return Poll::Ready(admitted);
            }
            State::Asked => {}
            State::Idle => {
                let (script, mut caller) = (cx.ledger.script.as_ref(), cx.ledger.workflow.caller.clone());
                let denied_tools = script.map(|script| script.spec.denied_tools.clone()).unwrap_or_default();
                caller.ceiling = caller.ceiling.narrowed_by(&Ceiling { denied_tools, ..Ceiling::default() });
                caller.in_script = Some(InScript { project_file: script.and_then(|it| it.project_file.clone()) });
                let delegation = Delegation { request: cx.ledger.seq.to_string(), plan: plan(), caller };
                cx.emit(Effect::Admit(StepId::new(Ledger::SCRIPT_ID), Box::new(delegation)));
            }
        }
        Poll::Pending
    }
}

/// Only the source is taken, so a plan that sets limits around its script is not run without them.
fn loaded(workflow: &Workflow) -> Result<Reply, String> {
    let has_limits = workflow.timeout_ms.is_some() || workflow.usage_budget != UsageBudget::default();
    let script = workflow.script().filter(|script| script.defaults.is_empty() && !has_limits);
    let script = script.ok_or("it is a plan, and a script can only run another script")?;
    Ok(Reply::Loaded { source: script.source.clone(), project_file: script.project_file.clone() })
}

/// A call is admitted as the first node of a chain, which its author never wrote.
fn without_path(message: &str) -> String {
    message.replace("chain[0].", "").replace("chain[0]: ", "")
}

/// An `output` that is the agent's default would be one file for all of its calls, so each gets its own.
fn child_of(workflow: &Workflow, names_output: bool) -> Result<ChildSpec, String> {
    let node = workflow.nodes.first();
    let Some((node, NodeKind::Step(spec))) = node.map(|node| (node, &node.kind)) else {
        return Err("a call is one step".into());
    };
    let mut spec = ChildSpec { allow_failure: node.allow_failure, ..ChildSpec::clone(spec) };
    spec.output.iter_mut().for_each(|output| output.contested = !names_output);
    Ok(spec)
}

/// Why a call cannot go on from the earlier steps that it names.
fn unlinkable(ledger: &Ledger, call: &Call, kind: usize) -> Option<String> {
    let own = ledger.script.as_ref()?.kinds.get(kind)?;
    let obstacle = |option: &str, id: &StepId, lacks: fn(&ChildSpec) -> bool, what: &str| {
        let earlier = ledger.step_named(id).map(|step| &ledger[step]).filter(|step| step.start.is_some());
        let Some(earlier) = earlier else { return Some(format!("{option}: {id} has not run")) };
        let is_unfit = [own, &earlier.spec].into_iter().any(|spec| lacks(spec) || spec.machine.is_some());
        is_unfit.then(|| format!("{option}: it needs both this call and {id} to {what}, with no `machine`"))
    };
    let from = |id| obstacle("worktree.from", id, |spec| spec.worktree.is_none(), "have a worktree");
    let continues = |id| obstacle("resume", id, |spec| spec.recipe != Recipe::Pi, "be pi children");
    call.links.from.as_ref().and_then(from).or_else(|| call.links.continues.as_ref().and_then(continues))
}
