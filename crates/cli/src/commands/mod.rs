//! What each command does.

mod control;
mod logs;
mod patches;
mod run;
mod schema;

use std::process::ExitCode;

use muster_core::Refusal;
use muster_core::admit::Caller;
use muster_core::control::{Control, Destination, SteerMode};
use muster_runner::{Config, Engine, Error, Sweep};

use crate::args::{Cli, Command, Message};
use crate::output::{Output, print, say, warning};
use crate::render;
use crate::signals::Interrupts;

const DAY: std::time::Duration = std::time::Duration::from_secs(24 * 3600);
const RUNS_LISTED: usize = 20;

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
            patches::diff(&engine.open(&target.id)?.diff(target.step.as_deref()).await?, output)?
        }
        Command::Diff { target, stat: true } => {
            output.result(&engine.open(&target.id)?.diff_stat(target.step.as_deref()).await?, render::patches)?
        }
        Command::Apply { target, only, branch, commit, three_way } => {
            return patches::apply(engine, target, only, Destination::of(branch, commit, three_way)?, output).await;
        }
        Command::Discard(target) => {
            output.result(&engine.open(&target.id)?.discard(target.step.as_deref()).await?, render::patches)?
        }
        Command::Export { target, output: file, share } => {
            let page = engine.export(&engine.open(&target.id)?, target.step.as_deref(), file.as_deref()).await?;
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
        Command::Wait(run) => {
            let run = engine.open(&run.id)?;
            return run::report(&run, &run.wait().await?, output);
        }
        Command::Check { plan, mermaid } => {
            let (plan, caller) = run::read(plan)?;
            let outline = engine.check(plan, &caller).await?;
            warn(&outline.warnings);
            output.result(&outline, if mermaid { render::mermaid } else { render::tree })?;
        }
        Command::List { limit } => {
            let mut list = engine.list()?;
            list.runs.truncate(limit.unwrap_or(if output == Output::Json { usize::MAX } else { RUNS_LISTED }));
            warn(&list.warnings);
            output.result(&list, render::runs)?;
        }
        Command::Status(run) => output.result(&engine.open(&run.id)?.document().await?, render::status)?,
        Command::Watch { id } => crate::watch::watch(engine, id.as_deref()).await?,
        Command::Logs { target, follow: true } => {
            logs::follow(&engine.open(&target.id)?, target.step.as_deref()).await?
        }
        Command::Logs { target, .. } => logs::logs(&engine.open(&target.id)?, target.step.as_deref(), output).await?,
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
