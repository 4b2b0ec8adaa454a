//! stderr, behind a bounded queue and a thread of its own.
//!
//! The main thread keeps every run's clocks. A reader that stops, as after Ctrl-S or in a pager, must not stop those.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Past this, the oldest messages are dropped. The newest are the ones that say how a run has ended.
const MAX_QUEUED_BYTES: usize = 4 << 20;
/// A reader that takes no message in this time is no longer waited for.
const STALL_LIMIT: Duration = Duration::from_secs(2);

static QUEUE: Mutex<Queue> = Mutex::new(Queue::new());
static CHANGED: Condvar = Condvar::new();

struct Queue {
    messages: VecDeque<Vec<u8>>,
    bytes: usize,
    /// How many messages have been queued in all, and how many of those have been written or dropped.
    accepted: u64,
    finished: u64,
    /// Dropped messages that the reader has not been told of.
    dropped: u64,
    /// Set when a flush gives up, until the reader takes another message.
    stalled: bool,
}

impl Queue {
    const fn new() -> Self {
        Self { messages: VecDeque::new(), bytes: 0, accepted: 0, finished: 0, dropped: 0, stalled: false }
    }

    fn push(&mut self, message: Vec<u8>) {
        while self.bytes + message.len() > MAX_QUEUED_BYTES
            && let Some(oldest) = self.messages.pop_front()
        {
            self.bytes -= oldest.len();
            self.dropped += 1;
            self.finished += 1;
        }
        self.bytes += message.len();
        self.accepted += 1;
        self.messages.push_back(message);
    }

    /// The next message, after a note on any that were dropped before it.
    fn pop(&mut self) -> Option<Vec<u8>> {
        let message = self.messages.pop_front()?;
        self.bytes -= message.len();
        Some(match std::mem::take(&mut self.dropped) {
            0 => message,
            count => [format!("[{count} messages were dropped while stderr was not read]\n").into(), message].concat(),
        })
    }
}

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Queues a message. It blocks only on a machine that has no thread to spare, where it writes the message itself.
pub fn write(message: impl Into<Vec<u8>>) {
    static HAS_THREAD: LazyLock<bool> =
        LazyLock::new(|| std::thread::Builder::new().name("stderr".into()).spawn(write_for_ever).is_ok());
    if *HAS_THREAD {
        queue().push(message.into());
        CHANGED.notify_all();
    } else {
        let _ = io::stderr().write_all(&message.into());
    }
}

fn write_for_ever() {
    loop {
        let waited = CHANGED.wait_while(queue(), |queue| queue.messages.is_empty());
        let message = waited.unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default();
        let _ = io::stderr().write_all(&message);
        let mut queue = queue();
        queue.finished += 1;
        queue.stalled = false;
        CHANGED.notify_all();
    }
}

/// How long [`flush`] waits.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    /// As long as the reader goes on reading.
    UntilStalled,
    ForEver,
}

/// Blocks until all that is queued by now has been written.
pub fn flush(wait: Wait) {
    let mut queue = queue();
    let target = queue.accepted;
    while queue.finished < target && (wait == Wait::ForEver || !queue.stalled) {
        let before = queue.finished;
        let waited = CHANGED.wait_timeout_while(queue, STALL_LIMIT, |queue| queue.finished == before);
        queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        queue.stalled = queue.finished == before;
    }
}

/// Flushes when it is dropped, which a panic does too.
pub struct FlushOnExit;

impl Drop for FlushOnExit {
    fn drop(&mut self) {
        flush(Wait::UntilStalled);
    }
}

/// Makes each write one message, for the log.
pub struct Writer;

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_drops_its_oldest_messages_and_says_so() {
        let mut queue = Queue::new();
        (b'a'..=b'f').for_each(|letter| queue.push(vec![letter; MAX_QUEUED_BYTES / 4]));
        let messages: Vec<Vec<u8>> = std::iter::from_fn(|| queue.pop()).collect();
        assert!(messages[0].starts_with(b"[2 messages were dropped"));
        assert_eq!(Vec::from_iter(messages.iter().map(|message| *message.last().unwrap())), b"cdef");
    }
}
