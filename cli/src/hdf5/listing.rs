//! Going through a dataset's index of chunks.
//!
//! HDF5 walks an index that is an array cell by cell, however few chunks it holds. So the chunks of
//! a large grid that is mostly empty are listed once, and remembered.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::c_ulong;
use std::rc::Rc;

use h5zwasm::Result;
use h5zwasm_hdf5::hdf5::ChunkLocation;
use hdf5_metno_sys::{h5d, h5f};

use super::{Address, Dataset, concise};

/// A walk through fewer cells takes a few milliseconds.
const LARGE_GRID: u64 = 1 << 14;
/// A grid is mostly empty if it has so many cells for each stored chunk.
const CELLS_PER_CHUNK: u64 = 64;
/// This bounds the memory for one dataset.
const MAX_REMEMBERED: u64 = 1 << 16;

/// A stored chunk's supposed origin, its mask of skipped filters and its length.
type Entry = (Vec<u64>, u32, u64);
type Listing = Option<Rc<[Entry]>>;
/// It returns whether to go on.
type ChunkVisitor<'a> = &'a mut dyn FnMut(&[u64], u32, u64) -> bool;

thread_local! {
    /// By the number of the file and the address of the dataset.
    static LISTINGS: RefCell<HashMap<(c_ulong, Address), Listing>> = RefCell::default();
}

impl Dataset {
    /// Shows `visit` each stored chunk's supposed origin, its mask of skipped filters and its
    /// length.
    pub fn visit_chunks(&self, visit: &mut dyn FnMut(&[u64], u32, u64)) -> Result<()> {
        let Some(entries) = self.sparse_listing()? else {
            return self.walk(&mut |origin, mask, len| {
                visit(origin, mask, len);
                true
            });
        };
        entries.iter().for_each(|(origin, mask, len)| visit(origin, *mask, *len));
        Ok(())
    }

    /// The bytes that its values take in its own file, apart from variable-length ones.
    pub fn stored_len(&self) -> Result<u64> {
        if self.storage.is_elsewhere() {
            return Ok(0);
        }
        if self.place.is_some() {
            return Ok(self.byte_len());
        }
        match self.sparse_listing()? {
            Some(entries) => Ok(entries.iter().map(|entry| entry.2).fold(0, u64::saturating_add)),
            None => call!(h5d::H5Dget_storage_size, &self.object.0),
        }
    }

    /// Its stored chunks, if they are few in a large grid, and its file is open only for reading.
    fn sparse_listing(&self) -> Result<Listing> {
        let (cells, mut intent) = (self.tiling().len(), 0);
        if cells < LARGE_GRID {
            return Ok(None);
        }
        let file = self.object.file()?;
        call!(h5f::H5Fget_intent, &file.0, &mut intent)?;
        if intent != h5f::H5F_ACC_RDONLY {
            return Ok(None);
        }
        let key = (self.object.file_number()?, self.object.address()?);
        if let Some(known) = LISTINGS.with_borrow(|listings| listings.get(&key).cloned()) {
            return Ok(known);
        }
        let (most, mut entries) =
            (MAX_REMEMBERED.min(cells / CELLS_PER_CHUNK) as usize, Vec::new());
        self.walk(&mut |origin, mask, len| {
            entries.push((origin.to_vec(), mask, len));
            entries.len() <= most
        })?;
        let listing: Listing = (entries.len() <= most).then(|| entries.into());
        LISTINGS.with_borrow_mut(|listings| listings.insert(key, listing.clone()));
        Ok(listing)
    }

    fn walk(&self, visitor: ChunkVisitor) -> Result<()> {
        let visitor = &mut |origin: &[u64], place: ChunkLocation| {
            visitor(origin, place.skipped_filters, place.len as u64)
        };
        self.raw()?.walk_chunks(visitor).map_err(concise)
    }
}
