//! `events.jsonl`: one entry a line, only ever appended to.
//!
//! A long text is a file under `texts/`. Its entry keeps the start of it, and names the file in
//! `texts: {JSON Pointer: file name}`. Every function here blocks.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use muster_core::journal::{Entry, FORMAT_VERSION};
use muster_core::layout::RunDir;
use muster_core::{Damage, Ledger, Refusal, text};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::error::Error;
use crate::files::{append_private, create_private, persist, truncate};

const TEXTS: &str = "texts";
const LONG_TEXT_BYTES: usize = 64 << 10;
const PREVIEW_BYTES: usize = 1 << 10;

#[derive(Debug)]
pub(crate) struct Journal {
    dir: RunDir,
    file: File,
    /// The length of the whole lines in the file.
    length: u64,
    /// Entries that a full disk has held up. They go first once there is room, so there is no gap.
    backlog: VecDeque<Entry>,
    /// Set while a background sync has yet to start. That one will cover all that is written until then.
    sync_is_queued: Arc<AtomicBool>,
    /// Held during a background sync, so that a slow disk ties up two threads at most.
    syncing: Arc<Mutex<()>>,
}

impl Journal {
    fn new(dir: &RunDir, file: File, length: u64) -> Self {
        let backlog = VecDeque::new();
        Self { dir: dir.clone(), file, length, backlog, sync_is_queued: Arc::default(), syncing: Arc::default() }
    }

    pub fn create(dir: &RunDir) -> io::Result<Self> {
        Ok(Self::new(dir, append_private(&dir.journal())?, 0))
    }

    /// Replays a journal, and opens it for more entries. A torn last line was never acted on, so it is cut off.
    pub fn reopen(dir: &RunDir) -> Result<(Self, Ledger), Error> {
        let (ledger, length) = read(dir)?;
        let file = File::options()
            .append(true)
            .open(dir.journal())
            .and_then(|file| truncate(&file, &dir.journal(), length).map(|()| file));
        let file = file.map_err(|error| Error::storage(&dir.journal(), &error))?;
        Ok((Self::new(dir, file, length), ledger))
    }

    pub fn append(&mut self, entry: Entry) -> io::Result<()> {
        self.backlog.push_back(entry);
        self.catch_up()
    }

    /// Writes the entries that a full disk has held up.
    pub fn catch_up(&mut self) -> io::Result<()> {
        while let Some(entry) = self.backlog.front() {
            let line = encode(entry, self.dir.path())?;
            if let Err(error) = self.file.write_all(&line) {
                truncate(&self.file, &self.dir.journal(), self.length)?;
                return Err(error);
            }
            self.length += line.len() as u64;
            self.backlog.pop_front();
        }
        Ok(())
    }

    /// An appended entry survives the supervisor at once. This makes it survive the machine.
    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    /// As [`Self::sync`], but no effect waits for it.
    pub fn sync_in_background(&self) {
        if let Ok(file) = self.file.try_clone()
            && !self.sync_is_queued.swap(true, Ordering::SeqCst)
        {
            let (is_queued, syncing) = (Arc::clone(&self.sync_is_queued), Arc::clone(&self.syncing));
            tokio::task::spawn_blocking(move || {
                let _alone = syncing.lock();
                is_queued.store(false, Ordering::SeqCst);
                file.sync_data()
            });
        }
    }
}

fn encode(entry: &Entry, run_dir: &Path) -> io::Result<Vec<u8>> {
    let mut value = serde_json::to_value(entry)?;
    let mut texts = BTreeMap::new();
    move_out(&mut value, &mut String::new(), &mut |pointer, text| {
        texts.insert(pointer.to_owned(), store_text(&run_dir.join(TEXTS), text)?);
        Ok(())
    })?;
    if let Some(fields) = value.as_object_mut().filter(|_| !texts.is_empty()) {
        fields.insert(TEXTS.into(), serde_json::to_value(texts)?);
    }
    let mut line = serde_json::to_vec(&value)?;
    line.push(b'\n');
    Ok(line)
}

/// Hands each long text in `value` to `store`, with its JSON Pointer, and leaves the start of it in its place.
fn move_out(
    value: &mut Value,
    pointer: &mut String,
    store: &mut dyn FnMut(&str, &str) -> io::Result<()>,
) -> io::Result<()> {
    let mut descend = |key: String, inner: &mut Value| {
        let length = pointer.len();
        pointer.extend(["/", &key]);
        let moved = move_out(inner, pointer, store);
        pointer.truncate(length);
        moved
    };
    match value {
        Value::Array(items) => {
            items.iter_mut().enumerate().try_for_each(|(index, item)| descend(index.to_string(), item))
        }
        Value::Object(map) => {
            map.iter_mut().try_for_each(|(key, item)| descend(key.replace('~', "~0").replace('/', "~1"), item))
        }
        Value::String(long) if long.len() > LONG_TEXT_BYTES => {
            store(pointer, long)?;
            *long = text::head(long, PREVIEW_BYTES, usize::MAX).to_owned();
            Ok(())
        }
        _ => Ok(()),
    }
}

fn name_of(text: &str) -> String {
    Sha256::digest(text).iter().take(16).map(|byte| format!("{byte:02x}")).collect()
}

