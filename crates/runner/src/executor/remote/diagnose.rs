//! `muster doctor` for one machine: it connects as a step would, and has the server check itself.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use muster_core::machine::{Files, Machine};
use tokio::sync::watch;

use super::client::receive;
use super::error::RemoteError;
use super::messages::{ToClient, ToServer, VERSION};
use super::transport::{Channel, Connection, LaunchedConnection, Route};
use super::wire::Item;
use crate::config::Config;
use crate::executor::health::{Check, Health};

/// A full queue, or a machine with no free slot, is not waited for any longer.
const QUEUE_LIMIT: Duration = Duration::from_secs(45);

pub(crate) async fn diagnose(config: Arc<Config>, machine: Machine, cwd: PathBuf) -> Check {
    let name = machine.name.clone();
    let folders = if machine.files == Files::Shared { vec![cwd, config.home.clone()] } else { Vec::new() };
    let route = Arc::new(Route::new(&config, Arc::new(machine)));
    let mut connection = LaunchedConnection::new(Arc::clone(&route));
    let place = watch::Sender::new(String::new());
    let note_job = |job| {
        place.send_replace(format!(", {job}"));
        std::future::ready(())
    };
    let answer = match tokio::time::timeout(QUEUE_LIMIT, connection.open("muster-doctor", note_job)).await {
        Ok(Ok(channel)) => Some(ask(&mut connection, channel, folders).await),
        Ok(Err(error)) => Some(Err(error.into())),
        Err(_) => None,
    };
    let stderr = connection.close().await;
    route.close().await;
    let stderr = if stderr.is_empty() { stderr } else { format!(" ({stderr})") };
    let place = place.borrow().clone();
    let (health, detail) = match answer {
        Some(Ok(checks)) => sum_up(&checks, &place),
        Some(Err(error)) => (Health::Failed, format!("{error}{stderr}")),
        None => (Health::Warning, format!("it had no room for a job in time{place}; try again later{stderr}")),
    };
    Check::new("machine", health, format!("{name}: {detail}"))
}

async fn ask(
    connection: &mut impl Connection,
    mut channel: Channel,
    folders: Vec<PathBuf>,
) -> Result<Vec<Check>, RemoteError> {
    channel.outbox.send(ToServer::Diagnose { folders }).await;
    let Item::Message(ToClient::Diagnosis(checks)) = receive(&mut channel).await? else {
        return Err(RemoteError::OutOfTurn);
    };
    channel.outbox.send(ToServer::Done).await;
    connection.wait_for_exit().await;
    Ok(checks)
}

/// The worst health, and the checks that have it.
fn sum_up(checks: &[Check], place: &str) -> (Health, String) {
    let has = |health| checks.iter().any(|check| check.health == health);
    let health = [Health::Failed, Health::Warning].into_iter().find(|health| has(*health)).unwrap_or(Health::Ok);
    let shown = checks.iter().filter(|check| check.health == health);
    let details: String = shown.map(|check| format!("; {}: {}", check.name, check.detail)).collect();
    (health, format!("muster {VERSION}{place}{details}"))
}
