//! The lines that a server reads from its client, and writes to it.

use std::collections::VecDeque;
use std::io;

use muster_protocol::{Frame, Framer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

const MAX_LINE_BYTES: usize = 16 << 20;
/// How many lines may wait for a client to read them.
pub const LINES_QUEUED: usize = 16;

/// A line was longer than 16 MiB, and has been skipped.
#[derive(Debug, thiserror::Error)]
#[error("the line is longer than 16 MiB")]
pub struct TooLong;

/// A client's lines, without blank ones and byte order marks.
pub struct Lines<R> {
    input: R,
    /// `None` once the input has ended.
    framer: Option<Framer>,
    chunk: Vec<u8>,
    ready: VecDeque<Result<Vec<u8>, TooLong>>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    /// Reads nothing yet.
    pub fn new(input: R) -> Self {
        Self { input, framer: Some(Framer::new(MAX_LINE_BYTES)), chunk: vec![0; 64 << 10], ready: VecDeque::new() }
    }

    /// The next line, or `None` at the end of the input. Cancel-safe.
    pub async fn next(&mut self) -> io::Result<Option<Result<Vec<u8>, TooLong>>> {
        while let Some(framer) = self.framer.as_mut().filter(|_| self.ready.is_empty()) {
            let length = self.input.read(&mut self.chunk).await?;
            let take = |frame: Frame| match frame {
                Frame::Line(line) if line.trim_ascii().is_empty() => {}
                Frame::Line(line) => {
                    self.ready.push_back(Ok(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).to_vec()))
                }
                Frame::TooLong(_) => self.ready.push_back(Err(TooLong)),
            };
            if length == 0 {
                framer.finish(take);
                self.framer = None;
            } else {
                framer.push(&self.chunk[..length], take);
            }
        }
        Ok(self.ready.pop_front())
    }
}

/// Writes each line that comes, until every sender is gone.
pub async fn write_lines(mut output: impl AsyncWrite + Unpin, mut outgoing: mpsc::Receiver<String>) -> io::Result<()> {
    let mut lines = Vec::new();
    while outgoing.recv_many(&mut lines, LINES_QUEUED).await > 0 {
        let joined: String = lines.drain(..).map(|line| line + "\n").collect();
        output.write_all(joined.as_bytes()).await?;
        output.flush().await?;
    }
    Ok(())
}
