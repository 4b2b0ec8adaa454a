//! One JSON message a line, over any stream. Large ones are converted on another thread.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt};

use crate::blocking::briefly;

/// A shorter line is parsed sooner than another thread could take it over.
const LARGE_BYTES: usize = 64 << 10;

/// Sends a message that is known to be small.
pub(crate) async fn send(stream: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    write_line(stream, serde_json::to_vec(message)?).await
}

/// Sends a message of any size.
pub(crate) async fn send_large(
    stream: &mut (impl AsyncWrite + Unpin),
    message: impl Serialize + Send + 'static,
) -> io::Result<()> {
    write_line(stream, briefly(move || serde_json::to_vec(&message)).await?).await
}

async fn write_line(stream: &mut (impl AsyncWrite + Unpin), mut json: Vec<u8>) -> io::Result<()> {
    json.push(b'\n');
    stream.write_all(&json).await?;
    stream.flush().await
}

pub(crate) async fn receive<T: DeserializeOwned + Send + 'static>(
    stream: &mut (impl AsyncBufRead + Unpin),
) -> io::Result<T> {
    let mut line = Vec::new();
    stream.read_until(b'\n', &mut line).await?;
    Ok(parse(line).await?)
}

pub(crate) async fn parse<T: DeserializeOwned + Send + 'static>(line: Vec<u8>) -> serde_json::Result<T> {
    if line.len() < LARGE_BYTES {
        serde_json::from_slice(&line)
    } else {
        briefly(move || serde_json::from_slice(&line)).await
    }
}
