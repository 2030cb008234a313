//! Which open datasets have a filter with given `cd_values`.
//!
//! A filter call doesn't say which dataset it is for, but it is for one of these. So they tell how
//! much of a decoded chunk HDF5 may read, and whether the `cd_values` describe the data.
//!
//! Listing the open datasets for each chunk would take too long. But HDF5 numbers its ids in order,
//! and keeps a private creation list for each dataset that is open. So the id of a fresh list shows
//! which have been made since the last look, and only those are examined. That also reveals
//! datasets for which the program has no id, such as the sources of a virtual one.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ffi::c_void;

use h5zwasm::{Contents, Element};

use super::dataset::{H5D_CHUNKED, H5D_VIRTUAL};
use super::open::ObjectKey;
use super::{Datatype, File, Filter, Hdf5, Id, Io, lock};
use crate::FILTER_ID;

/// An object creation list with no settings, as `H5Pencode` writes it. `H5Pcreate` would need one
/// of HDF5's variables.
const EMPTY_LIST: [u8; 3] = [0, 2, 0];
/// An id has its kind in the bits above these, and a serial number in them.
const SERIAL_BITS: u32 = 56;
/// The search for new datasets' ids ends after so many that are closed already, or not yet given
/// out.
const MAX_GAP: Id = 64;
/// An element with pointers takes at most so many times more in a chunk than in memory.
const MAX_GROWTH_ON_DISK: usize = 3;

/// A filter's id and `cd_values`.
type Key = (u16, Vec<u32>);

/// The open datasets with one [`Key`]. What is known of one is kept until all of them are closed.
#[derive(Default)]
pub struct Users {
    /// Ids of datasets and of private lists. One of them is open if any of the datasets is.
    witnesses: Vec<Id>,
    /// The bytes of the longest chunk that one of them may have.
    pub longest_chunk: usize,
    /// Each kind of chunk that they hand to our filter. It is `None` if it holds pointers.
    pub contents: Vec<Option<Contents>>,
    /// The private lists for which no dataset has been found, so that `contents` lacks them.
    unexamined: Vec<Id>,
    /// The private list of each dataset that has been examined.
    lists: HashMap<ObjectKey, Id>,
    /// The shapes of their chunks, for our filter, as far as HDF5 tells them even for those.
    pub shapes: Vec<Vec<usize>>,
    /// The ids of the datasets with our filter, by the names of their files.
    by_file: BTreeMap<Vec<u8>, Vec<Id>>,
}

impl Users {
    /// Whether some of them couldn't be examined.
    pub fn has_unexamined(&self) -> bool {
        !self.unexamined.is_empty()
    }
}

/// The virtual datasets, and those under MPI, that the program has opened. HDF5 doesn't tell which
/// filters lie behind them, so a user that can't be examined is likely to have the type of one.
#[derive(Default)]
pub struct Fronts {
    largest_element: usize,
    /// The type of each that may be written, whether it is big-endian, and the ids that have it.
    writable: Vec<((Element, bool), Vec<Id>)>,
}

impl Fronts {
    /// Whether a write through any of them could be of this type, or else there can be none.
    pub fn admit(&self, element: Element, big_endian: bool) -> bool {
        self.writable.is_empty() || self.writable.iter().any(|it| it.0 == (element, big_endian))
    }

    fn add(&mut self, id: Id, datatype: (Element, bool), is_writable: bool) {
        self.largest_element = self.largest_element.max(datatype.0.size());
        match self.writable.iter_mut().find(|it| it.0 == datatype) {
            _ if !is_writable => {}
            Some((_, ids)) => ids.push(id),
            None => self.writable.push((datatype, vec![id])),
        }
    }
}

#[derive(Default)]
pub(super) struct Census {
    epoch: u64,
    /// The ids up to these have been examined.
    last_list: Id,
    last_dataset: Id,
    fronts: Fronts,
    users: HashMap<Key, Users>,
    /// When there are more entries than this, those of closed datasets are removed.
    sweep_at: usize,
}

/// How to look again for users that couldn't be examined before. One that was still being created
/// then has got its id since.
#[derive(Clone, Copy)]
pub enum Search {
    /// Among the ids that closely follow the last one.
    Quick,
    /// Among all open datasets.
    Thorough,
}

