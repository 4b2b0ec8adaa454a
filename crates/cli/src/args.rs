//! The command line's grammar.

use std::num::NonZeroU64;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use muster_core::plan::Amount;
use serde_json::Value;

use crate::values;

/// Runs subagents for the pi coding agent.
#[derive(Parser)]
#[command(name = "muster", version)]
#[command(after_help = "Exit status: 0 on success, 1 if a run ends in any other way, 2 if the input is refused.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object on stdout
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a plan, or one task
    Run {
        #[command(flatten)]
        plan: PlanArgs,
        /// Leave it running, and print its document at once
        #[arg(long)]
        detach: bool,
    },
    /// Show what a plan would run, on which model, with which tools
    Check {
        #[command(flatten)]
        plan: PlanArgs,
        /// Print a Mermaid flowchart in place of the tree
        #[arg(long)]
        mermaid: bool,
    },
    /// List runs: first those that need you or are under way, then the newest
    List(ListArgs),
    /// Show a run and its steps
    Status(RunOrLatest),
    /// Follow a run to its end, and print its output
    Wait(RunOrLatest),
    /// Print the transcripts of a run's steps
    Logs {
        #[command(flatten)]
        target: Subject,
        /// Fold no output
        #[arg(long)]
        full: bool,
        /// Keep printing lines as they come, until the run ends
        #[arg(short, long, conflicts_with = "json")]
        follow: bool,
    },
    /// Print a run as Markdown, for a pull request or a CI summary
    Report {
        #[command(flatten)]
        run: RunOrLatest,
        /// Write one page instead, with a timeline, diffs and transcripts. `-` is stdout
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
    },
    /// Inspect and control runs in the terminal
    Watch {
        /// Only this run
        #[arg(conflicts_with = "json")]
        id: Option<String>,
    },
    /// Send a message to a child, or to all that are running
    Steer {
        #[command(flatten)]
        message: Message,
        /// Deliver it only once the child has answered
        #[arg(long)]
        follow_up: bool,
    },
    /// Answer a child's question
    Reply(Message),
    /// Interrupt a run or a child, to be resumed
    Pause(Target),
    /// End a run or a child
    Stop(Target),
    /// Continue a paused, lost, stopped, failed or partial run, or follow up on a finished child
    Resume(ResumeArgs),
    /// Add nodes to a running chain
    Append {
        #[command(flatten)]
        run: RunArg,
        /// A plan, a node or a list of nodes: a file, `-` for stdin, or the name of a saved plan
        plan: PathBuf,
    },
    /// Print the changes made in a run's worktrees
    Diff {
        #[command(flatten)]
        target: Subject,
        /// Print only their size, file by file
        #[arg(long)]
        stat: bool,
    },
    /// Apply those changes to the checkout
    Apply {
        #[command(flatten)]
        target: Target,
        /// Leave out every step that is not complete
        #[arg(long, value_name = "WHICH")]
        only: Option<Only>,
        /// Make a new branch of them, and leave the checkout alone. `{step}` or `{label}` in NAME gives each step its own
        #[arg(long, value_name = "NAME", group = "to")]
        branch: Option<String>,
        /// Commit them too
        #[arg(long, group = "to")]
        commit: bool,
        /// Where they conflict, write conflict markers
        #[arg(long = "3way", group = "to")]
        three_way: bool,
    },
    /// Delete those changes
    Discard(Target),
    /// Write a child's session as HTML
    Export {
        #[command(flatten)]
        target: Subject,
        /// The file to write [default: session.html in the step's folder]
        #[arg(short, long)]
        output: Option<PathBuf>,
        /// Also put it in a secret gist, with `gh`. The run must then be named
        #[arg(long, requires = "id")]
        share: bool,
    },
    /// Remove old runs, but none that can go on or holds unapplied work
    Gc {
        /// Only runs that ended at least this many days ago
        #[arg(long, value_name = "DAYS", default_value_t = 7)]
        older_than: u32,
        /// Only say what would be removed
        #[arg(long)]
        dry_run: bool,
    },
    /// List the agents in reach of this folder
    Agents,
    /// Check that pi, its models and the pool work
    Doctor,
    /// Print a JSON Schema
    Schema {
        #[arg(default_value = "plan")]
        of: SchemaOf,
    },
    /// Serve JSON-RPC on stdin and stdout
    Serve,
    /// Serve the `subagent` tool to any agent, over MCP on stdin and stdout
    Mcp(McpArgs),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    #[command(name = muster_runner::SUPERVISE_COMMAND, hide = true)]
    Supervise,
}

#[derive(Args)]
pub struct PlanArgs {
    /// A JSON, YAML or JavaScript file, `-` for stdin, or the name of a saved plan
    #[arg(required_unless_present = "task")]
    pub plan: Option<PathBuf>,
    /// The task of one child; with a plan, its `task`
    #[arg(short, long, allow_hyphen_values = true)]
    pub task: Option<String>,
    /// Gives one of the plan's `args` this text; may be repeated
    #[arg(long = "arg", value_name = "NAME=TEXT", value_parser = values::named_text, requires = "plan")]
    pub arg: Vec<(String, String)>,
    /// Gives the plan's `args` these values, as a JSON object. A script takes any JSON
    #[arg(long, value_name = "JSON", value_parser = values::json, requires = "plan")]
    pub args: Option<Value>,
    /// The agent of that one child [default: delegate]
    #[arg(short, long, conflicts_with = "plan")]
    pub agent: Option<String>,
    /// The model of that one child
    #[arg(short, long, conflicts_with = "plan")]
    pub model: Option<String>,
    /// Trust this project's agents and pi resources, for this run only
    #[arg(long)]
    pub approve: bool,
    /// The run's hard budget, such as 2.50. It replaces the plan's
    #[arg(long, value_name = "DOLLARS", value_parser = values::dollars)]
    pub max_cost: Option<Amount>,
    /// The same, in tokens, such as 50k
    #[arg(long, value_name = "TOKENS", value_parser = values::tokens)]
    pub max_tokens: Option<Amount>,
    /// The run's deadline, such as 90s, 10m or 1h30m. A bare number is seconds
    #[arg(long, value_name = "DURATION", value_parser = values::milliseconds)]
    pub timeout: Option<NonZeroU64>,
}

