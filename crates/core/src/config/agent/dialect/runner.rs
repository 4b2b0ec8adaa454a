//! pi-subagents' `runner`, as a backend.

use serde_json::Value;

use super::powers::BUILT_IN;
use crate::Refusal;
use crate::agent::{PromptMode, Traits};
use crate::backend::{Backend, CommandLine};
use crate::config::input::{Fields, Read, object, same_name};
use crate::plan::Thinking;

/// Each adapter's name, backend and program. One whose name ends in `-writer` may change files.
const ADAPTERS: [(&str, Backend, &str); 3] = [
    ("claude-code", Backend::Claude, "claude"),
    ("codex-exec", Backend::Codex, "codex"),
    ("cursor-agent", Backend::Cursor, "cursor-agent"),
];

#[derive(Default)]
struct Runner {
    kind: String,
    adapter: Option<String>,
    command: Option<String>,
    args: Vec<String>,
}

pub(super) fn take_from(fields: &mut Fields, traits: &mut Traits) -> Result<(), Refusal> {
    let Some(written) = fields.take::<Value>("runner")? else { return Ok(()) };
    let place = fields.place.key("runner");
    let backend = match &written {
        Value::Object(_) => object(&written, &place, read)?.backend(traits),
        name => Backend::read(name, &place).ok(),
    };
    match (backend, traits.options.backend) {
        (Some(backend), Some(other)) if backend != other => {
            return Err(Refusal::new(place, "it and `backend` name different programs", "keep one of them"));
        }
        (Some(backend), _) => traits.options.backend = Some(backend),
        (None, _) => {
            let instead = "name its program with `backend`, and with `command` or `job`";
            traits.unused.cannot_hold("runner", "muster has no such runner", instead);
            // Once that is waived, pi takes the task, which must not give the agent a way to write.
            traits.read_only = true;
        }
    }
    Ok(())
}

fn read(fields: &mut Fields) -> Result<Runner, Refusal> {
    // The prompt always goes to stdin, and a job's provider is an extension of pi-subagents.
    for name in ["promptDelivery", "provider", "options"] {
        fields.take::<Value>(name)?;
    }
    Ok(Runner {
        kind: fields.need("type")?,
        adapter: fields.take("adapter")?,
        command: fields.take("command")?,
        args: fields.take("args")?.unwrap_or_default(),
    })
}

impl Runner {
    /// The backend that does the same, if there is one. What it needs is set in `traits`.
    fn backend(self, traits: &mut Traits) -> Option<Backend> {
        if !same_name(&self.kind, "external-cli") {
            return same_name(&self.kind, "pi").then_some(Backend::Pi);
        }
        let Some(adapter) = &self.adapter else {
            let program = self.command.filter(|program| !program.trim().is_empty())?;
            traits.options.command = Some(CommandLine::Words([vec![program], self.args].concat()));
            return Some(Backend::Command);
        };
        let name = adapter.trim_end_matches("-writer");
        let &(_, backend, program) = ADAPTERS.iter().find(|(known, ..)| *known == name)?;
        if self.command.is_some_and(|command| command != program) || !self.args.is_empty() {
            let instead = format!("put it in `subagents.backends.{backend}.command` in your settings");
            traits.unused.cannot_hold("runner.command", "an agent cannot choose a backend's program", instead);
        }
        match backend {
            _ if name == adapter => traits.read_only = true,
            Backend::Claude => traits.keep_to(&["read", "edit", "write", "grep", "find", "ls"]),
            _ => traits.keep_to(&BUILT_IN),
        }
        // An adapter leaves the program its own prompt, whatever `systemPromptMode` says.
        traits.prompt_mode = Some(PromptMode::Append);
        let options = &mut traits.options;
        let suffixed = options.model.as_deref().and_then(|model| model.rsplit_once(':'));
        if let Some((model, level)) = suffixed.and_then(|(model, level)| Some((model, Thinking::named(level)?))) {
            (options.model, options.thinking) = ((!model.is_empty()).then(|| model.to_owned()), Some(level));
        }
        Some(backend)
    }
}
