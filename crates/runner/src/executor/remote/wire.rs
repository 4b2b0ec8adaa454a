//! The stream between the client and the server: JSON lines that carry messages, files and heartbeats.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use muster_core::text::{duration, excerpt};
use muster_protocol::{Frame, Framer};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::transfer::{Header, Transfer};
use crate::blocking::briefly;
use crate::jsonl;

/// A run has few effects open at once. Their queue is only so large that sending one never waits.
pub(super) const EFFECTS_QUEUED: usize = 1 << 16;
pub(super) const EVENTS_QUEUED: usize = 64;
/// Room for the longest reply that a child may give, with its escapes.
const MAX_LINE_BYTES: usize = 160 << 20;
const MAX_FILE_BYTES: u64 = 8 << 30;
const CHUNK_BYTES: u64 = 192 << 10;
const READ_BYTES: usize = 16 << 10;
/// This many heartbeats must go missing before an end gives up.
const MISSED_HEARTBEATS: u32 = 4;

/// Why nothing more comes from the other end.
#[derive(Debug, thiserror::Error)]
pub(super) enum WireError {
    #[error("the connection has closed")]
    Closed,
    #[error("it was silent for {}", duration(.0.as_millis() as u64))]
    Silent(Duration),
    #[error("it sent a line of more than {} MiB", MAX_LINE_BYTES >> 20)]
    TooLong,
    #[error("it sent `{start}`, which cannot be read ({source})")]
    Garbled { start: String, source: serde_json::Error },
    #[error("a file could not be received in {}: {}", std::env::temp_dir().display(), .0)]
    Spool(#[source] io::Error),
}

/// One line of the stream.
#[derive(Serialize, Deserialize)]
enum Packet<M> {
    Heartbeat,
    Message(M),
    /// The next bytes of a file, in Base64.
    Chunk(String),
    /// The chunks since the last such packet were this file.
    EndOfFile(Header),
}

/// What travels. A file arrives whole or not at all.
pub(super) enum Item<M> {
    Message(M),
    File(Transfer),
}

/// Cuts a stream into lines.
pub(super) struct Lines<R> {
    reader: R,
    framer: Framer,
    ready: VecDeque<Result<Vec<u8>, WireError>>,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, framer: Framer::new(MAX_LINE_BYTES), ready: VecDeque::new() }
    }

    /// The next line, unless the stream ends, or gives no byte for this long. Safe to cancel.
    pub async fn next(&mut self, silence: Duration) -> Result<Vec<u8>, WireError> {
        loop {
            if let Some(line) = self.ready.pop_front() {
                return line;
            }
            let mut chunk = Vec::with_capacity(READ_BYTES);
            match timeout(silence, self.reader.read_buf(&mut chunk)).await {
                Ok(Ok(1..)) => {}
                Ok(_) => return Err(WireError::Closed),
                Err(_) => return Err(WireError::Silent(silence)),
            }
            self.framer.push(&chunk, |frame| {
                self.ready.push_back(match frame {
                    Frame::Line(line) => Ok(line.to_vec()),
                    Frame::TooLong(_) => Err(WireError::TooLong),
                });
            });
        }
    }
}

/// The sending half. Its task sends heartbeats while there is nothing else to send.
pub(super) struct Outbox<M> {
    queue: mpsc::Sender<Item<M>>,
    task: JoinSet<()>,
}

