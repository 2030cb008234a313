//! Encoding and decoding packets, which are compressed arrays outside HDF5.

use h5zwasm::{Array, Opened, Result, Spec};
use h5zwasm_format::packet::Packet;
use h5zwasm_platform::heap::Heap;

use crate::Params;
use crate::boundary::CBuffer;
use crate::state::State;

pub fn encode(spec: Spec, array: Array, data: &[u8], note: &[u8]) -> Result<CBuffer> {
    let runtime = &State::get().runtime;
    let spec = runtime.complete(&runtime.spec_for(spec, array.layout.element()))?;
    runtime.grant_in_force().check(&spec)?;
    let mut params = Params::new(spec);
    params.contents = Some(array.into());
    let words = params.to_words()?;
    let codec = State::get().checked_codec(&words)?;
    let frame = codec.pipeline()?.encode(data)?;

    let head = Packet::header(&words, note);
    CBuffer::filled(Heap::OURS, head.len() + frame.byte_len(), |out| {
        let (start, rest) = out.split_at_mut(head.len());
        start.write_copy_of_slice(&head);
        frame.write_to(rest);
        Ok(())
    })
}

/// Checks a packet, and hands its note and its frame to `then`.
pub fn open<'a, T>(
    packet: &'a [u8],
    then: impl FnOnce(&'a [u8], Opened) -> Result<T>,
) -> Result<T> {
    let Packet { words, note, frame } = Packet::read(packet)?;
    then(note, State::get().codec(&words).pipeline()?.open(frame)?)
}
