//! A file that gets its name only once it is complete and on the disk.

use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, io, thread};

use tempfile::NamedTempFile;

const SYNC_INTERVAL: Duration = Duration::from_millis(250);

pub struct Staged {
    file: NamedTempFile,
    destination: PathBuf,
    _sweeper: Option<Sweeper>,
}

impl Staged {
    /// An empty file in the folder of `destination`, with at most these permissions.
    pub fn beside(destination: &Path, mode: u32) -> io::Result<Self> {
        let destination = std::path::absolute(destination)?;
        let mut options = fs::File::options();
        options.read(true).write(true).create_new(true).mode(mode);
        let mut sweeper = None;
        let file = tempfile::Builder::new()
            .prefix(".h5zwasm-")
            .suffix(".partial")
            .make_in(folder_of(&destination), |path| {
                options.open(path).inspect(|_| sweeper = Sweeper::of(path).ok())
            })?;
        Ok(Self { file, destination, _sweeper: sweeper })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn file(&self) -> &fs::File {
        self.file.as_file()
    }

    /// Hands what `work` writes to the disk meanwhile, so that little is left to wait for at the end.
    pub fn while_syncing<T>(&self, work: impl FnOnce() -> T) -> io::Result<T> {
        let ((running, ended), file) = (mpsc::channel::<()>(), self.file());
        thread::scope(|scope| {
            let syncer = thread::Builder::new().spawn_scoped(scope, move || {
                while ended.recv_timeout(SYNC_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    file.sync_data()?;
                }
                Ok(())
            })?;
            let result = work();
            drop(running);
            // The kernel reports a failed write only once.
            syncer.join().expect("it doesn't panic").map(|()| result)
        })
    }

    pub fn publish(self, replace: bool) -> io::Result<()> {
        self.file().sync_all()?;
        if replace {
            self.file.persist(&self.destination)?;
        } else {
            self.file.persist_noclobber(&self.destination)?;
        }
        // Not every file system can do this for a folder.
        _ = fs::File::open(folder_of(&self.destination)).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// A process that removes a file once this one has ended, even by `kill -9`.
struct Sweeper(Child);

impl Sweeper {
    fn of(path: &Path) -> io::Result<Self> {
        let script = r#"trap '' HUP INT TERM; read -r _; command -p rm -f -- "$0""#;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", script]).arg(path).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        // This closes its input first.
        _ = self.0.wait();
    }
}
