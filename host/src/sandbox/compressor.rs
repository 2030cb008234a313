//! A loaded compressor: its four functions, on instances that are reused.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use h5zwasm_platform::shelter;
use wasmtime::Store;

use super::bytes::{Delivered, delivering};
use super::deadline::Clock;
use super::instance::{Budget, Caps, Instance};
use super::link::Linked;
use super::wit;
use crate::error::excerpt;
use crate::log::GuestLog;
use crate::memory::copy_of;
use crate::runtime::lock;
use crate::{Error, ErrorKind, Info, Layout, Result};

/// A call may use this much memory, and `MEMORY_PER_BYTE` more for each byte of its block.
const BASE_MEMORY: usize = 256 << 20;
const MEMORY_PER_BYTE: usize = 16;
const MAX_MEMORY: usize = 4 << 30;
/// Guests never give memory back, so an instance that has grown beyond this is dropped.
const MAX_IDLE_MEMORY: usize = 128 << 20;

/// A compressor's answer to `plan`.
#[derive(Clone, Debug, PartialEq)]
pub struct Planned {
    /// The stream format that it writes.
    pub format: u32,
    /// Those of the WIT interface, and any others.
    pub traits: Vec<String>,
    /// The array that it promises to write.
    pub output: Option<Layout>,
    /// The bytes per block that it would like.
    pub block_size: Option<usize>,
}

impl Planned {
    /// Whether it declares this trait.
    pub fn has(&self, name: &str) -> bool {
        self.traits.iter().any(|declared| declared == name)
    }
}

pub(crate) struct Compressor {
    name: String,
    info: Info,
    instances: Instances,
}

impl Compressor {
    /// A compressor that has a clock is untrusted.
    pub(super) fn new(name: &str, linked: Linked, clock: Option<Arc<Clock>>) -> Result<Self> {
        let log = Arc::new(GuestLog::new(name));
        let instances = Instances { linked, clock, log, idle: Default::default(), lenient: true };
        let info =
            instances.call(Role::Writer, 0, |guest, store| guest.call_describe(store).map(Ok))?;
        Ok(Self { name: name.into(), info: Info::from_guest(info)?, instances })
    }

    /// A copy with instances of its own, which it keeps however they grow and never replaces
    /// unnoticed. So it shows faults that the usual handling hides.
    pub fn apart(&self) -> Self {
        let Instances { linked, clock, log, .. } = &self.instances;
        let (linked, clock, log) = (linked.clone(), clock.clone(), Arc::clone(log));
        let instances = Instances { linked, clock, log, idle: Default::default(), lenient: false };
        Self { name: self.name.clone(), info: self.info.clone(), instances }
    }

    /// The version of the interface that it exports, and the interfaces that it imports.
    pub fn interfaces(&self) -> (&str, &[String]) {
        (&self.instances.linked.version, &self.instances.linked.imports)
    }

    /// The bytes of memory that its idle instances hold.
    pub fn memory(&self) -> usize {
        let held =
            |idle| lock::<Vec<(_, Instance)>>(idle).iter().map(|it| it.1.memory()).sum::<usize>();
        self.instances.idle.iter().map(held).sum()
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
            .call(Role::Writer, 0, |guest, store| guest.call_plan(store, options, &layout))?;
        let output = stage.output.map(Layout::try_from).transpose();
        Ok(Planned {
            format: stage.format,
            traits: stage.traits,
            output: output.map_err(|error| error.within("it promises an impossible output"))?,
            block_size: wit::count(&stage.more, "block-size"),
        })
    }

    /// Shows `take` the stream, which has at most `cap` bytes.
    pub fn encode<T>(
        &self,
        options: &wit::Options,
        input: &Layout,
        data: &[u8],
        cap: usize,
        take: impl FnMut(&[u8]) -> T,
    ) -> Result<T> {
        let layout = wit::Layout::from(input);
        self.transform(Role::Writer, data.len(), 0..=cap, take, |guest, store| {
            guest.func_encode().func().typed(&*store)?.call(store, (options, &layout, data))
        })
    }

