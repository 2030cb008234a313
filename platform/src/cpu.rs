//! The code that is specific to x86-64.

use std::arch::asm;

/// Keeps the thread in the IEEE default mode: round to nearest, subnormals kept, no exceptions.
///
/// Programs built with fast-math set flush-to-zero, and Fortran ones often unmask exceptions.
pub(crate) struct DefaultFloatMode {
    saved: u32,
}

impl DefaultFloatMode {
    pub(crate) fn enter() -> Self {
        let mut saved = 0_u32;
        // SAFETY: this stores the control register into `saved`, and does nothing else.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut saved, options(nostack)) };
        load_mxcsr(0x1f80);
        Self { saved }
    }
}

impl Drop for DefaultFloatMode {
    fn drop(&mut self) {
        load_mxcsr(self.saved);
    }
}

fn load_mxcsr(value: u32) {
    // SAFETY: the value is the default, which Rust assumes, or the one that the caller came with.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const value, options(nostack, readonly)) };
}

/// Runs `work` with the CPU's wider vectors, in as much of its code as is inlined into it.
///
/// The results are the same, since Rust never fuses or reorders float operations.
#[inline]
pub fn with_wide_vectors<T>(work: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx2")]
    fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    // SAFETY: the CPU has AVX2.
    if is_x86_feature_detected!("avx2") { unsafe { with_avx2(work) } } else { work() }
}

/// Defines a C function that calls another with the same arguments, then its own return address.
///
/// It takes three or six arguments, each an integer or a pointer.
#[macro_export]
macro_rules! pass_return_address {
    (fn $name:ident($a:ty, $b:ty, $c:ty) -> $result:ty = $target:path) => {
        const _: unsafe extern "C" fn($a, $b, $c, *const ::std::ffi::c_void) -> $result = $target;
        #[unsafe(naked)]
        unsafe extern "C" fn $name(_: $a, _: $b, _: $c) -> $result {
            ::std::arch::naked_asm!("mov rcx, [rsp]", "jmp {}", sym $target)
        }
    };
    (fn $name:ident($a:ty, $b:ty, $c:ty, $d:ty, $e:ty, $f:ty) -> $result:ty = $target:path) => {
        const _: unsafe extern "C" fn($a, $b, $c, $d, $e, $f, *const ::std::ffi::c_void) -> $result =
            $target;
        #[unsafe(naked)]
        unsafe extern "C" fn $name(_: $a, _: $b, _: $c, _: $d, _: $e, _: $f) -> $result {
            // The seventh argument goes on the stack, which the push also aligns for the call.
            ::std::arch::naked_asm!(
                ".cfi_startproc",
                "push qword ptr [rsp]",
                ".cfi_adjust_cfa_offset 8",
                "call {}",
                "add rsp, 8",
                ".cfi_adjust_cfa_offset -8",
                "ret",
                ".cfi_endproc",
                sym $target,
            )
        }
    };
}
