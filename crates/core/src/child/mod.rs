//! What passes between a run and one child, whatever program the child is.

#[doc(hidden)]
pub mod job;
mod launch;
#[doc(hidden)]
pub mod model;
mod providers;
#[doc(hidden)]
pub mod sandbox;
mod tool;

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::launch::Persona;
pub use self::launch::{Ambient, ForkSetup, Launch, ModelChoice, Models, Powers, Setup, WorktreeRoots};
#[doc(hidden)]
pub use self::providers::{ProviderNames, Providers, Registration};
pub use self::tool::ToolCall;
#[doc(hidden)]
pub use self::tool::ToolDetail;
pub(crate) use self::tool::holds_tasks;
use crate::Usage;
use crate::plan::Thinking;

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
    /// A file tool that cannot ask first writes this file.
    #[doc(hidden)]
    Writing(PathBuf),
    /// What is known of its job, with the `job` backend, has changed.
    #[doc(hidden)]
    JobChanged(job::JobState),
    /// As [`ChildEvent::Warning`], for what many children may say alike.
    #[doc(hidden)]
    RunWarning(String),
    /// A shell step's command has ended, or has been cut off.
    #[doc(hidden)]
    Exited(Exited),
    /// More about a tool call. It comes after [`ChildEvent::ToolStarted`], or before [`ChildEvent::ToolEnded`].
    #[doc(hidden)]
    ToolDetail(Box<ToolDetail>),
}

/// How a shell step's command ended.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Exited {
    /// Its exit status, unless it was cut off.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Whether only the end of a stream was kept.
    pub is_cut: bool,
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

impl std::fmt::Display for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "job {}", self.id)?;
        self.node.iter().try_for_each(|node| write!(f, " on {node}"))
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
    /// May it send a request to a model: a turn, a retry, a compaction or cache warming? The answer may take long.
    ModelCall,
    /// May this tool run?
    ToolCall {
        /// The tool's name.
        tool: String,
        /// Its arguments as JSON, whole: somebody may be asked to approve them.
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
    /// As [`Request::ToolCall`], for a file tool of a child that works in a worktree.
    #[doc(hidden)]
    FileToolCall {
        /// The tool's name.
        tool: String,
        /// Its arguments as JSON, whole.
        arguments: String,
        /// The file or folder, with links resolved where the child's program can do that.
        path: PathBuf,
        /// What the tool does with it.
        access: FileAccess,
    },
    /// As [`Request::ModelCall`], from a child that can describe the request.
    #[doc(hidden)]
    ModelRequest(model::ModelRequest),
    /// Its provider has sent bytes, though perhaps no part of a reply.
    #[doc(hidden)]
    ModelAlive,
    /// The failed reply that follows was a rate limit, and the user lets pi try again.
    #[doc(hidden)]
    RateLimited(model::RateLimit),
    /// The reply that follows came with no usage.
    #[doc(hidden)]
    Unmetered {
        /// The reply's estimated size.
        tokens: u64,
    },
}

/// What a file tool does with its path.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileAccess {
    /// It writes there.
    Write,
    /// It reads there.
    Read,
    /// It reads something of the checkout's that the worktree lacks, such as ignored data.
    ReadUncopied,
}

/// A run's answer to a [`Request`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// Go ahead.
    Granted {
        /// For a model call: a user message that joins the conversation here. For a tool of ours: its result.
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
    /// The pi that it ran in was started from files or settings that have changed since. A new one can take it.
    #[doc(hidden)]
    Outdated(String),
}
