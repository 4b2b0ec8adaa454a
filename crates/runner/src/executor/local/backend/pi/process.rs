//! A child in a pi process of its own.

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use muster_core::child::{Ambient, Background, ChildEvent, Exit, Launch};
use muster_platform::process::{Descendants, Input};
use muster_protocol::pi::{self, Command, Message};
use semver::Version;
use tempfile::NamedTempFile;
use tokio::sync::mpsc;

use super::agent::{PiAgent, Transport};
use super::installation::OLDEST_NODE;
use super::scripts::{Scripts, ScriptsError};
use super::{Installation, LOCK_WARNING};
use crate::executor::local::backend::channel::Channel;
use crate::executor::local::backend::conversation::Stop;
use crate::executor::local::backend::lines::{Lines, OutputLine};
use crate::executor::local::backend::program::ExitReport;
use crate::executor::local::backend::{Shared, child_env, unstartable};

/// pi takes a lock for abandoned after ten seconds. These tries outlast that.
const START_RETRIES: u32 = 10;
const START_BACKOFF: Duration = Duration::from_millis(200);
const DRAIN_LIMIT: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
enum StartError {
    #[error(transparent)]
    Scripts(#[from] ScriptsError),
    #[error("cannot start pi: {0}")]
    Spawn(#[from] io::Error),
    #[error("pi did not start; it {0}")]
    Exited(ExitReport),
    #[error("pi's config files stay locked; end the pi that holds a `.lock` in its agent folder")]
    Locked,
    #[error("pi did not start on Node {0}; put Node {OLDEST_NODE} or later first on PATH. It {1}")]
    OldNode(Version, ExitReport),
}

impl From<ExitReport> for StartError {
    fn from(report: ExitReport) -> Self {
        match report.node_version() {
            Some(node) if node < OLDEST_NODE => Self::OldNode(node, report),
            _ => Self::Exited(report),
        }
    }
}

/// Runs the child until it is closed or dies, and its processes are dead.
pub(super) async fn run(shared: &Shared, launch: &Launch, run: &mut Channel) -> Exit {
    let mut agent = match start(shared, launch, run).await {
        Ok(agent) => agent,
        Err(exit) => return exit,
    };
    match agent.serve(run).await {
        Stop::Ended(End::Exited(report)) => Exit::Died(format!("pi {report}")),
        Stop::Ended(End::Announced(exit)) => {
            agent.transport.lines.tree().close(Descendants::End).await;
            exit
        }
        Stop::Closed(background) => {
            let descendants = match background {
                Background::End => Descendants::End,
                Background::Keep => Descendants::Keep,
            };
            agent.transport.lines.tree().close(descendants).await;
            agent.drain(run, DRAIN_LIMIT).await;
            Exit::Closed
        }
    }
}

/// Starts pi, and again if its config files were locked, since it would then work without the user's settings. One
/// that fails in the middle of an upgrade is also started again.
async fn start(shared: &Shared, launch: &Launch, run: &mut Channel) -> Result<PiAgent<PiProcess>, Exit> {
    for attempt in 0..=START_RETRIES {
        if attempt > 0 {
            run.unless_closed(tokio::time::sleep(START_BACKOFF * attempt)).await?;
        }
        let pi = run.unless_closed(shared.pi.current(&shared.config)).await?.map_err(unstartable)?;
        let permit = run.unless_closed(shared.pi_startups.permit()).await?;
        if attempt == 0 {
            run.emit(ChildEvent::Spawned).await;
        }
        let process = run.unless_closed(PiProcess::spawn(shared, &pi, launch)).await?;
        let mut agent = PiAgent::new(process.map_err(unstartable)?);
        match permit.during(agent.greet(run)).await {
            Err(Stop::Closed(_)) => {
                agent.transport.lines.tree().end().await;
                return Err(Exit::Closed);
            }
            _ if agent.transport.met_lock => agent.transport.lines.tree().close(Descendants::End).await,
            Ok(()) => return Ok(agent),
            Err(Stop::Ended(End::Announced(Exit::Declined(reason)))) => {
                agent.transport.lines.tree().close(Descendants::End).await;
                return Err(Exit::Unstartable(reason));
            }
            Err(Stop::Ended(End::Announced(_))) => agent.transport.lines.tree().close(Descendants::End).await,
            Err(Stop::Ended(End::Exited(report))) => {
                if attempt == START_RETRIES || !run.unless_closed(shared.pi.was_just_upgraded(&shared.config)).await? {
                    return Err(unstartable(StartError::from(report)));
                }
            }
        }
    }
    Err(unstartable(StartError::Locked))
}

enum End {
    Exited(ExitReport),
    /// Our extension has said that the child cannot go on in this process, which is still there.
    Announced(Exit),
}

struct PiProcess {
    input: mpsc::UnboundedSender<String>,
    lines: Lines<Message>,
    /// Whether it has warned that a config file is locked.
    met_lock: bool,
    /// The child's setup is in a file, since a system prompt can be too long for an argument or a variable.
    _setup: NamedTempFile,
}

impl PiProcess {
    async fn spawn(shared: &Shared, pi: &Installation, launch: &Launch) -> Result<Self, StartError> {
        let scripts = Scripts::install(&shared.config.home, pi).await?;
        let (input, texts) = mpsc::unbounded_channel();
        // The providers hold keys, so they go ahead of the commands on stdin, and not in the file.
        let mut setup = launch.setup.clone();
        let providers = Some(std::mem::take(&mut setup.providers)).filter(|providers| !providers.is_empty());
        let providers = providers.as_ref().map(serde_json::to_string).transpose().map_err(io::Error::from)?;
        let providers_bytes = providers.as_ref().map_or(0, String::len);
        providers.into_iter().for_each(|text| drop(input.send(text)));
        let setup = scripts.temporary_file(serde_json::to_vec(&setup).map_err(io::Error::from)?).await?;
        let running = pi
            .rpc(&scripts.process())
            .args(arguments(launch))
            .cwd(&launch.cwd)
            .envs(child_env(launch))
            .envs([("MUSTER_SETUP", setup.path())])
            .envs([("MUSTER_PROVIDERS_BYTES", providers_bytes.to_string())])
            .stdin(Input::Texts(texts))
            .spawn(&shared.config.shim)?;
        Ok(Self { input, lines: Lines::new(running, pi::framer(), pi::decode_child), met_lock: false, _setup: setup })
    }
}

impl Transport for PiProcess {
    type End = End;

    fn send(&self, command: &Command) {
        let _ = self.input.send(command.line());
    }

    async fn receive(&mut self) -> Result<Message, End> {
        Ok(match self.lines.next().await.map_err(End::Exited)? {
            OutputLine::Stdout(Message::Ended(exit)) => return Err(End::Announced(exit)),
            OutputLine::Stdout(message) => message,
            OutputLine::Stderr(line) => {
                self.met_lock |= line.contains(LOCK_WARNING);
                Message::Event(ChildEvent::Diagnostic(line))
            }
        })
    }
}

fn arguments(Launch { session, model, powers, .. }: &Launch) -> Vec<OsString> {
    let list = |names: &[String]| (!names.is_empty()).then(|| names.join(",").into());
    let thinking = serde_json::to_value(model.thinking).ok();
    let options = [
        ("--session", session.as_ref().map(OsString::from)),
        ("--model", model.id.as_ref().map(OsString::from)),
        ("--thinking", thinking.as_ref().and_then(|level| level.as_str()).map(OsString::from)),
        ("--tools", powers.tools.as_deref().and_then(list)),
        ("--exclude-tools", list(&powers.exclude_tools)),
    ];
    let switches = [
        ("--no-session", session.is_none()),
        ("--no-tools", powers.tools.as_ref().is_some_and(Vec::is_empty)),
        ("--no-mcp", powers.mcp == Ambient::Off),
        ("--no-extensions", powers.ambient_extensions == Ambient::Off),
        ("--no-skills", powers.ambient_skills == Ambient::Off),
        ("--no-context-files", powers.context_files == Ambient::Off),
        ("--no-prompt-templates", true),
        ("--approve", powers.project_trusted == Some(true)),
        ("--no-approve", powers.project_trusted == Some(false)),
    ];
    let extensions = powers.extensions.iter().map(|source| ("-e", Some(source.into())));
    let options = options.into_iter().chain(extensions).filter_map(|(flag, value)| Some([flag.into(), value?]));
    options.flatten().chain(switches.into_iter().filter(|(_, on)| *on).map(|(flag, _)| flag.into())).collect()
}
