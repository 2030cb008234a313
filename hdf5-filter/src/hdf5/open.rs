//! All the datasets and files that the program has open.

use std::collections::BTreeMap;
use std::ffi::c_uint;

use super::{File, Id, Io};

/// Stands for all files.
const H5F_OBJ_ALL: Id = 0x1f;
const H5F_OBJ_FILE: c_uint = 1;
const H5F_OBJ_DATASET: c_uint = 2;
const H5O_INFO_BASIC: c_uint = 1;

/// The number of an object's file and its address there, which are the same for all its ids.
pub(super) type ObjectKey = [u64; 2];

impl Io {
    fn open_ids(self, kind: c_uint) -> Vec<Id> {
        let count = (self.call.H5Fget_obj_count)(H5F_OBJ_ALL, kind);
        let mut ids = vec![-1; count.max(0) as usize];
        // SAFETY: the pointer and the count describe `ids`.
        let count =
            unsafe { (self.call.H5Fget_obj_ids)(H5F_OBJ_ALL, kind, ids.len(), ids.as_mut_ptr()) };
        ids.truncate(count.max(0) as usize);
        ids
    }

    pub(super) fn open_dataset_ids(self) -> Vec<Id> {
        self.open_ids(H5F_OBJ_DATASET)
    }

    /// The names of the open files that MPI ranks share. A question about one of their datasets can
    /// be collective.
    pub(super) fn parallel_files(self) -> Vec<Vec<u8>> {
        let ids =
            self.call.H5Fget_mpi_atomicity.map_or(Vec::new(), |_| self.open_ids(H5F_OBJ_FILE));
        let is_parallel = |id: &Id| File::borrow(self, *id).is_ok_and(|file| file.is_parallel());
        ids.into_iter().filter(is_parallel).filter_map(|id| self.file_name(id).ok()).collect()
    }

    /// Whether the program has an id for the file of this name, which is open for reading only.
    pub(super) fn is_read_only(self, name: &[u8]) -> bool {
        let is_it = |id: &Id| self.file_name(*id).is_ok_and(|it| it == name);
        let id = self.open_ids(H5F_OBJ_FILE).into_iter().find(is_it);
        id.and_then(|id| File::borrow(self, id).ok()).is_some_and(|file| !file.is_writable())
    }

    /// Whether an id stands for anything, be it the program's or HDF5's own.
    pub(super) fn is_open(self, id: Id) -> bool {
        (self.call.H5Iget_type)(id) > 0
    }

    pub(super) fn object_key(self, object: Id) -> Option<ObjectKey> {
        let (get, mut info) = (self.call.H5Oget_info3.or(self.call.H5Oget_info2)?, [0_u64; 32]);
        // SAFETY: there is room for either version of `H5O_info_t`, and both start with these two.
        self.check(unsafe { get(object, info.as_mut_ptr().cast(), H5O_INFO_BASIC) }).ok()?;
        Some([info[0], info[1]])
    }

    /// The file of an open object.
    pub(super) fn file_of(self, object: Id) -> Option<File> {
        self.own((self.call.H5Iget_file_id)(object)).ok().map(File::new)
    }

    /// The files with an open dataset that this process may write to, and doesn't share under MPI.
    pub fn files_being_written(self) -> Vec<File> {
        // HDF5 gives a file the same id for as long as that is held.
        let files = self.open_dataset_ids().into_iter().filter_map(|dataset| self.file_of(dataset));
        let files: BTreeMap<_, _> = files.map(|file| (file.handle.id, file)).collect();
        files.into_values().filter(|file| file.is_writable() && !file.is_parallel()).collect()
    }
}
