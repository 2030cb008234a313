//! Groups on MPI communicators, through `libh5zwasm_mpi.so`. Only a program that sets one loads
//! that.
#![allow(unsafe_code, reason = "these are calls into the MPI library")]

#[path = "../../mpi/src/table.rs"]
mod table;

use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use h5zwasm::{Communicator, Error, ErrorKind, Group, Result, log};
use h5zwasm_platform::library::Library;
use h5zwasm_platform::names::{MPI_BRIDGE, MPI_STANDARD_ABI, OPEN_MPI, SYSTEM};
use h5zwasm_platform::process::thread_id;
use h5zwasm_platform::{HAS_MPI_AND_CUDA, PerProcess};

use crate::boundary::without_panic;
use crate::scopes::with_grant;
use crate::state::{State, library_folder};
pub use table::SYMBOL;
use table::{Failure, Link, Table};

/// The thread that is in `MPI_Finalize`. By MPI's rules all others have made their last call then,
/// so this one may use their communicators.
static FINALIZING_THREAD: AtomicU64 = AtomicU64::new(0);

/// The id of the thread that has joined a group, and that group.
type Membership = (u64, Arc<Group>);

/// Each group that this process is in, the latest last. A group outlives its thread, since the
/// other ranks wait until it is left.
fn memberships() -> MutexGuard<'static, Vec<Membership>> {
    static JOINED: PerProcess<Mutex<Vec<Membership>>> = PerProcess::empty();
    JOINED.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether the calling thread may use what the thread `owner` has joined.
fn may_act_for(owner: u64) -> bool {
    [owner, FINALIZING_THREAD.load(Relaxed)].contains(&thread_id())
}

/// Where the library is expected: as named, or else in `lib` beside the plugin folder. The packages
/// have a second one there, for programs that have loaded Open MPI.
pub fn library_path(plugins: Option<&Path>, is_open_mpi: bool) -> PathBuf {
    let named = std::env::var_os("H5ZWASM_MPI_LIBRARY").filter(|path| !path.is_empty());
    let within =
        |folder| Some(plugins?.parent()?.join(folder).join(MPI_BRIDGE)).filter(|it| it.exists());
    let own = || within("lib/openmpi").filter(|_| is_open_mpi).or_else(|| within("lib"));
    named.map(PathBuf::from).or_else(own).unwrap_or(MPI_BRIDGE.into())
}

fn table() -> Result<&'static Table> {
    static TABLE: OnceLock<&Table> = OnceLock::new();
    if let Some(table) = TABLE.get() {
        return Ok(table);
    }
    if !HAS_MPI_AND_CUDA {
        let message = format_args!("h5zwasm has no groups of MPI ranks on {SYSTEM}, only on Linux");
        return Err(Error::new(ErrorKind::Unavailable, message));
    }
    if MPI_STANDARD_ABI.into_iter().any(Library::is_loaded) {
        let message = "this program runs on MPI's standard ABI (libmpi_abi), which groups don't \
                       support. Build it with mpicc instead of mpicc_abi";
        return Err(Error::new(ErrorKind::Unavailable, message));
    }
    let path = library_path(library_folder().as_deref(), Library::is_loaded(OPEN_MPI));
    let found = Library::load(&path)
        .and_then(|library| library.linked_symbol(SYMBOL).ok_or("it is of another version".into()));
    let address = found.map_err(|cause| {
        let message = format_args!(
            "can't load {MPI_BRIDGE}: {cause}. Build it for this MPI as docs/mpi.md says, and name it \
             in H5ZWASM_MPI_LIBRARY"
        );
        Error::new(ErrorKind::Unavailable, message)
    })?;
    // SAFETY: the symbol is such a table, in a library that is never unloaded.
    Ok(TABLE.get_or_init(|| unsafe { address.cast().as_ref() }))
}

/// Joins the group of the communicator with this Fortran handle. It is collective.
pub fn join(handle: &str) -> Result<Arc<Group>> {
    let handle = handle.parse().map_err(|_| {
        Error::new(
            ErrorKind::Invalid,
            "distributed:mpi_comm must be a Fortran handle, from MPI_Comm_c2f",
        )
    })?;
    let table = table()?;
    // SAFETY: `out` has room for a link.
    let group =
        Group::new(Mpi::from(table, |out| unsafe { (table.open)(handle, finalizing, out) })?);
    memberships().push((thread_id(), Arc::clone(&group)));
    Ok(group)
}

