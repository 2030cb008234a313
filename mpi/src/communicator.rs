//! A private communicator, in which a waiting rank sleeps.
//!
//! The `mpi` crate's safe layer ignores error codes and spins while it waits, so this uses its
//! bindings.

use std::ffi::c_int;
use std::time::{Duration, Instant};

use mpi::ffi::{self, MPI_Comm, MPI_Request};

use crate::Result;
use crate::library::check;

/// MPI counts in 32 bits.
const PIECE: usize = 1 << 30;
/// Ranks that are in step meet within this, and sleeping would only slow them.
const SPIN: Duration = Duration::from_micros(50);
const MAX_NAP: Duration = Duration::from_millis(2);
/// A message moves only while both sides poll, so the ranks stay awake for as long as it would take
/// at this rate.
const BYTES_PER_SECOND: f64 = 1e9;

/// Only the thread that has made it may use it, and only while MPI is running.
pub struct Communicator {
    raw: MPI_Comm,
    pub rank: usize,
    pub size: usize,
    /// A barrier that not all ranks have reached yet.
    meeting: Option<MPI_Request>,
}

impl Communicator {
    pub fn duplicate(fortran_handle: c_int) -> Result<Self> {
        // SAFETY: MPI is running, and checks the handle. Each pointer is to one local.
        unsafe {
            let (given, mut is_inter) = (ffi::RSMPI_Comm_f2c(fortran_handle), 0);
            if given == ffi::RSMPI_COMM_NULL {
                return Err("the communicator is MPI_COMM_NULL".into());
            }
            check("MPI_Comm_test_inter", ffi::MPI_Comm_test_inter(given, &raw mut is_inter))?;
            if is_inter != 0 {
                return Err("a group can't be made of an intercommunicator".into());
            }
            let mut raw = ffi::RSMPI_COMM_NULL;
            check("MPI_Comm_dup", ffi::MPI_Comm_dup(given, &raw mut raw))?;
            Self::own(raw)
        }
    }

    fn own(raw: MPI_Comm) -> Result<Self> {
        let (mut rank, mut size) = (0, 0);
        // SAFETY: MPI has just made the communicator, and each pointer is to one local.
        unsafe {
            let code = ffi::MPI_Comm_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN);
            check("MPI_Comm_set_errhandler", code)?;
            check("MPI_Comm_rank", ffi::MPI_Comm_rank(raw, &raw mut rank))?;
            check("MPI_Comm_size", ffi::MPI_Comm_size(raw, &raw mut size))?;
        }
        Ok(Self { raw, rank: rank as usize, size: size as usize, meeting: None })
    }

    pub fn split(&self, color: usize) -> Result<Self> {
        let mut raw = self.raw;
        // SAFETY: the communicator is open, and the pointer is to one local.
        let code = unsafe { ffi::MPI_Comm_split(raw, color as c_int, 0, &raw mut raw) };
        check("MPI_Comm_split", code).and_then(|()| Self::own(raw))
    }

    /// Whether all ranks have called this within `seconds`. If not, a later call goes on waiting.
    pub fn meet(&mut self, seconds: f64) -> Result<bool> {
        let mut request = match self.meeting.take() {
            Some(request) => request,
            // SAFETY: the communicator is open.
            None => start("MPI_Ibarrier", |out| unsafe { ffi::MPI_Ibarrier(self.raw, out) })?,
        };
        let has_met = wait(&mut request, 0, seconds)?;
        self.meeting = (!has_met).then_some(request);
        Ok(has_met)
    }

    pub fn broadcast(&self, root: usize, data: &mut [u8]) -> Result {
        data.chunks_mut(PIECE).try_for_each(|piece| {
            let (at, len) = (piece.as_mut_ptr().cast(), piece.len());
            // SAFETY: the communicator is open, and the piece outlives the request.
            let mut request = start("MPI_Ibcast", |out| unsafe {
                ffi::MPI_Ibcast(at, len as c_int, ffi::RSMPI_UINT8_T, root as c_int, self.raw, out)
            })?;
            wait(&mut request, len, f64::INFINITY).map(drop)
        })
    }

    pub fn all_gather(&self, own: &[u8], lens: &[usize], all: &mut [u8]) -> Result {
        c_int::try_from(all.len()).map_err(|_| "the ranks' data is over 2 GiB")?;
        let counts: Vec<_> = lens.iter().map(|len| *len as c_int).collect();
        let starts: Vec<_> = counts
            .iter()
            .scan(0, |end, count| Some(std::mem::replace(end, *end + count)))
            .collect();
        // Two empty slices have one address, which MPICH takes for an overlap.
        if all.is_empty() {
            return Ok(());
        }
        // That address is 1, which is also Open MPI's `MPI_IN_PLACE`.
        let own = if own.is_empty() { &[0][..0] } else { own };
        // SAFETY: the communicator is open, the counts fit the slices, and all outlive the request.
        let mut request = start("MPI_Iallgatherv", |out| unsafe {
            let (byte, own_len) = (ffi::RSMPI_UINT8_T, own.len() as c_int);
            let (own, all) = (own.as_ptr().cast(), all.as_mut_ptr().cast());
            let (counts, starts) = (counts.as_ptr(), starts.as_ptr());
            ffi::MPI_Iallgatherv(own, own_len, byte, all, counts, starts, byte, self.raw, out)
        })?;
        wait(&mut request, all.len(), f64::INFINITY).map(drop)
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        // SAFETY: the communicator is open, and this is its last use.
        unsafe { ffi::MPI_Comm_free(&raw mut self.raw) };
    }
}

fn start(function: &str, call: impl FnOnce(*mut MPI_Request) -> c_int) -> Result<MPI_Request> {
    // SAFETY: this is a constant.
    let mut request = unsafe { ffi::RSMPI_REQUEST_NULL };
    check(function, call(&raw mut request)).map(|()| request)
}

/// Whether a request for so many bytes has ended within `seconds`. Each nap is a small part of the
/// wait so far, so that sleeping adds little to it.
fn wait(request: &mut MPI_Request, bytes: usize, seconds: f64) -> Result<bool> {
    let (start, awake) =
        (Instant::now(), SPIN + Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND));
    loop {
        // One step of a collective may take several polls.
        for _ in 0..4 {
            let mut is_done = 0;
            // SAFETY: the request is under way, and the pointer is to one local.
            let code =
                unsafe { ffi::MPI_Test(request, &raw mut is_done, ffi::RSMPI_STATUS_IGNORE) };
            check("a collective", code)?;
            if is_done != 0 {
                return Ok(true);
            }
        }
        match start.elapsed() {
            waited if waited < awake => std::thread::yield_now(),
            waited if waited.as_secs_f64() > seconds => return Ok(false),
            waited => std::thread::sleep(MAX_NAP.min(waited / 32)),
        }
    }
}
