//! Rust's allocator, lent to the C side. Each allocation is preceded by its layout.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::null_mut;

/// The bytes in front of an allocation that hold its layout. It is also the alignment, which suits
/// any C type and a vector.
const HEADER: usize = 16;

#[unsafe(no_mangle)]
extern "C" fn h5zwasm_calloc(size: u64) -> *mut u8 {
    let total = usize::try_from(size).ok().and_then(|size| size.checked_add(HEADER));
    let Some(Ok(layout)) = total.map(|total| Layout::from_size_align(total, HEADER)) else {
        return null_mut();
    };
    // SAFETY: the layout is not empty, and its first `HEADER` bytes can hold a `Layout`.
    unsafe {
        let start = alloc_zeroed(layout);
        if start.is_null() {
            return start;
        }
        start.cast::<Layout>().write(layout);
        start.add(HEADER)
    }
}

/// # Safety
///
/// `memory` must be null, or come from `h5zwasm_calloc` and not be used again.
#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_free(memory: *mut u8) {
    if !memory.is_null() {
        // SAFETY: the caller promises this, so the layout lies just before.
        unsafe {
            let start = memory.sub(HEADER);
            dealloc(start, start.cast::<Layout>().read());
        }
    }
}
