//! Cuts a byte stream into lines, in bounded memory.

/// How much of a line a filter sees, and how much of an over-long line is reported.
const HEAD: usize = 256;
/// The buffer shrinks to this after a long line.
const RESTING_CAPACITY: usize = 64 << 10;

/// One line of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// A whole line, without its LF or CRLF. It is never empty.
    Line(&'a [u8]),
    /// The start of a line that passed the limit. The rest of that line is skipped.
    TooLong(&'a [u8]),
}

/// Splits on LF alone, since JSON strings may hold U+2028. How the stream is chunked never matters.
#[derive(Debug)]
pub struct Framer {
    limit: usize,
    wanted: fn(&[u8]) -> bool,
    partial: Vec<u8>,
    skipping: bool,
}

impl Framer {
    /// A framer for lines of at most `limit` bytes before the LF.
    pub fn new(limit: usize) -> Self {
        Self { limit, wanted: |_| true, partial: Vec::new(), skipping: false }
    }

    /// Drops, without buffering them, the lines whose first 256 bytes fail `wanted`.
    #[must_use]
    pub fn filtered(self, wanted: fn(&[u8]) -> bool) -> Self {
        Self { wanted, ..self }
    }

    /// Takes the next bytes, and gives each frame that they complete to `emit`.
    pub fn push(&mut self, mut chunk: &[u8], mut emit: impl FnMut(Frame<'_>)) {
        while let Some(end) = memchr::memchr(b'\n', chunk) {
            let line = &chunk[..end];
            if self.partial.is_empty() && !self.skipping && line.len() <= self.limit {
                self.deliver(line, &mut emit);
            } else {
                self.gather(line, &mut emit);
                self.finish(&mut emit);
            }
            chunk = &chunk[end + 1..];
        }
        self.gather(chunk, &mut emit);
    }

    /// Ends the stream: a last line needs no LF.
    pub fn finish(&mut self, mut emit: impl FnMut(Frame<'_>)) {
        self.deliver(&self.partial, &mut emit);
        self.release();
        self.skipping = false;
    }

    fn deliver(&self, line: &[u8], emit: &mut impl FnMut(Frame<'_>)) {
        let text = line.strip_suffix(b"\r").unwrap_or(line);
        if !text.is_empty() && (self.wanted)(head(line)) {
            emit(Frame::Line(text));
        }
    }

    fn gather(&mut self, piece: &[u8], emit: &mut impl FnMut(Frame<'_>)) {
        if self.skipping {
            return;
        }
        let too_long = piece.len() > self.limit - self.partial.len();
        let head_room = HEAD.min(self.limit).saturating_sub(self.partial.len());
        let (start, rest) = piece.split_at(head_room.min(piece.len()));
        self.partial.extend_from_slice(start);
        if rest.is_empty() {
            return;
        }
        let wanted = (self.wanted)(head(&self.partial));
        if wanted && !too_long {
            return self.append(rest);
        }
        if wanted {
            emit(Frame::TooLong(head(&self.partial)));
        }
        self.release();
        self.skipping = true;
    }

    /// Grows by doubling, but never past the limit.
    fn append(&mut self, bytes: &[u8]) {
        let needed = self.partial.len() + bytes.len();
        if needed > self.partial.capacity() {
            self.partial.reserve_exact(needed.saturating_mul(2).min(self.limit) - self.partial.len());
        }
        self.partial.extend_from_slice(bytes);
    }

    fn release(&mut self) {
        self.partial.clear();
        self.partial.shrink_to(RESTING_CAPACITY);
    }
}

fn head(line: &[u8]) -> &[u8] {
    &line[..line.len().min(HEAD)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_bounded_and_returned() {
        let limit = 1 << 20;
        let mut framer = Framer::new(limit).filtered(|head| head.starts_with(b"w"));
        for (byte, most) in [(b'u', HEAD), (b'w', limit)] {
            for _ in 0..500 {
                framer.push(&[byte; 5000], |_| {});
                assert!(framer.partial.capacity() <= most);
            }
            framer.push(b"\n", |_| {});
            assert!(framer.partial.capacity() <= RESTING_CAPACITY);
        }
    }
}
