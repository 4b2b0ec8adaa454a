//! A child's process, with its output cut into lines.

use std::collections::VecDeque;

use muster_core::text::printable;
use muster_platform::process::{Chunk, Running, Status, Tree};
use muster_protocol::{Frame, Framer};

const STDERR_LINE_BYTES: usize = 4000;

/// One line of output.
pub(super) enum Line<T> {
    Stdout(T),
    Stderr(String),
}

/// A running program, whose lines on stdout are decoded into `T`.
pub(super) struct Output<T> {
    running: Running,
    stdout: Option<Framer>,
    stderr: Option<Framer>,
    decode: fn(Frame<'_>) -> Option<T>,
    lines: VecDeque<Line<T>>,
}

impl Output<Vec<u8>> {
    /// Gives both streams in pieces, as they come, and not in lines.
    pub fn unframed(running: Running) -> Self {
        let decode = |(Frame::Line(bytes) | Frame::TooLong(bytes)): Frame<'_>| Some(bytes.to_vec());
        Self { running, stdout: None, stderr: None, decode, lines: VecDeque::new() }
    }
}

impl<T> Output<T> {
    pub fn new(running: Running, framer: Framer, decode: fn(Frame<'_>) -> Option<T>) -> Self {
        let stderr = Some(Framer::new(STDERR_LINE_BYTES));
        Self { running, stdout: Some(framer), stderr, decode, lines: VecDeque::new() }
    }

    pub fn tree(&mut self) -> &mut Tree {
        &mut self.running.tree
    }

    /// The next line, or `None` once the tree is dead and its output has been read. Safe to cancel.
    pub async fn next(&mut self) -> Option<Line<T>> {
        while self.lines.is_empty() {
            match self.running.next().await? {
                Chunk::Stdout(bytes) => frames(&mut self.stdout, bytes, |frame| {
                    self.lines.extend((self.decode)(frame).map(Line::Stdout));
                }),
                Chunk::Stderr(bytes) => {
                    frames(&mut self.stderr, bytes, |(Frame::Line(line) | Frame::TooLong(line))| {
                        self.lines.push_back(Line::Stderr(String::from_utf8_lossy(line).into_owned()));
                    })
                }
            }
        }
        self.lines.pop_front()
    }

    /// Whether the process has exited with status 0.
    pub fn succeeded(&self) -> bool {
        self.running.status().is_some_and(Status::success)
    }

    /// Whether a signal has ended the process.
    pub fn was_killed(&self) -> bool {
        self.running.status().is_some_and(Status::was_killed)
    }

    /// How the process ended, and its last words.
    pub fn epitaph(&self) -> String {
        let ending = self.running.status().map_or("was killed".into(), |status| status.to_string());
        match self.running.stderr().text().trim() {
            "" => ending,
            stderr => format!("{ending}: {}", printable(stderr)),
        }
    }
}

fn frames(framer: &mut Option<Framer>, bytes: &[u8], mut emit: impl FnMut(Frame<'_>)) {
    match framer {
        Some(framer) if bytes.is_empty() => framer.finish(emit),
        Some(framer) => framer.push(bytes, emit),
        None if bytes.is_empty() => {}
        None => emit(Frame::Line(bytes)),
    }
}
