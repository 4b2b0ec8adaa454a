//! One host process: starting it, routing its output, and noticing when it dies or hangs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_core::child::Exit;
use muster_platform::process::{Descendants, Input, Marker, Process, Program, StartTime};
use muster_protocol::pi::Message;
use muster_protocol::pi::pool::{self, Control, Tag};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::lock;
use super::strays::{self, Census};
use crate::executor::local::backend::Shared;
use crate::executor::local::backend::output::{Line, Output};
use crate::executor::local::backend::pi::LOCK_WARNING;
use crate::executor::local::backend::scripts::Scripts;

const START_LIMIT: Duration = Duration::from_secs(30);
const PING_AFTER: Duration = Duration::from_secs(3);
const PONG_LIMIT: Duration = Duration::from_secs(7);
const IDLE_LIMIT: Duration = Duration::from_secs(300);
/// Messages that may wait for one child's task before the host's output is no longer read.
const BACKLOG: usize = 32;

/// The host's own session does nothing, so it loads nothing but the one provider that children cannot.
const ARGUMENTS: [&str; 9] = [
    "--no-session",
    "--no-extensions",
    "--no-skills",
    "--no-prompt-templates",
    "--no-context-files",
    "--no-tools",
    "--no-approve",
    "-e",
    "builtin:llama.cpp",
];

type HostOutput = Output<(Tag, Option<Message>)>;

#[derive(Clone, PartialEq)]
enum Phase {
    Starting,
    Serving,
    /// It takes no new child, and ends with its last.
    Retiring,
    /// It never answered, for this reason.
    Failed(String),
    /// It served, and ended for this reason.
    Ended(String),
}

struct Occupant {
    messages: mpsc::Sender<Message>,
    since: StartTime,
}

struct State {
    phase: Phase,
    last_tag: Tag,
    occupants: BTreeMap<Tag, Occupant>,
    shim: Option<Process>,
    /// The processes that were there when the host first answered: the shim, pi, and any wrapper.
    fixtures: Vec<Process>,
}

pub(super) struct PoolHost {
    pub marker: Marker,
    input: mpsc::UnboundedSender<String>,
    state: Mutex<State>,
    /// The first child came, or the last one left.
    occupancy_changed: Notify,
}

impl PoolHost {
    /// Returns at once. What is sent meanwhile waits for the process.
    pub fn start(shared: &Arc<Shared>, cwd: &Path) -> Arc<Self> {
        let (input, lines) = mpsc::unbounded_channel();
        let state = State {
            phase: Phase::Starting,
            last_tag: Tag::HOST,
            occupants: BTreeMap::new(),
            shim: None,
            fixtures: Vec::new(),
        };
        let host = Arc::new(Self {
            marker: Marker::unique(),
            input,
            state: Mutex::new(state),
            occupancy_changed: Notify::new(),
        });
        host.control(Tag::HOST, &Control::Ping);
        let closing = shared.closing.subscribe();
        tokio::spawn(Arc::clone(&host).live(Arc::clone(shared), cwd.to_owned(), lines, closing));
        host
    }

    pub fn send(&self, line: String) {
        let _ = self.input.send(line);
    }

    /// Returns whether the command could be put into JSON.
    pub fn control(&self, tag: Tag, control: &Control<'_>) -> bool {
        control.line(tag).map(|line| self.send(line)).is_ok()
    }

    /// Whether a new child needs a new host.
    pub fn is_spent(&self) -> bool {
        matches!(lock(&self.state).phase, Phase::Retiring | Phase::Ended(_))
    }

    pub fn is_up(&self) -> bool {
        matches!(lock(&self.state).phase, Phase::Serving | Phase::Retiring)
    }

    pub fn retire(&self) {
        let mut state = lock(&self.state);
        if state.phase == Phase::Serving {
            state.phase = Phase::Retiring;
        }
    }

    /// A tag for a new child, and its messages. They stop only once the host's processes are dead.
    pub fn admit(&self) -> Result<(Tag, mpsc::Receiver<Message>), String> {
        let mut state = lock(&self.state);
        if let Phase::Failed(reason) | Phase::Ended(reason) = &state.phase {
            return Err(reason.clone());
        }
        if state.occupants.is_empty() {
            self.occupancy_changed.notify_one();
        }
        let tag = Tag(state.last_tag.0 + 1);
        let (messages, receiver) = mpsc::channel(BACKLOG);
        state.last_tag = tag;
        state.occupants.insert(tag, Occupant { messages, since: StartTime::now() });
        Ok((tag, receiver))
    }

    pub fn release(&self, tag: Tag) {
        let mut state = lock(&self.state);
        state.occupants.remove(&tag);
        if state.occupants.is_empty() {
            self.occupancy_changed.notify_one();
        }
    }

