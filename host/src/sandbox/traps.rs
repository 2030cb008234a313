//! Provoking each kind of trap, to show that this machine catches it.

use h5zwasm_format::{Error, Result};
use h5zwasm_platform::with_guest_environment;
use wasmtime::{Instance, Module, Store, Trap};

use super::{Checks, Sandbox, explain};

/// A module up to its code: one page of memory, and one function `f` without arguments.
const HEAD: &[u8] =
    b"\0asm\x01\0\0\0\x01\x04\x01\x60\0\0\x03\x02\x01\0\x05\x03\x01\0\x01\x07\x05\x01\x01f\0\0";

/// Each trap, with the instructions that cause it.
const CASES: [(Trap, &[u8]); 5] = [
    // unreachable
    (Trap::UnreachableCodeReached, b"\0"),
    // (drop (i32.load (i32.const -16)))
    (Trap::MemoryOutOfBounds, b"\x41\x70\x28\x02\0\x1a"),
    // (drop (i32.div_u (i32.const 1) (i32.load (i32.const 0))))
    (Trap::IntegerDivisionByZero, b"\x41\x01\x41\0\x28\x02\0\x6e\x1a"),
    // (call $f)
    (Trap::StackOverflow, b"\x10\0"),
    // (loop (br 0))
    (Trap::Interrupt, b"\x03\x40\x0c\0\x0b"),
];

impl Sandbox {
    /// Runs a guest for each kind of trap on this thread. It compiles them on rayon's global pool.
    pub fn provoke_traps(&self) -> Result<()> {
        with_guest_environment(|| {
            let (engine, _, clock) = self.engine(Checks::of(b"", true))?;
            let clock = clock.expect("the engine for untrusted code has one");
            CASES.into_iter().try_for_each(|(expected, code)| {
                let len = code.len() as u8;
                let wasm = [HEAD, &[0x0a, len + 4, 1, len + 2, 0], code, &[0x0b]].concat();
                let run = || {
                    let (module, mut store) =
                        (Module::new(&engine, wasm)?, Store::new(&engine, ()));
                    let instance = Instance::new(&mut store, &module, &[])?;
                    let function = instance.get_typed_func::<(), ()>(&mut store, "f")?;
                    store.set_epoch_deadline(if expected == Trap::Interrupt { 1 } else { 1 << 32 });
                    clock.ticking(|| function.call(&mut store, ()))
                };
                let outcome = match run() {
                    Err(error) if error.downcast_ref() == Some(&expected) => return Ok(()),
                    Err(error) => explain(&error),
                    Ok(()) => "nothing".into(),
                };
                Err(Error::failed(format_args!("in place of \"{expected}\" there came {outcome}")))
            })
        })
    }
}
