//! The settings of one child. A step, a settings override and an agent file all use them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Acceptance, Isolation, Limits, SandboxChoice};
use crate::backend::{Backend, CommandLine, JobCommands};
use crate::config::input::{Fields, Names, Place, Read, as_bool, word};
use crate::config::tools::ToolList;
use crate::types::outcome::display_as_serialized;
use crate::{OutputSchema, Refusal};

/// The settings of one child.
#[derive(Clone, Debug, Default, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ChildOptions {
    /// The folder to work in, from the run's.
    pub cwd: Option<PathBuf>,
    /// Files that the child is told to read first.
    pub reads: Option<Names>,
    /// Asks the child to keep notes in the run's shared `progress.md`.
    pub progress: Option<bool>,
    /// Whether the child starts from the parent's conversation.
    pub context: Option<Context>,
    /// `provider/id` or a bare ID, with an optional `:thinking` suffix.
    pub model: Option<String>,
    /// How hard the model thinks.
    pub thinking: Option<Thinking>,
    /// Models that take over the conversation, in order, when a provider fails.
    pub fallback_models: Option<Names>,
    /// The only tools that the child gets.
    pub tools: Option<ToolList>,
    /// Tools that the child never gets.
    pub exclude_tools: Option<ToolList>,
    /// Skills to put in the system prompt, in place of the ones that pi finds.
    pub skills: Option<Names>,
    /// Extensions to load, in place of the ones that pi finds.
    pub extensions: Option<Names>,
    /// A rule for each tool; `*` stands for the rest.
    pub permissions: Option<BTreeMap<String, Permission>>,
    /// The agents that the child may delegate to; `*` is any. Default: none.
    pub spawns: Option<Names>,
    /// A file that gets the answer.
    pub output: Option<OutputTarget>,
    /// Whether later steps get the answer or only the name of its file.
    pub output_mode: Option<OutputMode>,
    /// What the child's structured output must match.
    pub output_schema: Option<OutputSchema>,
    /// What the child's work must pass.
    pub acceptance: Option<Acceptance>,
    /// Fails a child that changes no file, after one reminder.
    pub completion_guard: Option<bool>,
    /// What the child may spend.
    #[serde(flatten)]
    pub limits: Limits,
    /// Gives the child a git worktree of its own. Its changes come back as a patch.
    pub worktree: Option<Isolation>,
    /// Has the operating system hold its commands and file tools to some folders, and off the network.
    pub sandbox: Option<SandboxChoice>,
    /// Lets processes that the child started live on after it has answered.
    pub keep_background: Option<bool>,
    /// Where a pi child runs.
    pub host: Option<Host>,
    /// The kind of program that the child is. Default `pi`.
    pub backend: Option<Backend>,
    /// With `backend: command`: what to run.
    pub command: Option<CommandLine>,
    /// With `backend: job`: how to reach the job.
    pub job: Option<JobCommands>,
    /// The machine that the child runs on: one under `subagents.machines` in the user's settings, or `local`.
    pub machine: Option<String>,
}

impl ChildOptions {
    pub(crate) fn take_from(fields: &mut Fields) -> Result<Self, Refusal> {
        Ok(Self {
            cwd: fields.take("cwd")?,
            reads: fields.take("reads")?,
            progress: fields.take("progress")?,
            context: fields.take("context")?,
            model: fields.take::<String>("model")?.filter(|model| !model.trim().is_empty()),
            thinking: fields.take("thinking")?,
            fallback_models: fields.take("fallbackModels")?,
            tools: fields.take("tools")?,
            exclude_tools: fields.take("excludeTools")?,
            skills: fields.take("skills")?,
            extensions: fields.take("extensions")?,
            permissions: fields.take("permissions")?,
            output: fields.take("output")?,
            output_mode: fields.take("outputMode")?,
            output_schema: fields.take("outputSchema")?,
            spawns: fields.take::<Spawns>("spawns")?.map(|spawns| spawns.0),
            acceptance: fields.take("acceptance")?,
            completion_guard: fields.take("completionGuard")?,
            limits: Limits::take_from(fields)?,
            worktree: fields.take("worktree")?,
            sandbox: fields.take("sandbox")?,
            keep_background: fields.take("keepBackground")?,
            host: fields.take("host")?,
            backend: fields.take("backend")?,
            command: fields.take("command")?,
            job: fields.take("job")?,
            machine: fields.take::<String>("machine")?.filter(|machine| !machine.trim().is_empty()),
        })
    }

