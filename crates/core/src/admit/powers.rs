//! What a child may use. An allowlist comes from one source; denials and ceilings add up.

use std::collections::BTreeMap;
use std::path::Path;

use super::child::{Setting, Stack};
use super::{Admission, resolve};
use crate::agent::{Ceiling, Origin};
use crate::backend::Backend;
use crate::child::{Ambient, Powers};
use crate::config::tools::{intersect, is_known, matches, tool_name};
use crate::plan::Permission;
use crate::{Refusal, Remedy};

/// Tools that a ceiling may allow, but that a child gets only by naming them.
const NOT_BY_DEFAULT: [&str; 3] = ["powershell", "codemode", "tool_search"];

impl Admission<'_> {
    /// The strongest source decides a tool's rule, except that any source can deny it.
    pub(super) fn permissions(&self, stack: &Stack) -> BTreeMap<String, Permission> {
        let of_settings = self.world.catalog.settings.iter().map(|settings| &settings.permissions);
        let mut rules = BTreeMap::new();
        for (tool, &rule) in stack.all(|o| &o.permissions).map(|setting| setting.value).chain(of_settings).flatten() {
            let kept = rules.entry(tool_name(tool)).or_insert(rule);
            if rule == Permission::Deny {
                *kept = rule;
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
        let listed_extensions = stack.first(|o| &o.extensions).is_some();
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

    fn denied_tools(&mut self, stack: &Stack, permissions: &BTreeMap<String, Permission>) -> Vec<String> {
        let mut denied = stack.call.denied_tools();
        denied.extend(stack.layers.iter().flat_map(|layer| layer.traits.options.denied_tools()));
        for name in denied.iter().chain(permissions.keys()).filter(|name| !is_known(name)) {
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

    fn extensions(&mut self, stack: &Stack, cwd: &Path) -> Result<Vec<String>, Refusal> {
        let listed = stack
            .first(|o| &o.extensions)
            .map(|setting| ("extensions", Setting { value: &setting.value.0, layer: setting.layer }));
        let in_tools = stack
            .first(|o| &o.tools)
            .map(|setting| ("tools", Setting { value: &setting.value.extensions, layer: setting.layer }));
        let mut sources = Vec::new();
        for (field, setting) in listed.into_iter().chain(in_tools).filter(|(_, setting)| !setting.value.is_empty()) {
            self.may_run_code(stack, setting.layer, field)?;
            let bases: Vec<&Path> =
                setting.layer.and_then(|layer| layer.file.parent()).into_iter().chain([cwd]).collect();
            let place = stack.place_of(setting.layer, field);
            for name in setting.value {
                sources.push(self.extension(name, &bases, &place)?);
            }
        }
        for name in &self.world.caller.required_extensions {
            sources.push(self.extension(name, &[&self.cwd], "requiredExtensions")?);
        }
        for settings in self.world.catalog.settings.iter().filter(|settings| !settings.required_extensions.is_empty()) {
            let place = format!("{}: subagents.requiredExtensions", settings.path.display());
            if settings.origin == Origin::Project && !self.project_trusted() {
                return Err(Refusal::needing(Remedy::TrustProject, place, "the project is not trusted"));
            }
            for name in &settings.required_extensions {
                sources.push(self.extension(name, &[settings.path.parent().unwrap_or(cwd)], &place)?);
            }
        }
        Ok(sources)
    }

    /// An extension as pi's `-e` takes it. A path is looked for under each of `bases`.
    fn extension(&self, name: &str, bases: &[&Path], place: &str) -> Result<String, Refusal> {
        if self.ceiling.deny_extensions {
            let message = format!("extension `{name}` is outside the capability ceiling");
            return Err(Refusal::new(place, message, "remove it, or lift `denyExtensions`"));
        }
        if ["builtin:", "npm:", "git:", "https://"].iter().any(|scheme| name.starts_with(scheme)) {
            return Ok(name.to_owned());
        }
        let surroundings = self.world.surroundings;
        let mut paths = bases.iter().map(|base| resolve(base, name.as_ref(), surroundings));
        let found = paths.find(|path| surroundings.exists(path)).map(|path| path.to_string_lossy().into_owned());
        found.ok_or_else(|| {
            let hint = "give its path, or a source such as `npm:NAME` or `builtin:mcp`";
            Refusal::new(place, format!("extension `{name}` does not exist"), hint)
        })
    }
}
