//! Everything in h5zwasm that depends on the operating system or the CPU.
//!
//! This crate is private to the project. A port adds its cases here and nowhere else.
#![allow(unsafe_code, reason = "this crate is the boundary to libc and the CPU")]

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("h5zwasm runs on x86-64 Linux; the h5zwasm-platform crate is the place for a port");

mod cpu;
pub mod files;
mod fork;
pub mod heap;
pub mod library;
pub mod names;
pub mod paths;
pub mod process;
mod signals;
mod stack;

use std::cell::Cell;

pub use cpu::with_wide_vectors;
pub use fork::{PerProcess, without_fork};
pub use signals::{adopt_trap_handlers, ignore_process_signals};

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
    let _traps = signals::TrapRoute::open();
    let _floats = cpu::DefaultFloatMode::enter();
    with_room_for_guest(work)
}

/// Runs `work` with enough stack for a guest. One that is called on top of another needs this.
pub fn with_room_for_guest<T>(work: impl FnOnce() -> T) -> T {
    stack::with_room(2 * GUEST_STACK, THREAD_STACK, work)
}