impl Hdf5 {
    /// Shows `look` the users of a filter. There is no answer if none is open, or HDF5 can't be
    /// asked.
    ///
    /// Only a filter callback may call this. HDF5 then serves no other thread, so the lock is free.
    pub fn with_users<T>(
        caller: *const c_void,
        (filter, words): (u16, &[u32]),
        search: Search,
        look: impl FnOnce(&Users, &Fronts) -> T,
    ) -> Option<T> {
        let (io, key) = (Self::calling_from(caller)?.io()?, (filter, words.into()));
        io.quietly(|| {
            let mut census = lock(&io.hdf5.census);
            census.users(io, &key, search)?;
            census.fronts.writable.retain_mut(|(_, ids)| any_open(io, ids));
            Some(look(census.users.get(&key)?, &census.fronts))
        })
    }

    /// The files that have a dataset open with our filter and these `cd_values`. It is for
    /// callbacks too.
    pub fn files_using(io: Io, words: &[u32]) -> Vec<File> {
        let (mut census, key) = (lock(&io.hdf5.census), (FILTER_ID, words.into()));
        let is_whole = |users: &mut Users| users.by_file.values_mut().all(|ids| any_open(io, ids));
        if census.users(io, &key, Search::Quick).is_some_and(|users| !is_whole(users)) {
            // Such a dataset may still be open through a newer id.
            census.examine_all(io, &mut HashMap::new());
        }
        let Some(Users { by_file, .. }) = census.users.get_mut(&key) else { return Vec::new() };
        by_file.retain(|_, ids| any_open(io, ids));
        by_file.values().filter_map(|ids| io.file_of(*ids.last()?)).collect()
    }
}

/// Removes closed ids from the end, and tells whether an open one is left there.
fn any_open(io: Io, ids: &mut Vec<Id>) -> bool {
    while ids.pop_if(|id| !io.is_open(*id)).is_some() {}
    !ids.is_empty()
}

fn add_new<T: PartialEq>(all: &mut Vec<T>, item: T) {
    if !all.contains(&item) {
        all.push(item);
    }
}

/// For each key, the new private lists that have no examined dataset yet, the oldest first, and the
/// most elements that a chunk of theirs has.
type Unmatched = HashMap<Key, (VecDeque<Id>, usize)>;

impl Census {
    fn users(&mut self, io: Io, key: &Key, search: Search) -> Option<&mut Users> {
        self.update(io)?;
        let is_used = |users: &mut Users| any_open(io, &mut users.witnesses);
        let is_partial = |users: &mut Users| any_open(io, &mut users.unexamined);
        match (self.users.get_mut(key).map(|it| (is_used(it), is_partial(it))), search) {
            (Some((true, false)), _) => {}
            (Some((true, true)), Search::Quick) => self.examine_next(io, &mut HashMap::new()),
            // A later HDF5 may also do without private lists.
            _ => self.examine_all(io, &mut HashMap::new()),
        }
        let users = self.users.get_mut(key)?;
        is_partial(users);
        is_used(users).then_some(users)
    }

    fn update(&mut self, io: Io) -> Option<()> {
        // SAFETY: the bytes are a whole encoded list.
        let fresh = io.own(unsafe { (io.call.H5Pdecode)(EMPTY_LIST.as_ptr()) }).ok()?.id;
        let epoch = io.hdf5.epoch()?;
        if self.epoch != epoch || self.last_list == 0 {
            *self =
                Self { epoch, last_list: fresh >> SERIAL_BITS << SERIAL_BITS, ..Self::default() };
        }
        let mut unmatched = Unmatched::new();
        for list in std::mem::replace(&mut self.last_list, fresh)..fresh {
            // HDF5 calls an id valid only if it is the program's.
            if io.is_open(list) && (io.hdf5.call.H5Iis_valid)(list) == 0 {
                self.add_list(io, list, &mut unmatched);
            }
        }
        if unmatched.is_empty() {
            return Some(());
        }
        self.examine_next(io, &mut unmatched);
        if unmatched.values().any(|(lists, _)| !lists.is_empty()) {
            self.examine_all(io, &mut unmatched);
        }
        for (key, (lists, elements)) in unmatched.into_iter().filter(|it| !it.1.0.is_empty()) {
            let users = self.users.entry(key).or_default();
            let len = elements.saturating_mul(self.fronts.largest_element);
            users.longest_chunk = users.longest_chunk.max(len);
            users.unexamined.extend(lists);
        }
        if self.users.len() > self.sweep_at {
            self.users.retain(|_, users| any_open(io, &mut users.witnesses));
            self.sweep_at = 2 * self.users.len() + 64;
        }
        Some(())
    }

