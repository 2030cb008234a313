//! Our own filter. It stores any chunk, whether or not the `cd_values` are of use.

use h5zwasm::{Error, ErrorKind, Pipeline, Result, Runtime, log};
use h5zwasm_format::verbatim::Verbatim;
use h5zwasm_platform::heap::Heap;

use super::{ChunkCodec, Coded, Take};
use crate::boundary::CBuffer;
use crate::unknown_dataset::UnknownDataset;
use crate::{FILTER_ID, Params};

pub struct OurCodec {
    /// For the chunks that the `cd_values` don't describe.
    verbatim: Verbatim,
    pipeline: Result<Pipeline>,
    /// Whether this process has made these `cd_values` from the description of new data.
    pub is_made_here: bool,
}

impl OurCodec {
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
}

impl ChunkCodec for OurCodec {
    fn id(&self) -> u16 {
        FILTER_ID
    }

    fn encode(&self, chunk: &[u8], take: Take) -> Result<()> {
        take(Coded::Frame(self.pipeline()?.encode(chunk)?))
    }

    fn decode(&self, stored: &[u8], _: Option<usize>, take: Take) -> Result<()> {
        take(match self.verbatim.read(stored)? {
            Some(chunk) => Coded::Bytes(chunk),
            None => Coded::Values(self.pipeline()?.open(stored)?),
        })
    }

    fn is_lossy(&self) -> Result<bool> {
        self.pipeline()?.is_lossy()
    }

    fn frame_pipeline(&self) -> Option<&Pipeline> {
        self.pipeline.as_ref().ok()
    }

    fn check_write(&self, dataset: UnknownDataset) -> Result<()> {
        let pipeline = self.pipeline()?;
        if pipeline.is_known_lossless() {
            return Ok(());
        }
        // `is_lossy` comes last. It makes a plan, which can take long for a compressor that fails.
        match dataset.check_for_lossy_write(pipeline.contents(), self.is_made_here) {
            Err(cause) if pipeline.is_lossy().unwrap_or(true) => Err(cause),
            _ => Ok(()),
        }
    }

    /// This fails only for lack of memory, since HDF5 loses a chunk whose mandatory filter fails.
    fn store_unencoded(&self, heap: Heap, chunk: &[u8], cause: Error) -> Result<CBuffer> {
        log::warn_once(
            &cause.to_string(),
            format_args!("storing data uncompressed. Nothing is lost. Cause: {cause}"),
        );
        self.verbatim.write(chunk, |parts| CBuffer::joined(heap, parts))
    }

    fn readable_len(&self, decoded: &Coded, dataset: UnknownDataset) -> Result<usize> {
        if let Coded::Values(frame) = decoded {
            return dataset
                .check_for_read(self.pipeline()?.contents(), frame.has_decoded_checksum());
        }
        let described = self.frame_pipeline().map_or(0, |it| it.contents().max_len());
        Ok(dataset.readable_len(FILTER_ID).max(described))
    }
}
