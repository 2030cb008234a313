//! Getting a guest's traps to wasmtime, and all other signals to the application.
//!
//! wasmtime installs its handlers once and leaves them in, where they would swallow a signal that
//! is sent, and be replaced by Python's `faulthandler`, MPI libraries and Fortran runtimes. So the
//! application gets its own actions back at once, and a dispatcher goes in front of them only while
//! guests run. That passes on whatever is no trap, in the way that the kernel would have.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::{mem, ptr};

use super::fork::{IN_CHILD, without_fork};
use super::kernel::{self, LAST_SIGNAL, TRAP_SIGNALS};
use super::library::is_in_program;

type InfoHandler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// One of the signals by which guests trap.
struct Trap {
    signal: c_int,
    /// The address of wasmtime's handler, or 0 before there is an engine.
    engine: AtomicUsize,
    /// The application's action, which a handler of ours has displaced.
    displaced: UnsafeCell<libc::sigaction>,
    /// The parts of `displaced`, in a form that a handler can read. A one-shot handler is replaced
    /// here once it has run.
    handler: AtomicUsize,
    flags: AtomicI32,
    /// Bit `n - 1` stands for signal `n`.
    mask: AtomicU64,
    /// The handler that we have left installed, or 0.
    installed: AtomicUsize,
    /// Whether the application has ever replaced that handler, and so may call it as a predecessor.
    was_replaced: AtomicBool,
}

// SAFETY: `displaced` is only touched while the fork gate is closed.
unsafe impl Sync for Trap {}

static TRAPS: [Trap; TRAP_SIGNALS.len()] = {
    let (mut traps, mut at) = ([const { Trap::new() }; _], 0);
    while at < TRAP_SIGNALS.len() {
        traps[at].signal = TRAP_SIGNALS[at];
        at += 1;
    }
    traps
};

/// How many open routes rely on the dispatcher.
static ROUTES: AtomicUsize = AtomicUsize::new(0);

// SAFETY: all zeros is the default action with an empty mask.
const DEFAULT_ACTION: libc::sigaction = unsafe { mem::zeroed() };

impl Trap {
    const fn new() -> Self {
        Self {
            signal: 0,
            engine: AtomicUsize::new(0),
            displaced: UnsafeCell::new(DEFAULT_ACTION),
            handler: AtomicUsize::new(libc::SIG_DFL),
            flags: AtomicI32::new(0),
            mask: AtomicU64::new(0),
            installed: AtomicUsize::new(0),
            was_replaced: AtomicBool::new(false),
        }
    }