impl<M: Serialize + Send + 'static> Outbox<M> {
    pub fn start(writer: impl AsyncWrite + Unpin + Send + 'static, lost_after: Duration, queued: usize) -> Self {
        let (queue, items) = mpsc::channel(queued);
        let mut task = JoinSet::new();
        // The other end notices a writer that has failed, as it notices any other loss.
        task.spawn(async move { drop(write_all(writer, items, lost_after / MISSED_HEARTBEATS).await) });
        Self { queue, task }
    }

    pub async fn send(&self, message: M) {
        let _ = self.queue.send(Item::Message(message)).await;
    }

    pub async fn send_files(&self, transfers: impl IntoIterator<Item = Transfer>) {
        for transfer in transfers {
            let _ = self.queue.send(Item::File(transfer)).await;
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

async fn write_all<M: Serialize + Send + 'static>(
    mut writer: impl AsyncWrite + Unpin,
    mut items: mpsc::Receiver<Item<M>>,
    heartbeat: Duration,
) -> io::Result<()> {
    loop {
        match timeout(heartbeat, items.recv()).await {
            Err(_) => jsonl::send(&mut writer, &Packet::<()>::Heartbeat).await?,
            Ok(None) => return Ok(()),
            Ok(Some(Item::Message(message))) => jsonl::send_large(&mut writer, Packet::Message(message)).await?,
            Ok(Some(Item::File(transfer))) => write_file(&mut writer, transfer).await?,
        }
    }
}

async fn write_file(writer: &mut (impl AsyncWrite + Unpin), transfer: Transfer) -> io::Result<()> {
    let Transfer { header, mut content } = transfer;
    loop {
        let read_chunk = move || {
            let mut chunk = Vec::new();
            content.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)?;
            io::Result::Ok((content, BASE64_STANDARD.encode(chunk)))
        };
        let (rest, chunk) = briefly(read_chunk).await?;
        if chunk.is_empty() {
            return jsonl::send(writer, &Packet::<()>::EndOfFile(header)).await;
        }
        jsonl::send_large(writer, Packet::<()>::Chunk(chunk)).await?;
        content = rest;
    }
}

/// The receiving half. Its task reads ahead, so silence is noticed even while nobody asks for the next item.
pub(super) struct Inbox<M> {
    items: mpsc::Receiver<Item<M>>,
    task: JoinSet<WireError>,
}

impl<M: DeserializeOwned + Send + 'static> Inbox<M> {
    pub fn start(lines: Lines<impl AsyncRead + Unpin + Send + 'static>, lost_after: Duration, queued: usize) -> Self {
        let (queue, items) = mpsc::channel(queued);
        let mut task = JoinSet::new();
        task.spawn(async move {
            let Err(error) = read_all(lines, queue, lost_after).await;
            error
        });
        Self { items, task }
    }

    /// The next item, or why there will be none. Safe to cancel.
    pub async fn next(&mut self) -> Result<Item<M>, WireError> {
        match self.items.recv().await {
            Some(item) => Ok(item),
            None => Err(why_ended(&mut self.task).await),
        }
    }

    /// The items, and a future that ends as soon as the other end is lost, even if items are still queued.
    pub fn split(mut self) -> (mpsc::Receiver<Item<M>>, impl Future<Output = WireError>) {
        (self.items, async move { why_ended(&mut self.task).await })
    }
}

async fn why_ended(task: &mut JoinSet<WireError>) -> WireError {
    task.join_next().await.and_then(Result::ok).unwrap_or(WireError::Closed)
}

async fn read_all<M: DeserializeOwned + Send + 'static>(
    mut lines: Lines<impl AsyncRead + Unpin>,
    items: mpsc::Sender<Item<M>>,
    lost_after: Duration,
) -> Result<std::convert::Infallible, WireError> {
    // The file that is arriving.
    let mut spool: Option<File> = None;
    loop {
        let line = lines.next(lost_after).await?;
        let start = line[..line.len().min(200)].to_vec();
        let garbled = |source| WireError::Garbled { start: excerpt(&String::from_utf8_lossy(&start), 80), source };
        let item = match jsonl::parse(line).await.map_err(garbled)? {
            Packet::Heartbeat => continue,
            Packet::Message(message) => Item::Message(message),
            Packet::Chunk(chunk) => {
                spool = Some(briefly(move || append_chunk(spool, &chunk)).await.map_err(WireError::Spool)?);
                continue;
            }
            Packet::EndOfFile(header) => {
                let file = spool.take();
                Item::File(briefly(move || finish_file(file, header)).await.map_err(WireError::Spool)?)
            }
        };
        let _ = items.send(item).await;
    }
}

fn append_chunk(spool: Option<File>, chunk: &str) -> io::Result<File> {
    let mut file = spool.map_or_else(tempfile::tempfile, Ok)?;
    let bytes = BASE64_STANDARD.decode(chunk).map_err(io::Error::other)?;
    if file.stream_position()? + bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it has more than {} GiB", MAX_FILE_BYTES >> 30)));
    }
    file.write_all(&bytes).map(|()| file)
}

fn finish_file(spool: Option<File>, header: Header) -> io::Result<Transfer> {
    let mut file = spool.map_or_else(tempfile::tempfile, Ok)?;
    let size = file.stream_position()?;
    file.rewind()?;
    Ok(Transfer { header, content: file.take(size) })
}