/// Named by its hash, so a text that recurs is stored once, and damage to it shows.
fn store_text(folder: &Path, text: &str) -> io::Result<String> {
    let name = name_of(text);
    if !folder.join(&name).exists() {
        create_private(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_data()?;
        persist(file, &folder.join(&name))?;
    }
    Ok(name)
}

/// Why a journal cannot be replayed.
#[derive(Debug, thiserror::Error)]
enum Unreadable {
    #[error("it is empty")]
    Empty,
    #[error("its formatVersion is {0}, and this muster reads up to {FORMAT_VERSION}; upgrade muster")]
    NewerFormat(u64),
    #[error("it has no {0}")]
    NoPlaceForText(String),
    #[error("{TEXTS}/{0} is missing or has changed")]
    TextDamaged(String),
    #[error("{}", .0.problem)]
    Senseless(#[from] Damage),
    #[error("it is not an entry that muster wrote")]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn decode(line: &str, run_dir: &Path) -> Result<Entry, Unreadable> {
    let mut value: Value = serde_json::from_str(line)?;
    if let Some(version) = value["formatVersion"].as_u64().filter(|version| *version > FORMAT_VERSION.into()) {
        return Err(Unreadable::NewerFormat(version));
    }
    // The folder may have been moved since.
    value.get_mut("runDir").into_iter().for_each(|dir| *dir = run_dir.to_string_lossy().into());
    let texts = value.as_object_mut().and_then(|fields| fields.shift_remove(TEXTS));
    for (pointer, name) in texts.iter().filter_map(Value::as_object).flatten() {
        let name = name.as_str().filter(|name| name.bytes().all(|b| b.is_ascii_hexdigit())).unwrap_or_default();
        let text = fs::read_to_string(run_dir.join(TEXTS).join(name)).ok().filter(|text| name_of(text) == name);
        let place = value.pointer_mut(pointer).ok_or_else(|| Unreadable::NoPlaceForText(pointer.clone()))?;
        *place = text.ok_or_else(|| Unreadable::TextDamaged(name.to_owned()))?.into();
    }
    Ok(serde_json::from_value(value)?)
}

/// Reads a journal that may still be growing.
#[derive(Debug)]
pub(crate) struct Reader {
    file: BufReader<File>,
    /// The offset of the next whole line.
    offset: u64,
    /// How many lines have been read, which is the last one's `seq`.
    pub lines: u64,
}

impl Reader {
    pub fn open(dir: &RunDir) -> Result<Self, Error> {
        let file = File::open(dir.journal()).map_err(|error| Error::storage(&dir.journal(), &error))?;
        Ok(Self { file: BufReader::new(file), offset: 0, lines: 0 })
    }

    /// The next whole line. A last line with no LF was torn by a crash, or is being written.
    pub fn next_line(&mut self) -> io::Result<Option<String>> {
        let mut line = Vec::new();
        let length = self.file.read_until(b'\n', &mut line)?;
        if line.pop() != Some(b'\n') {
            return io::Seek::seek(&mut self.file, io::SeekFrom::Start(self.offset)).map(|_| None);
        }
        self.offset += length as u64;
        self.lines += 1;
        String::from_utf8(line).map(Some).map_err(io::Error::other)
    }
}

pub(crate) fn replay(dir: &RunDir) -> Result<Ledger, Error> {
    read(dir).map(|(ledger, _)| ledger)
}

/// What the run was asked, from the first entry alone.
pub(crate) fn task(dir: &RunDir) -> Option<String> {
    let line = Reader::open(dir).ok()?.next_line().ok()??;
    Ledger::open(&decode(&line, dir.path()).ok()?).ok()?.task()
}

/// The ledger, and the length of the journal's whole lines.
fn read(dir: &RunDir) -> Result<(Ledger, u64), Error> {
    let mut reader = Reader::open(dir)?;
    let mut ledger: Option<Ledger> = None;
    let mut fold = || {
        while let Some(line) = reader.next_line()? {
            let entry = decode(&line, dir.path())?;
            match &mut ledger {
                Some(ledger) => ledger.apply(&entry),
                None => Ledger::open(&entry).map(|opened| ledger = Some(opened)),
            }?;
        }
        ledger.take().ok_or(Unreadable::Empty)
    };
    fold().map(|ledger| (ledger, reader.offset)).map_err(|problem| {
        let place = format!("{}, line {}", dir.journal().display(), reader.lines.max(1));
        let hint = "nothing has been changed; each step's answer is in its folder under steps/";
        Error::Refused(Refusal::new(place, format!("the journal cannot be read: {problem}"), hint))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn entries_that_could_not_be_written_follow_in_order_once_they_can() {
        let folder = tempfile::tempdir().unwrap();
        let dir = RunDir::new(folder.path());
        let mut journal = Journal::create(&dir).unwrap();
        let warning = |seq: u64, text: &str| {
            from_value(json!({"seq": seq, "at": 0, "type": "run.warning", "message": text})).unwrap()
        };
        let obstacle = folder.path().join(TEXTS);
        fs::write(&obstacle, "").unwrap();
        journal.append(warning(1, &"x".repeat(LONG_TEXT_BYTES + 1))).unwrap_err();
        journal.append(warning(2, "short")).unwrap_err();

        fs::remove_file(obstacle).unwrap();
        journal.catch_up().unwrap();
        let lines = fs::read_to_string(dir.journal()).unwrap();
        let written: Vec<u64> = lines.lines().map(|line| serde_json::from_str::<Entry>(line).unwrap().seq).collect();
        assert_eq!(written, [1, 2]);
    }
}
