//! A dataset's chunks, to and from what is stored, whether or not its `cd_values` are of use.

use h5zwasm::{Error, ErrorKind, Pipeline, Result, Runtime, log};
use h5zwasm_format::verbatim::Verbatim;

use crate::FILTER_ID;
use crate::Params;
use crate::boundary::{CBuffer, without_panic};
use crate::unknown_dataset::UnknownDataset;

pub struct Codec {
    /// For the chunks that the `cd_values` don't describe.
    pub verbatim: Verbatim,
    pipeline: Result<Pipeline>,
    /// Whether this process has made these `cd_values` from the description of new data.
    pub is_made_here: bool,
}

impl Codec {
    pub fn new(runtime: &Runtime, words: &[u32]) -> Self {
        let pipeline = Params::from_words(words).and_then(|params| {
            let cause = "HDF5 did not tell the filter the dataset's type. That happens with \
                         variable-length data before HDF5 2.1, and in programs that link HDF5 \
                         statically without -rdynamic";
            let contents = params.contents.ok_or_else(|| Error::new(ErrorKind::Invalid, cause))?;
            Ok(runtime.pipeline(params.spec, contents))
        });
        Self { verbatim: Verbatim::new(words), pipeline, is_made_here: false }
    }

    pub fn pipeline(&self) -> Result<&Pipeline> {
        self.pipeline.as_ref().map_err(Error::clone)
    }

    /// Fails only for lack of memory, since HDF5 can lose a chunk whose filter fails.
    pub fn encode(&self, chunk: &[u8], dataset: UnknownDataset) -> Result<CBuffer> {
        let framed = without_panic(|| {
            let pipeline = self.pipeline()?;
            // Only the last question makes a plan, which can take long for a compressor that fails.
            if !pipeline.is_known_lossless()
                && let Err(cause) =
                    dataset.check_for_lossy_write(pipeline.contents(), self.is_made_here)
                && pipeline.is_lossy().unwrap_or(true)
            {
                return Err(cause);
            }
            let frame = pipeline.encode(chunk)?;
            CBuffer::filled(frame.byte_len(), |out| {
                frame.write_to(out);
                Ok(())
            })
        });
        framed.or_else(|cause| {
            log::warn_once(
                &cause.to_string(),
                format_args!("storing data uncompressed. Nothing is lost. Cause: {cause}"),
            );
            self.verbatim.write(chunk, CBuffer::joined)
        })
    }

    pub fn decode(&self, stored: &[u8], dataset: UnknownDataset) -> Result<CBuffer> {
        if let Some(chunk) = self.verbatim.read(stored)? {
            let described = self.pipeline.as_ref().map_or(0, |it| it.contents().max_len());
            return CBuffer::padded(chunk, dataset.readable_len(FILTER_ID).max(described));
        }
        let pipeline = self.pipeline()?;
        let frame = pipeline.open(stored)?;
        let readable = dataset.check_for_read(pipeline.contents(), frame.has_decoded_checksum())?;
        if readable > frame.decoded_len() {
            return CBuffer::padded(&frame.to_buffer()?, readable);
        }
        CBuffer::filled(frame.decoded_len(), |out| frame.decode_into(out))
    }
}
