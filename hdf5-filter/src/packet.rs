//! Compressed arrays outside HDF5: the `cd_values`, a note, and one frame.

use h5zwasm::wire::{Reader, crc32c, put_string};
use h5zwasm::{Array, Opened, Result, Spec};

use crate::Params;
use crate::boundary::Buffer;
use crate::params::{bytes_of, corrupt, words_of};
use crate::state::State;

const MAGIC: &[u8] = b"H5ZW";

pub fn encode(spec: Spec, array: Array, data: &[u8], note: &[u8]) -> Result<Buffer> {
    let spec = State::get().runtime.complete(&spec)?;
    State::get().runtime.grant_in_force().check(&spec)?;
    let words = Params { spec, contents: Some(array.into()) }.to_words()?;
    let codec = State::get().checked_codec(&words)?;
    let frame = codec.pipeline()?.encode(data)?;

    let mut head = MAGIC.to_vec();
    put_string(&mut head, &bytes_of(&words));
    put_string(&mut head, note);
    head.extend(crc32c(&[&head]).to_le_bytes());
    Buffer::filled(head.len() + frame.byte_len(), |out| {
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
    let body = packet
        .strip_prefix(MAGIC)
        .ok_or_else(|| corrupt("these bytes don't come from h5zwasm's encode"))?;
    let mut reader = Reader::new(body);
    let (words, note) = (words_of(reader.string()?), reader.string()?);
    let head = &packet[..packet.len() - reader.rest().len()];
    if reader.word()? != crc32c(&[head]) {
        return Err(corrupt("the header is damaged: its checksum is wrong"));
    }
    then(note, State::get().codec(&words).pipeline()?.open(reader.rest())?)
}
