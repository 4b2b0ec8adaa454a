//! What one entry of a folder is, and ways to make or replace one that the standard library lacks.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::windows::fs::{MetadataExt, OpenOptionsExt, symlink_dir, symlink_file};
use std::path::Path;

/// Whether the file system says which files are executable, and anyone may make a symbolic link.
pub const HAS_MODES: bool = false;

const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
const FILE_FLAG_OPEN_REPARSE_POINT: u32 = 0x0020_0000;
/// Windows counts time in steps of 100 ns from the year 1601.
const TICKS_BEFORE_1970: i64 = 116_444_736_000_000_000;

/// No file is marked so.
pub fn is_executable(_: &Metadata) -> bool {
    false
}

/// A file's size, whether it is read-only, and its time of last write.
pub fn outline(file: &Metadata) -> (u64, bool, u64) {
    (file.len(), file.permissions().readonly(), file.last_write_time())
}

/// A number that a file keeps when it is renamed or written, and that no other file of its file system has.
pub fn identity(path: &Path) -> io::Result<u64> {
    let even_a_link_or_folder = FILE_FLAG_OPEN_REPARSE_POINT | FILE_FLAG_BACKUP_SEMANTICS;
    let file = File::options().access_mode(0).custom_flags(even_a_link_or_folder).open(path)?;
    Ok(winapi_util::file::information(&file)?.file_index())
}

/// When a file was last made or written, in nanoseconds. A move does not count, and a program can set this back.
pub fn changed_at(file: &Metadata) -> i64 {
    let ticks = file.creation_time().max(file.last_write_time()).cast_signed();
    ticks.saturating_sub(TICKS_BEFORE_1970).saturating_mul(100)
}

/// Makes a symbolic link at `link`. That takes Developer Mode, or an administrator.
pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    if link.with_file_name("").join(target).is_dir() { symlink_dir(target, link) } else { symlink_file(target, link) }
}

/// Creates a file that must not exist yet. Its permissions come from its folder.
pub fn create_like(path: &Path, _: &Metadata) -> io::Result<File> {
    File::create_new(path)
}

/// Makes `new` read-only if the file that it replaces is.
pub fn inherit_permissions(old: &Metadata, new: &Path) -> io::Result<()> {
    let mut permissions = new.metadata()?.permissions();
    permissions.set_readonly(old.permissions().readonly());
    fs::set_permissions(new, permissions)
}

/// Lets the owner delete what is in a folder. Here it is a read-only file that stands in the way, as git's objects do.
#[expect(clippy::permissions_set_readonly_false, reason = "that lint is about Unix")]
pub fn unlock_folder(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let mut permissions = entry.metadata()?.permissions();
        if permissions.readonly() && !entry.file_type()?.is_symlink() {
            permissions.set_readonly(false);
            fs::set_permissions(entry.path(), permissions)?;
        }
    }
    Ok(())
}

/// Windows cannot make two files trade places in one step, so this fails as `Unsupported`.
pub fn exchange(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Renames a file, but fails as `AlreadyExists` rather than replace another.
pub fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    winsafe::MoveFile(&of_any_length(from)?, &of_any_length(to)?).map_err(super::os_error)
}

/// The path in its `\\?\` form, which may be longer than 260 characters.
fn of_any_length(path: &Path) -> io::Result<String> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidFilename)?;
    folder.canonicalize()?.join(name).into_os_string().into_string().map_err(|_| io::ErrorKind::InvalidFilename.into())
}
