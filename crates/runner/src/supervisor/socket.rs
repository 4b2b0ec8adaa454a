//! The socket in a run's folder, by which the user's other muster processes reach its supervisor.
//!
//! A connection carries one [`Call`] as a line of JSON, and then its answer.

use std::io;
use std::time::Duration;

use muster_core::Refusal;
use muster_core::control::Control;
use muster_core::layout::RunDir;
use muster_core::view::Document;
use muster_platform::socket::{Listener, Stream, connect};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, BufReader};
use tokio::sync::broadcast::{self, error::RecvError};
use tokio::task::JoinSet;

use super::{Link, NOTICES_QUEUED, Notice};
use crate::jsonl::{receive, send};

const NAME: &str = "control.sock";
/// The largest call is an admitted plan to append.
const MAX_CALL_BYTES: u64 = 256 << 20;
const MAX_CONNECTIONS: usize = 256;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Call {
    /// With no order, this only asks for the document.
    Ask(Option<Control>),
    Watch,
}

/// Only the holder of the run's lease may call this, so a socket that is there is a dead supervisor's.
pub(super) fn bind(dir: &RunDir) -> io::Result<Listener> {
    remove(dir);
    Listener::bind(&dir.path().join(NAME))
}

pub(super) fn remove(dir: &RunDir) {
    let _ = std::fs::remove_file(dir.path().join(NAME));
}

/// Serves until the run has ended, and the answers under way have gone out.
pub(super) async fn serve(listener: Listener, link: Link) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok(stream) => drop(connections.spawn(answer(stream, link.clone()))),
                // Descriptors have run out, and the run must be stoppable once some are free.
                Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
            },
            Some(_) = connections.join_next() => {}
            () = link.requests.closed() => return connections.detach_all(),
        }
    }
}

async fn answer(stream: Stream, link: Link) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    match receive(&mut (&mut stream).take(MAX_CALL_BYTES)).await? {
        Call::Ask(order) => match link.ask(order).await {
            Some(answer) => send(&mut stream, &answer).await,
            None => Ok(()),
        },
        Call::Watch => {
            let Some(mut notices) = link.watch() else { return Ok(()) };
            let mut notice = Notice::Recorded(u64::MAX);
            loop {
                send(&mut stream, &notice).await?;
                notice = match notices.recv().await {
                    Ok(notice) => notice,
                    Err(RecvError::Lagged(_)) => Notice::Recorded(u64::MAX),
                    Err(RecvError::Closed) => return Ok(()),
                };
            }
        }
    }
}

async fn call(dir: &RunDir, call: &Call) -> io::Result<BufReader<Stream>> {
    let mut stream = BufReader::new(connect(&dir.path().join(NAME)).await?);
    send(&mut stream, call).await.map(|()| stream)
}

/// As [`Link::ask`], for a run of another process.
pub(crate) async fn ask(dir: &RunDir, order: Option<Control>) -> Option<Result<Document, Refusal>> {
    receive(&mut call(dir, &Call::Ask(order)).await.ok()?).await.ok()
}

/// As [`Link::watch`], for a run of another process.
pub(crate) async fn watch(dir: &RunDir) -> Option<broadcast::Receiver<Notice>> {
    let mut stream = call(dir, &Call::Watch).await.ok()?;
    // The first notice says that no later one will be missed.
    receive::<Notice>(&mut stream).await.ok()?;
    let (relay, notices) = broadcast::channel(NOTICES_QUEUED);
    tokio::spawn(async move {
        let relaying = async {
            while let Ok(notice) = receive(&mut stream).await {
                let _ = relay.send(notice);
            }
        };
        tokio::select! {
            () = relaying => {}
            () = relay.closed() => {}
        }
    });
    Some(notices)
}