#[derive(Args)]
pub struct RunArg {
    /// The run's ID, or a unique prefix of it
    pub id: String,
}

#[derive(Args)]
pub struct Target {
    /// The run's ID, or a unique prefix of it
    pub id: String,
    /// Only this step: its ID, or a label that only it has
    #[arg(long, value_name = "STEP_ID")]
    pub step: Option<String>,
}

#[derive(Args)]
pub struct RunOrLatest {
    /// The run's ID, or a unique prefix of it [default: this folder's latest run]
    pub id: Option<String>,
}

/// What a command that only looks is about.
#[derive(Args)]
pub struct Subject {
    #[command(flatten)]
    pub run: RunOrLatest,
    /// Only this step: its ID, or a label that only it has
    #[arg(long, value_name = "STEP_ID")]
    pub step: Option<String>,
}

#[derive(Args)]
pub struct ListArgs {
    /// Show at most this many [default: 20, or all with --json]
    #[arg(short = 'n', long)]
    pub limit: Option<usize>,
    /// Only the runs of this folder, and of those below it
    #[arg(long, conflicts_with = "cwd")]
    pub here: bool,
    /// The same, for another folder
    #[arg(long, alias = "folder", value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    /// Only those in these states. `running` includes `asking`, `waiting` and `stuck`
    #[arg(long, value_delimiter = ',', value_parser = STATES)]
    pub state: Vec<String>,
}

const STATES: [&str; 10] =
    ["running", "asking", "waiting", "stuck", "complete", "partial", "failed", "paused", "stopped", "lost"];

#[derive(Args)]
pub struct Message {
    #[command(flatten)]
    pub target: Target,
    /// What to say
    #[arg(allow_hyphen_values = true)]
    pub text: String,
}

#[derive(Args)]
pub struct ResumeArgs {
    /// The run's ID, or a unique prefix of it
    pub id: String,
    /// The step that gets the message: its ID, or a label that only it has
    #[arg(long, value_name = "STEP_ID")]
    pub step: Option<String>,
    /// A message for the interrupted children, or a follow-up for a finished one
    #[arg(short, long, allow_hyphen_values = true)]
    pub message: Option<String>,
    /// A new hard budget for the whole run, with what it has spent
    #[arg(long, value_name = "DOLLARS", value_parser = values::dollars)]
    pub max_cost: Option<Amount>,
    /// The same, in tokens
    #[arg(long, value_name = "TOKENS", value_parser = values::tokens)]
    pub max_tokens: Option<Amount>,
    /// A new `maxItems` for the fan-out that had too many
    #[arg(long, value_name = "N")]
    pub max_items: Option<u64>,
    /// A new `maxChildren` for the run
    #[arg(long, value_name = "N")]
    pub max_children: Option<u64>,
    /// An edited script to go on with. Every call whose content is unchanged is reused
    #[arg(long, value_name = "FILE")]
    pub script: Option<String>,
    /// Leave it running, and print its document at once
    #[arg(long)]
    pub detach: bool,
}

#[derive(Args)]
#[command(
    after_help = "The server runs outside its client's sandbox and permission prompts. Only these flags and your \
                        settings limit what children do."
)]
pub struct McpArgs {
    /// Print the registration for a client, with the other flags that are given, and serve nothing
    #[arg(long, value_name = "CLIENT", ignore_case = true)]
    pub config: Option<McpClient>,
    /// No child changes a file: a read-only sandbox, and no tools but those that read, and bash
    #[arg(long, group = "confined")]
    pub read_only: bool,
    /// Every step runs in this sandbox, or in a narrower one
    #[arg(long, value_name = "MODE", num_args = 0..=1, default_missing_value = "workspace", group = "confined")]
    pub sandbox: Option<SandboxArg>,
    /// Commands in the sandbox may use the network
    #[arg(long, requires = "confined")]
    pub network: bool,
    /// The most that one run may cost, such as 2.50. A plan's lower budget stands
    #[arg(long, value_name = "DOLLARS", value_parser = values::dollars)]
    pub max_cost: Option<Amount>,
    /// Trust the project's agents, plans and pi resources
    #[arg(long)]
    pub approve: bool,
    /// The project's folder [default: the current one]
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    /// The client's time limit for one call. Each returns before that [default: 60s, or 30m for Claude Code]
    #[arg(long, value_name = "DURATION", value_parser = values::milliseconds)]
    pub call_timeout: Option<NonZeroU64>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum McpClient {
    #[value(alias = "claude-code")]
    Claude,
    Codex,
    Opencode,
    #[value(alias = "cursor-agent")]
    Cursor,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SandboxArg {
    ReadOnly,
    Workspace,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Only {
    Complete,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SchemaOf {
    /// A plan
    Plan,
    /// The run document
    Document,
    /// An event of a run
    Event,
    /// The JSON-RPC methods, as OpenRPC
    Rpc,
    /// For `cargo xtask codegen`: the extension's constants
    #[value(hide = true)]
    Extension,
    /// For `cargo xtask codegen`: the types and constants of the scripts inside pi
    #[value(hide = true)]
    ChildScripts,
}
