//! The socket in a run's folder, by which the user's other muster processes reach its supervisor.
//!
//! A connection carries one [`Call`] as a line of JSON, and then its answer or its notices. Either end may be an
//! earlier release, so these messages never change.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use muster_core::layout::RunDir;
use muster_platform::socket::{Listener, Stream, connect};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, BufReader};
use tokio::sync::broadcast::{self, error::RecvError};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::claims::{self, Claimant};
use super::{Answer, NOTICES_QUEUED, Notice, Query, SupervisorHandle};
use crate::blocking::blocking;
use crate::jsonl::{receive, send, send_large};

/// The largest call is an admitted plan to append.
const MAX_CALL_BYTES: u64 = 256 << 20;
/// Connections that are making a call or reading its answer. Watchers are not among them, so none can lock out an order.
const MAX_CALLERS: usize = 256;
/// Any more are turned away, and follow the journal without notices.
const MAX_WATCHERS: usize = 256;
/// A caller that takes longer to make its call, or to read its answer, loses its place.
const CALLER_LIMIT: Duration = Duration::from_secs(30);
/// Any more inner runs than this get no answer to their claims.
const MAX_CLAIMANTS: usize = 4096;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Call {
    Ask(Query),
    Watch,
    /// Claims follow, each with its answer.
    Claim(Claimant),
}

/// The places for connections that stay open.
struct OpenPlaces {
    watchers: Semaphore,
    claimants: Semaphore,
}

fn path(dir: &RunDir) -> PathBuf {
    dir.path().join(crate::supervisor::store::SOCKET)
}

/// Only the holder of the run's lease may call this, so a socket that is there is a dead supervisor's.
pub(in crate::supervisor) async fn bind(dir: RunDir) -> io::Result<Listener> {
    blocking(move || {
        let _ = std::fs::remove_file(path(&dir));
        Listener::bind(&path(&dir))
    })
    .await
}

/// Takes connections until the run has ended. Answers that are under way then still go out.
pub(in crate::supervisor) async fn serve(listener: Listener, supervisor: SupervisorHandle) {
    let callers = Arc::new(Semaphore::new(MAX_CALLERS));
    let places =
        Arc::new(OpenPlaces { watchers: Semaphore::new(MAX_WATCHERS), claimants: Semaphore::new(MAX_CLAIMANTS) });
    let accepting = async {
        while let Ok(place) = Arc::clone(&callers).acquire_owned().await {
            match listener.accept().await {
                Ok(stream) => drop(tokio::spawn(answer(stream, place, Arc::clone(&places), supervisor.clone()))),
                // Descriptors have run out, and the run must be stoppable once some are free.
                Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
            }
        }
    };
    tokio::select! {
        () = accepting => {}
        () = supervisor.ended() => {}
    }
}

async fn answer(
    stream: Stream,
    callers_place: OwnedSemaphorePermit,
    places: Arc<OpenPlaces>,
    supervisor: SupervisorHandle,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    match timeout(CALLER_LIMIT, receive(&mut (&mut stream).take(MAX_CALL_BYTES))).await?? {
        Call::Ask(query) => match supervisor.ask(query).await {
            Some(answer) => timeout(CALLER_LIMIT, send_large(&mut stream, answer)).await?,
            None => Ok(()),
        },
        Call::Watch => {
            drop(callers_place);
            let (Ok(_place), Some(notices)) = (places.watchers.try_acquire(), supervisor.watch()) else {
                return Ok(());
            };
            send_notices(stream, notices).await
        }
        Call::Claim(claimant) => {
            drop(callers_place);
            if let Ok(_place) = places.claimants.try_acquire() {
                claims::serve(stream, claimant, supervisor.claims).await;
            }
            Ok(())
        }
    }
}

async fn send_notices(mut stream: BufReader<Stream>, mut notices: broadcast::Receiver<Notice>) -> io::Result<()> {
    let mut notice = Notice::CATCH_UP;
    loop {
        send(&mut stream, &notice).await?;
        notice = tokio::select! {
            // A watcher sends nothing after its call, so this read ends when it leaves.
            _ = stream.read_u8() => return Ok(()),
            received = notices.recv() => match received {
                Ok(notice) => notice,
                Err(RecvError::Lagged(_)) => Notice::CATCH_UP,
                Err(RecvError::Closed) => return Ok(()),
            }
        };
    }
}

async fn call(dir: &RunDir, call: Call) -> io::Result<BufReader<Stream>> {
    let mut stream = BufReader::new(connect(&path(dir)).await?);
    send_large(&mut stream, call).await.map(|()| stream)
}

/// A connection that takes an inner run's claims, and gives the answer to each.
pub(crate) async fn open_for_claims(dir: &RunDir, claimant: Claimant) -> io::Result<BufReader<Stream>> {
    call(dir, Call::Claim(claimant)).await
}

/// As [`SupervisorHandle::ask`], for a run of another process.
pub(crate) async fn ask(dir: &RunDir, query: Query) -> Option<Answer> {
    receive(&mut call(dir, Call::Ask(query)).await.ok()?).await.ok()
}

/// As [`SupervisorHandle::watch`], for a run of another process.
pub(crate) async fn watch(dir: &RunDir) -> Option<broadcast::Receiver<Notice>> {
    let mut stream = call(dir, Call::Watch).await.ok()?;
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

#[cfg(test)]
mod tests {
    use muster_core::control::Control;

    use super::*;

    #[test]
    fn calls_are_written_and_read_as_the_first_release_has_them() {
        let stop = Query::Order(Control::Stop { step: None });
        let calls = [Call::Ask(Query::Document), Call::Ask(stop), Call::Watch];
        let lines = [r#"{"ask":null}"#, r#"{"ask":{"order":"stop","step":null}}"#, r#""watch""#];
        assert_eq!(calls.map(|call| serde_json::to_string(&call).unwrap()), lines);
        assert_eq!(
            lines.map(|line| serde_json::to_string(&serde_json::from_str::<Call>(line).unwrap()).unwrap()),
            lines
        );
    }
}
