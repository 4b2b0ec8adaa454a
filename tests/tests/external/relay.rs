//! A stretch of network on loopback that a test can cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

pub struct Relay {
    pub port: u16,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    made: AtomicUsize,
    cut: AtomicUsize,
}

impl Relay {
    pub fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), counts: Arc::default() };
        let counts = Arc::clone(&relay.counts);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (number, server) =
                    (counts.made.fetch_add(1, SeqCst), TcpStream::connect(("127.0.0.1", server_port)).unwrap());
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to, counts) = (from.try_clone().unwrap(), to.try_clone().unwrap(), Arc::clone(&counts));
                    thread::spawn(move || pass_on(from, to, || number < counts.cut.load(SeqCst)));
                }
            }
        });
        relay
    }

    /// How many connections have been made.
    pub fn connections(&self) -> usize {
        self.counts.made.load(SeqCst)
    }

    /// Nothing crosses the connections so far again, not even their end. New ones work.
    pub fn cut(&self) {
        self.counts.cut.store(self.connections(), SeqCst);
    }
}

fn pass_on(mut from: TcpStream, mut to: TcpStream, is_cut: impl Fn() -> bool) {
    to.set_nodelay(true).unwrap();
    let mut chunk = vec![0; 64 << 10];
    loop {
        let length = from.read(&mut chunk).unwrap_or(0);
        if is_cut() {
            return std::mem::forget((from, to));
        }
        if length == 0 || to.write_all(&chunk[..length]).is_err() {
            return drop(to.shutdown(Shutdown::Write));
        }
    }
}
