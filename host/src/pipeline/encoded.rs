//! The result of encoding a chunk.

use std::mem::MaybeUninit;

use h5zwasm_format::frame::{Frame, Pieces};
use h5zwasm_format::{Error, Result};

use crate::base::buffer::{Buffer, Bytes};

/// An encoded chunk, still in pieces, so that it can go straight to where it is wanted.
pub struct Encoded<'a> {
    pieces: Pieces<Bytes<'a>>,
    failure: Option<Error>,
}

impl<'a> Encoded<'a> {
    pub(super) fn new(frame: Frame<'a, Bytes<'a>>, failure: Option<Error>) -> Self {
        Self { pieces: frame.into_pieces(), failure }
    }

    /// A copy of a frame that is whole already.
    pub(super) fn copy_of(frame: &[u8]) -> Result<Self> {
        Ok(Self {
            pieces: Pieces::of_frame(frame, |body| Buffer::copy_of(body).map(Bytes::Pooled))?,
            failure: None,
        })
    }

    /// Why some blocks are raw, if a compressor has failed on them. The frame is whole all the
    /// same.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    /// The length of the frame. It never equals that of the chunk.
    pub fn byte_len(&self) -> usize {
        self.pieces.byte_len()
    }

    /// Fills `out` with the frame.
    ///
    /// # Panics
    ///
    /// If `out` doesn't have [`Self::byte_len`] bytes.
    pub fn write_to(&self, out: &mut [MaybeUninit<u8>]) {
        self.pieces.write_to(out);
    }

    /// The frame, in memory that is reused.
    #[doc(hidden)]
    pub fn to_buffer(&self) -> Result<Buffer> {
        let mut frame = Buffer::stale(self.byte_len())?;
        self.pieces.copy_to(&mut frame);
        Ok(frame)
    }

    /// The frame.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut frame = vec![0; self.byte_len()];
        self.pieces.copy_to(&mut frame);
        frame
    }
}
