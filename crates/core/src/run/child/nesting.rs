//! Plans that run on behalf of a child. They are part of its run: one journal, one budget, one halt.

use std::sync::Arc;

use serde_json::Value;

use super::Child;
use super::requests::{Waiting, denied};
use crate::admit::Caller;
use crate::agent::Ceiling;
use crate::child::{Ambient, Answer, ChildCommand};
use crate::journal::{Fact, Purpose};
use crate::ledger::FlowIx;
use crate::plan::{Arguments, Permission};
use crate::run::context::Context;
use crate::run::{Delegation, Effect, brief};
use crate::workflow::{self, Workflow};

impl Child {
    pub(super) fn delegate(&mut self, cx: &mut Context, request: &str, arguments: Value) -> Option<Answer> {
        if !brief::may_delegate(&cx.ledger, self.step) {
            return Some(denied("You may not delegate. Do the work yourself."));
        }
        let plan = match Arguments::read(arguments).and_then(Arguments::into_nested_plan) {
            Ok(plan) => plan,
            Err(refusal) => return Some(denied(format!("The plan was refused: {refusal}"))),
        };
        self.asks.push((request.to_owned(), Waiting::Admission));
        let delegation = Delegation { request: request.to_owned(), plan, caller: self.as_caller(cx) };
        cx.emit(Effect::Admit(self.id.clone(), Box::new(delegation)));
        None
    }

    /// What a child may not do itself, it may not have done.
    fn as_caller(&self, cx: &Context) -> Caller {
        let (ledger, powers) = (&cx.ledger, &self.spec.powers);
        let guarded =
            self.spec.permissions.iter().filter(|(_, rule)| **rule != Permission::Allow).map(|(tool, _)| tool);
        let its_own = Ceiling {
            allowed_tools: powers.tools.clone().map(|tools| [tools, vec!["subagent".into()]].concat()),
            denied_tools: powers.exclude_tools.iter().chain(guarded).cloned().collect(),
            allowed_agents: Some(self.spec.spawns.clone()),
            deny_extensions: powers.ambient_extensions == Ambient::Off && powers.extensions.is_empty(),
            max_thinking: None,
        };
        Caller {
            // A plan is admitted against this machine's files.
            cwd: Some(if ledger.works_in_copy(self.step) { &self.spec.cwd } else { ledger.cwd(self.step) }.to_owned()),
            model: ledger[self.step].work.attempts.last().map(|attempt| attempt.model.clone()),
            thinking: self.model().thinking,
            session_file: Some(ledger.dir.step(&self.id).session()),
            project_trusted: powers.project_trusted,
            ceiling: its_own.narrowed_by(&powers.ceiling.clone().unwrap_or_default()),
            is_child: true,
            ..ledger.workflow.caller.clone()
        }
    }

    pub fn admitted(&mut self, cx: &mut Context, request: &str, outcome: Result<Box<Workflow>, String>) {
        let Some(position) = self.asks.iter().position(|ask| ask.0 == request && ask.1 == Waiting::Admission) else {
            return;
        };
        let fits = |plan: &Workflow| cx.ledger.has_room_for(workflow::rows(&plan.nodes));
        let here = |plan: Box<Workflow>| self.may_run_here(cx, &plan).map(|()| plan).map_err(|it| it.to_string());
        match outcome
            .and_then(here)
            .and_then(|plan| Some(plan).filter(|plan| fits(plan)).ok_or_else(|| "the run has too many steps".into()))
        {
            Ok(plan) => self.asks[position].1 = Waiting::Nested(self.start_nested(cx, Purpose::Delegation, *plan)),
            Err(refusal) => {
                let (id, _) = self.asks.remove(position);
                self.send(cx, ChildCommand::Answer { id, answer: denied(format!("The plan was refused: {refusal}")) });
            }
        }
    }

    pub(super) fn start_nested(&self, cx: &mut Context, purpose: Purpose, workflow: Workflow) -> FlowIx {
        let nested = cx.ledger.next_nested_id(self.step, purpose);
        workflow.warnings.iter().for_each(|warning| cx.warn(warning.clone()));
        cx.record(Fact::NestedStarted { nested, step: self.id.clone(), purpose, workflow: Arc::new(workflow) });
        let flow = cx.ledger[self.step].flows.last().copied().unwrap_or(FlowIx::ROOT);
        cx.set_deadline(flow);
        flow
    }

    pub fn nested_ended(&mut self, cx: &mut Context, flow: FlowIx, purpose: Purpose) {
        match purpose {
            Purpose::Review => self.reviewed(cx, flow),
            Purpose::Watchdog => self.watchdog_ended(cx, flow),
            Purpose::Delegation => {
                let Some((id, _)) = self.asks.extract_if(.., |(_, waiting)| *waiting == Waiting::Nested(flow)).next()
                else {
                    return;
                };
                let result = brief::nested_result(&cx.ledger, flow);
                let complete = cx.ledger[flow].end.as_ref().is_some_and(|(end, _)| end.is_complete());
                let answer = if complete { Answer::Granted { note: Some(result) } } else { denied(result) };
                self.watch.restart(cx.now);
                self.send(cx, ChildCommand::Answer { id, answer });
            }
        }
    }
}
