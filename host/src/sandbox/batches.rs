//! Calling a compressor on many blocks that are on a device.

use h5zwasm_format::{Error, Layout, Result};
use wasmtime::component::{ComponentExportIndex, Lift, Lower, Resource};

use super::handles::Kind;
use super::imports::{Caller, DeviceObject};
use super::instances::Call;
use super::wit::v1::{self as wit, GuestError, device};
use super::{Compressor, Options};
use crate::base::Direction;

/// One block of a batch.
pub struct DeviceBlock {
    pub layout: Layout,
    /// Where its values start.
    pub offset: u64,
    /// Where its stream starts.
    pub stream_offset: u64,
    /// The length of its stream, or when encoding the room for that.
    pub stream_size: u64,
}

/// The arguments that both directions have.
pub struct Batch<'a> {
    pub queue: DeviceObject,
    pub blocks: &'a [DeviceBlock],
    pub values: DeviceObject,
    /// The bytes of `values`, with which the call's caps grow.
    pub values_len: usize,
    pub streams: DeviceObject,
}

impl Compressor {
    /// The size of each block's stream, or none if it is left to the CPU.
    pub fn encode_batch(
        &self,
        caller: &dyn Caller,
        options: &Options,
        batch: &Batch,
    ) -> Result<Vec<Option<u64>>> {
        self.call_batch(Direction::Encode, caller, &wit::lower_options(options), batch)
    }

    /// Whether each block is done.
    pub fn decode_batch(
        &self,
        caller: &dyn Caller,
        format: u32,
        batch: &Batch,
    ) -> Result<Vec<bool>> {
        self.call_batch(Direction::Decode, caller, format, batch)
    }

    fn call_batch<First: Lower + Copy, T: Lift + 'static>(
        &self,
        direction: Direction,
        caller: &dyn Caller,
        first: First,
        batch: &Batch,
    ) -> Result<Vec<T>> {
        let exports: &[ComponentExportIndex; 2] =
            self.instances.linked.batches.as_ref().expect("it has been asked whether it has them");
        let lower = |&DeviceBlock { ref layout, offset, stream_offset, stream_size }| {
            device::Block { layout: layout.into(), offset, stream_offset, stream_size }
        };
        let blocks: Vec<_> = batch.blocks.iter().map(lower).collect();
        let call = Call::new(direction, batch.values_len).by(caller);
        let answers = self.instances.call(call, |guest, store| {
            let handles = &mut store.data_mut().handles;
            let queue: Resource<device::Queue> = handles.lend(Kind::Queue, &batch.queue)?;
            let mut lend = |buffer| handles.lend::<device::Buffer>(Kind::Buffer, buffer);
            let arguments =
                (first, queue, &blocks[..], lend(&batch.values)?, lend(&batch.streams)?);
            let function = guest.all.get_typed_func(&mut *store, exports[direction as usize])?;
            let (answers,): (Result<Vec<T>, GuestError>,) = function.call(store, arguments)?;
            Ok(answers)
        })?;
        if answers.len() != batch.blocks.len() {
            let (given, wanted) = (answers.len(), batch.blocks.len());
            return Err(Error::failed(format_args!("it has {given} answers for {wanted} blocks")));
        }
        Ok(answers)
    }
}
