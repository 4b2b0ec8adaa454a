//! The shim: a small process above a program, which leaves none of its descendants behind.
//!
//! It joins a job object before it starts the program, so no descendant is ever outside that. It holds the job's only
//! handle, so Windows ends them all even if the shim is killed.
//!
//! | Cause | What the shim does |
//! |---|---|
//! | the program exits | ends its descendants, and exits with its status |
//! | stdin closes, or the process that started the shim dies | gives the program a moment to exit, then ends the tree |
//! | [`Order::End`] | ends the tree |
//! | [`Order::SpareDescendants`] | from now on, ends only the program and spares its descendants |
//!
//! A program that holds one of its [`BusyLocks`] is ended only once it has let go.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitCode, Stdio};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use win32job::{ExtendedLimitInfo, Job};

use super::orders::{self, Event, Order};
use super::process_table::{KILLED, Process};
use super::terminate::kill_all;
use super::{confine, not_ported, paths, shell};
use crate::busy::BusyLocks;
use crate::shim_arguments::Stdin;

/// How long a program that reads the lifeline gets to exit by itself once that has closed.
pub(crate) const GRACE: Duration = Duration::from_secs(1);
/// The exit code for a program that did not start, as in a shell.
pub(crate) const CANNOT_START: u8 = 127;

/// Gives a process a console of its own that nobody sees.
const CREATE_NO_WINDOW: u32 = 0x0800_0000;

/// Runs the shim. `args` are `CWD STDIN PROGRAM [ARG]...`, where `STDIN` is `pipe`, `null` or an absolute path.
pub fn main(args: Vec<OsString>) -> ExitCode {
    match Shim::start(&args) {
        // An `ExitCode` has 8 bits, which would turn a status of 256 into a success.
        Ok(shim) => std::process::exit(shim.run()),
        Err(error) => {
            let _ = writeln!(io::stderr(), "{error}");
            CANNOT_START.into()
        }
    }
}

/// Readies the command that starts a shim. `shell` is the one that the user has chosen.
pub(crate) fn prepare(command: &mut tokio::process::Command, shell: Option<&Path>) {
    // The terminal's Ctrl-C is for this process, which decides what becomes of the tree.
    command.creation_flags(CREATE_NO_WINDOW).envs(shell.map(|shell| (shell::CHOSEN, shell)));
}

/// Tells a shim to end only its program.
pub(crate) fn spare_descendants(shim: Process) {
    orders::send(shim, Order::SpareDescendants);
}

