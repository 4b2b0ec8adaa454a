//! A step's live log. It is safe to `cat`, and has a size limit.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use muster_core::child::{ChildEvent, Exit, ReplyEnd};
use muster_core::text::printable;

const MAX_BYTES: u64 = 50 << 20;
const CUT_MARKER: &str = "\n[muster] This log has reached 50 MiB, and ends here. session.jsonl has the rest.\n";

pub(crate) struct Transcript {
    file: File,
    bytes: u64,
    /// Whether the reply that is arriving has been written piece by piece.
    streaming: bool,
}

impl Transcript {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = crate::files::append_private(path)?;
        Ok(Self { bytes: file.metadata()?.len(), file, streaming: false })
    }

    pub fn observe(&mut self, event: &ChildEvent) {
        match event {
            ChildEvent::Text(text) => {
                self.streaming = true;
                self.write(text);
            }
            ChildEvent::Reply(reply) => {
                if !self.streaming && !reply.text.is_empty() {
                    self.observe(&ChildEvent::Text(reply.text.clone()));
                }
                self.end_line();
                if let ReplyEnd::Error(error) = &reply.end {
                    self.note("error", error);
                }
            }
            ChildEvent::ToolStarted { tool, summary, .. } => self.note(tool, summary),
            ChildEvent::ToolEnded { failed: true, .. } => self.note("error", "a tool call failed"),
            ChildEvent::Compacting => self.note("agent", "compacting the conversation"),
            ChildEvent::Retrying { delay_ms } => self.note("agent", &format!("trying again in {delay_ms} ms")),
            ChildEvent::Diagnostic(line) => self.note("stderr", line),
            ChildEvent::Refused(why)
            | ChildEvent::Gone(Exit::Unstartable(why) | Exit::Died(why) | Exit::Declined(why) | Exit::HostLost(why)) => {
                self.note("error", why);
            }
            _ => {}
        }
    }

    pub fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    pub fn note(&mut self, source: &str, text: &str) {
        self.end_line();
        self.write(&format!("[{source}] {}\n", text.trim_end()));
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.streaming) {
            self.write("\n");
        }
    }

    /// The session file holds the same, so a log that cannot be written costs nothing but the view.
    fn write(&mut self, text: &str) {
        if self.is_full() {
            return;
        }
        let text = printable(text);
        self.bytes += text.len() as u64;
        let _ = self.file.write_all(if self.is_full() { CUT_MARKER } else { &text }.as_bytes());
    }
}
