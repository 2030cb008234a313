//! Everything in h5zwasm that depends on the operating system or the CPU.
//!
//! This crate is private to the project. A port adds its cases here and nowhere else.
#![allow(unsafe_code, reason = "this crate is the boundary to libc and the CPU")]

#[cfg(not(any(
    all(any(target_os = "linux", target_os = "macos"), target_arch = "aarch64"),
    all(any(target_os = "linux", target_os = "macos", windows), target_arch = "x86_64"),
)))]
compile_error!("h5zwasm doesn't run on this platform; h5zwasm-platform is the place for a port");

mod cpu;
pub mod files;
pub mod heap;
pub mod names;
pub mod paths;
mod per_process;
pub mod shell;
mod stack;
pub mod thread;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::cell::Cell;

pub use cpu::with_wide_vectors;
pub use os::fork::without_fork;
pub use os::traps::adopt_trap_handlers;
pub use os::{library, process};
pub use per_process::PerProcess;
#[cfg(unix)]
use unix as os;
#[cfg(windows)]
use windows as os;

/// Whether compressors can be lent MPI ranks and CUDA devices here.
pub const HAS_MPI_AND_CUDA: bool = cfg!(target_os = "linux");

thread_local! {
    static IN_GUEST_ENVIRONMENT: Cell<bool> = const { Cell::new(false) };
}

/// The stack that a guest may use.
pub const GUEST_STACK: usize = 512 << 10;

/// The stack for a thread that runs guests: their share, and room for the host around them.
pub const THREAD_STACK: usize = 4 * GUEST_STACK;

/// Runs `work` where guests are safe from the application's settings, and it from their traps.
///
/// That takes enough stack, working trap handlers and the default floating-point mode. The
/// application gets its own settings back afterwards. Nested calls cost nothing.
pub fn with_guest_environment<T>(work: impl FnOnce() -> T) -> T {
    struct Inside;
    impl Drop for Inside {
        fn drop(&mut self) {
            IN_GUEST_ENVIRONMENT.set(false);
        }
    }

    if IN_GUEST_ENVIRONMENT.replace(true) {
        return work();
    }
    let _inside = Inside;
    let _traps = os::traps::TrapRoute::open();
    let _floats = cpu::DefaultFloatMode::enter();
    with_room_for_guest(work)
}

/// Runs `work` with enough stack for a guest. One that is called on top of another needs this.
pub fn with_room_for_guest<T>(work: impl FnOnce() -> T) -> T {
    stack::with_room(2 * GUEST_STACK, THREAD_STACK, work)
}
