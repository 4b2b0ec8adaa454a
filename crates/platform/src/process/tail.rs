//! The end of a stream of any length.

use std::collections::VecDeque;

/// Keeps the last bytes that it is given, and counts the others.
#[derive(Clone, Debug, Default)]
pub struct Tail {
    bytes: VecDeque<u8>,
    limit: usize,
    dropped: usize,
}

impl Tail {
    /// An empty tail that keeps `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { bytes: VecDeque::new(), limit, dropped: 0 }
    }

    /// Appends `bytes`, and drops from the start whatever no longer fits.
    pub fn push(&mut self, bytes: &[u8]) {
        let fitting = &bytes[bytes.len().saturating_sub(self.limit)..];
        let displaced = (self.bytes.len() + fitting.len()).saturating_sub(self.limit);
        self.bytes.drain(..displaced);
        self.bytes.extend(fitting);
        self.dropped += displaced + (bytes.len() - fitting.len());
    }

    /// How many bytes came before those that are kept.
    pub fn dropped(&self) -> usize {
        self.dropped
    }

    /// The bytes that are kept.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes.into()
    }

    /// The bytes that are kept, as text. A character that the cut has split is left out.
    pub fn text(&self) -> String {
        let is_split = |byte: &u8| self.dropped > 0 && byte & 0xC0 == 0x80;
        String::from_utf8_lossy(&self.bytes.iter().copied().skip_while(is_split).collect::<Vec<_>>()).into_owned()
    }
}
