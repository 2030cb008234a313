//! What the pool is built from. tests/loom has another version of this module, with which it tries
//! the orders in which threads can meet.

pub use std::sync::atomic::AtomicUsize;
pub use std::sync::{Condvar, Mutex, MutexGuard, RwLock};
pub use std::thread::yield_now;
pub use std::time::Instant;

pub use h5zwasm_platform::thread::spawn;
pub use h5zwasm_platform::{THREAD_STACK, with_guest_environment};
pub use scoped_tls::scoped_thread_local;
