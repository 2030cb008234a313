//! A loaded compressor: its four functions, on instances that are reused.

use std::sync::{Arc, Mutex};

use h5zwasm_platform::shelter;
use wasmtime::Store;

use super::deadline::Clock;
use super::instance::{Budget, Caps, Instance, too_much_output};
use super::wit;
use crate::error::excerpt;
use crate::runtime::lock;
use crate::{Error, ErrorKind, Info, Layout, Result};

/// A call may use this much memory, and `MEMORY_PER_BYTE` more for each byte of its block.
const BASE_MEMORY: usize = 256 << 20;
const MEMORY_PER_BYTE: usize = 16;
const MAX_MEMORY: usize = 4 << 30;
/// Guests never give memory back, so an instance that has grown beyond this is dropped.
const MAX_IDLE_MEMORY: usize = 128 << 20;

/// A compressor's answer to `plan`.
pub(crate) struct Planned {
    pub format: u32,
    pub traits: Vec<String>,
    pub output: Option<Layout>,
    pub block_size: Option<usize>,
}

pub(crate) struct Compressor {
    name: String,
    info: Info,
    instances: Instances,
}

impl Compressor {
    /// A compressor that has a clock is untrusted.
    pub(super) fn new(
        name: &str,
        component: wit::BasicPre<Caps>,
        clock: Option<Arc<Clock>>,
    ) -> Result<Self> {
        let instances = Instances { component, clock, idle: Default::default() };
        let info = instances
            .call(Role::Writer, 0, 0, |guest, store| guest.call_describe(store).map(Ok))?;
        Ok(Self { name: name.into(), info: Info::from_guest(info)?, instances })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn info(&self) -> &Info {
        &self.info
    }

    pub fn is_trusted(&self) -> bool {
        self.instances.clock.is_none()
    }

    pub fn plan(&self, options: &wit::Options, input: &Layout) -> Result<Planned> {
        let layout = input.into();
        let stage = self
            .instances
            .call(Role::Writer, 0, 0, |guest, store| guest.call_plan(store, options, &layout))?;
        let output = stage.output.map(Layout::try_from).transpose();
        Ok(Planned {
            format: stage.format,
            traits: stage.traits,
            output: output.map_err(|error| error.within("it promises an impossible output"))?,
            block_size: wit::count(&stage.more, "block-size"),
        })
    }

    /// Returns at most `cap` bytes.
    pub fn encode(
        &self,
        options: &wit::Options,
        input: &Layout,
        data: &[u8],
        cap: usize,
    ) -> Result<Vec<u8>> {
        let layout = input.into();
        self.instances.call(Role::Writer, data.len(), cap, |guest, store| {
            let stream = guest.call_encode(store, options, &layout, data)?;
            wasmtime::ensure!(
                !stream.as_ref().is_ok_and(|stream| stream.len() > cap),
                too_much_output(cap)
            );
            Ok(stream)
        })
    }

    /// Returns exactly the bytes of `output`.
    pub fn decode(&self, output: &Layout, format: u32, data: &[u8]) -> Result<Vec<u8>> {
        let (layout, len) = (output.into(), output.byte_len());
        self.instances.call(Role::Reader, len.max(data.len()), len, |guest, store| {
            let block = guest.call_decode(store, &layout, format, data)?;
            let got = block.as_ref().map_or(len, Vec::len);
            wasmtime::ensure!(got == len, "it returned {got} bytes instead of {len}");
            Ok(block)
        })
    }

    /// Drops the idle instances, as one of them may be in a bad state.
    pub fn discard_instances(&self) {
        self.instances.idle.iter().for_each(|idle| lock(idle).clear());
    }
}

/// Writers and readers share no instance, so a guest can't pass the check of what it wrote by
/// remembering its input.
#[derive(Clone, Copy)]
enum Role {
    Writer,
    Reader,
}

struct Instances {
    component: wit::BasicPre<Caps>,
    clock: Option<Arc<Clock>>,
    idle: [Mutex<Vec<Instance>>; 2],
}

impl Instances {
    fn call<T>(
        &self,
        role: Role,
        block_len: usize,
        output: usize,
        function: impl Fn(&wit::Guest, &mut Store<Caps>) -> wasmtime::Result<Result<T, wit::GuestError>>,
    ) -> Result<T> {
        let memory = MAX_MEMORY.min(BASE_MEMORY + MEMORY_PER_BYTE * block_len);
        let budget = Budget {
            memory,
            output,
            time: self.clock.as_ref().map(|clock| clock.allowance(block_len)),
        };
        let idle = &self.idle[role as usize];
        let call_on = |mut instance: Instance| {
            let value = instance.call(budget, &function)?.map_err(refusal)?;
            if instance.memory() <= MAX_IDLE_MEMORY {
                lock(idle).push(instance);
            }
            Ok::<T, Error>(value)
        };
        let run = || {
            let used = lock(idle).pop();
            match used.map(call_on) {
                // Earlier calls may be to blame, as with a leak, so a fresh instance gets its turn.
                Some(Err(error)) if error.kind() == ErrorKind::Failed => {}
                Some(result) => return result,
                None => {}
            }
            call_on(Instance::new(&self.component, budget)?)
        };
        shelter(|| match &self.clock {
            Some(clock) => clock.ticking(run),
            None => run(),
        })
    }
}

fn refusal(error: wit::GuestError) -> Error {
    let kind = match error.kind.as_str() {
        "bad-option" | "unsupported" => ErrorKind::Invalid,
        "corrupt" => ErrorKind::Corrupt,
        "unavailable" => ErrorKind::Unavailable,
        _ => ErrorKind::Failed,
    };
    Error::new(kind, excerpt(&error.message, 400))
}
