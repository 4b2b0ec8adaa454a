//! Keeps what a script logs and emits.

use crate::journal::Fact;
use crate::run::context::Context;
use crate::script::Note;

const MAX_LOG_LINES: usize = 1000;
const MAX_EMITTED_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Notes {
    kept: usize,
    lines: usize,
    emitted_bytes: usize,
}

impl Notes {
    /// A replay says the same things again, and only what differs is recorded.
    pub fn take(&mut self, cx: &mut Context, mut notes: Vec<Note>, is_last: bool) {
        notes.retain(|note| self.has_room_for(cx, note));
        let stored = cx.ledger.script.as_ref().and_then(|script| script.notes.get(self.kept..)).unwrap_or_default();
        let same = notes.iter().zip(stored).take_while(|(new, old)| new == old).count();
        let (after, is_outdated) = (self.kept + same, is_last && stored.len() > same);
        self.kept += notes.len();
        if notes.len() > same || is_outdated {
            cx.record(Fact::ScriptNoted { after, notes: notes.split_off(same) });
        }
    }

    fn has_room_for(&mut self, cx: &mut Context, note: &Note) -> bool {
        match note {
            Note::Log(_) => {
                self.lines += 1;
                if self.lines == MAX_LOG_LINES + 1 {
                    cx.warn(format!("only the first {MAX_LOG_LINES} lines of the script's log are kept"));
                }
                self.lines <= MAX_LOG_LINES
            }
            Note::Emit(value) => {
                self.emitted_bytes += value.to_string().len();
                if self.emitted_bytes > MAX_EMITTED_BYTES {
                    super::fail(cx, format!("the script has emitted over {} MiB", MAX_EMITTED_BYTES >> 20));
                }
                self.emitted_bytes <= MAX_EMITTED_BYTES
            }
        }
    }
}