    /// What became of a child whose messages stopped.
    pub fn fate(&self) -> Exit {
        match &lock(&self.state).phase {
            Phase::Failed(reason) => Exit::Declined(reason.clone()),
            Phase::Ended(reason) => Exit::HostLost(reason.clone()),
            _ => Exit::HostLost("the pool ended".into()),
        }
    }

    /// The processes to end now that the child `tag` has left.
    pub fn strays(&self, tag: Tag) -> Vec<Process> {
        let state = lock(&self.state);
        let live = state.occupants.iter().map(|(tag, occupant)| (self.marker.part(tag), occupant.since)).collect();
        Census { fixtures: &state.fixtures, leaver: self.marker.part(tag), live }.strays()
    }

    async fn live(
        self: Arc<Self>,
        shared: Arc<Shared>,
        cwd: PathBuf,
        lines: mpsc::UnboundedReceiver<String>,
        mut closing: watch::Receiver<bool>,
    ) {
        let spawned = tokio::select! {
            biased;
            _ = closing.wait_for(|closing| *closing) => Err("muster is shutting down".into()),
            spawned = self.spawn(&shared, &cwd, lines) => spawned,
        };
        match spawned {
            Ok(mut output) => {
                lock(&self.state).shim = output.tree().shim();
                let cause = self.serve(&mut output, &mut closing).await;
                let idle = self.is_up() && lock(&self.state).occupants.is_empty();
                self.record_end(&cause);
                if idle { output.tree().close(Descendants::End).await } else { output.tree().end().await }
            }
            Err(problem) => self.record_end(&problem),
        }
        lock(&self.state).occupants.clear();
    }

    fn record_end(&self, cause: &str) {
        let mut state = lock(&self.state);
        state.phase = match state.phase {
            Phase::Starting => Phase::Failed(format!("the pool did not start: {cause}")),
            _ => Phase::Ended(format!("the pool was lost: {cause}")),
        };
    }

    async fn spawn(
        &self,
        shared: &Shared,
        cwd: &Path,
        lines: mpsc::UnboundedReceiver<String>,
    ) -> Result<HostOutput, String> {
        let pi = shared.pi().await?;
        let mut argv = pi.rpc(&Scripts::install(&shared.config.home, pi)?.pool());
        argv.extend(ARGUMENTS.map(OsString::from));
        let program =
            Program::new(argv).cwd(cwd).envs([pi.env()]).stdin(Input::Texts(lines)).marker(self.marker.clone());
        let spawned = program.spawn(&shared.config.shim).map_err(|error| error.to_string())?;
        Ok(Output::new(spawned, pool::framer(), pool::decode))
    }

    /// Routes messages until the host must end, and says why it must.
    async fn serve(&self, output: &mut HostOutput, closing: &mut watch::Receiver<bool>) -> String {
        let mut quiet_since = Instant::now();
        let mut pinged = false;
        loop {
            let (phase, empty) = {
                let state = lock(&self.state);
                (state.phase.clone(), state.occupants.is_empty())
            };
            // At shutdown the children close first, so that their sessions end in good order.
            let shutting_down = *closing.borrow_and_update();
            let patience = match phase {
                _ if empty && (shutting_down || phase == Phase::Retiring) => return "it was closed".into(),
                Phase::Starting => START_LIMIT,
                _ if empty => IDLE_LIMIT,
                _ if pinged => PONG_LIMIT,
                _ => PING_AFTER,
            };
            tokio::select! {
                biased;
                () = self.occupancy_changed.notified() => (quiet_since, pinged) = (Instant::now(), false),
                Ok(()) = closing.changed() => {}
                line = output.next() => match line {
                    None => return format!("pi {}", output.epitaph()),
                    // It may have missed the proxy settings. The lock will pass, so a later host may do better.
                    Some(Line::Stderr(line)) if phase == Phase::Starting && line.contains(LOCK_WARNING) => {
                        lock(&self.state).phase = Phase::Retiring;
                        return "another pi held the config files while it started".into();
                    }
                    Some(Line::Stderr(line)) => tracing::debug!(line, "the pool's stderr"),
                    Some(Line::Stdout((tag, message))) => {
                        self.route(tag, message).await;
                        (quiet_since, pinged) = (Instant::now(), false);
                    }
                },
                () = sleep_until(quiet_since + patience) => {
                    if patience != PING_AFTER {
                        return format!("pi did not answer for {} s", patience.as_secs());
                    }
                    (quiet_since, pinged) = (Instant::now(), self.control(Tag::HOST, &Control::Ping));
                }
            }
        }
    }

    async fn route(&self, tag: Tag, message: Option<Message>) {
        let recipient = {
            let mut state = lock(&self.state);
            if state.phase == Phase::Starting {
                state.phase = Phase::Serving;
                state.fixtures = strays::fixtures(state.shim, &self.marker);
            }
            state.occupants.get(&tag).map(|occupant| occupant.messages.clone())
        };
        if let Some((recipient, message)) = recipient.zip(message) {
            let _ = recipient.send(message).await;
        }
    }
}
