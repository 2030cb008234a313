//! Finding enough stack on other people's threads.

use crate::os::process::stack_bounds;

/// Runs `work` on this stack if `needed` bytes are left, or else on a new one of `size` bytes.
pub(crate) fn with_room<T>(needed: usize, size: usize, work: impl FnOnce() -> T) -> T {
    let (low, high) = stack_bounds();
    // A fiber's stack may lie outside these bounds, and then nothing tells its size.
    let here = (&raw const low).addr();
    if (low + needed..high).contains(&here) { work() } else { stacker::grow(size, work) }
}
