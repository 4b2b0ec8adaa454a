//! Other runners' ways to say what a child may use: tools, modes, nesting and extensions.

use serde_json::Value;

use super::{Dialect, permissions};
use crate::Refusal;
use crate::agent::Traits;
use crate::config::input::{Fields, Names, Read, same_name};
use crate::config::tools::{ToolList, is_known, matches, tool_name};
use crate::plan::{Isolation, Permission, Sandbox, SandboxChoice, SandboxMode};
use crate::text::excerpt;

/// The tools that other runners call built-in. pi's default set lacks the last three.
pub(super) const BUILT_IN: [&str; 7] = ["read", "bash", "edit", "write", "grep", "find", "ls"];
const INSTEAD_OF_A_SANDBOX: &str = "set `sandbox` to `read-only` or `workspace`, or run it on a `machine`";
const DENY_LISTS: [&str; 4] = ["disallowedTools", "denyTools", "deniedTools", "disabledTools"];

/// The fields that a step has too, but in fewer forms.
pub(super) struct Written {
    tools: Option<Value>,
    permissions: Option<Value>,
    sandbox: Option<Value>,
}

impl Written {
    pub fn take_from(fields: &mut Fields) -> Result<Self, Refusal> {
        let (tools, permissions) = (fields.take("tools")?, fields.take("permissions")?);
        Ok(Self { tools, permissions, sandbox: fields.take("sandbox")? })
    }

    /// Sets the powers in `traits` from these fields, and from those that only other runners have.
    pub fn apply(self, fields: &mut Fields, dialect: Dialect, traits: &mut Traits) -> Result<(), Refusal> {
        let tools = self.tools.as_ref().map(|tools| ToolList::read(tools, &fields.place.key("tools")));
        traits.options.tools = tools.transpose()?;
        let changes_defaults = dialect == Dialect::Opencode && self.tools.as_ref().is_none_or(Value::is_object);
        if changes_defaults {
            traits.options.tools.iter_mut().for_each(as_changes_to_the_default);
        }
        take_tool_lists(fields, traits)?;
        take_permissions(self.permissions, fields, traits)?;
        if changes_defaults {
            add_search_tools(traits);
        }
        if dialect == Dialect::Opencode {
            cover_mcp_tools(traits);
        }
        take_sandbox(self.sandbox, fields, traits)?;
        take_modes(fields, traits)?;
        take_nesting(fields, traits)?;
        take_extensions(fields, traits)
    }
}

impl Traits {
    /// Leaves it no tools but these.
    pub(super) fn keep_to(&mut self, tools: &[&str]) {
        self.options.tools.get_or_insert(ToolList { all: true, ..ToolList::default() }).narrow_to(tools);
    }

    pub(super) fn deny(&mut self, tools: impl IntoIterator<Item = String>) {
        self.options.exclude_tools.get_or_insert_default().names.extend(tools);
    }
}

/// opencode's map switches single tools on and off, and only `"*": false` makes an allowlist of it.
fn as_changes_to_the_default(list: &mut ToolList) {
    list.all = list.switched_off.extract_if(.., |tool| tool == "*").count() == 0;
    let has = |tools: &[String], name| tools.iter().any(|tool| tool == name);
    if has(&list.switched_off, "edit") && !has(&list.names, "write") && !has(&list.switched_off, "write") {
        list.switched_off.push("write".into());
    }
}

/// opencode's default set has `grep`, `find` and `ls`. A pi child needs them named if it asks for one, or has no shell.
fn add_search_tools(traits: &mut Traits) {
    let options = &mut traits.options;
    let rule_on_shell = options.permissions.as_ref().and_then(|rules| rules.get("bash"));
    let lacks_shell = rule_on_shell.is_some_and(|rule| *rule != Permission::Allow)
        || options.denied_tools().iter().any(|pattern| matches(pattern, "bash"));
    let mut list = options.tools.clone().unwrap_or(ToolList { all: true, ..ToolList::default() });
    if list.all && (lacks_shell || list.names.iter().any(|name| BUILT_IN[4..].contains(&name.as_str()))) {
        list.names.retain(|name| !BUILT_IN.contains(&name.as_str()));
        list.names.extend(BUILT_IN.into_iter().chain(["contact_supervisor"]).map(str::to_owned));
        options.tools = Some(ToolList { all: false, ..list });
    }
}

/// opencode calls an MCP tool `SERVER_TOOL`, so a rule on such a name also goes on what pi would call it.
fn cover_mcp_tools(traits: &mut Traits) {
    let in_pi = |name: &str| {
        (name.contains(['_', '*']) && !is_known(name)).then(|| tool_name(&format!("mcp__{}*", name.replace('_', "*"))))
    };
    let denied: Vec<String> = traits.options.denied_tools().iter().filter_map(|name| in_pi(name)).collect();
    if !denied.is_empty() {
        traits.deny(denied);
    }
    if let Some(rules) = &mut traits.options.permissions {
        let limits = rules.iter().filter(|(_, rule)| **rule != Permission::Allow);
        rules.extend(limits.filter_map(|(name, rule)| Some((in_pi(name)?, *rule))).collect::<Vec<_>>());
    }
}

fn take_tool_lists(fields: &mut Fields, traits: &mut Traits) -> Result<(), Refusal> {
    for name in DENY_LISTS {
        fields.take::<ToolList>(name)?.into_iter().for_each(|list| traits.deny(list.denied()));
    }
    if let Some(list) = fields.take::<ToolList>("builtinTools")? {
        let is_left_out = |tool: &&str| list.allowed().is_some_and(|names| !names.iter().any(|it| matches(it, tool)));
        traits.deny(BUILT_IN.into_iter().filter(is_left_out).map(str::to_owned).chain(list.switched_off.clone()));
        let tools = traits.options.tools.get_or_insert_with(|| list.clone());
        let missing: Vec<String> = list.names.into_iter().filter(|name| !tools.names.contains(name)).collect();
        // Beside `builtin_tools`, a list that names no built-in tool is one of extensions' tools.
        if !tools.names.iter().any(|name| BUILT_IN.contains(&name.as_str())) {
            tools.names.extend(missing);
        }
    }
    Ok(())
}

