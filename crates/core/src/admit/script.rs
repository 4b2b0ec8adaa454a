//! A script. Its calls are admitted one by one as it makes them, each as a plan of one step.

use std::path::Path;
use std::sync::Arc;

use super::Admission;
use crate::Refusal;
use crate::config::input::Place;
use crate::config::tools::tool_name;
use crate::plan::{self, GroupOptions, Permission};
use crate::script::{MAX_SOURCE_BYTES, Source};
use crate::workflow::{self, NodeKind};

impl Admission<'_> {
    pub(super) fn script(&mut self, script: &plan::Script, root: &Place) -> Result<NodeKind, Refusal> {
        let place = root.key("script");
        if self.world.caller.is_child {
            let hint = "give `task`, `tasks` or `chain`";
            root.report(Refusal::new(&place, "a nested plan cannot be a script", hint))?;
        }
        let text = script.script.as_deref().unwrap_or_default();
        if text.len() > MAX_SOURCE_BYTES {
            root.report(Source::too_large().within(&place))?;
        } else if text.trim().is_empty() && !place.is_doubted() {
            root.report(Refusal::new(&place, "it is empty", "write JavaScript, such as `return await agent(TASK)`"))?;
        }
        // Its calls are admitted in the run's folder, whose trust must not stand in for that of its own project.
        if self.project_trusted() {
            root.tolerate(self.plan_may_run_code("cwd"))?;
        }
        let (defaults, as_step) = &script.defaults;
        // Otherwise a wrong default would fail every call, one after another.
        if !defaults.is_empty() {
            root.tolerate(self.child(as_step, root))?;
        }
        let options = GroupOptions { concurrency: script.concurrency, ..GroupOptions::default() };
        Ok(NodeKind::Script(Arc::new(workflow::Script {
            source: Source::new(text, script.script_path.as_deref()),
            args: script.args.clone(),
            defaults: defaults.clone(),
            denied_tools: denied_to_all(as_step),
            concurrency: self.sharing(&options).concurrency,
            output_base_dir: self.output_base.clone(),
            project_file: self.project_file.map(Path::to_owned),
        })))
    }
}

fn denied_to_all(defaults: &plan::Step) -> Vec<String> {
    let rules = defaults.options.permissions.iter().flatten();
    let by_rule = rules.filter(|(tool, rule)| **rule == Permission::Deny && !tool.contains('*'));
    by_rule.map(|(tool, _)| tool_name(tool)).chain(defaults.options.denied_tools()).collect()
}
