//! The server's loop over a pair of streams. One task owns the output.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use jsonrpsee::types::ErrorCode;
use muster_runner::Engine;
use muster_runner::lines::{LINES_QUEUED, Lines, write_lines};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;

use crate::dispatch::{Answer, Dispatcher, refuse};
use crate::methods::methods;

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
    let (outbox, outgoing) = mpsc::channel(LINES_QUEUED);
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
    input: impl AsyncRead + Unpin,
    dispatcher: &Arc<Dispatcher>,
    outbox: &mpsc::Sender<String>,
    tasks: &mut JoinSet<()>,
) -> io::Result<()> {
    let open_lines = Arc::new(Semaphore::new(MAX_OPEN_LINES));
    let mut lines = Lines::new(input);
    while let Some(line) = lines.next().await? {
        let slot = open_lines.clone().acquire_owned().await;
        let (dispatcher, outbox) = (dispatcher.clone(), outbox.clone());
        tasks.spawn(async move {
            let answer = match line {
                Ok(line) => dispatcher.line(line).await,
                Err(too_long) => refuse(ErrorCode::InvalidRequest, &too_long.to_string(), "put long text in files"),
            };
            deliver(answer, outbox).await;
            drop(slot);
        });
        while tasks.try_join_next().is_some() {}
    }
    Ok(())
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
