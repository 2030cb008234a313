//! The code that is specific to a CPU: its float mode, its vectors and its calling convention.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
use aarch64 as arch;
pub use arch::with_wide_vectors;
#[cfg(target_arch = "x86_64")]
use x86_64 as arch;

/// Keeps the thread in the IEEE default mode: round to nearest, subnormals kept, no exceptions.
///
/// Programs built with fast-math set flush-to-zero, and Fortran ones often unmask exceptions.
pub(crate) struct DefaultFloatMode {
    saved: arch::FloatMode,
}

impl DefaultFloatMode {
    pub(crate) fn enter() -> Self {
        let saved = arch::float_mode();
        // SAFETY: this is the mode that Rust assumes.
        unsafe { arch::set_float_mode(arch::DEFAULT_FLOAT_MODE) };
        Self { saved }
    }
}

impl Drop for DefaultFloatMode {
    fn drop(&mut self) {
        // SAFETY: this is the mode that the caller came with.
        unsafe { arch::set_float_mode(self.saved) };
    }
}

/// Defines a C function that calls another with the same arguments, then its own return address.
///
/// It takes three or six arguments, each an integer or a pointer.
#[macro_export]
macro_rules! pass_return_address {
    (fn $name:ident($a:ty, $b:ty, $c:ty) -> $result:ty = $target:path) => {
        const _: unsafe extern "C" fn($a, $b, $c, *const ::std::ffi::c_void) -> $result = $target;
        $crate::trampoline!(4, $name(_: $a, _: $b, _: $c) -> $result = $target);
    };
    (fn $name:ident($a:ty, $b:ty, $c:ty, $d:ty, $e:ty, $f:ty) -> $result:ty = $target:path) => {
        const _: unsafe extern "C" fn($a, $b, $c, $d, $e, $f, *const ::std::ffi::c_void) -> $result =
            $target;
        $crate::trampoline!(7, $name(_: $a, _: $b, _: $c, _: $d, _: $e, _: $f) -> $result = $target);
    };
}
