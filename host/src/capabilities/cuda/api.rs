//! The part of NVIDIA's driver API that h5zwasm calls, with the types and numbers of `cuda.h`.
#![allow(unsafe_code, reason = "the driver is a C library")]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use h5zwasm_format::{Error, ErrorKind, Result};
use h5zwasm_platform::names::CUDA_DRIVER;
use libloading::Library;

pub const OUT_OF_MEMORY: c_int = 2;
pub const STUB_LIBRARY: c_int = 34;
pub const NOT_READY: c_int = 600;
/// The default stream was asked about while a stream that it would wait for is capturing.
pub const CAPTURE_IMPLICIT: c_int = 906;

pub const CAPABILITY_MAJOR: c_int = 75;
pub const CAPABILITY_MINOR: c_int = 76;
pub const POINTER_CONTEXT: c_int = 1;
pub const POINTER_DEVICE_ORDINAL: c_int = 9;
pub const POINTER_RANGE_START: c_int = 11;
pub const POINTER_RANGE_SIZE: c_int = 12;
pub const CAPTURE_MODE_RELAXED: c_int = 2;
pub const STREAM_NON_BLOCKING: c_uint = 1;
pub const EVENT_DEFAULT: c_uint = 0;
pub const EVENT_DISABLE_TIMING: c_uint = 2;
pub const HOST_ALLOC_PORTABLE: c_uint = 1;
pub const JIT_ERROR_LOG: c_int = 5;
pub const JIT_ERROR_LOG_SIZE: c_int = 6;

/// A context, stream, event, pool, module or function. Any thread may use those.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq)]
pub struct Handle(pub *mut c_void);

impl Handle {
    pub const NULL: Self = Self(null_mut());
}

// SAFETY: the driver is thread-safe, and nothing here looks behind the pointer.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

/// `CUmemPoolProps`.
#[repr(C)]
pub struct PoolProperties {
    allocation_type: c_int,
    handle_types: c_int,
    location: [c_int; 2],
    unused: [u64; 9],
}

impl PoolProperties {
    /// For ordinary memory on the device with this number.
    pub fn on(ordinal: c_int) -> Self {
        Self { allocation_type: 1, handle_types: 0, location: [1, ordinal], unused: [0; 9] }
    }
}

/// The fields of `CUDA_MEMCPY3D_PEER` for its source, or those for its target.
#[repr(C)]
pub struct PeerSide {
    origin_and_level: [usize; 4],
    memory_type: c_int,
    host: usize,
    address: u64,
    array: usize,
    context: Handle,
    pitch: usize,
    height: usize,
}

impl PeerSide {
    /// Rows in device memory.
    pub fn rows(context: Handle, address: u64, pitch: usize, height: usize) -> Self {
        let (origin_and_level, memory_type) = ([0; 4], 2);
        Self { origin_and_level, memory_type, host: 0, address, array: 0, context, pitch, height }
    }
}

/// `CUDA_MEMCPY3D_PEER`.
#[repr(C)]
pub struct PeerCopy {
    pub source: PeerSide,
    pub target: PeerSide,
    /// The width in bytes, the height and the depth.
    pub extents: [usize; 3],
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        /// The driver's functions. Each returns a result code.
        #[expect(non_snake_case, reason = "these are the driver's names")]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> c_int,)*
            _library: Library,
        }

        impl Api {
            fn look_up(library: Library) -> std::result::Result<Self, &'static str> {
                Ok(Self {
                    // SAFETY: cuda.h gives the function this type, and the library stays loaded.
                    $($name: *unsafe { library.get(stringify!($name)) }.or(Err(stringify!($name)))?,)*
                    _library: library,
                })
            }
        }
    };
}

