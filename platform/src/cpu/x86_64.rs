//! x86-64.

use std::arch::asm;

/// The register MXCSR.
pub(super) type FloatMode = u32;
pub(super) const DEFAULT_FLOAT_MODE: FloatMode = 0x1f80;

pub(super) fn float_mode() -> FloatMode {
    let mut mode = 0;
    // SAFETY: this stores the register into `mode`, and does nothing else.
    unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack)) };
    mode
}

/// # Safety
///
/// The code that follows must expect this mode.
pub(super) unsafe fn set_float_mode(mode: FloatMode) {
    // SAFETY: the caller promises this.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mode, options(nostack, readonly)) };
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

/// Passes the return address as the fourth or the seventh argument, by the System V convention.
#[cfg(not(windows))]
#[doc(hidden)]
#[macro_export]
macro_rules! trampoline {
    (4, $name:ident $arguments:tt -> $result:ty = $target:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name $arguments -> $result {
            ::std::arch::naked_asm!("mov rcx, [rsp]", "jmp {}", sym $target)
        }
    };
    (7, $name:ident $arguments:tt -> $result:ty = $target:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name $arguments -> $result {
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

/// The same by Microsoft's convention, which has four arguments in registers. The others lie above
/// 32 bytes that belong to the callee.
#[cfg(windows)]
#[doc(hidden)]
#[macro_export]
macro_rules! trampoline {
    (4, $name:ident $arguments:tt -> $result:ty = $target:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name $arguments -> $result {
            ::std::arch::naked_asm!("mov r9, [rsp]", "jmp {}", sym $target)
        }
    };
    (7, $name:ident $arguments:tt -> $result:ty = $target:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name $arguments -> $result {
            ::std::arch::naked_asm!(
                ".seh_proc {this}",
                "sub rsp, 56",
                ".seh_stackalloc 56",
                ".seh_endprologue",
                "mov rax, [rsp + 56 + 40]",
                "mov [rsp + 32], rax",
                "mov rax, [rsp + 56 + 48]",
                "mov [rsp + 40], rax",
                "mov rax, [rsp + 56]",
                "mov [rsp + 48], rax",
                "call {target}",
                // The unwinder must not take the return address for a part of the epilogue.
                "nop",
                "add rsp, 56",
                "ret",
                ".seh_endproc",
                this = sym $name,
                target = sym $target,
            )
        }
    };
}