/// `permissions` is our own field. `permission` is opencode's, and that of pi's permission extensions.
fn take_permissions(ours: Option<Value>, fields: &mut Fields, traits: &mut Traits) -> Result<(), Refusal> {
    let theirs = fields.take::<Value>("permission")?;
    let (name, value) = match (ours, theirs) {
        (None, None) => return Ok(()),
        (Some(value), None) => ("permissions", value),
        (None, Some(value)) => ("permission", value),
        _ => return Err(Refusal::new("permission", "`permissions` is set twice, under two names", "keep one of them")),
    };
    let mut rules = permissions::read(&value, &fields.place.key(name), &mut traits.unused)?;
    if rules.remove(permissions::SKILLS).is_some_and(|rule| rule != Permission::Allow) {
        traits.options.skills = Some(Names::default());
    }
    if name == "permission" || value.is_array() {
        if let Some(&on_edit) = rules.get("edit") {
            rules.entry("write".into()).or_insert(on_edit);
        }
        if rules.get("*") == Some(&Permission::Deny) && traits.options.tools.is_none() {
            let names = rules.iter().filter(|(_, rule)| **rule != Permission::Deny).map(|(tool, _)| tool.clone());
            traits.options.tools = Some(ToolList { names: names.collect(), ..ToolList::default() });
        }
    }
    traits.options.permissions = Some(rules);
    Ok(())
}

fn take_sandbox(written: Option<Value>, fields: &Fields, traits: &mut Traits) -> Result<(), Refusal> {
    match written {
        Some(value) if Sandbox::is_ours(&value) => {
            traits.options.sandbox = Some(SandboxChoice::read(&value, &fields.place.key("sandbox"))?);
        }
        Some(value) if value != "danger-full-access" => {
            let written = excerpt(&value.as_str().map_or_else(|| value.to_string(), str::to_owned), 60);
            traits.unused.cannot_hold("sandbox", format!("muster has no sandbox `{written}`"), INSTEAD_OF_A_SANDBOX);
        }
        _ => {}
    }
    Ok(())
}

/// Fields that name a way of working in one word.
fn take_modes(fields: &mut Fields, traits: &mut Traits) -> Result<(), Refusal> {
    traits.read_only = fields.take("readonly")? == Some(true);
    for field in ["permissionMode", "profile", "sandboxMode", "approvalPolicy", "isolation"] {
        let Some(value) = fields.take::<Value>(field)? else { continue };
        let written = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let is = |words: &[&str]| words.iter().any(|word| same_name(word, &written));
        let mode = excerpt(&written, 60);
        let unused = &mut traits.unused;
        let name = match field {
            "sandboxMode" => "sandbox_mode",
            "approvalPolicy" => "approval_policy",
            _ => field,
        };
        match field {
            _ if is(&["read-only", "plan"]) => traits.read_only = true,
            _ if is(&["none", "off", "no", "false", "danger-full-access", "bypassPermissions", "never"]) => {}
            "profile" if is(&["explore", "review"]) => traits.read_only = true,
            "profile" if is(&["general"]) => {}
            "profile" => unused.ignore(field, format!("muster has no profile `{mode}`"), "list its `tools`"),
            "isolation" if is(&["worktree"]) => drop(traits.options.worktree.get_or_insert(Isolation::Worktree)),
            "permissionMode" | "approvalPolicy" => {
                let instead = "set rules under `permissions`";
                if is(&["default", "acceptEdits", "auto", "inherit", "on-request", "on-failure"]) {
                    unused.ignore(name, "a child asks only about tools whose rule is `ask`", instead);
                } else {
                    unused.cannot_hold(name, format!("muster has no mode `{mode}`"), instead);
                }
            }
            _ if is(&["workspace-write"]) => {
                let choice = traits.options.sandbox.get_or_insert(SandboxChoice(None));
                choice.0.get_or_insert(Sandbox::of(SandboxMode::Workspace));
                traits.keep_to(&BUILT_IN);
            }
            _ => unused.cannot_hold(field, format!("muster has no sandbox `{mode}`"), INSTEAD_OF_A_SANDBOX),
        }
    }
    Ok(())
}

fn take_nesting(fields: &mut Fields, traits: &mut Traits) -> Result<(), Refusal> {
    match fields.take("allowNestedSubagents")? {
        Some(true) => drop(traits.options.spawns.get_or_insert_with(|| Names(vec!["*".into()]))),
        Some(false) => traits.options.spawns = Some(Names::default()),
        None => {}
    }
    Ok(())
}

fn take_extensions(fields: &mut Fields, traits: &mut Traits) -> Result<(), Refusal> {
    let options = &mut traits.options;
    traits.added_extensions = fields.take::<Names>("subagentOnlyExtensions")?.unwrap_or_default().0;
    if let Some(list) = options.extensions.take_if(|list| list.0.iter().any(|name| name == "*")) {
        traits.added_extensions.extend(list.0.into_iter().filter(|name| name != "*"));
    }
    if fields.take("isolated")? == Some(true) {
        options.skills = Some(Names::default());
        options.extensions = Some(Names::default());
    }
    // pi cannot leave out one extension by name, so a deny list takes all that pi would find.
    if fields.take::<Names>("excludeExtensions")?.is_some_and(|names| !names.0.is_empty()) {
        options.extensions = Some(Names::default());
    }
    Ok(())
}
