//! The pipe between the two ends: JSON lines that carry messages, files and heartbeats.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::marker::PhantomData;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use muster_core::text::{duration, excerpt};
use muster_protocol::{Frame, Framer};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::transfer::{Label, Parcel};

/// Room for the longest reply that a child may give, with its escapes.
const MAX_LINE_BYTES: usize = 160 << 20;
const MAX_FILE_BYTES: u64 = 8 << 30;
const PIECE_BYTES: u64 = 192 << 10;
const READ_BYTES: usize = 16 << 10;
/// This many heartbeats must go missing before an end gives up.
const BEATS: u32 = 4;

#[derive(Serialize, Deserialize)]
enum Line<M> {
    Beat,
    Message(M),
    /// The next bytes of a file, in Base64.
    Piece(String),
    /// The pieces since the last label were this file.
    Label(Label),
}

/// What travels. A parcel arrives whole or not at all.
pub(super) enum Item<M> {
    Message(M),
    Parcel(Parcel),
}

/// Cuts a stream into lines.
pub(super) struct Lines<R> {
    reader: R,
    framer: Framer,
    ready: std::collections::VecDeque<Result<Vec<u8>, String>>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, framer: Framer::new(MAX_LINE_BYTES), ready: Default::default() }
    }

    /// The next line, unless the stream ends, or gives no byte for this long. Safe to cancel.
    pub async fn next(&mut self, silence: Duration) -> Result<Vec<u8>, String> {
        loop {
            if let Some(line) = self.ready.pop_front() {
                return line;
            }
            let mut chunk = Vec::with_capacity(READ_BYTES);
            match timeout(silence, self.reader.read_buf(&mut chunk)).await {
                Ok(Ok(1..)) => {}
                Ok(_) => return Err("the connection has closed".into()),
                Err(_) => return Err(format!("it was silent for {}", duration(silence.as_millis() as u64))),
            }
            self.framer.push(&chunk, |frame| {
                self.ready.push_back(match frame {
                    Frame::Line(line) => Ok(line.to_vec()),
                    Frame::TooLong(_) => Err(format!("it sent a line of more than {} MiB", MAX_LINE_BYTES >> 20)),
                });
            });
        }
    }
}

/// The sending half. Its task beats while there is nothing to send.
pub(super) struct Outbox<M> {
    queue: mpsc::Sender<Item<M>>,
    task: JoinSet<()>,
}

impl<M: Serialize + Send + 'static> Outbox<M> {
    pub fn start(writer: impl AsyncWrite + Unpin + Send + 'static, lost_after: Duration, queued: usize) -> Self {
        let (queue, items) = mpsc::channel(queued);
        let mut task = JoinSet::new();
        // The other end notices a writer that has failed, as it notices any other loss.
        task.spawn(async move { drop(write_all(writer, items, lost_after / BEATS).await) });
        Self { queue, task }
    }

    pub async fn send(&self, message: M) {
        let _ = self.queue.send(Item::Message(message)).await;
    }

    pub async fn send_parcels(&self, parcels: impl IntoIterator<Item = Parcel>) {
        for parcel in parcels {
            let _ = self.queue.send(Item::Parcel(parcel)).await;
        }
    }

    /// Whether something waits behind a file, or for a slow reader.
    pub fn is_behind(&self) -> bool {
        self.queue.capacity() < self.queue.max_capacity()
    }

    /// Waits until all is written.
    pub async fn flush(self) {
        drop(self.queue);
        self.task.join_all().await;
    }
}

async fn write_all<M: Serialize>(
    mut writer: impl AsyncWrite + Unpin,
    mut items: mpsc::Receiver<Item<M>>,
    beat: Duration,
) -> io::Result<()> {
    loop {
        let last = match timeout(beat, items.recv()).await {
            Err(_) => Line::Beat,
            Ok(None) => return Ok(()),
            Ok(Some(Item::Message(message))) => Line::Message(message),
            Ok(Some(Item::Parcel(Parcel { label, mut content }))) => {
                let mut piece = Vec::new();
                while content.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)? > 0 {
                    write_line(&mut writer, Line::<M>::Piece(BASE64_STANDARD.encode(&piece))).await?;
                    piece.clear();
                }
                Line::Label(label)
            }
        };
        write_line(&mut writer, last).await?;
    }
}

async fn write_line(writer: &mut (impl AsyncWrite + Unpin), line: Line<impl Serialize>) -> io::Result<()> {
    let mut bytes = serde_json::to_vec(&line)?;
    bytes.push(b'\n');
    writer.write_all(&bytes).await?;
    writer.flush().await
}

/// The receiving half.
pub(super) struct Inbox<R, M> {
    lines: Lines<R>,
    lost_after: Duration,
    /// The file that is arriving, and its size so far.
    spool: Option<(File, u64)>,
    message: PhantomData<fn() -> M>,
}

impl<R: AsyncRead + Unpin, M: DeserializeOwned> Inbox<R, M> {
    pub fn new(lines: Lines<R>, lost_after: Duration) -> Self {
        Self { lines, lost_after, spool: None, message: PhantomData }
    }

    /// Passes on all that arrives. Returns why nothing more will.
    pub async fn pass_to(mut self, items: mpsc::Sender<Item<M>>) -> String {
        loop {
            match self.next().await {
                Ok(item) => drop(items.send(item).await),
                Err(why) => return why,
            }
        }
    }

    async fn next(&mut self) -> Result<Item<M>, String> {
        let unspooled = |error| format!("a file could not be received in {}: {error}", std::env::temp_dir().display());
        loop {
            let line = self.lines.next(self.lost_after).await?;
            let garbled = |error| {
                let start = String::from_utf8_lossy(&line[..line.len().min(200)]);
                format!("it sent `{}`, which cannot be read ({error})", excerpt(&start, 80))
            };
            match serde_json::from_slice(&line).map_err(garbled)? {
                Line::Beat => {}
                Line::Message(message) => return Ok(Item::Message(message)),
                Line::Piece(piece) => self.spool(&piece).map_err(unspooled)?,
                Line::Label(label) => return self.unspool(label).map(Item::Parcel).map_err(unspooled),
            }
        }
    }

    fn take_spool(&mut self) -> io::Result<(File, u64)> {
        self.spool.take().map_or_else(|| Ok((tempfile::tempfile()?, 0)), Ok)
    }

    fn spool(&mut self, piece: &str) -> io::Result<()> {
        let ((mut file, size), bytes) = (self.take_spool()?, BASE64_STANDARD.decode(piece).map_err(io::Error::other)?);
        let size = size + bytes.len() as u64;
        if size > MAX_FILE_BYTES {
            return Err(io::Error::other(format!("it has more than {} GiB", MAX_FILE_BYTES >> 30)));
        }
        file.write_all(&bytes)?;
        self.spool = Some((file, size));
        Ok(())
    }

    fn unspool(&mut self, label: Label) -> io::Result<Parcel> {
        let (mut file, size) = self.take_spool()?;
        file.rewind()?;
        Ok(Parcel { label, content: file.take(size) })
    }
}
