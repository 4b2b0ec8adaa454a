//! Requests to stop: Ctrl-C, `kill`, and the terminal closing.

use muster_core::Refusal;
use muster_runner::Error;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Interrupts([Signal; 3]);

impl Interrupts {
    pub fn catch() -> Result<Self, Error> {
        let catch = |kind| {
            signal(kind).map_err(|error| Error::Failed(Refusal::new("", error.to_string(), "check `ulimit -a`")))
        };
        Ok(Self([catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?, catch(SignalKind::hangup())?]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    }
}