    /// The entry for a key, with one more witness.
    fn entry(&mut self, io: Io, key: Key, witness: Id) -> &mut Users {
        let users = self.users.entry(key).or_default();
        if !any_open(io, &mut users.witnesses) {
            *users = Users::default();
        }
        users.witnesses.push(witness);
        users
    }

    fn add_list(&mut self, io: Io, list: Id, unmatched: &mut Unmatched) {
        // HDF5 2 copies the shape there only on demand.
        let shape = io.hdf5.creation_list(list).chunk_shape().unwrap_or_default();
        for key in keys_of(io, list) {
            let (lists, elements) = unmatched.entry(key.clone()).or_default();
            lists.push_back(list);
            *elements = shape.iter().copied().fold(1, usize::saturating_mul).max(*elements);
            let is_ours = key.0 == FILTER_ID;
            let users = self.entry(io, key, list);
            if is_ours && !shape.is_empty() {
                add_new(&mut users.shapes, shape.clone());
            }
        }
    }

    /// Examines the datasets whose ids closely follow the last one's.
    fn examine_next(&mut self, io: Io, unmatched: &mut Unmatched) {
        let parallel = io.parallel_files();
        while self.last_dataset != 0
            && let Some(id) =
                (1..=MAX_GAP).map(|gap| self.last_dataset + gap).find(|id| io.is_open(*id))
        {
            self.examine(io, id, &parallel, unmatched);
        }
    }

    /// Examines all new datasets, which takes a list of the old ones too.
    fn examine_all(&mut self, io: Io, unmatched: &mut Unmatched) {
        let (parallel, last) = (io.parallel_files(), self.last_dataset);
        for id in io.open_dataset_ids().into_iter().filter(|id| *id > last) {
            self.examine(io, id, &parallel, unmatched);
        }
    }

    /// This may run while HDF5 closes the dataset, so it takes no reference to that or to its file.
    fn examine(
        &mut self,
        io: Io,
        id: Id,
        parallel: &[Vec<u8>],
        unmatched: &mut Unmatched,
    ) -> Option<()> {
        self.last_dataset = self.last_dataset.max(id);
        let datatype = Datatype::new(io.own((io.call.H5Dget_type)(id)).ok()?);
        let file = io.file_name(id).ok()?;
        let list = (!parallel.contains(&file))
            .then(|| io.own((io.call.H5Dget_create_plist)(id)))
            .transpose()
            .ok()?;
        let layout = list.as_ref().map_or(H5D_VIRTUAL, |list| (io.call.H5Pget_layout)(list.id));
        if layout == H5D_VIRTUAL {
            let is_writable = !io.is_read_only(&file);
            self.fronts.add(id, io.hdf5.element(datatype.id()), is_writable);
        }
        let handle = list.filter(|_| layout == H5D_CHUNKED)?;
        let (list, is_plain) = (io.hdf5.creation_list(handle.id), datatype.is_self_contained());
        let size = datatype.size() * if is_plain { 1 } else { MAX_GROWTH_ON_DISK };
        let len = list.chunk_shape().ok()?.into_iter().fold(size, usize::saturating_mul);
        for key in keys_of(io, handle.id) {
            let (is_ours, new_lists) = (key.0 == FILTER_ID, unmatched.get_mut(&key));
            let users = self.entry(io, key, id);
            // A second id of an open dataset comes with no list of its own.
            let object = io.object_key(id);
            if !object.and_then(|it| users.lists.get(&it)).is_some_and(|list| io.is_open(*list)) {
                let list = new_lists.and_then(|it| it.0.pop_front());
                users.lists.extend(object.zip(list.or_else(|| users.unexamined.pop())));
            }
            users.longest_chunk = users.longest_chunk.max(len);
            if is_ours {
                let contents = list.contents(datatype.id()).ok().filter(|_| is_plain);
                add_new(&mut users.contents, contents.map(|(contents, _)| contents));
                let ids = users.by_file.entry(file.clone()).or_default();
                any_open(io, ids);
                ids.push(id);
            }
        }
        Some(())
    }
}

/// The keys of a list's plugins. There are none if it is another kind of list.
fn keys_of(io: Io, list: Id) -> impl Iterator<Item = Key> {
    let filters = io.hdf5.creation_list(list).filters().unwrap_or_default();
    let plugins = filters.into_iter().filter(|filter| filter.id >= Filter::FIRST_PLUGIN_ID);
    plugins.filter_map(|filter| Some((filter.id, filter.all_words().ok()?.into())))
}
