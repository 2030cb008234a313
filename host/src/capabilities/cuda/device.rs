//! The devices, and calling the driver in a device's primary context.
#![allow(unsafe_code, reason = "the driver is a C library")]

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use h5zwasm_format::{Error, Result};
use h5zwasm_platform::HAS_MPI_AND_CUDA;
use h5zwasm_platform::names::SYSTEM;

use super::api::{self, Api, Handle, cu};
use super::store::Store;

const MIN_CAPABILITY: c_int = 75;

/// The process that has started the driver. Its forked children can neither use it nor start anew.
static PROCESS: AtomicU32 = AtomicU32::new(0);
static DEVICES: OnceLock<Result<Vec<Device>>> = OnceLock::new();

/// A GPU. It is used through its primary context, as CuPy and PyTorch use it.
pub struct Device {
    ordinal: usize,
    pub(super) handle: c_int,
    name: String,
    /// Its compute capability, such as 90.
    capability: c_int,
    /// Taken at first use, as it costs device memory, and never released.
    context: OnceLock<Handle>,
    /// The context keeps its handle through `cudaDeviceReset`, and gets another id.
    context_id: OnceLock<u64>,
    /// An error in queued work spoils a context for good.
    broken: OnceLock<Error>,
    pub(super) store: Arc<Store>,
    pub(super) streams: Mutex<Vec<Handle>>,
    /// How many failed or interrupted transfers are waiting for their work on it to end.
    pub(super) leaving: AtomicUsize,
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

    /// The same, and also if it is too old for the PTX that h5zwasm makes.
    pub fn check_for_kernels(&self) -> Result<()> {
        if self.capability < MIN_CAPABILITY {
            return Err(Error::unavailable(format_args!(
                "{self}, {}, is older than Turing",
                self.name
            )));
        }
        self.check()
    }

    /// The most device memory and the most pinned memory that h5zwasm takes for it.
    pub(crate) fn memory_limits(&self) -> [usize; 2] {
        self.store.limits()
    }

    /// Frees what a transfer has left beyond the usual.
    pub(crate) fn trim(&self) {
        if self.check().is_ok() {
            self.store.trim();
        }
    }

    /// Gives it up, and returns the error to report.
    pub(super) fn break_down(&self, cause: Error) -> Error {
        self.broken.get_or_init(|| cause.within(format_args!("{self} has failed"))).clone()
    }

    pub(super) fn context(&self) -> Result<Handle> {
        self.check()?;
        if let Some(context) = self.context.get() {
            return Ok(*context);
        }
        // Threads that race get the same one. A failure isn't kept, as memory may only be short.
        let mut context = Handle::NULL;
        // SAFETY: the pointer is to one handle.
        unsafe { cu!(cuDevicePrimaryCtxRetain(&raw mut context, self.handle)) }
            .map_err(|error| error.within(format_args!("{self} can't be opened")))?;
        Ok(*self.context.get_or_init(|| context))
    }

    /// A new stream. The program's default stream doesn't hold it up, nor it that.
    pub(super) fn new_stream(&self) -> Result<Handle> {
        let mut stream = Handle::NULL;
        // SAFETY: the pointer is to one handle.
        unsafe { cu!(self, cuStreamCreate(&raw mut stream, api::STREAM_NON_BLOCKING)) }?;
        Ok(stream)
    }

    /// Runs `work` with its context current, and then gives the thread its own back.
    pub fn within<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let (context, mut id) = (self.context()?, 0);
        // SAFETY: the context is never released, and the pointer is to one number.
        let entered = unsafe {
            Entered::new(context).and_then(|it| cu!(cuCtxGetId(context, &raw mut id)).map(|()| it))
        };
        let _entered = entered.map_err(|error| self.break_down(error))?;
        if id != *self.context_id.get_or_init(|| id) {
            // All that the pools hold is gone, and its addresses may be the program's by now.
            return Err(self.break_down(Error::unavailable("the program has reset it")));
        }
        Ok(work())
    }
}

/// A thread's stay in a context. It holds the mode that the thread had for capturing graphs.
pub(super) struct Entered(c_int);

impl Entered {
    /// # Safety
    ///
    /// The context must be one of the driver's.
    pub unsafe fn new(context: Handle) -> Result<Self> {
        // In the usual mode, allocating or freeing would spoil a graph that another thread is
        // capturing.
        let mut mode = api::CAPTURE_MODE_RELAXED;
        // SAFETY: the caller promises this, and the pointer is to one mode.
        unsafe {
            cu!(cuCtxPushCurrent_v2(context))?;
            _ = cu!(cuThreadExchangeStreamCaptureMode(&raw mut mode));
        }
        Ok(Self(mode))
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        let mut popped = Handle::NULL;
        // SAFETY: the pointers are to one mode and one handle.
        unsafe {
            _ = cu!(cuThreadExchangeStreamCaptureMode(&raw mut self.0));
            _ = cu!(cuCtxPopCurrent_v2(&raw mut popped));
        }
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
    if !HAS_MPI_AND_CUDA {
        return Err(Error::unavailable(format_args!(
            "h5zwasm has no CUDA on {SYSTEM}, only on Linux"
        )));
    }
    Api::get()?;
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
    let (mut handle, mut bytes, mut name, mut major, mut minor) = (0, 0, [0_u8; 256], 0, 0);
    // SAFETY: each pointer is to one number, or to more bytes than it is said to have.
    unsafe {
        cu!(cuDeviceGet(&raw mut handle, ordinal))?;
        cu!(cuDeviceTotalMem_v2(&raw mut bytes, handle))?;
        cu!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, handle))?;
        let ask = |answer, attribute| cu!(cuDeviceGetAttribute(answer, attribute, handle));
        ask(&raw mut major, api::CAPABILITY_MAJOR)?;
        ask(&raw mut minor, api::CAPABILITY_MINOR)?;
    }
    Ok(Device {
        ordinal: ordinal as usize,
        handle,
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
        capability: 10 * major + minor,
        context: OnceLock::new(),
        context_id: OnceLock::new(),
        broken: OnceLock::new(),
        store: Store::new(ordinal as usize, bytes),
        streams: Mutex::default(),
        leaving: 0.into(),
    })
}
