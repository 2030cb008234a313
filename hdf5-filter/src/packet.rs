//! Encoding and decoding arrays outside HDF5: packets, and bare chunks.

use h5zwasm::{Array, Contents, Opened, Result, Spec};
use h5zwasm_format::packet::Packet;
use h5zwasm_platform::heap::Heap;

use crate::Params;
use crate::boundary::CBuffer;
use crate::state::State;

/// The `cd_values` for such arrays, once the compressors as they are on disk now have taken them.
pub fn checked_words(spec: Spec, array: Array) -> Result<Vec<u32>> {
    let runtime = &State::get().runtime;
    let spec =
        runtime.complete(&runtime.spec_for(spec, array.of_whole_elements().layout.element()))?;
    runtime.grant_in_force().check(&spec)?;
    let contents = runtime.contents_for(&spec, array.into());
    let words = words_for(spec, contents)?;
    State::get().checked_codec(&words).map(|_| words)
}

pub fn words_for(spec: Spec, contents: impl Into<Contents>) -> Result<Vec<u32>> {
    let mut params = Params::new(spec);
    params.contents = Some(contents.into());
    params.to_words()
}

/// A packet, or with no note a bare frame. Settings that don't fit are an error, as nothing is lost.
pub fn encode(words: &[u32], data: &[u8], note: Option<&[u8]>) -> Result<CBuffer> {
    let codec = State::get().codec(words);
    codec.pipeline()?.check()?;
    let frame = codec.pipeline()?.encode(data)?;

    let head = note.map(|note| Packet::header(words, note)).unwrap_or_default();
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
