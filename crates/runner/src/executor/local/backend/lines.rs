//! A child's process, with its output cut into lines.

use std::collections::VecDeque;

use muster_platform::process::{Chunk, Running, Tree};
use muster_protocol::{Frame, Framer};

use super::program::ExitReport;

const STDERR_LINE_BYTES: usize = 4000;

/// One line of output.
pub(super) enum OutputLine<T> {
    Stdout(T),
    Stderr(String),
}

/// A running program, whose lines on stdout are decoded into `T`.
pub(super) struct Lines<T> {
    running: Running,
    stdout: Framer,
    stderr: Framer,
    decode: fn(Frame<'_>) -> Option<T>,
    unread: VecDeque<OutputLine<T>>,
}

impl<T> Lines<T> {
    pub fn new(running: Running, stdout: Framer, decode: fn(Frame<'_>) -> Option<T>) -> Self {
        Self { running, stdout, stderr: Framer::new(STDERR_LINE_BYTES), decode, unread: VecDeque::new() }
    }

    pub fn tree(&mut self) -> &mut Tree {
        &mut self.running.tree
    }

    /// The next line, or how the program ended once its tree is dead and its output has been read. Safe to cancel.
    pub async fn next(&mut self) -> Result<OutputLine<T>, ExitReport> {
        loop {
            if let Some(line) = self.unread.pop_front() {
                return Ok(line);
            }
            match self.running.next().await {
                Some(Chunk::Stdout(bytes)) => cut(&mut self.stdout, bytes, |frame| {
                    self.unread.extend((self.decode)(frame).map(OutputLine::Stdout));
                }),
                Some(Chunk::Stderr(bytes)) => cut(&mut self.stderr, bytes, |frame| {
                    let (Frame::Line(line) | Frame::TooLong(line)) = frame;
                    self.unread.push_back(OutputLine::Stderr(String::from_utf8_lossy(line).into_owned()));
                }),
                None => return Err(ExitReport::new(self.running.tree.wait().await, self.running.stderr())),
            }
        }
    }
}

/// An empty chunk is the end of the stream, which also ends its last line.
fn cut(framer: &mut Framer, chunk: &[u8], emit: impl FnMut(Frame<'_>)) {
    if chunk.is_empty() { framer.finish(emit) } else { framer.push(chunk, emit) }
}
