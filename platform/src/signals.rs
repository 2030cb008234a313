//! Getting a guest's traps to wasmtime, whatever the application does with signals.
//!
//! wasmtime installs its handlers once. Python's `faulthandler`, MPI libraries and Fortran
//! runtimes replace them later, and the next trap would then end the process. So while guests run,
//! a dispatcher goes in front of any foreign handler. It is taken out again afterwards: a handler
//! that saved the dispatcher as its predecessor would pass a real crash round in a circle.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::{mem, ptr};

use crate::without_fork;

type InfoHandler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// One of the signals by which guests trap.
struct Trap {
    signal: c_int,
    /// The address of wasmtime's handler, or 0 before there is an engine.
    engine: AtomicUsize,
    /// The action that the dispatcher displaced.
    displaced: UnsafeCell<libc::sigaction>,
    /// The handler in `displaced` and its kind, in a form that the dispatcher can read.
    next: AtomicUsize,
    next_takes_info: AtomicBool,
}

// SAFETY: `displaced` is only touched while the fork gate is closed.
unsafe impl Sync for Trap {}

static TRAPS: [Trap; 3] =
    [Trap::new(libc::SIGSEGV), Trap::new(libc::SIGILL), Trap::new(libc::SIGFPE)];

/// How many open routes rely on the dispatcher.
static ROUTES: AtomicUsize = AtomicUsize::new(0);

// SAFETY: all zeros is the default action with an empty mask.
const DEFAULT_ACTION: libc::sigaction = unsafe { mem::zeroed() };

impl Trap {
    const fn new(signal: c_int) -> Self {
        Self {
            signal,
            engine: AtomicUsize::new(0),
            displaced: UnsafeCell::new(DEFAULT_ACTION),
            next: AtomicUsize::new(libc::SIG_DFL),
            next_takes_info: AtomicBool::new(false),
        }
    }

    fn action(&self) -> libc::sigaction {
        let mut action = DEFAULT_ACTION;
        // SAFETY: this only reads the current action.
        unsafe { libc::sigaction(self.signal, ptr::null(), &raw mut action) };
        action
    }

    fn set_action(&self, action: &libc::sigaction) {
        // SAFETY: the action is the default, the dispatcher, or one that was installed before.
        unsafe { libc::sigaction(self.signal, action, ptr::null_mut()) };
    }

    fn reaches_engine(&self) -> bool {
        let engine = self.engine.load(SeqCst);
        engine == 0 || self.action().sa_sigaction == engine
    }

    /// The fork gate must be closed.
    fn install_dispatcher(&self) {
        let current = self.action();
        if [dispatcher(), self.engine.load(SeqCst)].contains(&current.sa_sigaction)
            && current.sa_sigaction != libc::SIG_DFL
        {
            return;
        }
        // SAFETY: the caller has closed the gate.
        unsafe { *self.displaced.get() = current };
        self.next_takes_info.store(current.sa_flags & libc::SA_SIGINFO != 0, SeqCst);
        self.next.store(current.sa_sigaction, SeqCst);
        let mut ours = DEFAULT_ACTION;
        ours.sa_sigaction = dispatcher();
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_NODEFER | libc::SA_ONSTACK;
        self.set_action(&ours);
    }

    /// The fork gate must be closed.
    fn remove_dispatcher(&self) {
        if self.action().sa_sigaction == dispatcher() {
            // SAFETY: the caller has closed the gate.
            self.set_action(unsafe { &*self.displaced.get() });
        }
    }
}

fn dispatcher() -> usize {
    (dispatch as InfoHandler as *const ()).addr()
}

unsafe extern "C" fn dispatch(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(trap) = TRAPS.iter().find(|trap| trap.signal == signal) else { return };
    let (handler, takes_info) = if crate::SHELTERED.get() {
        (trap.engine.load(SeqCst), true)
    } else if ROUTES.load(SeqCst) > 0 {
        (trap.next.load(SeqCst), trap.next_takes_info.load(SeqCst))
    } else {
        // Someone saved the dispatcher while it was in, and now passes a crash on to it.
        (libc::SIG_DFL, false)
    };
    // SAFETY: `handler` was installed for this signal, with the signature that its flag states.
    // `raise` may be called from a handler.
    unsafe {
        if handler == libc::SIG_DFL || handler == libc::SIG_IGN {
            trap.set_action(&DEFAULT_ACTION);
            libc::raise(signal);
        } else if takes_info {
            mem::transmute::<usize, InfoHandler>(handler)(signal, info, context);
        } else {
            mem::transmute::<usize, unsafe extern "C" fn(c_int)>(handler)(signal);
        }
    }
}

/// Runs `start_engine`, and takes the handlers that its first success installs as wasmtime's.
pub fn adopt_trap_handlers<T, E>(start_engine: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    without_fork(|| {
        let engine = start_engine()?;
        for trap in TRAPS.iter().filter(|trap| trap.engine.load(SeqCst) == 0) {
            trap.engine.store(trap.action().sa_sigaction, SeqCst);
        }
        Ok(engine)
    })
}

/// While one exists, this thread's traps reach wasmtime.
pub(crate) struct TrapRoute {
    dispatching: bool,
    /// The thread's signal mask, if it blocked a trap, which would make that trap fatal.
    blocking_mask: Option<libc::sigset_t>,
}

impl TrapRoute {
    pub(crate) fn open() -> Self {
        let dispatching = !TRAPS.iter().all(Trap::reaches_engine);
        if dispatching {
            without_fork(|| {
                ROUTES.fetch_add(1, SeqCst);
                TRAPS.iter().for_each(Trap::install_dispatcher);
            });
        }
        let (mut traps, mut before) = (DEFAULT_ACTION.sa_mask, DEFAULT_ACTION.sa_mask);
        // SAFETY: both sets are initialised, and only this thread's mask changes.
        let blocked = unsafe {
            for trap in &TRAPS {
                libc::sigaddset(&raw mut traps, trap.signal);
            }
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &raw const traps, &raw mut before);
            TRAPS.iter().any(|trap| libc::sigismember(&raw const before, trap.signal) == 1)
        };
        Self { dispatching, blocking_mask: blocked.then_some(before) }
    }
}

impl Drop for TrapRoute {
    fn drop(&mut self) {
        if let Some(mask) = &self.blocking_mask {
            // SAFETY: this is the mask that the thread came with.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, mask, ptr::null_mut()) };
        }
        if self.dispatching {
            without_fork(|| {
                if ROUTES.fetch_sub(1, SeqCst) == 1 {
                    TRAPS.iter().for_each(Trap::remove_dispatcher);
                }
            });
        }
    }
}

/// Closes the routes of threads that a forked child doesn't have. The fork gate must be closed.
pub(crate) fn forget_routes() {
    if ROUTES.swap(0, SeqCst) > 0 {
        TRAPS.iter().for_each(Trap::remove_dispatcher);
    }
}

/// Keeps signals that are meant for the application, such as SIGINT, away from this thread.
pub fn ignore_process_signals() {
    let mut blocked = DEFAULT_ACTION.sa_mask;
    // SAFETY: the set is initialised, and only this thread's mask changes.
    unsafe {
        libc::sigfillset(&raw mut blocked);
        for signal in TRAPS.iter().map(|trap| trap.signal).chain([libc::SIGBUS, libc::SIGPROF]) {
            libc::sigdelset(&raw mut blocked, signal);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const blocked, ptr::null_mut());
    }
}
