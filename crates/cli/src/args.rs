//! The command line's grammar.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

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
    Run(PlanArgs),
    /// Show what a plan would run, on which model, with which tools
    Check {
        #[command(flatten)]
        plan: PlanArgs,
        /// Print a Mermaid flowchart in place of the tree
        #[arg(long)]
        mermaid: bool,
    },
    /// List runs, the newest first
    List {
        /// Show at most this many [default: 20, or all with --json]
        #[arg(short = 'n', long)]
        limit: Option<usize>,
    },
    /// Show a run and its steps
    Status(RunArg),
    /// Wait for a run to end, and print its output
    Wait(RunArg),
    /// Print the transcripts of a run's steps
    Logs {
        #[command(flatten)]
        run: RunArg,
        /// Only this step
        #[arg(long, value_name = "STEP_ID")]
        step: Option<String>,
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
}

#[derive(Args)]
pub struct PlanArgs {
    /// A JSON or YAML file, `-` for stdin, or the name of a saved plan
    #[arg(required_unless_present = "task")]
    pub plan: Option<PathBuf>,
    /// The task of one child; with a plan, its `task`
    #[arg(short, long, allow_hyphen_values = true)]
    pub task: Option<String>,
    /// The agent of that one child [default: delegate]
    #[arg(short, long, conflicts_with = "plan")]
    pub agent: Option<String>,
    /// The model of that one child
    #[arg(short, long, conflicts_with = "plan")]
    pub model: Option<String>,
    /// Trust this project's agents and pi resources, for this run only
    #[arg(long)]
    pub approve: bool,
}

#[derive(Args)]
pub struct RunArg {
    /// The run's ID, or a unique prefix of it
    pub id: String,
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
}
