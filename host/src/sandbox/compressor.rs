//! A loaded compressor: its four functions, on instances that are reused.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use h5zwasm_format::{Layout, Result};
use wasmtime::Store;

use super::bytes::{Delivered, delivering};
use super::deadline::Clock;
use super::imports::Caller;
use super::instance::StoreState;
use super::instances::{Call, Instances};
use super::link::{Export, Linked};
use super::numcodecs::Adapter;
use super::wit::v1 as wit;
use super::{Info, Options, Trait, Traits, value};
use crate::base::Direction;
use crate::base::buffer::Buffer;
use crate::base::counters::Traffic;

/// A compressor's answer to `plan`.
#[derive(Clone, Debug, PartialEq)]
pub struct Planned {
    /// The stream format that it writes.
    pub format: u32,
    /// What it promises, and asks of the host.
    pub traits: Traits,
    /// The array that it promises to write.
    pub output: Option<Layout>,
    /// The bytes per block that it would like.
    pub block_size: Option<usize>,
}

impl Planned {
    /// Whether it declares this trait.
    pub fn has(&self, wanted: Trait) -> bool {
        self.traits.has(wanted)
    }
}

/// The arguments of `encode`.
pub(crate) struct Request<'a> {
    pub options: &'a Options,
    pub input: &'a Layout,
    pub data: &'a [u8],
    /// The most bytes that the stream may have.
    pub cap: usize,
}

#[derive(Clone)]
pub(crate) struct Compressor {
    name: String,
    hash: String,
    info: Info,
    pub(super) instances: Arc<Instances>,
    /// What stands in for our interface, if it is a codec of numcodecs-wasm.
    adapter: Option<Arc<Adapter>>,
    /// For each direction.
    traffic: [Traffic; 2],
    /// Whether it came from a data file. Such a compressor must get neither CUDA nor MPI.
    pub is_embedded: bool,
}

impl Compressor {
    pub(super) fn new(
        name: &str,
        hash: &str,
        is_trusted: bool,
        linked: Linked,
        clock: Option<Arc<Clock>>,
    ) -> Result<Self> {
        let instances = Instances::new(name, linked, is_trusted, clock);
        let (info, adapter) = if instances.linked.export == Export::Numcodec {
            Adapter::new(name, &instances).map(|(info, adapter)| (info, Some(adapter.into())))?
        } else {
            let info = instances.call(Call::new(Direction::Encode, 0), |guest, store| {
                guest.compressor().call_describe(store).map(Ok)
            })?;
            (wit::lift_info(info)?, None)
        };
        let traffic = Traffic::pair(&format!("stage.{name}."), "calls");
        Ok(Self {
            name: name.into(),
            hash: hash.into(),
            info,
            instances,
            adapter,
            traffic,
            is_embedded: false,
        })
    }

    /// A copy with instances of its own, which it keeps however they grow and never replaces
    /// unnoticed. So it shows faults that the usual handling hides.
    pub fn apart(&self) -> Self {
        Self { instances: self.instances.apart(), ..self.clone() }
    }

    /// The version of the interface that it exports, and the interfaces that it imports.
    pub fn interfaces(&self) -> (&str, &[String]) {
        (&self.instances.linked.version, &self.instances.linked.imports)
    }

    /// The bytes of memory that its idle instances hold.
    pub fn memory(&self) -> usize {
        self.instances.memory()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn info(&self) -> &Info {
        &self.info
    }

    pub fn is_trusted(&self) -> bool {
        self.instances.is_trusted
    }

    /// Whether it is a codec of numcodecs-wasm, which promises nothing about what it decodes.
    pub fn is_numcodec(&self) -> bool {
        self.adapter.is_some()
    }

    /// Whether what it says about its streams holds without decoding them.
    pub fn is_believed(&self) -> bool {
        self.is_trusted() && !self.is_numcodec()
    }

    /// The SHA-256 of its file.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    pub fn uses_ranks(&self) -> bool {
        self.instances.linked.uses_ranks && !self.is_embedded
    }

    /// Whether it can work on blocks that are on a device.
    pub fn takes_batches(&self) -> bool {
        self.instances.linked.batches.is_some() && !self.is_embedded
    }

