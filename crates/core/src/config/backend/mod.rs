//! The programs that a child can be, and what each of them can do.

mod commands;
mod setup;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[doc(hidden)]
pub use self::commands::Script;
pub use self::commands::{CommandLine, JobCommands, Program};
pub(crate) use self::setup::CliSettings;
pub use self::setup::{Cli, Price};
use crate::Refusal;
use crate::config::input::{Place, Read, word};

/// The kind of program that a child is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// A pi session.
    #[default]
    Pi,
    /// OpenAI's Codex CLI.
    Codex,
    /// Anthropic's Claude Code.
    Claude,
    /// Cursor's agent CLI.
    Cursor,
    /// The step's `command`, with the task on stdin and the answer on stdout.
    Command,
    /// Work that runs elsewhere, through the step's `job` commands.
    Job,
}

/// How to start a child's program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "backend", rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is the backend of its name")]
pub enum Recipe {
    #[default]
    Pi,
    Codex(Cli),
    Claude(Cli),
    Cursor(Cli),
    Command(Program),
    Job(JobCommands),
    /// A step with `run`.
    #[doc(hidden)]
    Shell(Script),
    /// A step with `approve`. Nothing is started.
    #[doc(hidden)]
    Person,
}

impl Recipe {
    /// The kind of program that it starts.
    pub fn backend(&self) -> Backend {
        match self {
            Self::Pi => Backend::Pi,
            Self::Codex(_) => Backend::Codex,
            Self::Claude(_) => Backend::Claude,
            Self::Cursor(_) => Backend::Cursor,
            Self::Command(_) | Self::Shell(_) | Self::Person => Backend::Command,
            Self::Job(_) => Backend::Job,
        }
    }
}

/// Something that not every backend can do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ability {
    /// It can be given another message in the same conversation: a steer, a repair or a follow-up.
    Resume,
    /// It reports each request's tokens, and asks before the next.
    Usage,
    Cost,
    Models,
    Thinking,
    ToolEvents,
    /// It keeps to a list of tools, at least as to whether it may write.
    ToolList,
    /// It asks before each tool call.
    ToolRules,
    Extensions,
    /// It can start from a copy of its parent's session.
    Fork,
    /// It can be given `structured_output`, `contact_supervisor` and `subagent`.
    OurTools,
    /// Its processes can outlive it.
    KeepBackground,
}

impl Backend {
    fn abilities(self) -> &'static [Ability] {
        use Ability::*;
        match self {
            Self::Pi => &[
                Resume,
                Models,
                ToolEvents,
                ToolList,
                Thinking,
                Usage,
                Cost,
                ToolRules,
                Extensions,
                Fork,
                OurTools,
                KeepBackground,
            ],
            Self::Claude => &[Resume, Models, ToolEvents, ToolList, Thinking, Usage, Cost, ToolRules],
            Self::Codex => &[Resume, Models, ToolEvents, ToolList, Thinking, Usage],
            Self::Cursor => &[Resume, Models, ToolEvents, ToolList],
            Self::Command | Self::Job => &[],
        }
    }

    pub(crate) fn can(self, ability: Ability) -> bool {
        self.abilities().contains(&ability)
    }

    /// Whether it is a model with a system prompt, and not a plain program.
    pub(crate) fn is_agent(self) -> bool {
        !matches!(self, Self::Command | Self::Job)
    }

    /// Whether its work can go on elsewhere after its step has been cut off.
    pub(crate) fn may_outlive_its_step(self) -> bool {
        self == Self::Job
    }

    /// The refusal of a setting that needs an ability which this backend lacks.
    pub(crate) fn lacks(self, ability: Ability, place: impl fmt::Display) -> Refusal {
        let what = match ability {
            Ability::Resume => "take a second message",
            Ability::Usage => "be stopped between requests to its model",
            Ability::Cost => "say what it costs",
            Ability::Models => "be told a model",
            Ability::Thinking => "be told a thinking level",
            Ability::ToolEvents => "say which tool it runs",
            Ability::ToolList => "be held to a list of tools",
            Ability::ToolRules => "be stopped before a tool call",
            Ability::Extensions => "load extensions, which only pi has",
            Ability::Fork => "continue a parent's session, which only pi has",
            Ability::OurTools => "use muster's tools, which only pi has",
            Ability::KeepBackground => "leave processes running",
        };
        let able: Vec<&str> =
            Self::WORDS.iter().filter(|(_, other)| other.can(ability)).map(|(word, _)| *word).collect();
        let hint = match (self, ability) {
            (Self::Codex, Ability::Cost) => {
                "limit tokens instead, or name its `model` and price that under `subagents.backends.codex.prices`"
                    .into()
            }
            _ => format!("leave that out, or use a backend that can: {}", able.join(", ")),
        };
        Refusal::new(place, format!("backend `{self}` cannot {what}"), hint)
    }

    const WORDS: [(&str, Self); 6] = [
        ("pi", Self::Pi),
        ("codex", Self::Codex),
        ("claude", Self::Claude),
        ("cursor", Self::Cursor),
        ("command", Self::Command),
        ("job", Self::Job),
    ];
}

impl Read for Backend {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        word(value, place, &Self::WORDS)
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::types::outcome::display_as_serialized(self, f)
    }
}
