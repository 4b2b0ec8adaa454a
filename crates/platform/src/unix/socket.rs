//! Sockets between the processes of one user on one machine. A socket is named by a path.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};

/// A socket's address holds about a hundred bytes.
const MAX_ADDRESS_BYTES: usize = 100;
/// Leaves room for a scratch folder, a socket's name, and the suffix that ssh gives a socket while it makes it.
const MAX_FOLDER_BYTES: usize = 60;

/// One connection.
pub type Stream = UnixStream;

/// A socket that takes connections.
#[derive(Debug)]
pub struct Listener(UnixListener);

impl Listener {
    /// Creates the socket. Nothing may be at `path` yet.
    pub fn bind(path: &Path) -> io::Result<Self> {
        UnixListener::bind(&Address::of(path)?.path).map(Self)
    }

    /// The next connection from the same user. Other users' are closed. Safe to cancel.
    pub async fn accept(&self) -> io::Result<Stream> {
        loop {
            let (stream, _) = self.0.accept().await?;
            if stream.peer_cred().is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw()) {
                return Ok(stream);
            }
        }
    }
}

/// Connects to the [`Listener`] at `path`.
pub async fn connect(path: &Path) -> io::Result<Stream> {
    let address = Address::of(path)?;
    UnixStream::connect(&address.path).await
}

/// A folder for temporary files whose path is short enough for another program to make sockets below it.
pub fn short_temp_dir() -> PathBuf {
    let usual = std::env::temp_dir();
    if usual.as_os_str().len() <= MAX_FOLDER_BYTES { usual } else { "/tmp".into() }
}

/// A path to a socket that fits in an address.
struct Address {
    path: PathBuf,
    /// The open folder, or the scratch folder with a link, that `path` leads through.
    _way: (Option<File>, Option<TempDir>),
}

impl Address {
    fn of(path: &Path) -> io::Result<Self> {
        let parts = path.parent().zip(path.file_name());
        let Some((folder, name)) = parts.filter(|_| path.as_os_str().len() > MAX_ADDRESS_BYTES) else {
            return Ok(Self { path: path.to_owned(), _way: (None, None) });
        };
        let open = File::open(folder)?;
        if let Some(short) = super::supervision::chosen().path_of_descriptor(&open) {
            return Ok(Self { path: short.join(name), _way: (Some(open), None) });
        }
        let scratch = super::files::private_scratch(&short_temp_dir())?;
        let link = scratch.path().join("to");
        std::os::unix::fs::symlink(std::path::absolute(folder)?, &link)?;
        Ok(Self { path: link.join(name), _way: (None, Some(scratch)) })
    }
}
