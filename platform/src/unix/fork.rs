//! Surviving `fork`, which leaves the child our memory and our locks but none of our threads.

use std::cell::UnsafeCell;
use std::sync::OnceLock;

struct ForkLock {
    mutex: UnsafeCell<libc::pthread_mutex_t>,
    hooked: UnsafeCell<libc::pthread_once_t>,
}

// SAFETY: both fields are only ever handed to pthread, which synchronises them.
unsafe impl Sync for ForkLock {}

static GATE: ForkLock = ForkLock {
    mutex: UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER),
    hooked: UnsafeCell::new(libc::PTHREAD_ONCE_INIT),
};

/// What a forked child does before it opens the gate. It may be set only while that is closed.
pub(crate) static IN_CHILD: OnceLock<fn()> = OnceLock::new();

unsafe extern "C" {
    /// The libc crate gives this another signature on each system.
    fn pthread_once(control: *mut libc::pthread_once_t, work: extern "C" fn()) -> libc::c_int;
}

extern "C" fn close_gate() {
    // SAFETY: the mutex is initialised and static.
    unsafe { libc::pthread_mutex_lock(GATE.mutex.get()) };
}

extern "C" fn open_gate() {
    // SAFETY: every caller runs after `close_gate`, on the same thread.
    unsafe { libc::pthread_mutex_unlock(GATE.mutex.get()) };
}

extern "C" fn open_gate_in_child() {
    IN_CHILD.get().inspect(|work| work());
    open_gate();
}

extern "C" fn hook_fork() {
    // SAFETY: the handlers stay loaded, as the library does.
    unsafe { libc::pthread_atfork(Some(close_gate), Some(open_gate), Some(open_gate_in_child)) };
}

/// Runs `work` while no other thread forks or is in this function. Calls must not nest.
///
/// It is for brief work under process-wide locks, such as wasmtime's register of loaded code.
pub fn without_fork<T>(work: impl FnOnce() -> T) -> T {
    struct Closed;
    impl Drop for Closed {
        fn drop(&mut self) {
            open_gate();
        }
    }

    // SAFETY: the control word is initialised and static. Unlike `Once`, it survives a fork.
    unsafe { pthread_once(GATE.hooked.get(), hook_fork) };
    close_gate();
    let _closed = Closed;
    work()
}
