//! Answers to what a child asks: may a tool run, and is this value valid?

use std::sync::Arc;

use serde_json::Value;

use super::context::Context;
use super::life::{Child, Phase};
use crate::agent::matches;
use crate::child::{Answer, ChildCommand, Request};
use crate::journal::Fact;
use crate::plan::Permission;

const GRANTED: Answer = Answer::Granted { note: None };

impl Child {
    /// A child that is being closed gets no answer, so it can do no more before it ends.
    pub fn asked(&mut self, cx: &mut Context, id: String, request: Request) {
        if self.phase != Phase::Working {
            return;
        }
        let answer = match request {
            Request::ModelCall => Some(GRANTED),
            Request::ToolCall { tool, .. } => Some(self.may_call(&tool)),
            Request::StructuredOutput { value } => self.submitted(cx, value),
            Request::ContextOverflow => {
                self.talk.overflowed = true;
                Some(GRANTED)
            }
        };
        if let Some(answer) = answer {
            self.send(cx, ChildCommand::Answer { id, answer });
        }
    }

    /// The most specific rule decides. A child can always hand in its result.
    fn may_call(&self, tool: &str) -> Answer {
        let rules =
            self.spec.permissions.iter().filter(|(pattern, _)| tool != "structured_output" && matches(pattern, tool));
        let rule = rules.max_by_key(|(pattern, rule)| (!pattern.contains('*'), pattern.len(), **rule));
        let reason = match rule.map_or(Permission::Allow, |(_, rule)| *rule) {
            Permission::Allow => return GRANTED,
            Permission::Ask => format!("`{tool}` needs approval, and nobody is there to give it. Go on without it."),
            Permission::Deny => format!("`{tool}` is denied by this agent's permissions. Go on without it."),
        };
        Answer::Denied { reason }
    }

    fn submitted(&mut self, cx: &mut Context, value: Value) -> Option<Answer> {
        let Some(schema) = &self.spec.output_schema else {
            return Some(Answer::Denied { reason: "This task takes no structured output.".into() });
        };
        match schema.accept(value) {
            Ok(value) => {
                cx.record(Fact::StepSubmitted { step: self.id.clone(), value: Arc::new(value) });
                Some(Answer::Granted { note: Some("Accepted.".into()) })
            }
            Err(faults) => self.schema_failed(cx, Some(&faults)).map(|reason| Answer::Denied { reason }),
        }
    }
}
