//! Answers to what a child asks: may it call its model or a tool, is this value valid, what should it do?

use std::sync::Arc;

use serde_json::Value;

use super::{Child, Phase};
use crate::child::{Answer, ChildCommand, FileAccess, Request};
use crate::config::tools::matches;
use crate::control::{MAX_MESSAGE_BYTES, Question};
use crate::journal::Fact;
use crate::ledger::FlowIx;
use crate::plan::Permission;
use crate::run::budget::{self, Gate};
use crate::run::context::Context;
use crate::run::{brief, worktree};
use crate::{Timestamp, text};

const GRANTED: Answer = Answer::Granted { note: None };
const QUESTION_LIMIT_MS: u64 = 600_000;
const UNATTENDED_QUESTION_LIMIT_MS: u64 = 30_000;
const MAX_OPEN_ASKS: usize = 64;
/// Arguments that somebody is asked to approve. Every view shows this much whole; an event cuts a text at 64 KiB.
const MAX_APPROVAL_BYTES: usize = 60 << 10;
const MAX_PROGRESS_BYTES: usize = 2000;
/// A child can always hand in its result and speak to its supervisor.
const ALWAYS_ALLOWED: [&str; 2] = ["structured_output", "contact_supervisor"];

/// What a request waits for.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Waiting {
    Reply { question: String, until: Timestamp, about: About },
    Admission,
    Nested(FlowIx),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum About {
    Decision,
    Permission,
}

pub(super) fn denied(reason: impl Into<String>) -> Answer {
    Answer::Denied { reason: reason.into() }
}

impl Child {
    /// A child that is being closed gets no answer, so it can do no more before it ends.
    pub(super) fn asked(&mut self, cx: &mut Context, id: String, request: Request) {
        let answer = match request {
            _ if !self.listens() => None,
            _ if self.phase != Phase::Working => Some(denied("The work is being checked.")),
            _ if self.asks.len() >= MAX_OPEN_ASKS => Some(denied("Too many calls are open at once.")),
            Request::ModelCall => Some(self.may_call_model(cx)),
            Request::ToolCall { tool, arguments } => self.may_call_tool(cx, &id, &tool, &arguments),
            Request::FileToolCall { tool, arguments, path, access } => {
                match worktree::redirection(&cx.ledger, self.step, &path, access) {
                    Some(instead) => Some(denied(brief::use_the_worktree(&path, &instead))),
                    None => {
                        if access == FileAccess::Write {
                            worktree::note_written(cx, self.step, &path);
                        }
                        self.may_call_tool(cx, &id, &tool, &arguments)
                    }
                }
            }
            Request::StructuredOutput { value } => self.submitted(cx, value),
            Request::Question { text } => self.ask(cx, &id, &text, About::Decision),
            Request::Progress { text } => {
                let text = text::head(&text, MAX_PROGRESS_BYTES, usize::MAX).to_owned();
                cx.record(Fact::StepProgress { step: self.id.clone(), text });
                Some(Answer::Granted { note: Some("Noted.".into()) })
            }
            Request::Delegate { plan } => self.delegate(cx, &id, plan),
            Request::ContextOverflow => {
                self.talk.overflowed = true;
                Some(GRANTED)
            }
        };
        if let Some(answer) = answer {
            self.send(cx, ChildCommand::Answer { id, answer });
        }
    }

    fn may_call_model(&mut self, cx: &mut Context) -> Answer {
        let wrap_up = match budget::gate(&cx.ledger, self.step, cx.now) {
            Gate::Shut(verdict) => {
                let answer = denied(verdict.error.clone().unwrap_or_default());
                self.talk.denied = Some(verdict).filter(|_| self.talk.turn_is_open).or(self.talk.denied.take());
                return answer;
            }
            Gate::WrapUp(limit, why) if self.talk.turn_is_open => {
                if cx.ledger[self.step].work.wrap_up.is_none_or(|told| told.limit.is_none() && limit.is_some()) {
                    cx.record(Fact::StepWrappingUp { step: self.id.clone(), limit });
                }
                Some(brief::wrap_up(&why))
            }
            Gate::WrapUp(..) | Gate::Open => None,
        };
        let soft = self.spec.limits.tool_budget.as_ref().and_then(|budget| budget.soft);
        let nudge =
            || soft.filter(|soft| self.watch.tool_calls >= *soft).map(|_| brief::fewer_tools(self.watch.tool_calls));
        Answer::Granted { note: wrap_up.or_else(nudge) }
    }

