//! Groups of MPI ranks.

use std::ffi::{c_int, c_void};

use h5zwasm::Result;

use super::{invalid, output, status};
use crate::hdf5::{File, Io};
use crate::{mpi, resources};

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_group_begin_f(comm: c_int, is_leader: *mut c_int) -> c_int {
    status(|| {
        // SAFETY: the header asks for this.
        let is_leader = unsafe { output("is_leader", is_leader, 1)? };
        resources::push();
        resources::set(None, "distributed:mpi_comm", Some(&comm.to_string()))
            .inspect_err(|_| _ = resources::pop())?;
        is_leader[0].write(mpi::joined().last().is_some_and(|group| group.is_leader()).into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn h5zwasm_serve() -> c_int {
    status(|| match mpi::joined().into_iter().rfind(|group| !group.is_leader()) {
        Some(group) => mpi::leave(&[group]),
        None => Err(invalid("this thread is in no group that another rank leads")),
    })
}

#[unsafe(no_mangle)]
extern "C" fn h5zwasm_group_end_in(hdf5: *const c_void) -> c_int {
    status(|| {
        let flushed = flush(hdf5);
        resources::pop().and(flushed)
    })
}

#[unsafe(no_mangle)]
extern "C" fn h5zwasm_flush_in(hdf5: *const c_void) -> c_int {
    status(|| flush(hdf5))
}

/// A program that has no HDF5 has nothing to flush.
fn flush(hdf5: *const c_void) -> Result<()> {
    let Ok(io) = Io::linked_to(hdf5) else { return Ok(()) };
    io.quietly(|| io.files_being_written().iter().try_for_each(File::flush))
}
