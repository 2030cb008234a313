//! A loaded `filter-ID.wasm`: its functions, on instances that are reused.

use std::sync::Arc;

use h5zwasm_format::frame::max_stream_len;
use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Error, Layout, Result};

use super::bytes::{Delivered, delivering};
use super::deadline::Clock;
use super::instances::{Call, Instances};
use super::link::Linked;
use super::wit::v1::{self as wit, GuestError, GuestOptions, GuestValue};
use super::{Info, Value, value};
use crate::base::Direction;
use crate::base::counters::Traffic;

/// The component for one registered filter.
#[derive(Clone)]
pub struct SandboxedFilter {
    /// The filter's id, as the component states it.
    pub id: u16,
    /// What HDF5 stores in a dataset.
    pub filter_name: String,
    /// Whether some `cd_values` make `decode` return other values.
    pub is_lossy: bool,
    /// Its description as a compressor without options.
    pub info: Info,
    instances: Arc<Instances>,
    /// For each direction.
    traffic: [Traffic; 2],
}

impl SandboxedFilter {
    pub(super) fn new(name: &str, linked: Linked, clock: Option<Arc<Clock>>) -> Result<Self> {
        let instances = Instances::new(name, linked, clock.is_none(), clock);
        let info = instances.call(Call::new(Direction::Encode, 0), |guest, store| {
            guest.filter().call_describe(store).map(Ok)
        })?;
        Ok(Self {
            id: info.id,
            filter_name: excerpt(&info.name, 200),
            is_lossy: matches!(
                value::find(&wit::lift_options(info.more), "lossy"),
                Some(Value::Flag(true))
            ),
            info: Info::plain(&Self::name_of(info.id), &info.version, &info.summary),
            instances,
            traffic: Traffic::pair(&format!("stage.{name}."), "calls"),
        })
    }

    /// The same component, on instances that have never been called and are kept however they grow.
    pub fn fresh(&self) -> Self {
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

    /// The stem of the file for this id.
    pub fn name_of(id: u16) -> String {
        format!("filter-{id}")
    }

    /// The id that such a stem is for.
    pub fn id_of(name: &str) -> Option<u16> {
        name.strip_prefix("filter-")?.parse().ok().filter(|id| Self::name_of(*id) == name)
    }

    pub(crate) fn has_deadlines(&self) -> bool {
        self.instances.clock.is_some()
    }

    /// The `cd_values` to store for a new dataset. `base_size` is that of an array element's items.
    pub fn set_local(
        &self,
        words: &[u32],
        chunk: &Layout,
        big_endian: bool,
        base_size: Option<usize>,
    ) -> Result<Vec<u32>> {
        let mut more = vec![("host:big-endian".into(), GuestValue::Flag(big_endian))];
        more.extend(base_size.map(|size| ("host:base-size".into(), GuestValue::Int(size as i64))));
        self.instances.call(Call::new(Direction::Encode, 0), |guest, store| {
            guest.filter().call_set_local(store, words, &chunk.into(), &more)
        })
    }

    /// The bytes of a chunk, if the `cd_values` tell.
    pub fn chunk_size(&self, words: &[u32]) -> Result<Option<u64>> {
        self.instances.call(Call::new(Direction::Decode, 0), |guest, store| {
            guest.filter().call_chunk_size(store, words).map(Ok)
        })
    }

    /// Shows `take` the stream where it lies.
    pub fn encode<T>(
        &self,
        words: &[u32],
        data: &[u8],
        mut take: impl FnMut(&[u8]) -> T,
    ) -> Result<T> {
        let checked = |stream: &[u8]| match stream.len() {
            len if (1..=max_stream_len(data.len())).contains(&len) => Ok(take(stream)),
            len => Err(Error::failed(format_args!("it made {len} bytes of {}", data.len()))),
        };
        self.transform(
            Call::new(Direction::Encode, data.len()),
            data.len(),
            checked,
            |guest, store| guest.func_encode().func().typed(&*store)?.call(store, (words, data)),
        )?
    }

    /// Shows `take` the decoded bytes where they lie. `size` is their likely length.
    pub fn decode<T>(
        &self,
        words: &[u32],
        data: &[u8],
        size: Option<usize>,
        take: impl FnMut(&[u8]) -> T,
    ) -> Result<T> {
        let more: GuestOptions =
            size.iter().map(|size| ("host:size".into(), GuestValue::Int(*size as i64))).collect();
        let block_len = size.unwrap_or(1 << 20).max(data.len());
        let call =
            Call { is_open_ended: size.is_none(), ..Call::new(Direction::Decode, block_len) };
        self.transform(call, data.len(), take, |guest, store| {
            guest.func_decode().func().typed(&*store)?.call(store, (words, data, &more))
        })
    }

    /// Unlike a compressor's, `take` runs on the guest's clock. Every read has deadlines here, so a
    /// copy to get around that would slow them all.
    fn transform<T>(
        &self,
        call: Call,
        input_len: usize,
        mut take: impl FnMut(&[u8]) -> T,
        function: impl Fn(
            &wit::FilterGuest,
            &mut wasmtime::Store<super::instance::StoreState>,
        ) -> wasmtime::Result<(Result<Delivered, GuestError>,)>,
    ) -> Result<T> {
        let (start, mut taken) = (std::time::Instant::now(), None);
        let mut receiver = |bytes: &[u8]| {
            self.traffic[call.direction as usize].add(input_len, bytes.len(), start.elapsed());
            taken = Some(take(bytes));
            Ok(())
        };
        self.instances.call(call, |guest, store| {
            Ok(delivering(&mut receiver, || function(guest.filter(), store))?.0)
        })?;
        Ok(taken.expect("a call that succeeds has delivered its list"))
    }
}
