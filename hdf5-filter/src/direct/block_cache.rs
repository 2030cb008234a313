//! What reads of parts of chunks keep for later reads, as HDF5's chunk cache does for its own.

use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use h5zwasm::Buffer;
use h5zwasm_format::frame::Outline;
use lru::LruCache;

use super::blocks::{Bounds, Division, Overlap};
use super::filters::StoredChunk;
use super::index::Places;
use crate::array::memory::Output;
use crate::array::region::{Region, Tile};
use crate::hdf5::lock;

/// About what an entry takes besides its bytes.
const ENTRY_BYTES: usize = 512;
/// The memory for outlines, however small the cache. It serves some 10 GB of stored frames.
const OUTLINE_BYTES: usize = 4 << 20;
/// Listing a chunk's place takes about as long as fetching so many bytes.
const BYTES_PER_PLACE: u64 = 4 << 10;

/// Decoded blocks of one dataset, which must never change. Any thread may use it.
pub struct BlockCache {
    /// That of the last chunk. Others mostly have the same, and their blocks are not found if not.
    division: Mutex<Option<Arc<Division>>>,
    blocks: Mutex<Recent<Bounds, Buffer>>,
    /// By their origin, the frames whose checksum is right. They hold the other blocks.
    frames: Mutex<Recent<Vec<u64>, StoredChunk>>,
    /// Likewise, what is kept of many more frames.
    known: Mutex<Recent<Vec<u64>, Known>>,
    /// The bytes of all frames that were fetched whole for a part.
    fetched: AtomicU64,
    places: OnceLock<Option<Arc<Places>>>,
}

/// What it takes to read some of a frame's blocks without the others.
pub(super) struct Known {
    pub division: Arc<Division>,
    pub outline: Outline,
}

/// The values that were used last, up to so many bytes.
struct Recent<K, V> {
    entries: LruCache<K, (Arc<V>, usize)>,
    bytes: usize,
    max_bytes: usize,
}

impl<K: Hash + Eq, V> Recent<K, V> {
    fn new(max_bytes: usize) -> Mutex<Self> {
        Mutex::new(Self { entries: LruCache::unbounded(), bytes: 0, max_bytes })
    }

    fn get(&mut self, key: &K) -> Option<Arc<V>> {
        self.entries.get(key).map(|(value, _)| Arc::clone(value))
    }

    fn put(&mut self, key: K, value: Arc<V>, len: usize) {
        if len > self.max_bytes {
            return;
        }
        let len = len.max(ENTRY_BYTES);
        self.bytes += len;
        self.bytes -= self.entries.put(key, (value, len)).map_or(0, |(_, len)| len);
        while self.bytes > self.max_bytes {
            self.bytes -= self.entries.pop_lru().map_or(self.bytes, |(_, (_, len))| len);
        }
    }
}

impl BlockCache {
    /// It keeps so many bytes of blocks, and as many of frames.
    pub fn new(bytes: usize) -> Self {
        Self {
            division: Mutex::default(),
            blocks: Recent::new(bytes),
            frames: Recent::new(bytes),
            known: Recent::new(OUTLINE_BYTES),
            fetched: AtomicU64::new(0),
            places: OnceLock::new(),
        }
    }

    /// Whether it can keep a block of this length.
    pub(super) fn has_room_for(&self, len: usize) -> bool {
        len <= lock(&self.blocks).max_bytes
    }

    pub(super) fn block(&self, overlap: &Overlap) -> Option<Arc<Buffer>> {
        lock(&self.blocks).get(&overlap.bounds)
    }

    pub(super) fn keep_block(&self, division: &Arc<Division>, overlap: Overlap, block: Buffer) {
        *lock(&self.division) = Some(Arc::clone(division));
        let len = block.len();
        lock(&self.blocks).put(overlap.bounds, Arc::new(block), len);
    }

    pub(super) fn frame(&self, tile: &Tile) -> Option<Arc<StoredChunk>> {
        lock(&self.frames).get(&tile.origin)
    }

    pub(super) fn known(&self, tile: &Tile) -> Option<Arc<Known>> {
        lock(&self.known).get(&tile.origin)
    }

    pub(super) fn keep_frame(&self, tile: &Tile, frame: &Arc<StoredChunk>, known: Known) {
        let (len, outline_len) = (frame.bytes.len(), known.outline.byte_len());
        self.fetched.fetch_add(len as u64, Relaxed);
        lock(&self.frames).put(tile.origin.clone(), Arc::clone(frame), len);
        lock(&self.known).put(tile.origin.clone(), Arc::new(known), outline_len);
    }

    /// The places of the dataset's `count` chunks, once whole frames have cost as much as `scan`.
    pub(super) fn places(
        &self,
        count: u64,
        scan: impl FnOnce() -> Option<Arc<Places>>,
    ) -> Option<Arc<Places>> {
        let pays = self.fetched.load(Relaxed) / BYTES_PER_PLACE >= count;
        pays.then(|| self.places.get_or_init(scan).clone())?
    }

    /// Fills a tile's array if all its blocks are here, and tells whether they are.
    pub(super) fn read_tile(&self, tile: &Tile, out: &mut Output) -> bool {
        let Some(division) = lock(&self.division).clone() else { return false };
        let overlaps = division.overlaps(tile);
        let blocks: Option<Vec<_>> = overlaps.iter().map(|it| self.block(it)).collect();
        for (overlap, block) in overlaps.iter().zip(blocks.iter().flatten()) {
            division.copy(overlap, block, out);
        }
        blocks.is_some()
    }

    /// The same for a region of the dataset, with no call of HDF5. `view` makes the array from its
    /// shape and its element's size. After a miss, that may hold some of the values.
    pub fn read<'a>(
        &self,
        region: &Region,
        view: impl FnOnce(&[usize], usize) -> Output<'a>,
    ) -> bool {
        let Some(division) = lock(&self.division).clone() else { return false };
        let mut out = view(&region.shape(), division.element_size());
        out.tiles(region, division.chunk()).all(|(tile, mut out)| self.read_tile(&tile, &mut out))
    }
}
