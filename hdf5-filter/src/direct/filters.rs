//! A dataset's chain of filters, as workers apply it.

use std::sync::Arc;

use h5zwasm::device::{Foreign, Offload};
use h5zwasm::{Buffer, Direction, Error, Opened, Pipeline, PoolHandle, Registered, Result, log};
use h5zwasm_format::frame::RunningChecksum;

use crate::FILTER_ID;
use crate::array::memory::Output;
use crate::codec::{ChunkCodec, Coded, RegisteredCodec, Take, collect, undo};
use crate::hdf5::{Dataset, Filter};
use crate::state::State;

/// A sandboxed filter gets whole chunks, and has 4 GiB for one, its stored form and its work.
const MAX_REGISTERED_CHUNK: usize = 1 << 30;

/// A chunk as the file has it.
pub struct StoredChunk {
    pub bytes: Buffer,
    pub skipped_filters: u32,
}

/// A chunk for the file, and why it isn't compressed if a compressor has failed.
pub struct EncodedChunk {
    pub bytes: Buffer,
    pub failure: Option<Error>,
    /// A registered filter has failed, so these are the chunk's values, for HDF5 to filter as it
    /// can.
    pub is_plain: bool,
}

/// Our filter alone, or any number of registered ones, in the order of writing.
pub struct Filters(Vec<Arc<dyn ChunkCodec>>);

/// A codec, or else why only HDF5 can apply its filter.
type CodecOrReason = Result<Arc<dyn ChunkCodec>, String>;

impl Filters {
    /// The filters for chunks of `len` bytes, or else why only HDF5 can apply them.
    pub fn of(dataset: &Dataset, len: usize) -> Result<Result<Self, String>> {
        let filters = dataset.filters()?;
        if filters.is_empty() || !dataset.filters_all_chunks()? {
            return Ok(Err("not all chunks have filters".into()));
        }
        let mut codecs = Vec::new();
        for filter in &filters {
            let codec = match (filter.id, filter.all_words()) {
                (_, Err(_)) => Err("a filter has too many parameters".into()),
                (FILTER_ID, _) if filters.len() > 1 => Err("h5zwasm is not the only filter".into()),
                (FILTER_ID, Ok(words)) => our_codec(dataset, words)?,
                (_, Ok(words)) => registered_codec(filter, words, len),
            };
            match codec {
                Ok(codec) => codecs.push(codec),
                Err(reason) => return Ok(Err(reason)),
            }
        }
        Ok(Ok(Self(codecs)))
    }

    fn pipeline(&self) -> Option<&Pipeline> {
        self.0[0].frame_pipeline()
    }

    /// Whether chunks are stored as frames. A frame can hold any chunk, and never has its length.
    pub fn write_frames(&self) -> bool {
        self.pipeline().is_some()
    }

    pub fn pool_handle(&self, direction: Direction) -> PoolHandle {
        let unnamed = || State::get().runtime.pool_handle();
        self.pipeline().map_or_else(unnamed, |pipeline| pipeline.pool_handle(direction))
    }

