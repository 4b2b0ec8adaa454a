//! The one reader of a program's output.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStderr, ChildStdout};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::{Status, Tail, Tree};

/// A buffer starts small and grows with what its stream fills, because most programs are quiet.
const FIRST_CHUNK_BYTES: usize = 256;
const MAX_CHUNK_BYTES: usize = 32 << 10;
pub(super) const STDERR_TAIL_BYTES: usize = 2000;
/// How long the pipes may stay open once the tree is dead. A process that is not ours to end may hold them, as an ssh
/// that shares its connection does.
pub(super) const PIPE_LIMIT: Duration = Duration::from_millis(250);

/// A piece of output, which may end anywhere. An empty piece is the end of its stream.
#[derive(Debug)]
pub enum Chunk<'a> {
    /// From stdout.
    Stdout(&'a [u8]),
    /// From stderr.
    Stderr(&'a [u8]),
}

/// A program that has started. Dropping this ends its tree, but does not wait.
#[derive(Debug)]
pub struct Running {
    /// The program's processes.
    pub tree: Tree,
    stdout: Pipe<ChildStdout>,
    stderr: Pipe<ChildStderr>,
    pub(super) stderr_tail: Tail,
    /// How the tree ended, and when that was seen.
    ended: Option<(Status, Instant)>,
}

impl Running {
    pub(super) fn new(tree: Tree, stdout: Option<ChildStdout>, stderr: Option<ChildStderr>) -> Self {
        let stderr_tail = Tail::new(STDERR_TAIL_BYTES);
        Self { tree, stdout: Pipe::new(stdout), stderr: Pipe::new(stderr), stderr_tail, ended: None }
    }

    /// The next piece of output, or `None` once the tree is dead and its output has been read. Safe to cancel.
    pub async fn next(&mut self) -> Option<Chunk<'_>> {
        loop {
            let give_up_at = self.ended.map(|(_, at)| at + PIPE_LIMIT);
            let is_open = self.stdout.is_open() || self.stderr.is_open();
            // Stderr goes first, so that a warning is seen before the answer that followed it.
            tokio::select! {
                biased;
                () = self.stderr.fill(), if self.stderr.is_open() => {
                    self.stderr_tail.push(&self.stderr.chunk);
                    return Some(Chunk::Stderr(&self.stderr.chunk));
                }
                () = self.stdout.fill(), if self.stdout.is_open() => return Some(Chunk::Stdout(&self.stdout.chunk)),
                status = self.tree.wait(), if give_up_at.is_none() => self.ended = Some((status, Instant::now())),
                () = sleep_until(give_up_at.unwrap_or_else(Instant::now)), if give_up_at.is_some() && is_open => {
                    return None;
                }
                else => return None,
            }
        }
    }

    /// How the program ended. It is known once [`Self::next`] has given `None`.
    pub fn status(&self) -> Option<Status> {
        self.ended.map(|(status, _)| status)
    }

    /// The end of what has been read from stderr.
    pub fn stderr(&self) -> &Tail {
        &self.stderr_tail
    }

    /// Hands stdout over to the caller, and reads stderr in the background.
    pub fn split(self) -> (Tree, Option<ChildStdout>, StderrWatch) {
        let Self { tree, stdout, mut stderr, stderr_tail, .. } = self;
        let (tail, watched) = watch::channel(stderr_tail);
        tokio::spawn(async move {
            while stderr.is_open() {
                stderr.fill().await;
                tail.send_modify(|tail| tail.push(&stderr.chunk));
            }
        });
        (tree, stdout.reader, StderrWatch(watched))
    }
}

/// The end of a program's stderr, as it grows.
#[derive(Clone, Debug)]
pub struct StderrWatch(watch::Receiver<Tail>);

impl StderrWatch {
    /// Waits until `find` finds something in the text. Gives `None` if stderr ends first. Safe to cancel.
    pub async fn find<T>(&mut self, find: impl Fn(&str) -> Option<T>) -> Option<T> {
        let tail = self.0.wait_for(|tail| find(&tail.text()).is_some()).await.ok()?;
        find(&tail.text())
    }

    /// The final text, for a program that has ended.
    pub async fn finish(&mut self) -> String {
        let _ = timeout(PIPE_LIMIT, async { while self.0.changed().await.is_ok() {} }).await;
        self.0.borrow().text()
    }
}

#[derive(Debug)]
struct Pipe<R> {
    /// `None` once the stream has ended.
    reader: Option<R>,
    /// What the latest read gave.
    chunk: Vec<u8>,
}

impl<R: AsyncRead + Unpin> Pipe<R> {
    fn new(reader: Option<R>) -> Self {
        Self { reader, chunk: Vec::with_capacity(FIRST_CHUNK_BYTES) }
    }

    fn is_open(&self) -> bool {
        self.reader.is_some()
    }

    /// Replaces the chunk with the next. Safe to cancel.
    async fn fill(&mut self) {
        let wanted = (self.chunk.len() * 2).min(MAX_CHUNK_BYTES);
        self.chunk.clear();
        self.chunk.reserve(wanted);
        if let Some(reader) = &mut self.reader
            && !matches!(reader.read_buf(&mut self.chunk).await, Ok(1..))
        {
            self.reader = None;
        }
    }
}
