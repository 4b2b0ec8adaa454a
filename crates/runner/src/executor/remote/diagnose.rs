//! `muster doctor` for one machine: it connects as a step would, and has the far end check itself.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use muster_core::child::Job;
use muster_core::machine::{Files, Machine};

use super::messages::{ToFar, ToNear, VERSION};
use super::transport::{Connection, Route};
use super::wire::Item;
use crate::{Check, Config, Health};

/// A full queue, or a machine with no free slot, is not waited for any longer.
const QUEUE_LIMIT: Duration = Duration::from_secs(45);

pub(crate) async fn diagnose(config: Arc<Config>, machine: Machine, cwd: PathBuf) -> Check {
    let (name, shared) = (machine.name.clone(), machine.files == Files::Shared);
    let route = Arc::new(Route::new(&config, Arc::new(machine)));
    let (mut connection, place) = (Connection::new(Arc::clone(&route)), Arc::new(Mutex::new(String::new())));
    let noted = Arc::clone(&place);
    let placed = async move |job: Job| *noted.lock().unwrap_or_else(PoisonError::into_inner) = format!(", {job}");
    let dialled = tokio::time::timeout(QUEUE_LIMIT, connection.dial("muster-doctor", placed)).await;
    let place = place.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let answer = async {
        let waiting = |_| (Health::Warning, format!("it had no room for a job in time{place}; try again later"));
        let mut link = dialled.map_err(waiting)?.map_err(|why| (Health::Failed, why))?;
        let folders = if shared { vec![cwd, config.home.clone()] } else { Vec::new() };
        link.outbox.send(ToFar::Diagnose { folders }).await;
        let checks = loop {
            if let Item::Message(ToNear::Diagnosis(checks)) = link.next().await.map_err(|why| (Health::Failed, why))? {
                break checks;
            }
        };
        link.outbox.send(ToFar::Done).await;
        connection.wait_for_exit().await;
        Ok(checks)
    };
    let (answer, last_words) = (answer.await, connection.hang_up().await);
    route.close().await;
    let (health, detail) = match answer {
        Ok(checks) => sum_up(&checks, &place),
        Err((health, why)) => (health, why + &last_words),
    };
    Check { name: "machine".into(), health, detail: format!("{name}: {detail}") }
}

fn sum_up(checks: &[Check], place: &str) -> (Health, String) {
    let has = |health| checks.iter().any(|check| check.health == health);
    let health = [Health::Failed, Health::Warning].into_iter().find(|health| has(*health)).unwrap_or(Health::Ok);
    let shown = checks.iter().filter(|check| check.health == health);
    let details: String = shown.map(|check| format!("; {}: {}", check.name, check.detail)).collect();
    (health, format!("muster {VERSION}{place}{details}"))
}
