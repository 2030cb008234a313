//! From a checked frame back to its chunk, block by block.

use std::mem::MaybeUninit;
use std::sync::OnceLock;

use super::{Block, Coding, Frame, Step, checksum_of_blocks, patches};
use crate::wire::crc32c;
use crate::{Contents, Error, Result, Spec};

/// A constant block is filled from a run of this length, which stays in a core's first cache.
const RUN_BYTES: usize = 16 << 10;

/// The compressors of a spec, as far as a reader needs them.
pub trait Decoder: Sync {
    /// Decodes a stream of the stage at `index` in the spec, and lends the result to `take`. It
    /// must fail unless that has exactly the bytes of `step.input`.
    fn decode_stage<T>(
        &self,
        index: usize,
        step: &Step,
        stream: &[u8],
        take: impl FnMut(&[u8]) -> T,
    ) -> Result<T>;

    /// Applies `decode` to every block, and returns the results in order. It may use several
    /// threads.
    fn map_blocks<B: Send, R: Send>(
        &self,
        blocks: Vec<B>,
        decode: impl Fn(B) -> R + Send + Sync,
    ) -> Vec<R> {
        blocks.into_iter().map(decode).collect()
    }

    /// Says that the compressors have returned wrong values, so that their state can't be trusted.
    fn reset(&self) {}
}

/// The decoding of one frame.
struct Decoding<'a, D> {
    frame: &'a Frame<'a>,
    spec: &'a Spec,
    contents: &'a Contents,
    decoder: &'a D,
}

impl Frame<'_> {
    /// Writes the chunk to `out`. `spec` and `contents` are those that the frame was read with. On
    /// success every byte of `out` has been written.
    ///
    /// # Panics
    ///
    /// If `out` doesn't have [`Self::decoded_len`] bytes.
    pub fn decode_into(
        &self,
        spec: &Spec,
        contents: &Contents,
        decoder: &impl Decoder,
        out: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        if self.cut.is_in_order() {
            return self.decode_in_order(spec, contents, decoder, out);
        }
        let (mut room, len, array) = (Vec::<u8>::new(), out.len(), self.layout.byte_len());
        room.try_reserve_exact(len).map_err(|_| Error::no_memory(len))?;
        let blocks = &mut room.spare_capacity_mut()[..len];
        self.decode_in_order(spec, contents, decoder, blocks)?;
        self.cut.scatter(&self.layout, blocks, out);
        out[array..].copy_from_slice(&blocks[array..]);
        Ok(())
    }

    /// Writes the blocks one after the other, and then the trailer.
    fn decode_in_order(
        &self,
        spec: &Spec,
        contents: &Contents,
        decoder: &impl Decoder,
        mut out: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        let mut blocks = Vec::with_capacity(self.blocks.len());
        for (index, layout) in self.cut.blocks(&self.layout).enumerate() {
            let place = out.split_off_mut(..layout.byte_len()).expect("`out` holds the chunk");
            blocks.push((index, place));
        }
        out.write_copy_of_slice(self.trailer);
        self.decode_blocks(spec, contents, decoder, blocks)
    }

    /// Writes the blocks with these indices, which must ascend, each to its own place. The decoded
    /// checksum is of all blocks together, so only then can it be checked.
    pub fn decode_blocks(
        &self,
        spec: &Spec,
        contents: &Contents,
        decoder: &impl Decoder,
        blocks: Vec<(usize, &mut [MaybeUninit<u8>])>,
    ) -> Result<()> {
        let expected = self.decoded_checksum.filter(|_| blocks.len() == self.blocks.len());
        let (decoding, failure) =
            (Decoding { frame: self, spec, contents, decoder }, OnceLock::new());
        let checksums = decoder.map_blocks(blocks, |(index, place)| {
            if failure.get().is_some() {
                return None;
            }
            decoding.block(&self.blocks[index], place).map_err(|error| failure.set(error)).ok()
        });
        if let Some(error) = failure.into_inner() {
            return Err(error);
        }
        let found = || checksum_of_blocks(checksums.into_iter().flatten());
        if expected.is_some_and(|stored| stored != found()) {
            decoder.reset();
            return Err(Error::corrupt(format_args!(
                "\"{spec}\" decoded other data than was written (its checksum is wrong). One of \
                 these compressors is faulty, or not the one that wrote the file"
            )));
        }
        Ok(())
    }
}

impl<D: Decoder> Decoding<'_, D> {
    /// Fills `place` with a block, and returns its checksum if the frame has one to compare with.
    fn block(&self, block: &Block, place: &mut [MaybeUninit<u8>]) -> Result<u32> {
        let (frame, element) = (self.frame, self.frame.layout.element());
        match &block.coding {
            Coding::Raw => Ok(crc32c(&[place.write_copy_of_slice(block.stored)])),
            Coding::Constant => Ok(repeat(block.stored, place)),
            Coding::Encoded(steps) => self.stages(steps, block.stored, &mut |decoded| {
                let written = place.write_copy_of_slice(decoded);
                if let Some(grid) = frame.grid {
                    grid.snap_all(element, written);
                }
                if let Some(codebook) = &block.codebook {
                    codebook.apply(element, written);
                }
                patches::apply(&block.patches, written, element.size())?;
                self.contents.swap_bytes(written);
                Ok(if frame.decoded_checksum.is_some() { crc32c(&[written]) } else { 0 })
            }),
        }
    }

    /// Takes a stream back through the stages, the last one first, and hands the block to `finish`.
    fn stages(
        &self,
        steps: &[Step],
        stream: &[u8],
        finish: &mut dyn FnMut(&[u8]) -> Result<u32>,
    ) -> Result<u32> {
        let Some((step, earlier)) = steps.split_last() else { return finish(stream) };
        let (index, name) = (earlier.len(), &self.spec.stages[earlier.len()].name);
        self.decoder
            .decode_stage(index, step, stream, |decoded| self.stages(earlier, decoded, finish))
            .map_err(|error| error.within(format_args!("`{name}` failed to decode")))?
    }
}

/// Fills `place` with copies of `element`, and returns its checksum.
fn repeat(element: &[u8], place: &mut [MaybeUninit<u8>]) -> u32 {
    let run = element.repeat(place.len().min(RUN_BYTES).div_ceil(element.len()));
    let written =
        place.chunks_mut(run.len()).map(|part| &*part.write_copy_of_slice(&run[..part.len()]));
    crc32c(&written.collect::<Vec<_>>())
}
