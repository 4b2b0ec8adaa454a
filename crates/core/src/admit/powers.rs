//! What a child may use. An allowlist comes from one source; denials and ceilings add up.

use std::collections::BTreeMap;
use std::path::Path;

use super::Admission;
use super::child::Stack;
use crate::Refusal;
use crate::agent::{Ceiling, Origin};
use crate::backend::Backend;
use crate::child::{Ambient, Powers};
use crate::config::tools::{intersect, is_known, matches, tool_name};
use crate::plan::Permission;

/// Tools that a ceiling may allow, but that a child gets only by naming them.
const NOT_BY_DEFAULT: [&str; 3] = ["powershell", "codemode", "tool_search"];

impl Admission<'_> {
    /// The strongest source decides a tool's rule, except that any source can deny it. A step, which a model may
    /// have written, loosens no file's rule, and an untrusted project none of the user's.
    pub(super) fn permissions(&self, stack: &Stack) -> BTreeMap<String, Permission> {
        let of_stack = stack.all(|o| &o.permissions).map(|it| (it.value, it.layer.map(|layer| layer.origin)));
        let of_settings = self.world.catalog.settings.iter().map(|it| (&it.permissions, Some(it.origin)));
        let sources: Vec<_> = of_stack.chain(of_settings).collect();
        let mut rules = BTreeMap::new();
        for &(written, origin) in &sources {
            for (tool, &rule) in written {
                let tool = tool_name(tool);
                let of_others = sources.iter().filter_map(|(rules, other)| Some((rule_on(&tool, rules)?, (*other)?)));
                let binding = of_others.filter(|&(_, other)| match origin {
                    None => true,
                    Some(Origin::Project) => other == Origin::User && !self.project_trusted(),
                    Some(_) => false,
                });
                let rule = binding.fold(rule, |rule, (theirs, _)| rule.max(theirs));
                let kept = rules.entry(tool).or_insert(rule);
                if rule == Permission::Deny {
                    *kept = rule;
                }
            }
        }
        rules
    }

    pub(super) fn powers(
        &mut self,
        stack: &Stack,
        cwd: &Path,
        permissions: &BTreeMap<String, Permission>,
    ) -> Result<Powers, Refusal> {
        let tools = self.tools(stack);
        let listed_extensions = self.listed_extensions(stack).is_some();
        let ambient_skills = stack.of_agent(|traits| traits.inherit_skills).filter(|_| stack.call.skills.is_none());
        let reaches_mcp = |tools: &Vec<String>| tools.iter().any(|tool| tool.starts_with("mcp__"));
        Ok(Powers {
            mcp: Ambient::when(tools.as_ref().is_none_or(reaches_mcp) && !self.ceiling.deny_extensions),
            tools,
            exclude_tools: self.denied_tools(stack, permissions),
            ambient_extensions: Ambient::when(!listed_extensions && !self.ceiling.deny_extensions),
            extensions: self.extensions(stack, cwd)?,
            ambient_skills: Ambient::when(ambient_skills.unwrap_or(stack.first(|o| &o.skills).is_none())),
            context_files: Ambient::when(stack.of_agent(|traits| traits.inherit_project_context).unwrap_or(true)),
            project_trusted: self.trust_given(cwd),
            sandbox: None,
            ceiling: (self.ceiling != Ceiling::default()).then(|| self.ceiling.clone()),
        })
    }

    /// Delegation is a tool like any other: a deny list or a ceiling takes it away.
    pub(super) fn spawns(&self, stack: &Stack, powers: &Powers) -> Vec<String> {
        let covered = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern, "subagent"));
        if covered(&powers.exclude_tools)
            || self.ceiling.allowed_tools.as_deref().is_some_and(|allowed| !covered(allowed))
        {
            return Vec::new();
        }
        let named =
            stack.get(|o| &o.spawns).map(|names| names.0).or_else(|| Some(stack.first(|o| &o.tools)?.value.spawns()));
        let named: Vec<String> = named.iter().flatten().map(|name| name.to_lowercase()).collect();
        self.ceiling.allowed_agents.as_ref().map_or(named.clone(), |allowed| intersect(&named, allowed))
    }

    fn tools(&mut self, stack: &Stack) -> Option<Vec<String>> {
        let list = stack.first(|o| &o.tools).map(|setting| setting.value);
        for warning in list.into_iter().filter(|_| stack.backend() == Backend::Pi).flat_map(|list| list.warnings()) {
            self.warn(format!("agent `{}`: {warning}", stack.agent.name));
        }
        match (list.and_then(|list| list.allowed()), &self.ceiling.allowed_tools) {
            (Some(asked), Some(ceiling)) => Some(intersect(&asked, ceiling)),
            (None, Some(ceiling)) => {
                Some(ceiling.iter().filter(|tool| !NOT_BY_DEFAULT.contains(&tool.as_str())).cloned().collect())
            }
            (asked, None) => asked,
        }
    }

    pub(super) fn denied_tools(&mut self, stack: &Stack, permissions: &BTreeMap<String, Permission>) -> Vec<String> {
        let mut denied = stack.call.denied_tools();
        denied.extend(stack.layers.iter().flat_map(|layer| layer.traits.options.denied_tools()));
        for name in denied
            .iter()
            .chain(permissions.keys())
            .filter(|name| !is_known(name) && !name.contains('*') && *name != "mcp")
        {
            self.warn(format!(
                "agent `{}`: pi has no tool `{name}`, so the rule on it may have no effect",
                stack.agent.name
            ));
        }
        // A pattern can have exceptions, so it is enforced call by call instead.
        let by_name = permissions.iter().filter(|(tool, rule)| **rule == Permission::Deny && !tool.contains('*'));
        denied.extend(by_name.map(|(tool, _)| tool.clone()));
        denied.extend(self.ceiling.denied_tools.iter().cloned());
        denied.sort();
        denied.dedup();
        denied
    }
}

/// The rule of the most specific pattern that covers `tool`.
pub(super) fn rule_on(tool: &str, rules: &BTreeMap<String, Permission>) -> Option<Permission> {
    let covering = rules.iter().filter(|(pattern, _)| matches(&tool_name(pattern), tool));
    covering.max_by_key(|(pattern, rule)| (!pattern.contains('*'), pattern.len(), **rule)).map(|(_, rule)| *rule)
}
