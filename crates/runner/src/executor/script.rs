//! Runs a script's interpreter on a thread of its own, and holds each of its turns to a time limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use muster_core::run::Event;
use muster_core::script::{Order, Turn};
use muster_script::{Interpreter, MAX_TURN_SECONDS, THREAD_STACK_BYTES};
use tokio::sync::mpsc;

/// Time is counted in ticks, so that a suspension of muster costs a script one at most.
const TICK: Duration = Duration::from_millis(100);
const MAX_TICKS: u64 = MAX_TURN_SECONDS * 10;
/// The interpreter looks at its flag only now and then, and never inside a built-in function.
const TICKS_TO_NOTICE: u64 = 20;

/// Has no thread until its first order.
#[derive(Default)]
pub(super) struct ScriptThread {
    channels: Option<(mpsc::Sender<Order>, mpsc::Receiver<Turn>)>,
    is_overdue: Arc<AtomicBool>,
    file: String,
    /// Set during a turn: the ticks so far, and when the next is.
    clock: Option<(u64, tokio::time::Instant)>,
}

impl ScriptThread {
    /// A run gives the next order only after a turn, so there is always room.
    pub fn submit(&mut self, order: Order) {
        if let Order::Start { source, .. } = &order {
            self.file.clone_from(&source.file);
        }
        let (orders, _) = self.channels.get_or_insert_with(|| spawn(Arc::clone(&self.is_overdue)));
        let _ = orders.try_send(order);
        self.clock = Some((0, tokio::time::Instant::now() + TICK));
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Event {
        let (Some((_, turns)), Some((ticks, next_tick))) = (&mut self.channels, &mut self.clock) else {
            return std::future::pending().await;
        };
        let turn = loop {
            match tokio::time::timeout_at(*next_tick, turns.recv()).await {
                Ok(Some(turn)) => break turn,
                Ok(None) => break Turn::failed(format!("{}: its interpreter has died; please report that", self.file)),
                Err(_) if *ticks >= MAX_TICKS + TICKS_TO_NOTICE => {
                    break Turn::failed(Interpreter::overdue(&self.file));
                }
                Err(_) => (*ticks, *next_tick) = (*ticks + 1, tokio::time::Instant::now() + TICK),
            }
            self.is_overdue.fetch_or(*ticks >= MAX_TICKS, Ordering::Relaxed);
        };
        self.clock = None;
        Event::Script(turn)
    }
}

/// A run that is stopped does not wait for its script's turn.
impl Drop for ScriptThread {
    fn drop(&mut self) {
        self.is_overdue.store(true, Ordering::Relaxed);
    }
}

/// If there is no thread to be had, the channels are closed, as after a panic.
fn spawn(is_overdue: Arc<AtomicBool>) -> (mpsc::Sender<Order>, mpsc::Receiver<Turn>) {
    let ((order_sender, mut orders), (turn_sender, turns)) = (mpsc::channel(1), mpsc::channel(1));
    let interpret = move || {
        let mut interpreter = Interpreter::new(is_overdue);
        while let Some(order) = orders.blocking_recv() {
            let _ = turn_sender.blocking_send(interpreter.take(&order));
        }
    };
    let _ = std::thread::Builder::new().name("script".into()).stack_size(THREAD_STACK_BYTES).spawn(interpret);
    (order_sender, turns)
}
