//! wasmtime's settings.

use h5zwasm_platform::GUEST_STACK;
use wasmtime::Config;

/// The platform that this code is built for.
pub const TARGET: &str = env!("TARGET");

/// A guest exports this name to say that no result of its depends on the bits of a NaN it computes.
const ANY_NAN: &[u8] = b"h5zwasm:private/any-nan";

/// The checks that are compiled into a guest. Each kind needs an engine of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Checks {
    pub deadlines: bool,
    /// These follow each float operation, since CPUs differ in the bits of the NaNs that they make.
    pub nans: bool,
    /// Without these an instance reserves over 4 GiB, so that a stray access faults by itself.
    pub bounds: bool,
}

impl Checks {
    /// Those for a component, in a process whose address space is not limited.
    pub fn of(wasm: &[u8], deadlines: bool) -> Self {
        Self { deadlines, nans: memchr::memmem::find(wasm, ANY_NAN).is_none(), bounds: false }
    }

    /// The settings for a platform. They leave the CPU's features to be detected.
    pub fn config(self, target: &str) -> Config {
        let mut config = Config::new();
        config
            .epoch_interruption(self.deadlines)
            .max_wasm_stack(GUEST_STACK)
            // Results must be the same on every CPU.
            .cranelift_nan_canonicalization(self.nans)
            .wasm_relaxed_simd(false)
            // The collected heap is there for exceptions alone, and they need little of it.
            .wasm_gc(false)
            .gc_heap_reservation(1 << 20)
            .gc_heap_reservation_for_growth(1 << 20)
            .gc_heap_guard_size(64 << 10)
            // Instances are reused, so a memory image would only hold a file descriptor.
            .memory_init_cow(false)
            // It would only make the code larger, as messages name only functions.
            .generate_address_map(false)
            // Nothing unwinds through a guest, and registering would slow the application's
            // exceptions. Only Windows insists.
            .native_unwind_info(target.contains("windows"))
            // Traps come as signals on macOS too. Its other way, a Mach port, doesn't survive a
            // fork.
            .macos_use_mach_ports(false);
        if self.bounds {
            config
                .memory_reservation(16 << 20)
                .memory_reservation_for_growth(16 << 20)
                .memory_guard_size(64 << 10);
        }
        config
    }
}