functions! {
    cuInit(c_uint);
    cuGetErrorName(c_int, *mut *const c_char);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetName(*mut c_char, c_int, c_int);
    cuDeviceGetAttribute(*mut c_int, c_int, c_int);
    cuDeviceTotalMem_v2(*mut usize, c_int);
    cuDevicePrimaryCtxRetain(*mut Handle, c_int);
    cuCtxPushCurrent_v2(Handle);
    cuCtxPopCurrent_v2(*mut Handle);
    cuCtxGetId(Handle, *mut u64);
    cuCtxGetDevice(*mut c_int);
    cuCtxSynchronize();
    cuThreadExchangeStreamCaptureMode(*mut c_int);
    cuPointerGetAttribute(*mut c_void, c_int, u64);
    cuMemAlloc_v2(*mut u64, usize);
    cuMemFree_v2(u64);
    cuMemPoolCreate(*mut Handle, *const PoolProperties);
    cuMemAllocFromPoolAsync(*mut u64, usize, Handle, Handle);
    cuMemFreeAsync(u64, Handle);
    cuMemHostAlloc(*mut *mut c_void, usize, c_uint);
    cuMemFreeHost(*mut c_void);
    cuMemsetD8Async(u64, u8, usize, Handle);
    cuMemcpyHtoDAsync_v2(u64, *const c_void, usize, Handle);
    cuMemcpyDtoHAsync_v2(*mut c_void, u64, usize, Handle);
    cuMemcpy3DPeerAsync(*const PeerCopy, Handle);
    cuStreamCreate(*mut Handle, c_uint);
    cuStreamGetCtx(Handle, *mut Handle);
    cuStreamIsCapturing(Handle, *mut c_int);
    cuStreamQuery(Handle);
    cuStreamSynchronize(Handle);
    cuStreamWaitEvent(Handle, Handle, c_uint);
    cuEventCreate(*mut Handle, c_uint);
    cuEventRecord(Handle, Handle);
    cuEventQuery(Handle);
    cuEventElapsedTime(*mut f32, Handle, Handle);
    cuEventDestroy_v2(Handle);
    cuModuleLoadDataEx(*mut Handle, *const c_void, c_uint, *mut c_int, *mut *mut c_void);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuModuleUnload(Handle);
    cuLaunchKernel(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut *mut c_void,
        *mut *mut c_void
    );
}

impl Api {
    /// Loads the driver, by the name that only a real one has. A toolkit's stub is `libcuda.so`,
    /// and once loaded it would answer to the driver's name too, for the whole program.
    pub fn get() -> Result<&'static Self> {
        static API: OnceLock<Result<Api>> = OnceLock::new();
        let load = || {
            // SAFETY: the start-up code of NVIDIA's libraries asks nothing of its caller.
            let library = unsafe { Library::new(CUDA_DRIVER) }
                .map_err(|_| format!("there is no CUDA driver: {CUDA_DRIVER} doesn't load"))?;
            Self::look_up(library)
                .map_err(|name| format!("the driver lacks {name}; it must be for CUDA 12 or later"))
        };
        API.get_or_init(|| load().map_err(Error::unavailable)).as_ref().map_err(Error::clone)
    }

    /// Turns what a function has returned into an error that names both.
    pub fn check(&self, function: &str, code: c_int) -> Result<()> {
        let kind = match code {
            0 => return Ok(()),
            OUT_OF_MEMORY => ErrorKind::Memory,
            STUB_LIBRARY => {
                return Err(Error::unavailable(format_args!(
                    "{CUDA_DRIVER} is a toolkit's stub; take its folder off LD_LIBRARY_PATH"
                )));
            }
            _ => ErrorKind::Unavailable,
        };
        let mut name = null();
        // SAFETY: the pointer is to one pointer, which on success is to a constant C string.
        let name = unsafe {
            ((self.cuGetErrorName)(code, &raw mut name) == 0).then(|| CStr::from_ptr(name))
        };
        let name = name.map_or(code.to_string().into(), CStr::to_string_lossy);
        Err(Error::new(kind, format_args!("{function} says {name}")))
    }
}

/// Calls a function of the driver, in a device's context or in none. After `but`, it gives false
/// for that result code, and true for success.
macro_rules! cu {
    ($function:ident $arguments:tt) => {
        $crate::capabilities::cuda::api::Api::get()
            .and_then(|api| api.check(stringify!($function), (api.$function) $arguments))
    };
    ($device:expr, $function:ident $arguments:tt) => {
        $device.within(|| cu!($function $arguments)).flatten()
    };
    ($device:expr, $function:ident $arguments:tt but $code:expr) => {
        $crate::capabilities::cuda::api::Api::get().and_then(|api| {
            match $device.within(|| (api.$function) $arguments)? {
                code if code == $code => Ok(false),
                code => api.check(stringify!($function), code).map(|()| true),
            }
        })
    };
}
pub(super) use cu;
