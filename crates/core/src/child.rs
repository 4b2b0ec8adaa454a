//! What passes between a run and one child, whatever program the child is.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agent::{Ceiling, PromptMode};
use crate::backend::Recipe;
use crate::plan::{Host, Thinking};
use crate::{OutputSchema, StepId, Usage};

/// Everything needed to start a child. It waits for a [`ChildCommand::Prompt`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Launch {
    /// The program that it is.
    pub recipe: Recipe,
    /// The folder that it works in.
    pub cwd: PathBuf,
    /// Where it runs.
    pub host: Host,
    /// Its session file. If that exists, the child continues it. `None` keeps no session.
    pub session: Option<PathBuf>,
    /// The step that waits for it, if it is a reviewer or a nested child. Its place under the
    /// machine's cap may be lent to this child, so that waiting parents cannot fill the machine.
    pub parent: Option<StepId>,
    /// Its model.
    pub model: ModelChoice,
    /// What it may use.
    pub powers: Powers,
    /// How it behaves.
    pub setup: Setup,
}

impl Launch {
    /// A pi child with no session, on its default model.
    pub fn new(cwd: PathBuf, host: Host, powers: Powers) -> Self {
        Self { cwd, host, powers, ..Self::default() }
    }
}

/// A model, and how hard it thinks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ModelChoice {
    /// `provider/id`. `None` is pi's default model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// `None` is pi's default level.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<Thinking>,
}

/// What a child may use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Powers {
    /// Its only tools, as names and `*` patterns. `None` is pi's default set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
    /// Tools that it never gets.
    pub exclude_tools: Vec<String>,
    /// Whether it may reach MCP servers.
    pub mcp: Ambient,
    /// Whether it loads the extensions that pi finds.
    pub ambient_extensions: Ambient,
    /// Extensions that it loads besides, as pi's `-e` takes them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
    /// Whether it is offered the skills that pi finds.
    pub ambient_skills: Ambient,
    /// Whether it reads `AGENTS.md` and `CLAUDE.md`.
    pub context_files: Ambient,
    /// Whether pi trusts the project. `None` leaves that to pi's saved decision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_trusted: Option<bool>,
    /// The ceiling that any muster it starts must inherit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ceiling: Option<Ceiling>,
}

impl Powers {
    /// Whether its lists leave a child this tool.
    pub(crate) fn allow(&self, tool: &str) -> bool {
        let covers = |patterns: &[String]| patterns.iter().any(|pattern| crate::agent::matches(pattern, tool));
        self.tools.as_deref().is_none_or(covers) && !covers(&self.exclude_tools)
    }

    /// A child with a choice of extensions of its own does not share a process: their code could end it.
    pub fn need_own_process(&self) -> bool {
        !self.extensions.is_empty() || self.ambient_extensions == Ambient::Off
    }
}

/// Whether a child gets something that pi would find by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Ambient {
    /// It does.
    #[default]
    On,
    /// It does not.
    Off,
}

impl Ambient {
    pub(crate) fn when(on: bool) -> Self {
        if on { Self::On } else { Self::Off }
    }
}

/// What muster's code inside a child does for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Setup {
    /// Takes the place of pi's system prompt.
    pub replace_prompt: Option<Arc<str>>,
    /// Follows the system prompt, and the user's own additions to it.
    pub append_prompt: String,
    /// With a schema, the child gets the `structured_output` tool.
    pub output_schema: Option<OutputSchema>,
    /// Whether it sends [`Request::ToolCall`] before each tool runs.
    pub ask_before_tools: bool,
    /// Whether it must send [`Request::ModelCall`] before each request to a model. A pi child always does.
    pub ask_before_model: bool,
    /// The agents that it may delegate to, if any. It then gets the `subagent` tool.
    pub subagent: Option<String>,
}

/// An agent's system prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Persona {
    /// The prompt.
    pub text: Arc<str>,
    /// What it does to pi's.
    pub mode: PromptMode,
}

/// Something that a child, or the process under it, did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ChildEvent {
    /// A scheduler has taken its work, or has given it a node. This may come at any time in its step.
    Placed(Job),
    /// It has left any queue, and is starting.
    Spawned,
    /// It can take a prompt: after start-up, and after [`ChildCommand::SwitchModel`].
    Ready {
        /// `provider/id` of the model that it will use, if it has one.
        model: Option<String>,
        /// Whether that model has a price.
        priced: bool,
    },
    /// It refused a prompt or a model, for this reason, and is idle.
    Refused(String),
    /// A message of ours has become part of its conversation.
    Heard(String),
    /// It could not take the last [`ChildCommand::Steer`] just then.
    SteerRefused,
    /// It is about to send a request to its model.
    TurnStarted,
    /// The next piece of a reply's text.
    Text(String),
    /// The model is producing something other than text: thoughts, or a tool call.
    Progress,
    /// A reply has ended.
    Reply(Reply),
    /// It paid for something other than a reply: a tool, a compaction or cache warming.
    Spent(Usage),
    /// A tool has started.
    ToolStarted {
        /// Tells parallel calls apart.
        call: String,
        /// The tool's name.
        tool: String,
        /// Its main argument, cut short.
        summary: String,
    },
    /// A tool has ended.
    ToolEnded {
        /// As in [`ChildEvent::ToolStarted`].
        call: String,
        /// Whether it gave an error.
        failed: bool,
    },
    /// It has begun to compact its conversation.
    Compacting,
    /// It waits this long before it tries a failed request again.
    Retrying {
        /// The wait.
        delay_ms: u64,
    },
    /// It waits for a [`ChildCommand::Answer`].
    Asked {
        /// Pairs the answer with the request.
        id: String,
        /// What it asks.
        request: Request,
    },
    /// It has nothing more to do until it is prompted again.
    Settled,
    /// A line from its stderr, or other text that is not part of the protocol.
    Diagnostic(String),
    /// Something has gone wrong that changes no verdict, but that the user should know.
    Warning(String),
    /// It has ended, and so have its processes. This is its last event, and it comes exactly once.
    Gone(Exit),
}