#[derive(Debug, thiserror::Error)]
enum StartError {
    #[error("the shim is for muster's own use; see `muster --help`")]
    Usage,
    #[error("{}", not_ported("the sandbox"))]
    Sandbox,
    #[error("cannot keep its processes in a job object: {0}")]
    Job(#[from] win32job::JobError),
    #[error("cannot watch its processes: {0}")]
    Watch(#[from] io::Error),
    #[error("cannot work in {}: {}", .0.display(), .1)]
    Folder(PathBuf, #[source] io::Error),
    #[error("cannot read {}: {}", .0.display(), .1)]
    Input(PathBuf, #[source] io::Error),
    #[error(transparent)]
    Shell(#[from] shell::NoShell),
    #[error("cannot start {}: {}", .0.display(), .1)]
    Program(PathBuf, #[source] io::Error),
}

/// Why the shim stops waiting.
enum Cause {
    ProgramExited,
    LifelineClosed,
    Ordered,
}

struct Shim {
    /// Closing it would end the shim too, with status 0.
    job: ManuallyDrop<Job>,
    program: Child,
    causes: Receiver<Cause>,
    spare: Event,
    grace: Duration,
    busy: BusyLocks,
}

impl Shim {
    fn start(args: &[OsString]) -> Result<Self, StartError> {
        if args.first().is_some_and(|first| first == confine::FLAG) {
            return Err(StartError::Sandbox);
        }
        let [cwd, stdin, program, args @ ..] = args else { return Err(StartError::Usage) };
        let job = ManuallyDrop::new(Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?);
        job.assign_current_process()?;
        let this = Process::find(std::process::id()).ok_or_else(io::Error::last_os_error)?;
        let (end, spare) = (Event::open(this, Order::End)?, Event::open(this, Order::SpareDescendants)?);
        std::env::set_current_dir(cwd).map_err(|error| StartError::Folder(cwd.into(), error))?;
        let (stdin, grace) = match Stdin::from_argument(stdin) {
            Stdin::Lifeline => (Stdio::piped(), GRACE),
            Stdin::Null => (Stdio::null(), Duration::ZERO),
            Stdin::File(path) => {
                (File::open(&path).map_err(|error| StartError::Input(path, error))?.into(), Duration::ZERO)
            }
        };
        let (busy, mut command) = (BusyLocks::from_env(), command(program, args)?);
        for (name, _) in busy.to_env() {
            command.env_remove(name);
        }
        let spawned = command.env_remove(shell::CHOSEN).stdin(stdin).spawn();
        let mut program = spawned.map_err(|error| StartError::Program(command.get_program().into(), error))?;

        let (report, causes) = mpsc::sync_channel(0);
        let (running, input) = (Process::find(program.id()), program.stdin.take());
        watch(&report, Cause::ProgramExited, move || running.iter().for_each(Process::wait))?;
        watch(&report, Cause::Ordered, move || end.wait())?;
        if input.is_some() {
            // While the program does not read, the end of the lifeline cannot be seen.
            watch(&report, Cause::LifelineClosed, move || this.parent().iter().for_each(Process::wait))?;
        }
        watch(&report, Cause::LifelineClosed, || relay(input))?;
        Ok(Self { job, program, causes, spare, grace, busy })
    }

    fn run(mut self) -> i32 {
        if let Ok(Cause::LifelineClosed) = self.causes.recv() {
            let deadline = Instant::now() + self.grace;
            while let Ok(Cause::LifelineClosed) = self.causes.recv_timeout(deadline.duration_since(Instant::now())) {}
        }
        let began = Instant::now();
        while self.status().is_none() && self.busy.any_held() && began.elapsed() < BusyLocks::LIMIT {
            std::thread::sleep(BusyLocks::POLL);
        }
        self.end_tree();
        self.status().unwrap_or(KILLED)
    }

    fn status(&mut self) -> Option<i32> {
        self.program.try_wait().ok()??.code()
    }

    /// The job would end them once the shim is gone, but they must be gone first.
    fn end_tree(&self) {
        if self.spare.is_set() && self.job.set_extended_limit_info(&ExtendedLimitInfo::new()).is_ok() {
            return kill_all(|| Process::find(self.program.id()).into_iter().collect());
        }
        kill_all(|| {
            let members = self.job.query_process_id_list().unwrap_or_default().into_iter();
            let pids = members.filter_map(|pid| u32::try_from(pid).ok()).filter(|pid| *pid != std::process::id());
            pids.filter_map(Process::find).collect()
        });
    }
}

/// By itself, Windows would look in other folders before `PATH`, and only for an `.exe`.
fn command(program: &OsStr, args: &[OsString]) -> Result<Command, StartError> {
    if let ([script], true) = (args, program == shell::FLAG) {
        return Ok(shell::command(script)?);
    }
    let found =
        which::which(program).map_err(|_| StartError::Program(program.into(), io::ErrorKind::NotFound.into()))?;
    let mut argv = paths::command_for(found).into_iter();
    let mut command = Command::new(argv.next().unwrap_or_default());
    command.args(argv).args(args);
    Ok(command)
}

/// Reports `cause` when `wait` returns.
fn watch(report: &SyncSender<Cause>, cause: Cause, wait: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let report = report.clone();
    let thread = std::thread::Builder::new().spawn(move || {
        wait();
        let _ = report.send(cause);
    });
    thread.map(drop)
}

/// Passes the lifeline's bytes on until it closes. A pipe cannot be watched here without reading it.
fn relay(program: Option<ChildStdin>) {
    if let Some(mut program) = program {
        let _ = io::copy(&mut io::stdin(), &mut program);
    }
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
}
