//! What turns a chunk into its stored bytes and back: our filter, or a registered one.
//!
//! HDF5's callbacks, the engine and `repack` all go through [`ChunkCodec`].

mod ours;
mod registered;

use std::mem::MaybeUninit;

use h5zwasm::{Buffer, Direction, Encoded, Error, Opened, Pipeline, Result};
use h5zwasm_platform::heap::Heap;

use crate::boundary::{CBuffer, without_panic};
use crate::hdf5::Filter;
use crate::unknown_dataset::UnknownDataset;
pub use ours::OurCodec;
pub use registered::RegisteredCodec;

/// One of a dataset's filters, with its `cd_values`. It makes no call of HDF5 to encode or decode,
/// so any thread may do that.
pub trait ChunkCodec: Send + Sync {
    /// The filter's id.
    fn id(&self) -> u16;

    /// Shows `take` the stored form of a chunk.
    fn encode(&self, chunk: &[u8], take: Take) -> Result<()>;

    /// Shows `take` the chunk that is stored as these bytes. `len` is its length, if that is known.
    fn decode(&self, stored: &[u8], len: Option<usize>, take: Take) -> Result<()>;

    /// Whether decoded values may differ from those that were encoded.
    fn is_lossy(&self) -> Result<bool>;

    /// The pipeline that makes this codec's frames, if it writes frames.
    fn frame_pipeline(&self) -> Option<&Pipeline> {
        None
    }

    /// Refuses a chunk from HDF5 that encoding might spoil, as its dataset may be of another kind.
    fn check_write(&self, _dataset: UnknownDataset) -> Result<()> {
        Ok(())
    }

    /// What HDF5 is to store for a chunk that can't be encoded. With an error, it skips the filter.
    fn store_unencoded(&self, _heap: Heap, _chunk: &[u8], cause: Error) -> Result<CBuffer> {
        Err(cause)
    }

    /// How many bytes HDF5 may read from a decoded chunk, however few that has. It refuses a chunk
    /// that can't belong to the dataset.
    fn readable_len(&self, decoded: &Coded, dataset: UnknownDataset) -> Result<usize>;
}

/// Receives a codec's result.
pub type Take<'a> = &'a mut dyn FnMut(Coded) -> Result<()>;

/// A codec's result before it is copied anywhere, so that it can go straight to where it is wanted.
pub enum Coded<'a> {
    /// Bytes that lie in one piece, as in a guest's memory.
    Bytes(&'a [u8]),
    /// A frame that is yet to be put together.
    Frame(Encoded<'a>),
    /// The values of a checked frame, which are yet to be decoded.
    Values(Opened<'a>),
}

impl Coded<'_> {
    pub fn byte_len(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Frame(frame) => frame.byte_len(),
            Self::Values(frame) => frame.decoded_len(),
        }
    }

    /// Why some blocks are stored raw, if a compressor has failed on them.
    pub fn failure(&self) -> Option<Error> {
        if let Self::Frame(frame) = self { frame.failure().cloned() } else { None }
    }

    /// Fills `out`, which must have [`Self::byte_len`] bytes.
    pub fn write_to(&self, out: &mut [MaybeUninit<u8>]) -> Result<()> {
        match self {
            Self::Bytes(bytes) => _ = out.write_copy_of_slice(bytes),
            Self::Frame(frame) => frame.write_to(out),
            Self::Values(frame) => frame.decode_into(out)?,
        }
        Ok(())
    }

    pub fn to_buffer(&self) -> Result<Buffer> {
        match self {
            Self::Bytes(bytes) => Buffer::copy_of(bytes),
            Self::Frame(frame) => frame.to_buffer(),
            Self::Values(frame) => frame.to_buffer(),
        }
    }

    /// Shows `look` the bytes in one piece.
    pub fn with_bytes<T>(&self, look: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        match self {
            Self::Bytes(bytes) => look(bytes),
            _ => look(&self.to_buffer()?),
        }
    }

    /// A copy for HDF5, behind which zeros can be read up to `readable` bytes.
    fn to_c_buffer(&self, heap: Heap, readable: usize) -> Result<CBuffer> {
        if readable > self.byte_len() {
            return self.with_bytes(|bytes| CBuffer::padded(heap, bytes, readable));
        }
        CBuffer::filled(heap, self.byte_len(), |out| self.write_to(out))
    }
}

/// Runs `code`, which hands its result to a [`Take`], and returns what `keep` makes of that.
pub fn collect<T>(
    code: impl FnOnce(Take) -> Result<()>,
    mut keep: impl FnMut(Coded) -> Result<T>,
) -> Result<T> {
    let mut kept = None;
    code(&mut |coded| keep(coded).map(|value| kept = Some(value)))?;
    Ok(kept.expect("a codec that succeeds has shown its result"))
}

/// Takes stored bytes back through filters, which are in the order of writing, to a chunk of `len`
/// bytes.
pub fn undo(chain: &[&dyn ChunkCodec], stored: &[u8], len: usize, take: Take) -> Result<()> {
    let mut checked = |chunk: Coded| match chunk.byte_len() {
        found if found == len => take(chunk),
        found => Err(Error::corrupt(format_args!("the chunk has {found} bytes instead of {len}"))),
    };
    match chain {
        [] => checked(Coded::Bytes(stored)),
        [only] => only.decode(stored, Some(len), &mut checked),
        [earlier @ .., last] => {
            let checksums = earlier.iter().filter(|codec| codec.id() == Filter::FLETCHER32).count();
            last.decode(stored, Some(len + Filter::FLETCHER32_LEN * checksums), &mut |decoded| {
                decoded.with_bytes(|bytes| undo(earlier, bytes, len, take))
            })
        }
    }
}

/// The work of HDF5's filter callback.
pub fn code_for_hdf5(
    codec: &dyn ChunkCodec,
    direction: Direction,
    input: &[u8],
    dataset: UnknownDataset,
) -> Result<CBuffer> {
    let heap = dataset.heap;
    match direction {
        Direction::Encode => without_panic(|| {
            codec.check_write(dataset)?;
            collect(|take| codec.encode(input, take), |stored| stored.to_c_buffer(heap, 0))
        })
        .or_else(|cause| codec.store_unencoded(heap, input, cause)),
        Direction::Decode => collect(
            |take| codec.decode(input, None, take),
            |chunk| chunk.to_c_buffer(heap, codec.readable_len(&chunk, dataset)?),
        ),
    }
}
