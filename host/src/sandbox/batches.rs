//! Calling a compressor on many blocks that are on a device.

use std::sync::Arc;

use h5zwasm_format::{Error, Result};
use wasmtime::component::{ComponentExportIndex, Lift, Lower, Resource};

use super::devices::Item;
use super::wit::{GuestError, Options, device};
use super::{Compressor, StageServices};
use crate::base::Direction;
use crate::cuda::{Memory, Queue};

/// The arguments that both directions have.
pub(crate) struct Batch<'a> {
    pub queue: &'a Arc<Queue>,
    pub blocks: &'a [device::Block],
    pub values: &'a Arc<Memory>,
    pub streams: &'a Arc<Memory>,
}

impl Compressor {
    /// The size of each block's stream, or none if it is left to the CPU.
    pub fn encode_batch(
        &self,
        services: &Arc<dyn StageServices>,
        options: &Options,
        batch: &Batch,
    ) -> Result<Vec<Option<u64>>> {
        self.call_batch(Direction::Encode, services, options, batch)
    }

    /// Whether each block is done.
    pub fn decode_batch(
        &self,
        services: &Arc<dyn StageServices>,
        format: u32,
        batch: &Batch,
    ) -> Result<Vec<bool>> {
        self.call_batch(Direction::Decode, services, format, batch)
    }

    fn call_batch<First: Lower + Copy, T: Lift + 'static>(
        &self,
        direction: Direction,
        services: &Arc<dyn StageServices>,
        first: First,
        batch: &Batch,
    ) -> Result<Vec<T>> {
        let exports: &[ComponentExportIndex; 2] =
            self.instances.linked.batches.as_ref().expect("it has been asked whether it has them");
        let call = self.call(direction, batch.values.len, services);
        let answers = self.instances.call(call, |guest, store| {
            let handles = &mut store.data_mut().handles;
            let queue: Resource<device::Queue> = handles.lend(Item::Queue(batch.queue.clone()))?;
            let mut lend =
                |memory: &Arc<Memory>| handles.lend::<device::Buffer>(Item::Buffer(memory.clone()));
            let arguments = (first, queue, batch.blocks, lend(batch.values)?, lend(batch.streams)?);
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
