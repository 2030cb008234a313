//! Loading the driver, and calling it in a device's primary context.
#![allow(unsafe_code, reason = "the driver is a C library")]

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use cudarc::driver::sys::{self, CUresult};

use super::memory::Store;
use crate::{Error, ErrorKind, Result};

/// The process that has started the driver. Its forked children can neither use it nor start anew.
static PROCESS: AtomicU32 = AtomicU32::new(0);
static DEVICES: OnceLock<Result<Vec<Device>>> = OnceLock::new();

/// Calls a function of the driver, in a device's context or in none.
macro_rules! cu {
    ($device:expr, $function:ident $arguments:tt) => {
        $device.within(|| cu!($function $arguments)).flatten()
    };
    ($function:ident $arguments:tt) => {
        $crate::cuda::driver::check(stringify!($function), cudarc::driver::sys::$function $arguments)
    };
}
pub(super) use cu;

pub(super) fn check(function: &str, result: CUresult) -> Result<()> {
    let kind = match result {
        CUresult::CUDA_SUCCESS => return Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => ErrorKind::Memory,
        _ => ErrorKind::Unavailable,
    };
    Err(Error::new(kind, format_args!("{function} says {result:?}")))
}

/// One of the driver's objects. Any thread may use those.
pub(super) struct Handle<T>(pub *mut T);

// SAFETY: the driver is thread-safe, and nothing here looks behind the pointer.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

/// A GPU. It is used through its primary context, as CuPy and PyTorch use it.
pub struct Device {
    ordinal: usize,
    handle: sys::CUdevice,
    name: String,
    /// Taken at first use, as it costs device memory, and never released.
    context: OnceLock<Handle<sys::CUctx_st>>,
    /// An error in queued work spoils a context for good.
    broken: OnceLock<Error>,
    pub(super) store: Arc<Store>,
    pub(super) streams: Mutex<Vec<Handle<sys::CUstream_st>>>,
}

impl Device {
    /// All that the process can see, or why there are none.
    pub fn all() -> Result<&'static [Self]> {
        _ = PROCESS.compare_exchange(0, std::process::id(), SeqCst, SeqCst);
        check_process()?;
        DEVICES.get_or_init(start).as_deref().map_err(Error::clone)
    }

    /// Its number, as in `cuda:devices`.
    pub fn ordinal(&self) -> usize {
        self.ordinal
    }

    /// The name of its model.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Fails if it can't be used any more.
    pub(crate) fn check(&self) -> Result<()> {
        check_process()?;
        self.broken.get().cloned().map_or(Ok(()), Err)
    }

    /// Gives it up, and returns the error to report.
    pub(super) fn break_down(&self, cause: Error) -> Error {
        self.broken.get_or_init(|| cause.within(format_args!("{self} has failed"))).clone()
    }

    pub(super) fn context(&self) -> Result<sys::CUcontext> {
        self.check()?;
        if let Some(context) = self.context.get() {
            return Ok(context.0);
        }
        // Threads that race get the same one. A failure isn't kept, as memory may only be short.
        let mut context = null_mut();
        // SAFETY: the pointer is to one handle.
        unsafe { cu!(cuDevicePrimaryCtxRetain(&raw mut context, self.handle)) }
            .map_err(|error| error.within(format_args!("{self} can't be opened")))?;
        Ok(self.context.get_or_init(|| Handle(context)).0)
    }

    /// Runs `work` with its context current, and then gives the thread its own back.
    pub fn within<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        struct Pop;
        impl Drop for Pop {
            fn drop(&mut self) {
                // SAFETY: the pointer is to one handle.
                _ = unsafe { cu!(cuCtxPopCurrent_v2(&mut null_mut())) };
            }
        }
        let context = self.context()?;
        // SAFETY: the context is never released.
        unsafe { cu!(cuCtxPushCurrent_v2(context)) }?;
        let _pop = Pop;
        Ok(work())
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.ordinal == other.ordinal
    }
}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "CUDA device {}", self.ordinal)
    }
}

fn check_process() -> Result<()> {
    if PROCESS.load(SeqCst) == std::process::id() {
        return Ok(());
    }
    Err(Error::unavailable(
        "this process was forked from one that had used CUDA, which doesn't survive that; start \
         workers with the spawn method",
    ))
}

fn start() -> Result<Vec<Device>> {
    // SAFETY: this only loads NVIDIA's library. Without it, any other of cudarc's calls panics.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::unavailable("there is no CUDA driver: libcuda.so.1 doesn't load"));
    }
    let mut count = 0;
    // SAFETY: the pointer is to one number.
    unsafe { cu!(cuInit(0)).and_then(|()| cu!(cuDeviceGetCount(&raw mut count))) }
        .map_err(|error| error.within("the CUDA driver doesn't start"))?;
    if count == 0 {
        return Err(Error::unavailable("the CUDA driver shows no device"));
    }
    (0..count).map(describe).collect()
}

fn describe(ordinal: c_int) -> Result<Device> {
    let (mut handle, mut bytes, mut name) = (0, 0, [0_u8; 256]);
    // SAFETY: each pointer is to one number, or to more bytes than it is said to have.
    unsafe {
        cu!(cuDeviceGet(&raw mut handle, ordinal))?;
        cu!(cuDeviceTotalMem_v2(&raw mut bytes, handle))?;
        cu!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, handle))?;
    }
    Ok(Device {
        ordinal: ordinal as usize,
        handle,
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
        context: OnceLock::new(),
        broken: OnceLock::new(),
        store: Store::new(ordinal as usize, bytes),
        streams: Mutex::default(),
    })
}
