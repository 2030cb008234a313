//! The host's pool as it is, on top of loom's primitives.
#![allow(dead_code, reason = "the checks use a part of the pool")]

#[path = "../../../host/src/base/pool/mod.rs"]
pub mod pool;
#[path = "sync.rs"]
pub mod sync;

pub fn lock<T>(mutex: &sync::Mutex<T>) -> sync::MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

pub mod log {
    pub fn warn_once(_: &str, message: impl std::fmt::Display) {
        panic!("{message}");
    }
}