    fn of(signal: c_int) -> Option<&'static Self> {
        TRAPS.iter().find(|trap| trap.signal == signal)
    }

    fn action(&self) -> libc::sigaction {
        let mut action = DEFAULT_ACTION;
        // SAFETY: this only reads the current action.
        unsafe { libc::sigaction(self.signal, ptr::null(), &raw mut action) };
        action
    }

    fn set_action(&self, action: &libc::sigaction) {
        // SAFETY: the action is the default, one of ours, or one that was installed before.
        unsafe { libc::sigaction(self.signal, action, ptr::null_mut()) };
    }

    /// Puts a handler of ours in front of the application's action. The fork gate must be closed.
    fn install(&self, ours: InfoHandler) {
        let (current, engine) = (self.action(), self.engine.load(SeqCst));
        if current.sa_sigaction == address(ours) || engine != 0 && current.sa_sigaction == engine {
            return self.installed.store(current.sa_sigaction, SeqCst);
        }
        self.was_replaced.fetch_or(self.installed.swap(address(ours), SeqCst) != 0, SeqCst);
        // SAFETY: the set is initialised.
        let is_masked =
            |signal: &c_int| unsafe { libc::sigismember(&current.sa_mask, *signal) == 1 };
        let mask =
            (1..=LAST_SIGNAL).filter(is_masked).fold(0, |mask, signal| mask | 1 << (signal - 1));
        // SAFETY: the caller has closed the gate.
        unsafe { *self.displaced.get() = current };
        self.mask.store(mask, SeqCst);
        self.flags.store(current.sa_flags, SeqCst);
        self.handler.store(current.sa_sigaction, SeqCst);
        let mut action = DEFAULT_ACTION;
        action.sa_sigaction = address(ours);
        let restarts =
            current.sa_flags & libc::SA_RESTART != 0 || current.sa_sigaction == libc::SIG_IGN;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_NODEFER | libc::SA_ONSTACK;
        action.sa_flags |= if restarts { libc::SA_RESTART } else { 0 };
        self.set_action(&action);
    }

    /// Gives the application its action back, unless it has set another since `ours` went in. The
    /// fork gate must be closed.
    fn remove(&self, ours: usize) {
        if self.installed.compare_exchange(ours, 0, SeqCst, SeqCst).is_err() {
            return;
        }
        if self.action().sa_sigaction != ours {
            return self.was_replaced.store(true, SeqCst);
        }
        // SAFETY: the caller has closed the gate.
        let displaced = unsafe { *self.displaced.get() };
        self.set_action(&libc::sigaction { sa_sigaction: self.handler.load(SeqCst), ..displaced });
    }

    /// Ends the process by this signal.
    fn take_default_action(&self, is_sent: Option<bool>) {
        self.set_action(&DEFAULT_ACTION);
        // A faulting instruction runs again, so that a core dump shows where it is.
        if is_sent != Some(false) {
            // SAFETY: `raise` may be called from a handler.
            unsafe { libc::raise(self.signal) };
        }
    }
}

fn address(handler: InfoHandler) -> usize {
    (handler as *const ()).addr()
}

/// Whether a process has sent the signal. Otherwise an instruction has caused it. Not every kernel
/// tells.
///
/// # Safety
///
/// `info` must be null, or what the kernel has passed to a handler.
unsafe fn is_sent(info: *const libc::siginfo_t) -> Option<bool> {
    // SAFETY: the caller promises this.
    unsafe { info.as_ref() }.map_or(Some(true), kernel::is_sent)
}

/// Shows wasmtime the faults of threads that run guests. It calls [`pass_on`] for any that is no
/// trap.
unsafe extern "C" fn dispatch(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(trap) = Trap::of(signal) else { return };
    let engine = trap.engine.load(SeqCst);
    // SAFETY: the arguments are the kernel's, and wasmtime's handler has this signature.
    unsafe {
        if crate::IN_GUEST_ENVIRONMENT.get() && engine != 0 && is_sent(info) != Some(true) {
            mem::transmute::<usize, InfoHandler>(engine)(signal, info, context);
        } else {
            pass_on(signal, info, context);
        }
    }
}

