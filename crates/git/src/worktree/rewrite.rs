//! Points the paths that are written in copied files at the right place.

use std::fs;
use std::io;
use std::path::Path;

use muster_platform::RealPath;
use muster_platform::entries::{create_like, symlink};
use muster_platform::paths::to_bytes;
use serde_json::Value;

use super::relocation::{Relocation, normalized};
use crate::scan::read;

pub(super) const MAX_TEXT_BYTES: u64 = 1 << 20;
/// Linux reads no more than this of a script's first line.
const MAX_SHEBANG_BYTES: usize = 255;
/// The lists in pi's settings whose entries may be paths, from the settings file's own folder.
const PI_PATH_LISTS: [&str; 5] = ["packages", "extensions", "skills", "prompts", "themes"];

/// Whether installers write absolute paths into this file. `path` is from the root of the installed packages.
pub(super) fn holds_paths(path: &Path) -> bool {
    let folder = path.parent().unwrap_or(path);
    // The records of pnpm and the like, and `pyvenv.cfg`; then launchers; then Python's editable installs.
    folder.as_os_str().is_empty()
        || folder.ends_with(".bin")
        || folder == Path::new("bin")
        || (folder.ends_with("site-packages") && is_editable_record(path))
        || path.ends_with("direct_url.json")
}

/// Whether a file at the top of `site-packages` may be how an editable install finds its source.
pub(super) fn is_editable_record(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "pth" || extension == "egg-link")
        || path
            .file_name()
            .is_some_and(|name| to_bytes(name.as_ref()).starts_with(b"_") && path.extension() == Some("py".as_ref()))
}

/// The bytes of a small text file.
pub(super) fn read_text(path: &Path) -> Option<Vec<u8>> {
    let (_, bytes) = read(&path.real_path().ok()?, MAX_TEXT_BYTES).ok()?;
    Some(bytes).filter(|bytes| !bytes.contains(&0))
}

/// Replaces the checkout's paths in a text file by the worktree's.
pub(super) fn rewrite(file: &Path, relocation: &mut Relocation) -> io::Result<()> {
    let Some(before) = read_text(file) else { return Ok(()) };
    let Some(after) = relocation.text(&before) else { return Ok(()) };
    replace(file, &with_usable_shebang(&before, after))
}

/// A read-only file can be replaced, though not written.
fn replace(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let found = file.symlink_metadata()?;
    fs::remove_file(file)?;
    io::Write::write_all(&mut create_like(file, &found)?, bytes)
}

/// A Python launcher whose interpreter's path is now too long, or has a space, starts that through the shell.
fn with_usable_shebang(before: &[u8], after: Vec<u8>) -> Vec<u8> {
    let first_line = |text: &[u8]| text.split(|&byte| byte == b'\n').next().unwrap_or_default().to_vec();
    let (old, new) = (first_line(before), first_line(&after));
    let is_unusable = new.len() > MAX_SHEBANG_BYTES || (new.contains(&b' ') && !old.contains(&b' '));
    match new.strip_prefix(b"#!") {
        // The shell runs the second line. To Python, that line and the third are one string.
        Some(python) if is_unusable && old != new => {
            [b"#!/bin/sh\n'''exec' \"", python, b"\" \"$0\" \"$@\"\n' '''", &after[new.len()..]].concat()
        }
        _ => after,
    }
}

/// Makes a link that git has checked out lead where its original does. Returns whether that took a change.
pub(super) fn retarget(original: &Path, link: &Path, relocation: &mut Relocation) -> io::Result<bool> {
    let Ok(target) = fs::read_link(link) else { return Ok(false) };
    let wanted = relocation.link(original, link, &target);
    if wanted != target {
        fs::remove_file(link)?;
        symlink(&wanted, link)?;
    }
    Ok(wanted != target)
}

/// Makes the relative paths in a copy of `.pi/settings.json` that lead out of the repository absolute. pi would skip
/// them in silence, and a guard with them. Returns whether that took a change.
pub(super) fn anchor_pi_settings(original: &Path, copy: &Path, checkout: &Path) -> io::Result<bool> {
    let text = read_text(copy).filter(|_| !copy.is_symlink()).unwrap_or_default();
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let (Ok(mut settings), Some(folder)) = (serde_json::from_slice::<Value>(text), original.parent()) else {
        return Ok(false);
    };
    let mut is_changed = false;
    for name in PI_PATH_LISTS {
        for entry in settings.get_mut(name).and_then(Value::as_array_mut).into_iter().flatten() {
            let source = if entry.is_object() { entry.get_mut("source") } else { Some(entry) };
            let Some(Value::String(source)) = source else { continue };
            // A sign before a path includes or excludes it.
            let (sign, path) = source.split_at(usize::from(source.starts_with(['+', '-', '!'])));
            let reached = normalized(&folder.join(path));
            if Path::new(path).is_relative() && !reached.starts_with(checkout) {
                *source = format!("{sign}{}", reached.display());
                is_changed = true;
            }
        }
    }
    if is_changed {
        replace(copy, format!("{settings:#}\n").as_bytes())?;
    }
    Ok(is_changed)
}
