//! The dataset that a filter call is for. HDF5 doesn't name it, so all open datasets with these
//! `cd_values` have to pass for it.
//!
//! `cd_values` can be wrong for their dataset. They have no checksum in HDF5's older format. And a
//! creation list that is copied from another dataset keeps them wherever HDF5 skips the filter's
//! set-up: for variable-length types before HDF5 2.1, and in a program that lacks the filter.

use std::ffi::c_void;

use h5zwasm::{Array, Contents, Error, ErrorKind, Result};
use h5zwasm_platform::heap::Heap;

use crate::FILTER_ID;
use crate::hdf5::{Fronts, Hdf5, Search, Users};

#[derive(Clone, Copy)]
pub struct UnknownDataset<'a> {
    /// An address in the copy of HDF5 that calls.
    pub caller: *const c_void,
    /// The allocator of that copy, from which its chunks come.
    pub heap: Heap,
    pub words: &'a [u32],
}

impl UnknownDataset<'_> {
    fn with_users<T>(self, filter: u16, look: impl FnOnce(&Users) -> T) -> Option<T> {
        Hdf5::with_users(self.caller, (filter, self.words), Search::Quick, |users, _| look(users))
    }

    fn is_len_checked(self) -> bool {
        Hdf5::calling_from(self.caller).is_some_and(Hdf5::checks_decoded_len)
    }

    /// How many bytes HDF5 may read from a chunk that `filter` has decoded, however few that has.
    pub fn readable_len(self, filter: u16) -> usize {
        if self.is_len_checked() {
            return 0;
        }
        self.with_users(filter, |users| users.longest_chunk).unwrap_or(0)
    }

    /// Refuses unless the data is sure to be as `described`. A dataset can't be examined while it
    /// is being created, but its parameters are then `made_here`.
    pub fn check_for_lossy_write(self, described: &Contents, made_here: bool) -> Result<()> {
        let fits = |users: &Users, fronts: &Fronts| {
            let Contents::Array(array @ Array { layout, big_endian, .. }) = described else {
                return false;
            };
            let chunk = &layout.shape()[..layout.shape().len() - usize::from(array.is_complex)];
            users.contents.iter().all(|it| it.as_ref().is_some_and(|it| described.describes(it)))
                && users.shapes.iter().all(|shape| shape == chunk)
                && (made_here
                    || !users.has_unexamined()
                    || fronts.admit(layout.element(), *big_endian))
        };
        let key = (FILTER_ID, self.words);
        let cause = match Hdf5::with_users(self.caller, key, Search::Thorough, fits) {
            Some(true) => return Ok(()),
            Some(false) => {
                "a dataset has lossy parameters that were made for another type, chunk shape or fill \
                 value. Give it a creation property list of its own"
            }
            None => {
                "the spec is lossy, and HDF5 can't tell the filter the dataset's type. A program that \
                 links HDF5 statically needs -rdynamic"
            }
        };
        Err(Error::new(ErrorKind::Invalid, cause))
    }

    /// Refuses a frame if the dataset is sure not to be as `described`, and otherwise returns
    /// [`Self::readable_len`]. With a checksum of the decoded values, only the length is in
    /// question.
    pub fn check_for_read(self, described: &Contents, has_checksum: bool) -> Result<usize> {
        let Contents::Array(array) = described else { return Ok(self.readable_len(FILTER_ID)) };
        if has_checksum && self.is_len_checked() {
            return Ok(0);
        }
        let may_fit = |actual: &Option<Contents>| match actual {
            Some(actual) if has_checksum => actual.max_len() == described.max_len(),
            Some(Contents::Array(Array { layout, big_endian, .. })) => {
                (layout, *big_endian) == (&array.layout, array.big_endian)
            }
            _ => has_checksum,
        };
        let look = |users: &Users| {
            (users.has_unexamined() || users.contents.iter().any(may_fit))
                .then_some(users.longest_chunk)
        };
        self.with_users(FILTER_ID, look).unwrap_or(Some(0)).ok_or_else(|| {
            Error::corrupt("the dataset's description is damaged: the filter's parameters don't fit its type or the shape of its chunks")
        })
    }
}
