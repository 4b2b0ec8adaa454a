//! Whether a child may call a tool.

use std::path::Path;

use super::requests::Response;
use crate::child::FileAccess;
use crate::config::tools::matches;
use crate::plan::Permission;
use crate::run::child::context::StepContext;
use crate::run::prompts::answers;
use crate::run::worktree;

/// Arguments that somebody is asked to approve. Every view shows this much whole; an event cuts a text at 64 KiB.
const MAX_APPROVAL_BYTES: usize = 60 << 10;
/// A child can always hand in its result and speak to its supervisor.
const ALWAYS_ALLOWED: [&str; 2] = ["structured_output", "contact_supervisor"];

#[derive(Debug, Default)]
pub(super) struct Permissions {
    /// The calls that count towards `toolBudget`.
    tool_calls: u64,
}

impl Permissions {
    pub fn tool_calls(&self) -> u64 {
        self.tool_calls
    }

    /// The most specific rule decides.
    pub fn tool_call(&mut self, cx: &StepContext, tool: &str, arguments: &str) -> Response {
        if ALWAYS_ALLOWED.contains(&tool) {
            return Response::GRANT;
        }
        self.tool_calls += 1;
        if let Some(budget) = &cx.spec.limits.tool_budget
            && let Some(hard) = budget.hard.filter(|hard| self.tool_calls > *hard)
            && budget.block.iter().any(|pattern| matches(pattern, tool))
        {
            return Response::deny(answers::tool_budget_spent(hard, tool));
        }
        let rules = cx.spec.permissions.iter().filter(|(pattern, _)| matches(pattern, tool));
        let rule = rules.max_by_key(|(pattern, rule)| (!pattern.contains('*'), pattern.len(), **rule));
        match rule.map_or(Permission::Allow, |(_, rule)| *rule) {
            Permission::Allow => Response::GRANT,
            Permission::Ask if tool.len() + arguments.len() > MAX_APPROVAL_BYTES => {
                Response::deny(answers::too_long_to_approve(MAX_APPROVAL_BYTES))
            }
            Permission::Ask => {
                Response::AskPermission(format!("May I call `{tool}` with {arguments}? Reply yes or no."))
            }
            Permission::Deny => Response::deny(answers::tool_denied(tool)),
        }
    }

    /// A child that works in a worktree must also keep out of the user's checkout.
    pub fn file_tool_call(
        &mut self,
        cx: &mut StepContext,
        tool: &str,
        arguments: &str,
        path: &Path,
        access: FileAccess,
    ) -> Response {
        if let Some(instead) = worktree::redirection(cx.ledger(), cx.step, path, access) {
            return Response::deny(answers::use_the_worktree(path, &instead));
        }
        if access == FileAccess::Write {
            worktree::note_written(cx.run, cx.step, path);
        }
        self.tool_call(cx, tool, arguments)
    }
}