/// Work as a scheduler knows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Job {
    /// The scheduler's ID for it.
    pub id: String,
    /// The node that runs it, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

impl Job {
    /// The job with this ID, on that node.
    pub fn new(id: String, node: Option<String>) -> Self {
        Self { id, node }
    }
}

/// One reply of a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// Its text, without thoughts and tool calls.
    pub text: String,
    /// How it ended.
    pub end: ReplyEnd,
    /// `provider/id` of the model that gave it.
    pub model: Option<String>,
    /// What it cost. `turns` is 1, or 0 for a reply that failed or was aborted.
    pub usage: Usage,
}

impl Reply {
    /// A reply that names no model.
    pub fn new(text: impl Into<String>, end: ReplyEnd, usage: Usage) -> Self {
        Self { text: text.into(), end, model: None, usage }
    }

    /// The same reply, from this model.
    #[must_use]
    pub fn by(self, model: Option<String>) -> Self {
        Self { model, ..self }
    }
}

/// How a reply ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ReplyEnd {
    /// The model had finished.
    Done,
    /// The model called tools.
    ToolUse,
    /// The model's output limit cut it.
    Length,
    /// It was aborted.
    Aborted,
    /// The provider failed, with this message.
    Error(String),
}

/// What a child asks of its run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Request {
    /// May it send a request to a model: a turn, a retry, a compaction or cache warming?
    ModelCall,
    /// May this tool run?
    ToolCall {
        /// The tool's name.
        tool: String,
        /// Its arguments as JSON, cut short.
        arguments: String,
    },
    /// It called `structured_output`.
    StructuredOutput {
        /// The argument, exactly as the model wrote it.
        #[serde(default)]
        value: Value,
    },
    /// It called `contact_supervisor`, and waits for a decision.
    Question {
        /// The question.
        text: String,
    },
    /// It called `contact_supervisor` to say how it is getting on.
    Progress {
        /// The news.
        text: String,
    },
    /// It called `subagent`, and waits for the result.
    Delegate {
        /// The tool's arguments.
        plan: Value,
    },
    /// The failed reply that follows means that its conversation no longer fits the model.
    ContextOverflow,
}

/// A run's answer to a [`Request`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// Go ahead.
    Granted {
        /// For a model call: a last user message for this one request. For a tool of ours: its result.
        note: Option<String>,
    },
    /// No. A tool call fails with the reason; a model call is not sent, and the child settles.
    Denied {
        /// What the model is told.
        reason: String,
    },
}

/// What a run tells a child.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ChildCommand {
    /// Work on this text, which is never read as a command or a template.
    Prompt(Arc<str>),
    /// Take this text in before the next request, or at once if idle. [`ChildEvent::Heard`] or
    /// [`ChildEvent::SteerRefused`] follows.
    Steer(Arc<str>),
    /// Continue the conversation on this model. [`ChildEvent::Ready`] or [`ChildEvent::Refused`] follows.
    SwitchModel {
        /// `provider/id`.
        id: String,
        /// `None` keeps the level.
        thinking: Option<Thinking>,
    },
    /// Answers a [`ChildEvent::Asked`].
    Answer {
        /// The request's.
        id: String,
        /// The answer.
        answer: Answer,
    },
}

/// What becomes of the processes that a child leaves behind.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Background {
    /// They are ended.
    End,
    /// They live on. Only a child in a process of its own can keep them.
    Keep,
}

/// How a child's life ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Exit {
    /// It was closed.
    Closed,
    /// It could not be started. The text names the cause and the fix.
    Unstartable(String),
    /// Its process ended unasked. The text has the exit status and the end of its stderr.
    Died(String),
    /// The pool could not start it, for this reason. A process of its own may.
    Declined(String),
    /// The pool died or stopped answering under it.
    HostLost(String),
}

/// The models that a user's pi can call.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Models {
    /// Each as `provider/id`.
    pub available: Vec<String>,
    /// The one that pi picks when none is named.
    pub default: Option<String>,
}

impl Models {
    /// These models, with that default.
    pub fn new(available: Vec<String>, default: Option<String>) -> Self {
        Self { available, default }
    }
}
