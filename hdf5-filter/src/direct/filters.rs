//! A dataset's filters as workers apply them: ours alone, or a chain that has sandboxed filters.

use std::sync::Arc;

use h5zwasm::device::{Foreign, Offload};
use h5zwasm::{Buffer, Direction, Error, Opened, Pipeline, PoolHandle, Registered, Result, log};

use crate::FILTER_ID;
use crate::array::memory::Output;
use crate::codec::Codec;
use crate::hdf5::{Dataset, FLETCHER32, FLETCHER32_LEN, Filter};
use crate::state::State;

/// A chunk as the file has it.
pub struct StoredChunk {
    pub bytes: Buffer,
    pub skipped_filters: u32,
}

/// A chunk for the file, and why it isn't compressed if a compressor has failed.
pub struct EncodedChunk {
    pub bytes: Buffer,
    pub failure: Option<Error>,
    /// A sandboxed filter has failed, so these are the chunk's values, for HDF5 to filter as it can.
    pub is_plain: bool,
}

pub enum Filters {
    Ours(Arc<Codec>),
    StandIns(Vec<(Filter, Registered)>),
}

type Take<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

impl Filters {
    /// The filters for chunks of `len` bytes, or else why only HDF5 can apply them.
    pub fn of(dataset: &Dataset, len: usize) -> Result<Result<Self, String>> {
        let (state, filters) = (State::get(), dataset.filters()?);
        if filters.is_empty() || !dataset.filters_all_chunks()? {
            return Ok(Err("not all chunks have filters".into()));
        }
        if filters.iter().any(|filter| filter.words().is_err()) {
            return Ok(Err("a filter has too many parameters".into()));
        }
        if let [only @ Filter { id: FILTER_ID, .. }] = &filters[..] {
            let codec = crate::embedded::codec_in(&dataset.file, only.words()?);
            let actual = dataset.contents()?;
            let Some(pipeline) = codec.pipeline().ok().filter(|it| *it.contents() == actual) else {
                return Ok(Err("the filter's parameters don't describe the dataset".into()));
            };
            state.runtime.grant_in_force().check(pipeline.spec())?;
            return Ok(Ok(Self::Ours(codec)));
        }
        if len > Self::MAX_FILTER_CHUNK {
            return Ok(Err("the chunks are too large for a sandboxed filter".into()));
        }
        let pair = |filter: Filter| match Registered::new(&state.runtime, filter.id) {
            _ if filter.id == FILTER_ID => Err("h5zwasm is not the only filter".into()),
            sandboxed if !sandboxed.is_installed() => {
                Err(format!("{filter} has no sandboxed filter"))
            }
            sandboxed => match sandboxed.name() {
                Ok(_) => Ok((filter, sandboxed)),
                Err(error) => {
                    log::warn_once(&error.to_string(), &error);
                    Err(format!("the sandboxed filter for {filter} can't be used"))
                }
            },
        };
        Ok(filters.into_iter().map(pair).collect::<Result<_, _>>().map(Self::StandIns))
    }

    /// A guest has 4 GiB for a chunk, its stored form and its work.
    const MAX_FILTER_CHUNK: usize = 1 << 30;

    pub fn pool_handle(&self, direction: Direction) -> PoolHandle {
        match self {
            Self::Ours(codec) => pipeline(codec).pool_handle(direction),
            Self::StandIns(_) => State::get().runtime.pool_handle(),
        }
    }