    /// Shows `take` the decoded bytes, of which there are exactly as many as `output` has.
    pub fn decode<T>(
        &self,
        output: &Layout,
        format: u32,
        data: &[u8],
        take: impl FnMut(&[u8]) -> T,
    ) -> Result<T> {
        let (layout, len) = (wit::Layout::from(output), output.byte_len());
        self.transform(Role::Reader, len.max(data.len()), len..=len, take, |guest, store| {
            guest.func_decode().func().typed(&*store)?.call(store, (&layout, format, data))
        })
    }

    /// `take` sees a trusted guest's bytes where they lie, so it can hand them to the next stage
    /// without a copy between. An untrusted guest's are copied, or `take` would run on its clock.
    fn transform<T>(
        &self,
        role: Role,
        block_len: usize,
        allowed: RangeInclusive<usize>,
        mut take: impl FnMut(&[u8]) -> T,
        function: impl Fn(
            &wit::Guest,
            &mut Store<Caps>,
        ) -> wasmtime::Result<(Result<Delivered, wit::GuestError>,)>,
    ) -> Result<T> {
        let (mut taken, mut copy) = (None, Ok(Vec::new()));
        let mut sink = |bytes: &[u8]| {
            let (len, limit) = (bytes.len(), allowed.end());
            let relation = if allowed.start() == limit { "instead of" } else { "and its cap is" };
            wasmtime::ensure!(allowed.contains(&len), "it returned {len} bytes {relation} {limit}");
            if self.is_trusted() {
                taken = Some(take(bytes))
            } else {
                copy = copy_of(bytes)
            }
            Ok(())
        };
        self.instances.call(role, block_len, |guest, store| {
            Ok(delivering(&mut sink, || function(guest, store))?.0)
        })?;
        taken.map_or_else(|| Ok(take(&copy?)), Ok)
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
    linked: Linked,
    clock: Option<Arc<Clock>>,
    log: Arc<GuestLog>,
    /// Whether an instance that has grown large, or fails after earlier calls, is replaced.
    lenient: bool,
    /// Each with the thread that used it last, in whose cache its memory may still be.
    idle: [Mutex<Vec<(usize, Instance)>>; 2],
}

impl Instances {
    fn call<T>(
        &self,
        role: Role,
        block_len: usize,
        mut function: impl FnMut(
            &wit::Guest,
            &mut Store<Caps>,
        ) -> wasmtime::Result<Result<T, wit::GuestError>>,
    ) -> Result<T> {
        let memory = MAX_MEMORY.min(BASE_MEMORY + MEMORY_PER_BYTE * block_len);
        let budget =
            Budget { memory, time: self.clock.as_ref().map(|clock| clock.allowance(block_len)) };
        let idle = &self.idle[role as usize];
        let mut call_on = |mut instance: Instance| {
            let answer = instance.call(budget, &mut function)?;
            self.log.write(&instance.take_printed());
            let value = answer.map_err(refusal)?;
            if instance.memory() <= MAX_IDLE_MEMORY || !self.lenient {
                lock(idle).push((this_thread(), instance));
            }
            Ok::<T, Error>(value)
        };
        let mut run = || {
            let used = take_warmest(&mut lock(idle));
            match used.map(&mut call_on) {
                // Earlier calls may be to blame, as with a leak, so a fresh instance gets its turn.
                Some(Err(error)) if self.lenient && error.kind() == ErrorKind::Failed => {}
                Some(result) => return result,
                None => {}
            }
            call_on(Instance::new(&self.linked.component, budget)?)
        };
        shelter(|| match &self.clock {
            Some(clock) => clock.ticking(run),
            None => run(),
        })
    }
}

/// The idle instance that this thread used last, or else any.
fn take_warmest(idle: &mut Vec<(usize, Instance)>) -> Option<Instance> {
    let own = idle.iter().rposition(|(thread, _)| *thread == this_thread());
    Some(idle.swap_remove(own.or(idle.len().checked_sub(1))?).1)
}

/// A number that differs between threads. Unlike `thread::current`, it works in exit handlers.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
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
