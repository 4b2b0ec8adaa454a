//! Programs that a test starts, and the processes that they leave.

use std::fmt;
use std::fs::{self, File};
use std::io::{Seek, Write};
#[cfg(unix)]
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::wait::{PATIENCE, poll};

/// A program in a process group of its own, as a shell would start it. Its output goes to files, so that
/// it never blocks and can be read at any time.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    /// Starts `command` with `input` as all of its stdin.
    pub fn start(command: &mut Command, input: &[u8]) -> Self {
        let mut stdin = tempfile::tempfile().expect("a file for stdin");
        stdin.write_all(input).and_then(|()| stdin.rewind()).expect("stdin is written");
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("a file for output"));
        let appending = |file: &NamedTempFile| File::options().append(true).open(file).expect("the output file");
        command.stdin(stdin).stdout(appending(&stdout)).stderr(appending(&stderr));
        #[cfg(unix)]
        command.process_group(0);
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { child, stdout, stderr }
    }

    /// Its process ID.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Its stdout so far.
    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    /// Its stderr so far.
    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    /// Signals it alone.
    #[cfg(unix)]
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("the process is there");
    }

    /// Interrupts its whole process group, as a terminal does.
    #[cfg(unix)]
    pub fn press_ctrl_c(&self) {
        kill_process_group(Pid::from_child(&self.child), Signal::INT).expect("the process group is there");
    }

    /// Whether it has exited.
    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().expect("the exit status").is_some()
    }

    /// Waits for it to exit.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let Some(status) = poll(PATIENCE, || self.child.try_wait().expect("the exit status")) else {
            panic!("it did not exit\n--- stdout\n{:.4000}\n--- stderr\n{:.4000}", self.stdout(), self.stderr())
        };
        Finished { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

fn contents(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).expect("the output file")).into_owned()
}

/// What a program printed and how it ended. Its `Display` form suits a snapshot.
#[derive(Clone, Debug)]
pub struct Finished {
    /// The exit status, unless a signal ended it.
    pub code: Option<i32>,
    /// All of stdout.
    pub stdout: String,
    /// All of stderr.
    pub stderr: String,
}

impl Finished {
    /// Insists on this exit status.
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit status {code}\n{:.8000}", self.to_string());
        self
    }

    /// Stdout, which must be exactly one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        let Ok(value) = serde_json::from_str(&self.stdout) else { panic!("stdout is not one JSON value\n{self}") };
        value
    }

    /// Stdout, as one JSON value a line.
    pub fn json_lines(&self) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error} in {line:?}"));
        self.stdout.lines().map(parse).collect()
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code {
            Some(code) => writeln!(f, "exit status {code}")?,
            None => writeln!(f, "ended by a signal")?,
        }
        write!(f, "--- stdout\n{}--- stderr\n{}", self.stdout, self.stderr)
    }
}

/// A live process.
#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    /// Its ID.
    pub pid: u32,
    /// Its arguments, joined by spaces. pi replaces its own with `pi`.
    pub command: String,
}

#[cfg(target_os = "linux")]
impl Process {
    /// Every process that was started with this `NAME=value` in its environment.
    pub(crate) fn marked(variable: &str) -> Vec<Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let has_marker = |pid: &u32| proc_file(*pid, "environ").split('\0').any(|entry| entry == variable);
        pids.filter(has_marker).map(Self::with_pid).collect()
    }

    /// The process with this ID.
    pub fn with_pid(pid: u32) -> Self {
        Self { pid, command: proc_file(pid, "cmdline").replace('\0', " ").trim_end().to_owned() }
    }

    /// Its parent's ID, while it lives.
    pub fn parent(&self) -> Option<u32> {
        self.figure("status", "PPid")?.try_into().ok()
    }

    /// Ends it at once, if it is still there.
    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }
}

impl Process {
    /// The number after `name:` in one of its `/proc` files, such as `VmHWM` in `status`.
    pub fn figure(&self, file: &str, name: &str) -> Option<u64> {
        let text = proc_file(self.pid, file);
        let rest = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        rest.split_whitespace().next()?.parse().ok()
    }

    /// Signals it, if it is still there.
    #[cfg(unix)]
    pub fn signal(&self, signal: Signal) {
        if let Some(pid) = self.pid.try_into().ok().and_then(Pid::from_raw) {
            kill_process(pid, signal).ok();
        }
    }
}

fn proc_file(pid: u32, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default()).into_owned()
}
