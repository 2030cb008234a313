//! One large chunk in host memory, which is all that HDF5's filter callback ever has.

use std::mem::MaybeUninit;
use std::sync::Arc;

use h5zwasm_format::Result;

use super::{Source, Target};
use crate::base::Direction;
use crate::capabilities::Context;
use crate::pipeline::{Encoded, Opened, Pipeline};

impl Pipeline {
    /// None leaves it to the CPU. So does a required device that fails, as HDF5 could lose the
    /// chunk.
    pub(in crate::pipeline) fn encode_on_device(
        &self,
        context: &Arc<Context>,
        chunk: &[u8],
    ) -> Option<Encoded<'static>> {
        let offload = self
            .offload_in(context, Direction::Encode, chunk.len(), None)
            .inspect_err(|it| self.warn_of_cpu(it));
        let source = Source::Host(1, &|_, place| place.copy_from_slice(chunk));
        let mut frames = offload.ok()??.encode(&source, false)?.pop()?;
        let place = frames.places().pop()??;
        Encoded::copy_of(&frames.on_host().ok()?[place]).ok()
    }

    /// Tells whether `out` is filled.
    pub(in crate::pipeline) fn decode_on_device(
        &self,
        context: &Arc<Context>,
        chunk: &Opened,
        out: &mut [MaybeUninit<u8>],
    ) -> Result<bool> {
        self.check_devices_in(context)?;
        let Some(offload) = self.offload_in(context, Direction::Decode, out.len(), None)? else {
            return Ok(false);
        };
        let take = &mut |_, values: &[u8]| _ = out.write_copy_of_slice(values);
        let is_done = offload.decode(std::slice::from_ref(chunk), Target::Host(take))[0];
        offload.finish().map(|()| is_done)
    }
}
