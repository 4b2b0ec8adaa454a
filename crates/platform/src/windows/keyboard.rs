//! Lines that a person types at this process's console.

use std::fs::File;
use std::io::{self, Read};
use std::thread::JoinHandle;

use crossterm_winapi::{Console, Handle};

/// No console passes on a longer line.
const MAX_LINE_BYTES: usize = 8192;

/// The input side of a console. Nothing here blocks.
#[derive(Debug)]
pub struct Keyboard {
    console: File,
    /// A console cannot say whether a whole line is waiting, so a thread waits for it.
    reader: Option<JoinHandle<io::Result<String>>>,
}

impl Keyboard {
    /// The process's own console, if it has one.
    pub fn open() -> io::Result<Self> {
        Ok(Self { console: File::options().read(true).write(true).open("CONIN$")?, reader: None })
    }

    /// Forgets what has been typed so far.
    pub fn discard_input(&mut self) {
        self.reader.take_if(|reader| reader.is_finished());
        // A reader that still waits has taken the keys already, and is not yet at the end of a line.
        if self.reader.is_none() {
            let _ = Handle::current_in_handle().and_then(|handle| Console::from(handle).read_console_input());
        }
    }

    /// The next line, if a whole one has been typed. The end of the input is an error.
    pub fn typed_line(&mut self) -> io::Result<Option<String>> {
        if let Some(reader) = self.reader.take_if(|reader| reader.is_finished()) {
            return reader.join().unwrap_or_else(|_| Err(io::ErrorKind::UnexpectedEof.into())).map(Some);
        }
        if self.reader.is_none() {
            let console = self.console.try_clone()?;
            self.reader = Some(std::thread::Builder::new().spawn(|| read_line(console))?);
        }
        Ok(None)
    }
}

fn read_line(mut console: File) -> io::Result<String> {
    let mut line = [0; MAX_LINE_BYTES];
    match console.read(&mut line)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        length => Ok(String::from_utf8_lossy(&line[..length]).trim().to_owned()),
    }
}
