//! Taking a guest's `list<u8>` out of its memory in one `memcpy`, straight to where it is wanted.
//!
//! The generated bindings would collect each result into a new `Vec`, whatever its length. That is
//! an eighth of the time of a fast read. wasmtime's public `WasmList` is no way out: a call runs
//! the guest's post-return function, which frees the list, before the caller can look at it.
//!
//! The traits here are hidden ones, which wasmtime's derive macros implement. So `Cargo.toml` pins
//! wasmtime's exact version. Check this file when that changes.
#![allow(unsafe_code, reason = "wasmtime's conversion traits are unsafe to implement")]

use std::cell::Cell;
use std::ptr::NonNull;

use wasmtime::ValRaw;
use wasmtime::component::__internal::{CanonicalAbiInfo, InstanceType, InterfaceType, LiftContext};
use wasmtime::component::{ComponentType, Lift};

/// Takes the bytes, or refuses them.
pub type Receiver<'a> = dyn FnMut(&[u8]) -> wasmtime::Result<()> + 'a;

thread_local! {
    static RECEIVER: Cell<Option<NonNull<Receiver<'static>>>> = const { Cell::new(None) };
}

/// Stands for a list whose bytes have gone to the receiver.
pub struct Delivered;

/// Runs `call`, and hands the one list that it lifts as [`Delivered`] to `receiver`.
pub fn delivering<T>(receiver: &mut Receiver, call: impl FnOnce() -> T) -> T {
    struct Restore(Option<NonNull<Receiver<'static>>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            RECEIVER.set(self.0);
        }
    }
    // SAFETY: only the lifetime changes, and `Restore` removes the pointer before that ends.
    let receiver = unsafe {
        std::mem::transmute::<NonNull<Receiver>, NonNull<Receiver<'static>>>(receiver.into())
    };
    let _restore = Restore(RECEIVER.replace(Some(receiver)));
    call()
}

fn deliver(context: &LiftContext, start: u32, len: u32) -> wasmtime::Result<Delivered> {
    let bytes = context.memory().get(start as usize..).and_then(|rest| rest.get(..len as usize));
    let Some(bytes) = bytes else {
        wasmtime::bail!("it returned a list that lies outside its memory")
    };
    let Some(mut receiver) = RECEIVER.take() else {
        wasmtime::bail!("it returned a list that nobody expects")
    };
    // SAFETY: `delivering` is running on this thread, and holds the only other reference.
    unsafe { receiver.as_mut()(bytes) }.map(|()| Delivered)
}

// SAFETY: everything is as for `[u8]`.
unsafe impl ComponentType for Delivered {
    type Lower = [ValRaw; 2];
    const ABI: CanonicalAbiInfo = <[u8]>::ABI;

    fn typecheck(ty: &InterfaceType, types: &InstanceType<'_>) -> wasmtime::Result<()> {
        <[u8]>::typecheck(ty, types)
    }
}

// SAFETY: a list is an address and a length of 32 bits each, and `deliver` checks both.
unsafe impl Lift for Delivered {
    fn linear_lift_from_flat(
        context: &mut LiftContext<'_>,
        _: InterfaceType,
        [start, len]: &Self::Lower,
    ) -> wasmtime::Result<Self> {
        deliver(context, start.get_u32(), len.get_u32())
    }

    fn linear_lift_from_memory(
        context: &mut LiftContext<'_>,
        _: InterfaceType,
        bytes: &[u8],
    ) -> wasmtime::Result<Self> {
        let [start, len] = bytes.as_chunks().0 else { wasmtime::bail!("a list takes two words") };
        deliver(context, u32::from_le_bytes(*start), u32::from_le_bytes(*len))
    }
}