    /// The most specific rule decides.
    fn may_call_tool(&mut self, cx: &mut Context, request: &str, tool: &str, arguments: &str) -> Option<Answer> {
        if ALWAYS_ALLOWED.contains(&tool) {
            return Some(GRANTED);
        }
        self.watch.tool_calls += 1;
        if let Some(budget) = &self.spec.limits.tool_budget
            && let Some(hard) = budget.hard.filter(|hard| self.watch.tool_calls > *hard)
            && budget.block.iter().any(|pattern| matches(pattern, tool))
        {
            return Some(denied(format!(
                "Your toolBudget of {hard} calls is spent, so `{tool}` is refused. Finish with what you have."
            )));
        }
        let rules = self.spec.permissions.iter().filter(|(pattern, _)| matches(pattern, tool));
        let rule = rules.max_by_key(|(pattern, rule)| (!pattern.contains('*'), pattern.len(), **rule));
        match rule.map_or(Permission::Allow, |(_, rule)| *rule) {
            Permission::Allow => Some(GRANTED),
            Permission::Ask if tool.len() + arguments.len() > MAX_APPROVAL_BYTES => Some(denied(format!(
                "This call needs approval, and arguments of over {} KiB are too long to show. Split it up.",
                MAX_APPROVAL_BYTES >> 10
            ))),
            Permission::Ask => self.ask(
                cx,
                request,
                &format!("May I call `{tool}` with {arguments}? Reply yes or no."),
                About::Permission,
            ),
            Permission::Deny => {
                Some(denied(format!("`{tool}` is denied by this agent's permissions. Go on without it.")))
            }
        }
    }

    fn submitted(&mut self, cx: &mut Context, value: Value) -> Option<Answer> {
        let Some(schema) = &self.spec.output_schema else {
            return Some(denied("This task takes no structured output."));
        };
        match schema.accept(value) {
            Ok(value) => {
                cx.record(Fact::StepSubmitted { step: self.id.clone(), value: Arc::new(value) });
                Some(Answer::Granted { note: Some("Accepted.".into()) })
            }
            Err(faults) => self.schema_failed(cx, Some(&faults)).map(denied),
        }
    }

    fn ask(&mut self, cx: &mut Context, request: &str, text: &str, about: About) -> Option<Answer> {
        if text.len() > MAX_MESSAGE_BYTES {
            return Some(denied(format!("A question has at most {} KiB.", MAX_MESSAGE_BYTES >> 10)));
        }
        let workflow = &cx.ledger.workflow;
        let default = if workflow.caller.unattended { UNATTENDED_QUESTION_LIMIT_MS } else { QUESTION_LIMIT_MS };
        let until = cx.now.plus(workflow.attention.question_timeout_ms.map_or(default, std::num::NonZero::get));
        let id = format!("question-{}", cx.ledger.seq + 1);
        self.asks.push((request.to_owned(), Waiting::Reply { question: id.clone(), until, about }));
        cx.record(Fact::QuestionAsked { step: self.id.clone(), question: Question { id, text: text.to_owned() } });
        None
    }

    /// When its oldest question runs out of time.
    pub(super) fn question_deadline(&self) -> Option<Timestamp> {
        self.asks.iter().find_map(|(_, waiting)| match waiting {
            Waiting::Reply { until, .. } => Some(*until),
            Waiting::Admission | Waiting::Nested(_) => None,
        })
    }

    pub fn reply(&mut self, cx: &mut Context, text: String) {
        self.close_question(cx, Some(text));
    }

    /// Settles its oldest question. For a permission, anything but a clear yes is a no.
    pub(super) fn close_question(&mut self, cx: &mut Context, reply: Option<String>) {
        let oldest = self.asks.extract_if(.., |(_, waiting)| matches!(waiting, Waiting::Reply { .. })).next();
        let Some((id, Waiting::Reply { question, about, .. })) = oldest else { return };
        let agrees = |reply: &str| {
            let word = reply.trim().trim_end_matches(['.', '!']).to_lowercase();
            ["yes", "y", "allow", "approve", "approved", "ok"].contains(&word.as_str())
        };
        let answer = match (about, &reply) {
            (About::Decision, Some(reply)) => Answer::Granted { note: Some(reply.clone()) },
            (About::Decision, None) => {
                denied("Nobody replied in time. Decide for yourself, and say so in your answer.")
            }
            (About::Permission, Some(reply)) if agrees(reply) => GRANTED,
            (About::Permission, Some(reply)) => denied(format!("The supervisor did not allow this call: {reply}")),
            (About::Permission, None) => {
                denied("This call needs approval, and nobody gave it in time. Go on without it.")
            }
        };
        cx.record(Fact::QuestionClosed { step: self.id.clone(), id: question, reply });
        self.watch.restart(cx.now);
        self.send(cx, ChildCommand::Answer { id, answer });
    }

    /// The child is no longer there to be answered.
    pub(super) fn forget_asks(&mut self, cx: &mut Context) {
        for (_, waiting) in std::mem::take(&mut self.asks) {
            if let Waiting::Reply { question, .. } = waiting {
                cx.record(Fact::QuestionClosed { step: self.id.clone(), id: question, reply: None });
            }
        }
    }
}