    /// The way to CUDA devices for a transfer of `len` bytes, if it should take that.
    pub fn offload<'a>(
        &'a self,
        direction: Direction,
        len: usize,
        array: Option<&'a Foreign>,
    ) -> Result<Option<Offload<'a>>> {
        let Some(pipeline) = self.pipeline() else { return Ok(None) };
        pipeline.check_devices()?;
        pipeline.offload(direction, len, array)
    }

    /// The frame, if the chunk is stored as one and that is sound.
    pub fn open<'a>(&'a self, stored: &'a StoredChunk) -> Option<Opened<'a>> {
        self.pipeline_of(stored)?.open(&stored.bytes).ok()
    }

    fn pipeline_of(&self, stored: &StoredChunk) -> Option<&Pipeline> {
        self.pipeline().filter(|_| stored.skipped_filters & 1 == 0)
    }

    /// The same, with what later checks of its parts need.
    pub fn open_for_parts<'a>(
        &'a self,
        stored: &'a StoredChunk,
    ) -> Option<(Opened<'a>, RunningChecksum)> {
        let pipeline = self.pipeline_of(stored)?;
        let checksum = RunningChecksum::of(&stored.bytes).ok()?;
        Some((pipeline.reopen(&stored.bytes).ok()?, checksum))
    }

    /// A frame that [`Self::open_for_parts`] has accepted before.
    pub fn reopen<'a>(&'a self, frame: &'a [u8]) -> Result<Opened<'a>> {
        self.pipeline().expect("it has opened the frame").reopen(frame)
    }

    /// Whether decoded values may differ from those that were encoded.
    pub fn may_be_lossy(&self) -> bool {
        self.0.iter().any(|codec| codec.is_lossy().unwrap_or(true))
    }

    /// Whether a stored chunk of `stored_len` bytes, for `len`, may have skipped a filter.
    pub fn may_have_skipped(&self, stored_len: usize, len: usize) -> bool {
        // Of several filters any may have been skipped, whatever the length.
        self.0.len() > 1 || stored_len == len
    }

    /// Fills `out`, which has the shape of a chunk and lies in one piece.
    pub fn decode_into(&self, stored: &StoredChunk, out: &mut Output) -> Result<()> {
        let place = out.as_packed().expect("the caller has checked it");
        let chain = self.without(stored.skipped_filters);
        undo(&chain, &stored.bytes, place.len(), &mut |chunk| chunk.write_to(place))
    }

    /// Shows `look` the chunk, which has `len` bytes.
    pub fn decode(
        &self,
        stored: &StoredChunk,
        len: usize,
        look: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let chain = self.without(stored.skipped_filters);
        undo(&chain, &stored.bytes, len, &mut |chunk| chunk.with_bytes(&mut *look))
    }

    pub fn encode(&self, chunk: &[u8]) -> Result<EncodedChunk> {
        match self.encode_skipping(0, chunk) {
            Err(error) if !self.write_frames() => Ok(EncodedChunk {
                bytes: Buffer::copy_of(chunk)?,
                failure: Some(error),
                is_plain: true,
            }),
            result => result,
        }
    }

    /// The stored form of a chunk that skips the filters of a mask.
    pub fn encode_skipping(&self, skipped: u32, chunk: &[u8]) -> Result<EncodedChunk> {
        collect(
            |take| apply(&self.without(skipped), Coded::Bytes(chunk), take),
            |stored| {
                Ok(EncodedChunk {
                    bytes: stored.to_buffer()?,
                    failure: stored.failure(),
                    is_plain: false,
                })
            },
        )
    }

    /// The filters whose bits are clear in the mask `skipped`.
    fn without(&self, skipped: u32) -> Vec<&dyn ChunkCodec> {
        (0..).zip(&self.0).filter(|(at, _)| skipped >> at & 1 == 0).map(|(_, it)| &**it).collect()
    }
}

fn our_codec(dataset: &Dataset, words: &[u32]) -> Result<CodecOrReason> {
    let (codec, actual) = (crate::embedded::codec_in(&dataset.file, words), dataset.contents()?);
    let Some(pipeline) = codec.frame_pipeline().filter(|it| it.contents().describes(&actual))
    else {
        return Ok(Err("the filter's parameters don't describe the dataset".into()));
    };
    State::get().runtime.grant_in_force().check(pipeline.spec())?;
    Ok(Ok(codec))
}

fn registered_codec(filter: &Filter, words: &[u32], len: usize) -> CodecOrReason {
    if len > MAX_REGISTERED_CHUNK {
        return Err("the chunks are too large for a sandboxed filter".into());
    }
    let sandboxed = Registered::new(&State::get().runtime, filter.id);
    if !sandboxed.is_installed() {
        return Err(format!("{filter} has no sandboxed version"));
    }
    if let Err(error) = sandboxed.name() {
        log::warn_once(&error.to_string(), &error);
        return Err(format!("the sandboxed version of {filter} can't be used"));
    }
    Ok(Arc::new(RegisteredCodec::new(sandboxed.into(), words)))
}

/// Each filter's output goes straight from its memory into that of the next.
fn apply(chain: &[&dyn ChunkCodec], data: Coded, take: Take) -> Result<()> {
    let Some((first, later)) = chain.split_first() else { return take(data) };
    data.with_bytes(|bytes| first.encode(bytes, &mut |encoded| apply(later, encoded, take)))
}
