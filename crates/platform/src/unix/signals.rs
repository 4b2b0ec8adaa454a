//! What this process is told from outside: to stop, or that it has been suspended.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::signal::unix::{Signal, SignalKind, signal};

/// The requests to stop: Ctrl-C, `kill`, and the terminal closing. From its creation on, they no longer end the process.
#[derive(Debug)]
pub struct Interrupts {
    interrupt: Signal,
    terminate: Signal,
    /// `None` under `nohup`.
    hangup: Option<Signal>,
}

impl Interrupts {
    /// Must be called inside a tokio runtime.
    pub fn catch() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: (!super::supervision::chosen().ignores_hangup())
                .then(|| signal(SignalKind::hangup()))
                .transpose()?,
        })
    }

    /// Waits for the next request. Safe to cancel.
    pub async fn next(&mut self) {
        let hangup = async { self.hangup.as_mut()?.recv().await };
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            Some(()) = hangup => {}
        }
    }
}

/// Notes that this process has been suspended and continued, as by Ctrl-Z and `fg`. It wakes no task.
#[derive(Debug)]
pub struct Suspensions {
    continued: Arc<AtomicBool>,
    /// `None` if the signal cannot be caught. No suspension is noted then.
    handler: Option<signal_hook::SigId>,
}

impl Suspensions {
    /// Starts to watch.
    pub fn watch() -> Self {
        let continued = Arc::default();
        Self {
            handler: signal_hook::flag::register(signal_hook::consts::SIGCONT, Arc::clone(&continued)).ok(),
            continued,
        }
    }

    /// Whether there has been one since the last call.
    pub fn take(&self) -> bool {
        self.continued.swap(false, Ordering::Relaxed)
    }
}

impl Drop for Suspensions {
    fn drop(&mut self) {
        self.handler.map(signal_hook::low_level::unregister);
    }
}
