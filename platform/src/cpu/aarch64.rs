//! 64-bit Arm.

use std::arch::asm;

/// The register FPCR.
pub(super) type FloatMode = u64;
pub(super) const DEFAULT_FLOAT_MODE: FloatMode = 0;

pub(super) fn float_mode() -> FloatMode {
    let mode;
    // SAFETY: this reads the register, and does nothing else.
    unsafe { asm!("mrs {}, fpcr", out(reg) mode, options(nostack)) };
    mode
}

/// # Safety
///
/// The code that follows must expect this mode.
pub(super) unsafe fn set_float_mode(mode: FloatMode) {
    // Writing the register waits for all earlier instructions, even if nothing changes.
    if float_mode() != mode {
        // SAFETY: the caller promises this.
        unsafe { asm!("msr fpcr, {}", in(reg) mode, options(nostack)) };
    }
}

/// Runs `work`. All code here has NEON's vectors already.
#[inline]
pub fn with_wide_vectors<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// Passes the return address, which is in x30, as the fourth or the seventh argument.
#[doc(hidden)]
#[macro_export]
macro_rules! trampoline {
    (4, $($rest:tt)*) => { $crate::trampoline!("mov x3, x30", $($rest)*); };
    (7, $($rest:tt)*) => { $crate::trampoline!("mov x6, x30", $($rest)*); };
    ($copy:literal, $name:ident $arguments:tt -> $result:ty = $target:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name $arguments -> $result {
            // Where branch targets are checked, a call through a pointer must land on `bti c`.
            ::std::arch::naked_asm!("bti c", $copy, "b {}", sym $target)
        }
    };
}