    /// The way to CUDA devices for a transfer of `len` bytes, if it should take that.
    pub fn offload<'a>(
        &'a self,
        direction: Direction,
        len: usize,
        array: Option<&'a Foreign>,
    ) -> Result<Option<Offload<'a>>> {
        let Self::Ours(codec) = self else { return Ok(None) };
        pipeline(codec).check_devices()?;
        pipeline(codec).offload(direction, len, array)
    }

    /// The frame, if the chunk has one and that is sound.
    pub fn open<'a>(&'a self, stored: &'a StoredChunk) -> Option<Opened<'a>> {
        let Self::Ours(codec) = self else { return None };
        matches!(unframed(codec, stored), Ok(None))
            .then(|| pipeline(codec).open(&stored.bytes).ok())?
    }

    /// Whether a stored chunk of `stored_len` bytes, for `len`, may have skipped a filter.
    pub fn may_have_skipped(&self, stored_len: usize, len: usize) -> bool {
        // Of several filters any may have been skipped, whatever the length.
        matches!(self, Self::StandIns(chain) if chain.len() > 1) || stored_len == len
    }

    /// Fills `out`, which has the shape of a chunk and lies in one piece.
    pub fn decode_into(&self, stored: &StoredChunk, out: &mut Output) -> Result<()> {
        let place = out.as_packed().expect("the caller has checked it");
        match self {
            Self::Ours(codec) if unframed(codec, stored)?.is_none() => {
                pipeline(codec).open(&stored.bytes)?.decode_into(place)
            }
            _ => self.decode(stored, place.len(), &mut |chunk| {
                place.write_copy_of_slice(chunk);
                Ok(())
            }),
        }
    }

    /// Shows `take` the chunk, which has `len` bytes.
    pub fn decode(&self, stored: &StoredChunk, len: usize, take: Take) -> Result<()> {
        let mut take = |chunk: &[u8]| match chunk.len() {
            found if found == len => take(chunk),
            found => {
                Err(Error::corrupt(format_args!("the chunk has {found} bytes instead of {len}")))
            }
        };
        match self {
            Self::Ours(codec) => match unframed(codec, stored)? {
                Some(chunk) => take(chunk),
                None => take(&pipeline(codec).open(&stored.bytes)?.to_buffer()?),
            },
            Self::StandIns(chain) => {
                undo(&without(chain, stored.skipped_filters), &stored.bytes, len, &mut take)
            }
        }
    }

    pub fn encode(&self, chunk: &[u8]) -> Result<EncodedChunk> {
        match self {
            Self::Ours(codec) => {
                let frame = pipeline(codec).encode(chunk)?;
                let failure = frame.failure().cloned();
                Ok(EncodedChunk { bytes: frame.to_buffer()?, failure, is_plain: false })
            }
            Self::StandIns(chain) => Ok(match apply(&without(chain, 0), chunk) {
                Ok(bytes) => EncodedChunk { bytes, failure: None, is_plain: false },
                Err(error) => EncodedChunk {
                    bytes: Buffer::copy_of(chunk)?,
                    failure: Some(error),
                    is_plain: true,
                },
            }),
        }
    }

    /// The stored form of a chunk that skips the filters of a mask.
    pub fn encode_skipping(&self, skipped: u32, chunk: &[u8]) -> Result<Buffer> {
        match self {
            Self::Ours(_) if skipped & 1 == 0 => Ok(self.encode(chunk)?.bytes),
            Self::Ours(_) => Buffer::copy_of(chunk),
            Self::StandIns(chain) => apply(&without(chain, skipped), chunk),
        }
    }
}

/// The filters whose bits are clear in the mask `skipped`.
fn without(chain: &[(Filter, Registered)], skipped: u32) -> Vec<&(Filter, Registered)> {
    (0..).zip(chain).filter(|(at, _)| skipped >> at & 1 == 0).map(|(_, it)| it).collect()
}

fn pipeline(codec: &Codec) -> &Pipeline {
    codec.pipeline().expect("`Filters::of` has checked it")
}

/// The values of a chunk that no pipeline has touched.
fn unframed<'a>(codec: &Codec, stored: &'a StoredChunk) -> Result<Option<&'a [u8]>> {
    if stored.skipped_filters & 1 != 0 {
        Ok(Some(&stored.bytes))
    } else {
        codec.verbatim.read(&stored.bytes)
    }
}

/// Each filter's output goes straight from its memory into that of the next.
fn apply(chain: &[&(Filter, Registered)], data: &[u8]) -> Result<Buffer> {
    let Some(((filter, sandboxed), later)) = chain.split_first() else {
        return Buffer::copy_of(data);
    };
    sandboxed.encode(filter.words()?, data, |stream| apply(later, stream))?
}

fn undo(chain: &[&(Filter, Registered)], data: &[u8], len: usize, take: Take) -> Result<()> {
    let Some(((filter, sandboxed), earlier)) = chain.split_last() else { return take(data) };
    let checksums = earlier.iter().filter(|(filter, _)| filter.id == FLETCHER32).count();
    let size = len + FLETCHER32_LEN * checksums;
    sandboxed.decode(filter.words()?, data, Some(size), |data| undo(earlier, data, len, take))?
}
