//! A step's `transcript.log`. It is safe to `cat`, and has a size limit.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use muster_core::text::printable;

use crate::files::append_private;

const MAX_BYTES: u64 = 50 << 20;
const CUT_MARKER: &str = "\n[muster] This log has reached 50 MiB, and ends here. session.jsonl has the rest.\n";

pub(super) struct TranscriptFile {
    file: File,
    bytes: u64,
}

impl TranscriptFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = append_private(path)?;
        Ok(Self { bytes: file.metadata()?.len(), file })
    }

    pub fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    /// A failure is ignored: the session file holds the same, so nothing is lost but the view.
    pub fn append(&mut self, text: &str) {
        let text = printable(text);
        self.bytes += text.len() as u64;
        let _ = self.file.write_all(if self.is_full() { CUT_MARKER } else { &text }.as_bytes());
    }
}
