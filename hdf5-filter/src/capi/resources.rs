//! Resources and counters.

use std::ffi::{c_char, c_int};

use h5zwasm::{Result, Spec};

use super::{hand_over, invalid, spec_or_default, status, text};
use crate::state::State;
use crate::{resources, scopes};

/// # Safety
///
/// Each must be null or a C string.
unsafe fn spec_and_key<'a>(
    spec: *const c_char,
    key: *const c_char,
) -> Result<(Option<Spec>, &'a str)> {
    // SAFETY: the caller promises this.
    let (spec, key) = unsafe { (text("spec", spec)?, text("key", key)?) };
    // Datasets store a spec with its default children. One that isn't installed has none yet.
    let complete = |spec: Spec| State::get().runtime.complete(&spec).unwrap_or(spec);
    Ok((
        spec.map(str::parse).transpose()?.map(complete),
        key.ok_or_else(|| invalid("`key` is NULL"))?,
    ))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_set_resource(
    spec: *const c_char,
    key: *const c_char,
    value: *const c_char,
) -> c_int {
    status(|| {
        // SAFETY: the header asks for these.
        let ((spec, key), value) = unsafe { (spec_and_key(spec, key)?, text("value", value)?) };
        resources::set(spec.as_ref(), key, value)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_get_resource(
    spec: *const c_char,
    key: *const c_char,
    value: *mut *mut c_char,
) -> c_int {
    // SAFETY: the header asks for these.
    status(|| unsafe {
        let (spec, key) = spec_and_key(spec, key)?;
        hand_over(&scopes::in_force().get(spec.as_ref(), key)?, value)
    })
}

#[unsafe(no_mangle)]
extern "C" fn h5zwasm_push_resources() -> c_int {
    status(|| {
        resources::push();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn h5zwasm_pop_resources() -> c_int {
    status(resources::pop)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_explain(spec: *const c_char, out: *mut *mut c_char) -> c_int {
    // SAFETY: the header asks for these.
    status(|| unsafe {
        let spec = State::get().runtime.complete(&spec_or_default(text("spec", spec)?)?)?;
        State::get().runtime.check(&spec)?;
        hand_over(&scopes::in_force().explain(&spec)?, out)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_counters(out: *mut *mut c_char) -> c_int {
    status(|| {
        // The runtime's own counters exist from its start.
        State::get();
        let lines: String =
            h5zwasm::counters().iter().map(|(name, count)| format!("{name} {count}\n")).collect();
        // SAFETY: the header asks for this.
        unsafe { hand_over(&lines, out) }
    })
}
