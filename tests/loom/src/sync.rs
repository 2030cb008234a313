//! A mock of the host's `base::sync`. No time passes in it: a thread never lingers, and a wait never
//! times out, so that a lost wake-up shows as a deadlock.

use std::io;
use std::sync::LockResult;
use std::time::Duration;

pub use loom::sync::atomic::AtomicUsize;
pub use loom::sync::{Mutex, MutexGuard, RwLock};
pub use loom::thread::yield_now;

pub const THREAD_STACK: usize = 1 << 18;

pub fn with_guest_environment<T>(work: impl FnOnce() -> T) -> T {
    work()
}

pub fn spawn(_: &str, stack: usize, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    loom::thread::Builder::new().stack_size(stack).spawn(work).map(drop)
}

pub struct Instant;

impl Instant {
    pub fn now() -> Self {
        Self
    }

    pub fn elapsed(&self) -> Duration {
        Duration::MAX
    }
}

#[derive(Default)]
pub struct Condvar(loom::sync::Condvar);

impl Condvar {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    pub fn notify_all(&self) {
        self.0.notify_all();
    }

    pub fn wait_while<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut goes_on: impl FnMut(&mut T) -> bool,
    ) -> LockResult<MutexGuard<'a, T>> {
        while goes_on(&mut guard) {
            guard = self.0.wait(guard)?;
        }
        Ok(guard)
    }

    pub fn wait_timeout_while<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        _: Duration,
        goes_on: impl FnMut(&mut T) -> bool,
    ) -> LockResult<(MutexGuard<'a, T>, ())> {
        Ok((self.wait_while(guard, goes_on).unwrap(), ()))
    }
}

/// loom runs all its threads on one of the system's, so they need its own thread-locals.
macro_rules! scoped_thread_local {
    (static $name:ident: $type:ty) => {
        loom::thread_local!(static VALUE: std::cell::RefCell<Option<$type>> = Default::default());
        struct Scoped;
        static $name: Scoped = Scoped;
        impl Scoped {
            fn set<T>(&self, value: &$type, work: impl FnOnce() -> T) -> T {
                let outer = VALUE.with(|it| it.replace(Some(value.clone())));
                let result = work();
                VALUE.with(|it| it.replace(outer));
                result
            }

            fn is_set(&self) -> bool {
                VALUE.with(|it| it.borrow().is_some())
            }

            fn with<T>(&self, look: impl FnOnce(&$type) -> T) -> T {
                VALUE.with(|it| look(it.borrow().as_ref().unwrap()))
            }
        }
    };
}
pub(crate) use scoped_thread_local;
