//! The datasets that the program has open, which is all that a filter can learn about its own.

use std::ffi::{c_uint, c_void};

use super::{Dataset, File, Filter, Hdf5, Id, Io};

/// Stands for all files.
const H5F_OBJ_ALL: Id = 0x1f;
const H5F_OBJ_DATASET: c_uint = 2;

impl Io {
    /// Those that have a filter which is `wanted`. Datasets that MPI ranks share are left out, as a
    /// question about one can be collective.
    pub fn open_datasets(self, wanted: impl Fn(&Filter) -> bool) -> impl Iterator<Item = Dataset> {
        let count = (self.call.H5Fget_obj_count)(H5F_OBJ_ALL, H5F_OBJ_DATASET);
        let mut ids = vec![-1; count.max(0) as usize];
        // SAFETY: the pointer and the count describe `ids`.
        unsafe {
            (self.call.H5Fget_obj_ids)(H5F_OBJ_ALL, H5F_OBJ_DATASET, ids.len(), ids.as_mut_ptr())
        };
        ids.into_iter().filter_map(move |dataset| {
            let file = File::new(self.own((self.call.H5Iget_file_id)(dataset)).ok()?);
            let dataset = (!file.is_parallel()).then(|| Dataset::borrow(self, dataset))?.ok()?;
            dataset.filters().ok()?.iter().any(&wanted).then_some(dataset)
        })
    }
}

impl Hdf5 {
    /// The bytes in the largest chunk of any open dataset with this filter, or 0.
    pub fn largest_open_chunk(caller: *const c_void, id: u16, words: &[u32]) -> usize {
        let Some(io) = Self::calling_from(caller).and_then(Self::io) else { return 0 };
        io.quietly(|| {
            io.open_datasets(|it| it.id == id && it.words() == Ok(words))
                .filter_map(|it| it.chunk_len())
                .max()
                .unwrap_or(0)
        })
    }
}