/// The groups that this thread is in, the latest last.
pub fn joined() -> Vec<Arc<Group>> {
    let all = memberships();
    all.iter()
        .filter(|(owner, _)| may_act_for(*owner))
        .map(|(_, group)| Arc::clone(group))
        .collect()
}

/// Leaves the groups, the last first, and all of them even if one fails.
pub fn leave(groups: &[Arc<Group>]) -> Result<()> {
    let leave = |group: &Arc<Group>| with_grant(|| group.leave(&State::get().runtime));
    let results: Vec<_> = groups.iter().rev().map(leave).collect();
    memberships().retain(|(owner, group)| !may_act_for(*owner) || group.is_usable());
    results.into_iter().collect()
}

/// A rank that ends without leaving its groups must not keep the others waiting.
extern "C" fn finalizing() {
    FINALIZING_THREAD.store(thread_id(), Relaxed);
    if let Err(error) = without_panic(|| leave(&joined())) {
        log::error(error);
    }
}

struct Mpi {
    table: &'static Table,
    link: Link,
    /// The one that may call MPI. No thread of a forked child has this id.
    thread: u64,
}

// SAFETY: the handle is used only on the thread that has opened it, or in `MPI_Finalize`.
unsafe impl Send for Mpi {}
// SAFETY: likewise.
unsafe impl Sync for Mpi {}

impl Mpi {
    fn from(
        table: &'static Table,
        open: impl FnOnce(*mut Link) -> Failure,
    ) -> Result<Box<dyn Communicator>> {
        let mut link = Link { handle: std::ptr::null_mut(), rank: 0, size: 0 };
        check(open(&raw mut link))?;
        Ok(Box::new(Self { table, link, thread: thread_id() }))
    }

    fn handle(&self) -> Result<*mut std::ffi::c_void> {
        let message = "only the thread that has set a communicator may use it, until MPI_Finalize";
        self.is_usable()
            .then_some(self.link.handle)
            .ok_or_else(|| Error::new(ErrorKind::Io, message))
    }
}

fn check(failure: Failure) -> Result<()> {
    if failure.is_null() {
        return Ok(());
    }
    // SAFETY: the table promises a C string.
    Err(Error::new(ErrorKind::Io, unsafe { CStr::from_ptr(failure) }.to_string_lossy()))
}

impl Communicator for Mpi {
    fn place(&self) -> (usize, usize) {
        (self.link.rank, self.link.size)
    }

    fn is_usable(&self) -> bool {
        may_act_for(self.thread) && (self.table.is_running)()
    }

    fn meet(&self, patience: Option<Duration>) -> Result<bool> {
        let (seconds, mut met) = (patience.map_or(f64::INFINITY, |it| it.as_secs_f64()), false);
        // SAFETY: the handle is usable, and the pointer is to one flag.
        check(unsafe { (self.table.meet)(self.handle()?, seconds, &raw mut met) }).map(|()| met)
    }

    fn broadcast(&self, root: usize, data: &mut [u8]) -> Result<()> {
        // SAFETY: the handle is usable, and the pointer and length describe `data`.
        check(unsafe {
            (self.table.broadcast)(self.handle()?, root, data.as_mut_ptr(), data.len())
        })
    }

    fn all_gather(&self, own: &[u8], lens: &[usize], all: &mut [u8]) -> Result<()> {
        assert!(lens.len() == self.link.size && lens[self.link.rank] == own.len());
        assert_eq!(lens.iter().sum::<usize>(), all.len());
        // SAFETY: the handle is usable, and the lengths have just been checked.
        check(unsafe {
            (self.table.all_gather)(self.handle()?, own.as_ptr(), lens.as_ptr(), all.as_mut_ptr())
        })
    }

    fn split(&self, color: usize) -> Result<Box<dyn Communicator>> {
        let handle = self.handle()?;
        // SAFETY: the handle is usable, and `out` has room for a link.
        Self::from(self.table, |out| unsafe { (self.table.split)(handle, color, out) })
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        if let Ok(handle) = self.handle() {
            // SAFETY: the handle is usable, and this is its last use.
            unsafe { (self.table.close)(handle) };
        }
    }
}
