//! What a program reads.

use std::path::PathBuf;

use tokio::io::DuplexStream;
use tokio::sync::mpsc;

/// A program's stdin.
#[derive(Debug)]
pub enum Input {
    /// Nothing.
    Null,
    /// This file, which must stay until the program has started.
    File(PathBuf),
    /// The texts sent to this channel. Sending never waits for a program that does not read.
    Texts(mpsc::UnboundedReceiver<String>),
    /// What is written to the other end of this stream, as fast as the program reads it.
    Stream(DuplexStream),
}
