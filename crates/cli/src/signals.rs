//! Requests to stop: Ctrl-C, `kill`, and the terminal closing.

use muster_core::Refusal;
use muster_platform::signals;
use muster_runner::Error;

pub struct Interrupts(signals::Interrupts);

impl Interrupts {
    pub fn catch() -> Result<Self, Error> {
        let caught = signals::Interrupts::catch();
        caught.map(Self).map_err(|error| Error::Failed(Refusal::new("", error.to_string(), "check `ulimit -a`")))
    }

    pub async fn next(&mut self) {
        self.0.next().await;
    }
}
