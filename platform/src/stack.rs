//! Finding enough stack on other people's threads.

use std::cell::Cell;
use std::mem::MaybeUninit;

/// Runs `work` on this stack if `needed` bytes are left, or else on a new one of `size` bytes.
pub(crate) fn with_room<T>(needed: usize, size: usize, work: impl FnOnce() -> T) -> T {
    thread_local! {
        static BOUNDS: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
    }
    let (low, high) = BOUNDS.get().unwrap_or_else(thread_stack);
    BOUNDS.set(Some((low, high)));

    // A fiber's stack lies outside the thread's, and nothing tells its size.
    let here = (&raw const low).addr();
    if (low + needed..high).contains(&here) { work() } else { stacker::grow(size, work) }
}

/// The lowest and highest address of this thread's stack, or an empty range if they are unknown.
fn thread_stack() -> (usize, usize) {
    let mut attributes = MaybeUninit::uninit();
    let (mut low, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once the first call has initialised them.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &raw mut low, &raw mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    (low.addr(), low.addr() + size)
}
