//! What each command does.

mod control;
mod list;
mod logs;
mod mcp;
mod patches;
mod report;
mod run;
mod schema;

use std::process::ExitCode;

use muster_core::Refusal;
use muster_core::admit::Caller;
use muster_core::control::{Control, Destination, SteerMode};
use muster_runner::{Config, Engine, Error, Sweep};

use crate::args::{Cli, Command, Message, RunOrLatest};
use crate::output::{Output, print, say, warning};
use crate::render;
use crate::render::transcript::Length;
use crate::signals::Interrupts;

const DAY: std::time::Duration = std::time::Duration::from_secs(24 * 3600);

pub async fn execute(command: Command, output: Output) -> Result<ExitCode, Error> {
    let engine = Engine::new(Config::from_env()?);
    engine.recover().await.iter().for_each(|note| say(&warning(note)));
    let outcome = dispatch(&engine, command, output).await;
    engine.shutdown().await;
    outcome
}

async fn dispatch(engine: &Engine, command: Command, output: Output) -> Result<ExitCode, Error> {
    let warn =
        |warnings: &[String]| warnings.iter().filter(|_| output == Output::Text).for_each(|text| say(&warning(text)));
    let open = |run: &RunOrLatest| list::open_or_latest(engine, run.id.as_deref());
    match command {
        Command::Run { plan, detach } => return run::run(engine, plan, run::attachment(detach), output).await,
        Command::Resume(args) => return run::resume(engine, args, output).await,
        Command::Steer { message: Message { target, text }, follow_up } => {
            let mode = if follow_up { SteerMode::FollowUp } else { SteerMode::Steer };
            control::order(engine, target, |step| Control::Steer { step, text, mode }, output).await?;
        }
        Command::Reply(Message { target, text }) => {
            control::order(engine, target, |step| Control::Reply { step, text }, output).await?
        }
        Command::Pause(target) => control::order(engine, target, |step| Control::Pause { step }, output).await?,
        Command::Stop(target) => control::order(engine, target, |step| Control::Stop { step }, output).await?,
        Command::Append { run, plan } => {
            output.result(&engine.append(&engine.open(&run.id)?, run::read_file(&plan)?).await?, render::status)?;
        }
        Command::Diff { target, stat: false } => {
            patches::diff(&open(&target.run)?.diff(target.step.as_deref()).await?, output)?
        }
        Command::Diff { target, stat: true } => {
            output.result(&open(&target.run)?.diff_stat(target.step.as_deref()).await?, render::patches)?
        }
        Command::Apply { target, only, branch, commit, three_way } => {
            return patches::apply(engine, target, only, Destination::of(branch, commit, three_way)?, output).await;
        }
        Command::Discard(target) => {
            output.result(&engine.open(&target.id)?.discard(target.step.as_deref()).await?, render::patches)?
        }
        Command::Export { target, output: file, share } => {
            let page = engine.export(&open(&target.run)?, target.step.as_deref(), file.as_deref()).await?;
            output.result(&if share { engine.share(page).await? } else { page }, render::export)?;
        }
        Command::Gc { older_than, dry_run } => {
            let (age, sweep) = (DAY * older_than, if dry_run { Sweep::DryRun } else { Sweep::Remove });
            output
                .result(&engine.collect_garbage(age, sweep).await?, |collected| render::collected(collected, sweep))?;
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut <Cli as clap::CommandFactory>::command(), "muster", &mut script);
            print(&String::from_utf8_lossy(&script))?;
        }
        Command::Supervise => engine.serve_detached(Interrupts::catch()?.next()).await,
        Command::Wait(run) => return run::wait(&open(&run)?, output).await,
        Command::Check { plan, mermaid } => {
            let (plan, caller) = run::read(plan)?;
            let outline = engine.check(plan, &caller).await?;
            warn(&outline.warnings);
            output.result(&outline, if mermaid { render::mermaid } else { render::tree })?;
        }
        Command::List(args) => list::list(engine, args, output)?,
        Command::Status(run) => output.result(&open(&run)?.document().await?, render::status)?,
        Command::Report { run, html } => report::report(&open(&run)?, html.as_deref(), output).await?,
        Command::Watch { id } => {
            let latest = list::open_or_latest(engine, None).ok().map(|run| run.id().clone());
            crate::watch::watch(engine, id.as_deref(), latest).await?
        }
        Command::Logs { target, full, follow } => {
            let (run, step) = (open(&target.run)?, target.step.as_deref());
            let length = if full { Length::Full } else { Length::Folded };
            if follow {
                logs::follow(&run, step, length).await?
            } else {
                logs::logs(&run, step, length, output).await?
            }
        }
        Command::Agents => {
            let list = engine.agents(&Caller::default())?;
            warn(&list.warnings);
            output.result(&list, render::agents)?;
        }
        Command::Doctor => {
            let diagnosis = engine.diagnose(&Caller::default()).await?;
            output.result(&diagnosis, render::diagnosis)?;
            return Ok(if diagnosis.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        Command::Schema { of } => print(&format!("{:#}", schema::schema(of)))?,
        Command::Mcp(args) => mcp::mcp(engine, args, output).await?,
        Command::Serve => {
            let mut interrupts = Interrupts::catch()?;
            let served =
                muster_rpc_server::serve(engine.clone(), tokio::io::stdin(), tokio::io::stdout(), interrupts.next())
                    .await;
            served.map_err(|error| Error::Failed(Refusal::new("stdin", error.to_string(), "connect it to a pipe")))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
