//! What a shim is told besides the closing of its stdin. Windows has no signals, so each order is a named event.

use std::io;

use winsafe::guard::CloseHandleGuard;
use winsafe::{HEVENT, co};

use super::{Process, os_error};

#[derive(Clone, Copy, Debug)]
pub enum Order {
    /// End the tree now.
    End,
    /// When the time comes, end only the program.
    SpareDescendants,
}

/// One order to one shim. Either side may be the first to open it.
pub struct Event(CloseHandleGuard<HEVENT>);

impl Event {
    pub fn open(shim: Process, order: Order) -> io::Result<Self> {
        let name = format!(r"Local\muster-{}-{order:?}", shim.unique_name());
        HEVENT::CreateEvent(None, true, false, Some(&name)).map(Self).map_err(os_error)
    }

    pub fn is_set(&self) -> bool {
        self.0.WaitForSingleObject(Some(0)) == Ok(co::WAIT::OBJECT_0)
    }

    /// Blocks until the order is given.
    pub fn wait(&self) {
        let _ = self.0.WaitForSingleObject(None);
    }
}

pub fn send(shim: Process, order: Order) {
    if let Ok(event) = Event::open(shim, order)
        && event.0.SetEvent().is_ok()
    {
        // An event lasts only while it is open, and a shim that has just started has yet to open it.
        let _ = std::thread::Builder::new().spawn(move || {
            shim.wait();
            drop(event);
        });
    }
}

impl Process {
    /// Asks a shim to end its tree. No other process listens.
    pub(crate) fn terminate(&self) {
        send(*self, Order::End);
    }
}
