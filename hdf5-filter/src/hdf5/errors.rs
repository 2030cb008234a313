//! Getting a message onto HDF5's error stack, from where h5py puts it into its exception.

use std::ffi::{CStr, CString, c_int, c_void};

use h5zwasm::Error;

use super::{Hdf5, Id, lock};

const CLASS_NAME: &CStr = c"h5zwasm";
const H5E_MAJOR: c_int = 0;
const H5E_MINOR: c_int = 1;

#[derive(Clone, Copy)]
pub struct ErrorIds {
    class: Id,
    major: Id,
    minor: Id,
    /// How often they have had to be made again.
    epoch: u64,
}

impl Hdf5 {
    /// Makes `error` the cause of the failure that the callback is about to return.
    ///
    /// No other HDF5 call may follow, since most clear the stack.
    pub fn report(caller: *const c_void, error: &Error) {
        let Some(hdf5) = Self::calling_from(caller) else { return };
        let Some(ids) = hdf5.error_ids() else { return };
        let Ok(message) = CString::new(format!("h5zwasm: {error}")) else { return };
        // Many versions ignore a push to the default stack during a filter call. None ignores a
        // whole new stack, which the last call also closes.
        let stack = (hdf5.call.H5Ecreate_stack)();
        if stack >= 0 {
            let (name, format) = (CLASS_NAME.as_ptr(), c"%s".as_ptr());
            // SAFETY: all pointers are C strings, and the format takes one.
            unsafe {
                (hdf5.call.H5Epush2)(
                    stack,
                    name,
                    c"filter".as_ptr(),
                    0,
                    ids.class,
                    ids.major,
                    ids.minor,
                    format,
                    message.as_ptr(),
                )
            };
            (hdf5.call.H5Eset_current_stack)(stack);
        }
    }

    /// A number that changes with `H5close`. What is remembered about an id holds only while it
    /// doesn't.
    pub(super) fn epoch(&self) -> Option<u64> {
        self.error_ids().map(|ids| ids.epoch)
    }

    fn error_ids(&self) -> Option<ErrorIds> {
        let known = *lock(&self.error_ids);
        known.filter(|ids| self.is_our_class(ids.class)).or_else(|| {
            let ids = self.register(known.map_or(0, |ids| ids.epoch + 1))?;
            Some(*lock(&self.error_ids).insert(ids))
        })
    }

    /// `H5close` drops all ids, and the same numbers may then be given to others.
    fn is_our_class(&self, class: Id) -> bool {
        let mut name = [0_u8; 16];
        (self.call.H5Iis_valid)(class) > 0
            // SAFETY: the last argument is the room in `name`.
            && unsafe { (self.call.H5Eget_class_name)(class, name.as_mut_ptr().cast(), name.len()) } > 0
            && name.starts_with(CLASS_NAME.to_bytes_with_nul())
    }

    fn register(&self, epoch: u64) -> Option<ErrorIds> {
        let valid = |id: Id| (id >= 0).then_some(id);
        let version = concat!(env!("CARGO_PKG_VERSION"), "\0");
        // SAFETY: all pointers are C strings, which HDF5 copies.
        unsafe {
            let class = valid((self.call.H5Eregister_class)(
                CLASS_NAME.as_ptr(),
                CLASS_NAME.as_ptr(),
                version.as_ptr().cast(),
            ))?;
            let major =
                valid((self.call.H5Ecreate_msg)(class, H5E_MAJOR, c"h5zwasm filter".as_ptr()))?;
            let minor =
                valid((self.call.H5Ecreate_msg)(class, H5E_MINOR, c"Callback failed".as_ptr()))?;
            Some(ErrorIds { class, major, minor, epoch })
        }
    }
}
