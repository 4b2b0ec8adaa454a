//! `muster mcp`: the server, or a client's registration of it.

use std::path::Path;
use std::time::Duration;

use clap::ValueEnum;
use muster_core::Refusal;
use muster_core::admit::Caller;
use muster_core::agent::Ceiling;
use muster_core::plan::SandboxMode;
use muster_mcp_server::{Client, Launch, Options};
use muster_platform::RealPath;
use muster_runner::{Engine, Error};

use crate::args::{McpArgs, McpClient, SandboxArg};
use crate::output::{Output, say};
use crate::signals::Interrupts;

pub async fn mcp(engine: &Engine, args: McpArgs, output: Output) -> Result<(), Error> {
    let call_timeout = args.call_timeout.map(|ms| Duration::from_millis(ms.get()));
    let caller = caller(&args)?;
    let Some(client) = args.config else {
        let (options, mut interrupts) = (Options { caller, call_timeout }, Interrupts::catch()?);
        let served = muster_mcp_server::serve(
            engine.clone(),
            options,
            tokio::io::stdin(),
            tokio::io::stdout(),
            interrupts.next(),
        );
        return served
            .await
            .map_err(|error| Error::Failed(Refusal::new("stdin", error.to_string(), "connect a client")));
    };
    let client = match client {
        McpClient::Claude => Client::ClaudeCode,
        McpClient::Codex => Client::Codex,
        McpClient::Opencode => Client::Opencode,
        McpClient::Cursor => Client::Cursor,
    };
    let program = std::env::current_exe().map_err(|error| Refusal::new("muster", error.to_string(), "reinstall it"))?;
    let variables = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).collect();
    let cwd = caller.cwd.filter(|_| args.cwd.is_some());
    let registration = client.registration(Launch { program, flags: flags(&args), cwd, call_timeout, variables });
    if output == Output::Text {
        say(registration.place);
    }
    output.result(&registration, |registration| registration.text.clone())
}

fn caller(args: &McpArgs) -> Result<Caller, Refusal> {
    let folder = args.cwd.as_deref().unwrap_or(Path::new("."));
    let no_folder =
        |error| Refusal::new("--cwd", format!("{}: {error}", folder.display()), "name the project's folder");
    let mut caller = Caller::default();
    // With the `.`, a path that is not a folder fails.
    caller.cwd = Some(folder.join(".").real_path().map_err(no_folder)?);
    caller.project_trusted = Some(args.approve);
    caller.distrusts_others = true;
    caller.limit_flags.cost_ceiling = args.max_cost;
    caller.ceiling = match args.sandbox {
        Some(SandboxArg::Workspace) => Ceiling::sandboxed(SandboxMode::Workspace, args.network),
        Some(SandboxArg::ReadOnly) => Ceiling::sandboxed(SandboxMode::ReadOnly, args.network),
        None if args.read_only => Ceiling::read_only(args.network),
        None => Ceiling::default(),
    };
    Ok(caller)
}

/// The flags that a registration passes on as they are.
fn flags(args: &McpArgs) -> Vec<String> {
    let switches = [("--read-only", args.read_only), ("--network", args.network), ("--approve", args.approve)];
    let switches = switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_owned());
    let sandbox =
        args.sandbox.and_then(|mode| mode.to_possible_value()).map(|it| format!("--sandbox={}", it.get_name()));
    sandbox.into_iter().chain(switches).chain(args.max_cost.map(|most| format!("--max-cost={}", most.0))).collect()
}