    pub fn plan(&self, caller: &dyn Caller, options: &Options, input: &Layout) -> Result<Planned> {
        if let Some(adapter) = &self.adapter {
            return adapter.plan(&self.instances, options, input);
        }
        let (options, layout) = (&wit::lower_options(options), input.into());
        let call = Call::new(Direction::Encode, 0).by(caller);
        let stage = self
            .instances
            .call(call, |guest, store| guest.compressor().call_plan(store, options, &layout))?;
        let output = stage.output.map(Layout::try_from).transpose();
        Ok(Planned {
            format: stage.format,
            traits: Traits::parse(stage.traits),
            output: output.map_err(|error| error.within("it promises an impossible output"))?,
            block_size: value::count(&wit::lift_options(stage.more), "block-size"),
        })
    }

    /// Shows `take` the stream. A collective call is finished on all ranks before that.
    pub fn encode<T>(
        &self,
        caller: &dyn Caller,
        request @ &Request { options, input, data, cap }: &Request,
        take: impl FnMut(&[u8]) -> T,
    ) -> Result<T> {
        if let Some(adapter) = &self.adapter {
            let encode = || adapter.encode(&self.instances, request);
            return self.adapted(Direction::Encode, data.len(), encode, take);
        }
        let (options, layout) = (&wit::lower_options(options), wit::GuestLayout::from(input));
        let call = Call::new(Direction::Encode, data.len()).by(caller);
        self.transform(call, data.len(), 0..=cap, take, |guest, store| {
            guest.func_encode().func().typed(&*store)?.call(store, (options, &layout, data))
        })
    }

    /// Shows `take` the decoded bytes, of which there are exactly as many as `output` has.
    pub fn decode<T>(
        &self,
        caller: &dyn Caller,
        output: &Layout,
        format: u32,
        data: &[u8],
        take: impl FnMut(&[u8]) -> T,
    ) -> Result<T> {
        if let Some(adapter) = &self.adapter {
            let decode = || adapter.decode(&self.instances, output, format, data);
            return self.adapted(Direction::Decode, data.len(), decode, take);
        }
        let (layout, len) = (wit::GuestLayout::from(output), output.byte_len());
        let block_len = len.max(data.len());
        let call = Call::new(Direction::Decode, block_len).by(caller);
        self.transform(call, data.len(), len..=len, take, |guest, store| {
            guest.func_decode().func().typed(&*store)?.call(store, (&layout, format, data))
        })
    }

    fn adapted<T>(
        &self,
        direction: Direction,
        input_len: usize,
        work: impl FnOnce() -> Result<Vec<u8>>,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        let (start, output) = (Instant::now(), work()?);
        self.traffic[direction as usize].add(input_len, output.len(), start.elapsed());
        Ok(take(&output))
    }

    /// `take` sees the bytes where they lie, so it can hand them to the next stage without a copy
    /// between. Those of a guest with deadlines are copied, or `take` would run on its clock.
    fn transform<T>(
        &self,
        call: Call,
        input_len: usize,
        allowed: RangeInclusive<usize>,
        mut take: impl FnMut(&[u8]) -> T,
        function: impl Fn(
            &wit::Guest,
            &mut Store<StoreState>,
        ) -> wasmtime::Result<(Result<Delivered, wit::GuestError>,)>,
    ) -> Result<T> {
        let (mut taken, mut copy) = (None, Ok(Buffer::default()));
        let (start, mut output) = (Instant::now(), (0, Duration::ZERO));
        let mut receiver = |bytes: &[u8]| {
            let (len, limit) = (bytes.len(), allowed.end());
            let relation = if allowed.start() == limit { "instead of" } else { "and its cap is" };
            wasmtime::ensure!(allowed.contains(&len), "it returned {len} bytes {relation} {limit}");
            output = (len, start.elapsed());
            if self.instances.clock.is_none() {
                taken = Some(take(bytes))
            } else {
                copy = Buffer::copy_of(bytes)
            }
            Ok(())
        };
        let result = self.instances.call(call, |guest, store| {
            Ok(delivering(&mut receiver, || function(guest.compressor(), store))?.0)
        });
        let result = result.map(|Delivered| ());
        call.caller.expect("only `describe` has none").finish(result)?;
        self.traffic[call.direction as usize].add(input_len, output.0, output.1);
        taken.map_or_else(|| Ok(take(&copy?)), Ok)
    }

    /// Drops the idle instances, as one of them may be in a bad state.
    pub fn discard_instances(&self) {
        self.instances.discard();
    }
}
