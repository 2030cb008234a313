//! A file that gets its name only once it is complete and on the disk.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, io, thread};

use h5zwasm_platform::files::{RemovalOnExit, create_as_private_as, sync};
use tempfile::NamedTempFile;

const SYNC_INTERVAL: Duration = Duration::from_millis(250);

pub struct Staged {
    file: NamedTempFile,
    destination: PathBuf,
    _removal: Option<RemovalOnExit>,
}

impl Staged {
    /// An empty file in the folder of `destination`, which is as private as `model`.
    pub fn beside(destination: &Path, model: &fs::Metadata) -> io::Result<Self> {
        let destination = std::path::absolute(destination)?;
        let mut removal = None;
        let file = tempfile::Builder::new().prefix(".h5zwasm-").suffix(".partial").make_in(
            folder_of(&destination),
            |path| {
                create_as_private_as(path, model)
                    .inspect(|_| removal = RemovalOnExit::of(path).ok())
            },
        )?;
        Ok(Self { file, destination, _removal: removal })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn file(&self) -> &fs::File {
        self.file.as_file()
    }

    /// Hands what `work` writes to the disk meanwhile, so that little is left to wait for at the
    /// end.
    pub fn while_syncing<T>(&self, work: impl FnOnce() -> T) -> io::Result<T> {
        let ((running, ended), file) = (mpsc::channel::<()>(), self.file());
        thread::scope(|scope| {
            let syncer = thread::Builder::new().spawn_scoped(scope, move || {
                while ended.recv_timeout(SYNC_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    sync(file)?;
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
        sync(self.file())?;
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
