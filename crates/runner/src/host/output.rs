//! Reading what a child's process writes, until it has ended.

use std::collections::VecDeque;
use std::process::ExitStatus;
use std::time::Duration;

use muster_core::text;
use muster_protocol::{Frame, Framer};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStderr, ChildStdout};
use tokio::time::{Instant, sleep_until};

use crate::shim::{Pipes, Tree};

/// A buffer starts small and grows with what its stream fills, because most children are quiet.
const FIRST_CHUNK: usize = 256;
const CHUNK: usize = 32 << 10;
const SIGNALLED: std::ops::RangeInclusive<i32> = 129..=192;
const STDERR_LINE: usize = 4000;
const STDERR_TAIL: usize = 2000;
/// How long after an exit the pipes may stay open, held by a process that is not ours to end.
const PIPE_LIMIT: Duration = Duration::from_millis(250);

/// One line of output.
pub(super) enum Line<T> {
    Stdout(T),
    Stderr(String),
}

/// A running program, and the one reader of its pipes.
pub(super) struct Output<T> {
    pub tree: Tree,
    stdout: Pipe<ChildStdout>,
    stderr: Pipe<ChildStderr>,
    decode: fn(Frame<'_>) -> Option<T>,
    lines: VecDeque<Line<T>>,
    stderr_tail: String,
    exit: Option<(Option<ExitStatus>, Instant)>,
}

impl Output<Vec<u8>> {
    /// Gives both streams in pieces, as they come, and not in lines.
    pub fn unframed(spawned: (Tree, Pipes)) -> Self {
        Self::with_framers(spawned, [None, None], |(Frame::Line(bytes) | Frame::TooLong(bytes))| Some(bytes.to_vec()))
    }
}

impl<T> Output<T> {
    pub fn new(spawned: (Tree, Pipes), framer: Framer, decode: fn(Frame<'_>) -> Option<T>) -> Self {
        Self::with_framers(spawned, [Some(framer), Some(Framer::new(STDERR_LINE))], decode)
    }

    fn with_framers(
        (tree, pipes): (Tree, Pipes),
        [of_stdout, of_stderr]: [Option<Framer>; 2],
        decode: fn(Frame<'_>) -> Option<T>,
    ) -> Self {
        Self {
            tree,
            stdout: Pipe::new(pipes.stdout, of_stdout),
            stderr: Pipe::new(pipes.stderr, of_stderr),
            decode,
            lines: VecDeque::new(),
            stderr_tail: String::new(),
            exit: None,
        }
    }

    /// The next line, or `None` once the tree is dead and its output has been read. Safe to cancel.
    pub async fn next(&mut self) -> Option<Line<T>> {
        loop {
            if let Some(line) = self.lines.pop_front() {
                return Some(line);
            }
            let pipes_open = self.stdout.is_open() || self.stderr.is_open();
            let deadline = self.exit.map(|(_, at)| at + PIPE_LIMIT);
            // Stderr goes first, so that a warning is seen before the answer that followed it.
            tokio::select! {
                biased;
                () = self.stderr.fill(), if self.stderr.is_open() => self.take_stderr(),
                () = self.stdout.fill(), if self.stdout.is_open() => {
                    self.stdout.frames(|frame| self.lines.extend((self.decode)(frame).map(Line::Stdout)));
                }
                status = self.tree.wait(), if deadline.is_none() => self.exit = Some((status.ok(), Instant::now())),
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() && pipes_open => {
                    return None;
                }
                else => return None,
            }
        }
    }

    /// The end of stderr so far.
    pub fn stderr(&self) -> &str {
        self.stderr_tail.trim()
    }

    /// Whether the process has exited with status 0.
    pub fn succeeded(&self) -> bool {
        self.exit.is_some_and(|(status, _)| status.is_some_and(|status| status.success()))
    }

    /// Whether a signal has ended the process. The shim then exits as a shell would.
    pub fn was_killed(&self) -> bool {
        self.exit.is_some_and(|(status, _)| {
            status.and_then(|status| status.code()).is_none_or(|code| SIGNALLED.contains(&code))
        })
    }

    /// How the process ended, and its last words.
    pub fn epitaph(&self) -> String {
        let ending = match self.exit.and_then(|(status, _)| status?.code()) {
            Some(code) if SIGNALLED.contains(&code) => format!("was killed by signal {}", code - 128),
            Some(code) => format!("exited with status {code}"),
            None => "was killed".into(),
        };
        match self.stderr() {
            "" => ending,
            stderr => format!("{ending}: {}", text::printable(stderr)),
        }
    }

    fn take_stderr(&mut self) {
        let separator = if self.stderr.framer.is_some() { "\n" } else { "" };
        self.stderr.frames(|(Frame::Line(bytes) | Frame::TooLong(bytes))| {
            let line = String::from_utf8_lossy(bytes).into_owned();
            self.stderr_tail.extend([&line, separator]);
            self.lines.push_back(Line::Stderr(line));
        });
        self.stderr_tail = text::tail(&self.stderr_tail, STDERR_TAIL).to_owned();
    }
}

struct Pipe<R> {
    reader: Option<R>,
    chunk: Vec<u8>,
    framer: Option<Framer>,
}

impl<R: AsyncRead + Unpin> Pipe<R> {
    fn new(reader: R, framer: Option<Framer>) -> Self {
        Self { reader: Some(reader), chunk: Vec::with_capacity(FIRST_CHUNK), framer }
    }

    fn is_open(&self) -> bool {
        self.reader.is_some()
    }

    async fn fill(&mut self) {
        if let Some(reader) = &mut self.reader
            && !matches!(reader.read_buf(&mut self.chunk).await, Ok(1..))
        {
            self.reader = None;
        }
    }

    fn frames(&mut self, mut emit: impl FnMut(Frame<'_>)) {
        match &mut self.framer {
            Some(framer) => framer.push(&self.chunk, &mut emit),
            None if self.chunk.is_empty() => {}
            None => emit(Frame::Line(&self.chunk)),
        }
        let wanted = (self.chunk.len() * 2).min(CHUNK);
        self.chunk.clear();
        self.chunk.reserve(wanted);
        if let (None, Some(framer)) = (&self.reader, &mut self.framer) {
            framer.finish(emit);
        }
    }
}