/// Does what the kernel would have done under the application's own action.
unsafe extern "C" fn pass_on(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(trap) = Trap::of(signal) else { return };
    // SAFETY: the arguments are the kernel's.
    let (flags, is_sent) = (trap.flags.load(SeqCst), unsafe { is_sent(info) });
    let handler = match trap.handler.load(SeqCst) {
        libc::SIG_IGN if is_sent == Some(true) => return,
        libc::SIG_DFL | libc::SIG_IGN => libc::SIG_DFL,
        // The application's handler is calling its predecessor. Calling it in turn would pass a
        // crash round in a circle.
        _ if trap.was_replaced.load(SeqCst) && ROUTES.load(SeqCst) == 0 => libc::SIG_DFL,
        _ if flags & libc::SA_RESETHAND != 0 => trap.handler.swap(libc::SIG_DFL, SeqCst),
        handler => handler,
    };
    if handler == libc::SIG_DFL {
        return trap.take_default_action(is_sent);
    }
    let own = if flags & libc::SA_NODEFER == 0 { 1 << (signal - 1) } else { 0 };
    let (mask, mut blocked) = (trap.mask.load(SeqCst) | own, DEFAULT_ACTION.sa_mask);
    // SAFETY: `handler` was installed for this signal, with the signature that its flag states. The
    // other calls are allowed in a handler, and the kernel restores the mask when that returns.
    unsafe {
        for signal in (1..=LAST_SIGNAL).filter(|signal| mask >> (signal - 1) & 1 != 0) {
            libc::sigaddset(&raw mut blocked, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const blocked, ptr::null_mut());
        if flags & libc::SA_SIGINFO != 0 {
            mem::transmute::<usize, InfoHandler>(handler)(signal, info, context);
        } else {
            mem::transmute::<usize, unsafe extern "C" fn(c_int)>(handler)(signal);
        }
    }
}

/// Runs `start_engine`, and takes the handlers that its first success installs as wasmtime's. Only
/// a thread within [`crate::with_guest_environment`] may call this.
pub fn adopt_trap_handlers<T, E>(start_engine: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    without_fork(|| {
        if TRAPS.iter().all(|trap| trap.engine.load(SeqCst) != 0) {
            return start_engine();
        }
        // wasmtime passes what is no trap to the handler that it finds.
        for trap in &TRAPS {
            trap.remove(address(dispatch));
            trap.install(pass_on);
        }
        let engine = start_engine();
        for trap in &TRAPS {
            let found = trap.action().sa_sigaction;
            trap.installed.store(found, SeqCst);
            // A Rust program may use this same wasmtime itself, and then needs its handlers to
            // stay. If it has started an engine before us, they are the ones that we have
            // displaced.
            let is_new = found != address(pass_on);
            if !is_new || !is_in_program((&raw const ROUTES).cast()) {
                trap.remove(found);
            }
            if is_new || engine.is_ok() {
                trap.engine.store(if is_new { found } else { trap.handler.load(SeqCst) }, SeqCst);
            }
            trap.install(dispatch);
        }
        engine
    })
}

/// While one exists, this thread's traps reach wasmtime.
pub(crate) struct TrapRoute {
    /// The thread's signal mask, if it blocked a trap, which would make that trap fatal.
    blocking_mask: Option<libc::sigset_t>,
}

impl TrapRoute {
    pub(crate) fn open() -> Self {
        without_fork(|| {
            IN_CHILD.get_or_init(|| forget_routes);
            ROUTES.fetch_add(1, SeqCst);
            TRAPS.iter().for_each(|trap| trap.install(dispatch));
        });
        let (mut traps, mut before) = (DEFAULT_ACTION.sa_mask, DEFAULT_ACTION.sa_mask);
        // SAFETY: both sets are initialised, and only this thread's mask changes.
        let blocked = unsafe {
            for trap in &TRAPS {
                libc::sigaddset(&raw mut traps, trap.signal);
            }
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &raw const traps, &raw mut before);
            TRAPS.iter().any(|trap| libc::sigismember(&raw const before, trap.signal) == 1)
        };
        Self { blocking_mask: blocked.then_some(before) }
    }
}

impl Drop for TrapRoute {
    fn drop(&mut self) {
        if let Some(mask) = &self.blocking_mask {
            // SAFETY: this is the mask that the thread came with.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, mask, ptr::null_mut()) };
        }
        without_fork(|| {
            if ROUTES.fetch_sub(1, SeqCst) == 1 {
                TRAPS.iter().for_each(|trap| trap.remove(address(dispatch)));
            }
        });
    }
}

/// Closes the routes of threads that a forked child doesn't have. The fork gate must be closed.
fn forget_routes() {
    if ROUTES.swap(0, SeqCst) > 0 {
        TRAPS.iter().for_each(|trap| trap.remove(address(dispatch)));
    }
}

/// Keeps signals that are meant for the application, such as SIGINT, away from this thread.
pub fn ignore_process_signals() {
    let mut blocked = DEFAULT_ACTION.sa_mask;
    // SAFETY: the set is initialised, and only this thread's mask changes.
    unsafe {
        libc::sigfillset(&raw mut blocked);
        for signal in [libc::SIGSEGV, libc::SIGILL, libc::SIGFPE, libc::SIGBUS, libc::SIGPROF] {
            libc::sigdelset(&raw mut blocked, signal);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const blocked, ptr::null_mut());
    }
}
