//! The server's loop over a pair of streams. One task owns the output.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use jsonrpsee::types::ErrorCode;
use muster_protocol::{Frame, Framer};
use muster_runner::Engine;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;

use crate::dispatch::{Answer, Dispatcher, refuse};
use crate::methods::methods;

const MAX_LINE_BYTES: usize = 16 << 20;
const MESSAGES_QUEUED: usize = 16;
/// Lines that are being served, or whose answers the client has not read. Past this, reading waits.
const MAX_OPEN_LINES: usize = 2048;
/// How long calls that are still open, and a client that has stopped reading, can hold up the exit.
const DRAIN_LIMIT: Duration = Duration::from_secs(5);

/// Serves until `input` ends, `output` fails or `interrupt` fires. Then it stops the engine's runs.
///
/// Only `interrupt` stops those that the client has sent to the background. Otherwise this returns when they have ended.
pub async fn serve(
    engine: Engine,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin + Send + 'static,
    interrupt: impl Future<Output = ()>,
) -> io::Result<()> {
    let (close, closed) = watch::channel(false);
    let dispatcher = Arc::new(Dispatcher::new(methods(engine.clone(), closed).map_err(io::Error::other)?));
    let (outbox, outgoing) = mpsc::channel(MESSAGES_QUEUED);
    let writer = tokio::spawn(write_lines(output, outgoing));
    let mut tasks = JoinSet::new();
    let mut interrupt = std::pin::pin!(interrupt);
    let mut is_interrupted = false;
    let read = tokio::select! {
        read = read_lines(input, &dispatcher, &outbox, &mut tasks) => read,
        () = outbox.closed() => Ok(()),
        () = &mut interrupt => {
            is_interrupted = true;
            Ok(())
        }
    };
    if is_interrupted {
        engine.stop_all().await
    } else {
        engine.stop_foreground().await
    }
    close.send_replace(true);
    drop(outbox);
    let _ = tokio::time::timeout(DRAIN_LIMIT, writer).await;
    tasks.shutdown().await;
    if !is_interrupted {
        tokio::select! {
            () = engine.until_idle() => {}
            () = interrupt => {}
        }
    }
    engine.shutdown().await;
    read
}

async fn read_lines(
    mut input: impl AsyncRead + Unpin,
    dispatcher: &Arc<Dispatcher>,
    outbox: &mpsc::Sender<String>,
    tasks: &mut JoinSet<()>,
) -> io::Result<()> {
    let open_lines = Arc::new(Semaphore::new(MAX_OPEN_LINES));
    let (mut framer, mut chunk) = (Framer::new(MAX_LINE_BYTES), vec![0; 64 << 10]);
    loop {
        let length = input.read(&mut chunk).await?;
        let mut lines = Vec::new();
        let take = |frame: Frame| match frame {
            Frame::Line(line) if line.trim_ascii().is_empty() => {}
            Frame::Line(line) => lines.push(Some(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).to_vec())),
            Frame::TooLong(_) => lines.push(None),
        };
        if length == 0 {
            framer.finish(take)
        } else {
            framer.push(&chunk[..length], take)
        }
        for line in lines {
            let slot = open_lines.clone().acquire_owned().await;
            let (dispatcher, outbox) = (dispatcher.clone(), outbox.clone());
            tasks.spawn(async move {
                let answer = match line {
                    Some(line) => dispatcher.line(line).await,
                    None => {
                        refuse(ErrorCode::InvalidRequest, "the line is longer than 16 MiB", "put long text in files")
                    }
                };
                deliver(answer, outbox).await;
                drop(slot);
            });
        }
        while tasks.try_join_next().is_some() {}
        if length == 0 {
            return Ok(());
        }
    }
}

async fn deliver(answer: Answer, outbox: mpsc::Sender<String>) {
    if let Some(response) = answer.response {
        let _ = outbox.send(response).await;
    }
    for mut feed in answer.feeds {
        let outbox = outbox.clone();
        tokio::spawn(async move {
            while let Some(notification) = feed.recv().await
                && outbox.send(Box::<str>::from(notification).into()).await.is_ok()
            {}
        });
    }
}

async fn write_lines(mut output: impl AsyncWrite + Unpin, mut outgoing: mpsc::Receiver<String>) -> io::Result<()> {
    let mut lines = Vec::new();
    while outgoing.recv_many(&mut lines, MESSAGES_QUEUED).await > 0 {
        let joined: String = lines.drain(..).map(|line| line + "\n").collect();
        output.write_all(joined.as_bytes()).await?;
        output.flush().await?;
    }
    Ok(())
}