    /// The tools that these settings take away, whatever another source allows.
    pub(crate) fn denied_tools(&self) -> Vec<String> {
        let switched_off = self.tools.iter().flat_map(|list| list.switched_off.clone());
        self.exclude_tools.iter().flat_map(ToolList::denied).chain(switched_off).collect()
    }
}

/// Where a child's conversation starts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Context {
    /// With its task alone.
    Fresh,
    /// From a copy of the parent's conversation.
    Fork,
}

/// How hard a model thinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the levels are pi's, in rising order")]
pub enum Thinking {
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl Thinking {
    const WORDS: [(&str, Self); 7] = [
        ("off", Self::Off),
        ("minimal", Self::Minimal),
        ("low", Self::Low),
        ("medium", Self::Medium),
        ("high", Self::High),
        ("xhigh", Self::Xhigh),
        ("max", Self::Max),
    ];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::WORDS.iter().find(|(word, _)| word.eq_ignore_ascii_case(name)).map(|(_, level)| *level)
    }
}

/// What happens when a child calls a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Permission {
    /// It runs.
    Allow,
    /// It runs if the supervisor agrees.
    Ask,
    /// It is refused.
    Deny,
}

/// The file that gets an answer.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
#[schemars(inline, with = "WrittenOutputTarget")]
pub(crate) enum OutputTarget {
    Path(PathBuf),
    /// Whatever the agent's own settings say.
    Inherited,
    None,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
#[expect(dead_code, reason = "only its schema is used")]
enum WrittenOutputTarget {
    /// This file.
    Path(PathBuf),
    /// The agent's own file (`true`), or none (`false`).
    Flag(bool),
}

/// What later steps get of an answer that went to a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum OutputMode {
    /// The answer itself.
    #[default]
    Inline,
    /// A line that names the file.
    FileOnly,
}

/// Where a child runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Host {
    /// As a session in a pi process that it shares with other children.
    #[default]
    Pooled,
    /// In a pi process of its own.
    Process,
}

impl std::str::FromStr for Host {
    type Err = Refusal;

    fn from_str(name: &str) -> Result<Self, Refusal> {
        Self::read(&name.into(), &Place::default())
    }
}

/// A list of agents, or a word for all or none of them.
struct Spawns(Names);

impl Read for Spawns {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let names = if as_bool(value) == Some(true) { vec!["*".into()] } else { Names::read(value, place)?.0 };
        let pattern = |name: String| match name.to_lowercase().as_str() {
            "all" => Some("*".into()),
            "none" => None,
            _ => Some(name),
        };
        Ok(Self(Names(names.into_iter().filter_map(pattern).collect())))
    }
}

impl Read for Context {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        word(value, place, &[("fresh", Self::Fresh), ("fork", Self::Fork)])
    }
}

impl Read for Thinking {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        if as_bool(value) == Some(false) { Ok(Self::Off) } else { word(value, place, &Self::WORDS) }
    }
}

impl Read for Permission {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        match value {
            // Rules by command pattern cannot be told apart here, so the strictest stands for all.
            Value::Object(_) => {
                Ok(BTreeMap::<String, Self>::read(value, place)?.into_values().fold(Self::Allow, Ord::max))
            }
            _ => word(value, place, &[("allow", Self::Allow), ("ask", Self::Ask), ("deny", Self::Deny)]),
        }
    }
}

impl Read for OutputTarget {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        match as_bool(value) {
            Some(true) => Ok(Self::Inherited),
            Some(false) => Ok(Self::None),
            None => PathBuf::read(value, place).map(Self::Path),
        }
    }
}

impl Read for OutputMode {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        word(value, place, &[("inline", Self::Inline), ("file-only", Self::FileOnly)])
    }
}

impl Read for Host {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        word(value, place, &[("pooled", Self::Pooled), ("process", Self::Process)])
    }
}

impl fmt::Display for Thinking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        display_as_serialized(self, f)
    }
}
