//! A child in a pi process of its own.

use std::ffi::OsString;
use std::time::Duration;

use muster_core::child::{Ambient, Background, ChildEvent, Exit, Launch};
use muster_platform::process::{Descendants, Input, Marker, Program};
use muster_protocol::pi::{self, Command, Message};
use tempfile::NamedTempFile;
use tokio::sync::{SemaphorePermit, mpsc};

use super::conversation::{Conversation, Link, Stop};
use super::output::{Line, Output};
use super::pi::{LOCK_WARNING, Pi};
use super::scripts::Scripts;
use super::{Shared, child_env};

/// A start-up that takes longer is waiting for something other than a core.
const PERMIT_LIMIT: Duration = Duration::from_secs(5);
/// pi takes a lock for abandoned after ten seconds. These tries outlast that.
const LOCK_RETRIES: u32 = 10;
const LOCK_BACKOFF: Duration = Duration::from_millis(200);
const DRAIN_LIMIT: Duration = Duration::from_millis(500);

/// Runs the child until it is closed or dies, and its processes are dead.
pub(super) async fn run(shared: &Shared, pi: &Pi, launch: &Launch, conversation: &mut Conversation) -> Exit {
    let (mut process, ready) = match start(shared, pi, launch, conversation).await {
        Ok(started) => started,
        Err(exit) => return exit,
    };
    match conversation.converse(ready, &mut process).await {
        Stop::Ended => Exit::Died(format!("pi {}", process.output.epitaph())),
        Stop::Closed(background) => {
            process
                .output
                .tree()
                .close(if background == Background::Keep { Descendants::Keep } else { Descendants::End })
                .await;
            conversation.drain(&mut process, DRAIN_LIMIT).await;
            Exit::Closed
        }
    }
}

async fn start(
    shared: &Shared,
    pi: &Pi,
    launch: &Launch,
    conversation: &mut Conversation,
) -> Result<(PiProcess, ChildEvent), Exit> {
    for attempt in 0..=LOCK_RETRIES {
        let turn = async {
            if attempt > 0 {
                tokio::time::sleep(LOCK_BACKOFF * attempt).await;
            }
            shared.startups.acquire().await.ok()
        };
        let permit = conversation.run.unless_closed(turn).await.ok_or(Exit::Closed)?;
        if attempt == 0 {
            conversation.run.emit(ChildEvent::Spawned).await;
        }
        let mut process = PiProcess::spawn(shared, pi, launch).map_err(Exit::Unstartable)?;
        let greeting = holding(permit, conversation.greet(&mut process)).await;
        match greeting {
            Ok(ready) if !process.hit_lock => return Ok((process, ready)),
            Err(Stop::Ended) if !process.hit_lock => {
                return Err(Exit::Unstartable(format!("pi did not start; it {}", process.output.epitaph())));
            }
            Err(Stop::Closed(_)) => {
                process.output.tree().end().await;
                return Err(Exit::Closed);
            }
            _ => process.output.tree().close(Descendants::End).await,
        }
    }
    Err(Exit::Unstartable("pi's config files stay locked; end the pi that holds a `.lock` in its agent folder".into()))
}

/// Keeps the permit until `work` is done, or has had its time.
async fn holding<T>(permit: Option<SemaphorePermit<'_>>, work: impl Future<Output = T>) -> T {
    tokio::pin!(work);
    let early = tokio::time::timeout(PERMIT_LIMIT, &mut work).await;
    drop(permit);
    match early {
        Ok(done) => done,
        Err(_) => work.await,
    }
}

struct PiProcess {
    input: mpsc::UnboundedSender<String>,
    output: Output<Message>,
    hit_lock: bool,
    /// A file, since a system prompt can be too long for an argument or a variable.
    _setup: NamedTempFile,
}

impl PiProcess {
    fn spawn(shared: &Shared, pi: &Pi, launch: &Launch) -> Result<Self, String> {
        let scripts = Scripts::install(&shared.config.home, pi)?;
        let setup = scripts.scratch(&serde_json::to_vec(&launch.setup).map_err(|error| error.to_string())?)?;
        let marker = Marker::unique();
        let env = child_env(&marker, &launch.powers);
        let (input, lines) = mpsc::unbounded_channel();
        let program = Program::new(pi.rpc(&scripts.process()))
            .args(arguments(launch))
            .cwd(&launch.cwd)
            .envs(env)
            .envs([pi.env(), ("MUSTER_SETUP".into(), setup.path().into())])
            .stdin(Input::Texts(lines))
            .marker(marker);
        let spawned = program.spawn(&shared.config.shim).map_err(|error| format!("cannot start pi: {error}"))?;
        Ok(Self { input, output: Output::new(spawned, pi::framer(), pi::decode), hit_lock: false, _setup: setup })
    }
}

impl Link for PiProcess {
    fn send(&self, command: &Command) {
        let _ = self.input.send(command.line());
    }

    async fn receive(&mut self) -> Option<Message> {
        Some(match self.output.next().await? {
            Line::Stdout(message) => message,
            Line::Stderr(line) => {
                self.hit_lock |= line.contains(LOCK_WARNING);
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
