//! The far end's life: it greets, takes on its environment, and serves until it is done or has lost the near end.

mod replica;
mod step;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::{Command, ExitCode};
use std::time::Duration;

use muster_platform::signals::Interrupts;
use muster_platform::this_process;
use tokio::sync::mpsc;
use tokio::time::timeout;

use self::step::Stay;
use super::messages::{GREETING, Greeting, Terms, ToFar, ToNear, VERSION};
use super::wire::{Inbox, Item, Lines, Outbox};
use super::{ORDERS_QUEUED, REMOTE_COMMAND, REPORTS_QUEUED};
use crate::{Config, Engine};

const TERMS_LIMIT: Duration = Duration::from_secs(60);
const MAX_TERMS_BYTES: usize = 1 << 20;
/// Slurm kills a job 30 s after it has asked it to end, by default.
const PARTING_LIMIT: Duration = Duration::from_secs(10);

type Orders = mpsc::Receiver<Item<ToFar>>;

/// Runs the far end. `args` are those after the subcommand: none, or once it has greeted, the limit on silence.
pub fn main(args: Vec<OsString>) -> ExitCode {
    let outcome = match args.first().and_then(|ms| ms.to_str()?.parse().ok()) {
        None => Err(greet().to_string()),
        Some(ms) => serve_on_stdio(Duration::from_millis(ms)),
    };
    let Err(why) = outcome else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "muster: {why}");
    ExitCode::FAILURE
}

/// Variables come over the pipe, where no shell reads them and no `ps` shows them. To have them, it starts again.
fn greet() -> io::Error {
    let attempt = || {
        let var = |name| std::env::var(name).ok();
        let greeting = Greeting { version: VERSION.into(), job: var("SLURM_JOB_ID"), node: var("SLURMD_NODENAME") };
        writeln!(io::stdout(), "\n{GREETING}{}", serde_json::to_string(&greeting)?)?;
        let terms: Terms = serde_json::from_slice(&first_line()?)?;
        let mut again = Command::new(std::env::current_exe()?);
        // A Slurm job that is given no environment has neither of these.
        let basics =
            [("HOME", std::env::home_dir().unwrap_or_default()), ("PATH", "/usr/local/bin:/usr/bin:/bin".into())];
        again.envs(basics.into_iter().filter(|(name, _)| var(name).is_none()));
        // Or bash would take each tool call for a new login, and run `.bashrc` again.
        again.env("SHLVL", "1");
        again.envs(terms.env).arg(REMOTE_COMMAND).arg(terms.lost_after_ms.to_string());
        Err(this_process::replace_with(&mut again))
    };
    let Err::<std::convert::Infallible, _>(error) = attempt();
    error
}

/// Reads no byte past the line's end.
fn first_line() -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    while line.len() < MAX_TERMS_BYTES
        && let Some(byte) = this_process::read_stdin_byte(TERMS_LIMIT)?
    {
        if byte == b'\n' {
            return Ok(line);
        }
        line.push(byte);
    }
    Err(io::Error::other("no supervisor has answered"))
}

fn serve_on_stdio(lost_after: Duration) -> Result<(), String> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| error.to_string())?;
    let config = Config::from_env().map_err(|refusal| refusal.to_string())?;
    let outcome = runtime.block_on(serve(Engine::new(config), lost_after));
    // A read of stdin cannot be cancelled.
    runtime.shutdown_background();
    outcome
}

async fn serve(engine: Engine, lost_after: Duration) -> Result<(), String> {
    let mut interrupts = Interrupts::catch().map_err(|error| error.to_string())?;
    let outbox = Outbox::start(tokio::io::stdout(), lost_after, REPORTS_QUEUED);
    let (arrived, mut orders) = mpsc::channel(ORDERS_QUEUED);
    let mut lost = tokio::spawn(Inbox::new(Lines::new(tokio::io::stdin()), lost_after).pass_to(arrived));
    let mut stay = None;
    let work = async {
        loop {
            match orders.recv().await {
                Some(Item::Message(ToFar::Diagnose { folders })) => {
                    outbox.send(ToNear::Diagnosis(engine.diagnose_far_end(&folders).await)).await;
                }
                Some(Item::Message(ToFar::Open { step, files })) => {
                    let opened = Stay::open(&engine, step, files, lost_after, &outbox).await?;
                    return stay.insert(opened).serve(&mut orders, &outbox).await;
                }
                _ => return Ok(()),
            }
        }
    };
    let told_to_end = || Err("muster was told to end there, as by `scancel`, a time limit or a shutdown".to_owned());
    let (outcome, is_heard) = tokio::select! {
        biased;
        () = interrupts.next() => (told_to_end(), true),
        why = &mut lost => (Err(format!("the supervisor was lost: {}", why.unwrap_or_default())), false),
        outcome = work => (outcome, true),
    };
    if let Some(stay) = &mut stay {
        stay.halt().await;
    }
    engine.shutdown().await;
    match outcome {
        Ok(()) => {
            if let Some(stay) = stay {
                stay.forget().await;
            }
        }
        Err(why) if is_heard => {
            let part = async {
                if let Some(stay) = &mut stay {
                    let _ = stay.send_work(&outbox).await;
                }
                outbox.send(ToNear::Leaving(why)).await;
                outbox.flush().await;
            };
            let _ = timeout(PARTING_LIMIT, part).await;
        }
        Err(why) => return Err(why),
    }
    Ok(())
}
