//! The callbacks by which HDF5 reaches the sandboxed versions of registered filters.
//!
//! A callback isn't told its filter's id, so each id takes a slot that has functions of its own.
#![allow(unsafe_code, reason = "HDF5 calls in with raw pointers")]

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_int, c_uint, c_void};
use std::sync::{Arc, Mutex, OnceLock};

use h5zwasm::{Direction, Error, ErrorKind, Registered, Result, log};
use h5zwasm_format::cd_values::check_count;
use h5zwasm_platform::{PerProcess, pass_return_address, without_fork};

use crate::FILTER_ID;
use crate::codec::{RegisteredCodec, code_for_hdf5};
use crate::hdf5::{Dataset, Filter, Hdf5, Id, Io, lock};
use crate::plugin::{self, Class, FilterEntry, SetLocalEntry};
use crate::state::{State, library_folder};
use crate::unknown_dataset::UnknownDataset;

/// Beyond this many, a filter's codecs are forgotten. Each is cheap to make again.
const MAX_CODECS: usize = 1024;

macro_rules! entries {
    ($($slot:literal)*) => {[$({
        pass_return_address!(fn set_local_entry(Id, Id, Id) -> c_int = set_local::<$slot>);
        pass_return_address!(
            fn filter_entry(c_uint, usize, *const c_uint, usize, *mut usize, *mut *mut c_void) -> usize = filter::<$slot>
        );
        (set_local_entry, filter_entry)
    }),*]};
}

const SLOTS: usize = 32;
static ENTRIES: [(SetLocalEntry, FilterEntry); SLOTS] = entries!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
);
/// HDF5 keeps pointers into these, also in a forked child.
static CLASSES: [OnceLock<Class>; SLOTS] = [const { OnceLock::new() }; SLOTS];

/// The `H5Z_class2_t` for an id. With a `name`, this starts and loads nothing.
pub fn class(id: u16, name: Option<&CStr>) -> Result<*const c_void> {
    library_folder();
    if id < Filter::FIRST_PLUGIN_ID || id == FILTER_ID {
        return Err(Error::new(
            ErrorKind::Invalid,
            format_args!("no sandboxed filter may have the id {id}"),
        ));
    }
    let name = match name {
        Some(name) => name.into(),
        None => {
            CString::new(Registered::new(&State::get().runtime, id).name()?).unwrap_or_default()
        }
    };
    let new =
        |&(set_local, filter)| Class::new(id, Box::leak(name.clone().into()), set_local, filter);
    let found = without_fork(|| {
        let classes =
            CLASSES.iter().zip(&ENTRIES).map(|(slot, entries)| slot.get_or_init(|| new(entries)));
        classes.into_iter().find(|class| class.id() == id)
    });
    let full = || {
        Error::new(
            ErrorKind::Unavailable,
            format_args!("a process can have {SLOTS} sandboxed filters"),
        )
    };
    found.map(|class| std::ptr::from_ref(class).cast()).ok_or_else(full)
}

/// Gives an HDF5 the sandboxed filters for the ids that it lacks, or with `replace` all. Returns
/// those ids.
pub fn register(io: Io, replace: bool) -> Vec<u16> {
    let mut ids = Registered::installed(&State::get().runtime);
    ids.retain(|id| {
        *id >= Filter::FIRST_PLUGIN_ID && *id != FILTER_ID && (replace || !io.has_filter(*id))
    });
    // One bad file doesn't affect the others.
    ids.retain(|id| {
        let registered = class(*id, None).and_then(|class| io.register(class));
        registered.inspect_err(|error| log::warn_once(&error.to_string(), error)).is_ok()
    });
    ids
}

/// Gives HDF5 the sandboxed filters for those of a dataset's filters that it lacks.
pub fn register_for(dataset: &Dataset) -> Result<()> {
    let (io, runtime) = (dataset.io(), &State::get().runtime);
    let ids = dataset.filters()?.into_iter().map(|filter| filter.id);
    ids.filter(|id| {
        *id >= Filter::FIRST_PLUGIN_ID
            && !io.has_filter(*id)
            && Registered::new(runtime, *id).is_installed()
    })
    .try_for_each(|id| io.register(class(id, None)?))
}

/// A sandboxed filter that HDF5 has been given, with the codecs of the datasets that it has met.
struct Served {
    filter: Arc<Registered>,
    /// By their `cd_values`.
    codecs: Mutex<HashMap<Vec<u32>, Arc<RegisteredCodec>>>,
}

fn served(slot: usize) -> &'static Served {
    static SERVED: PerProcess<[OnceLock<Served>; SLOTS]> = PerProcess::empty();
    SERVED.get_or_init(Default::default)[slot].get_or_init(|| {
        let id = CLASSES[slot].get().expect("HDF5 has got its functions from there").id();
        Served {
            filter: Registered::new(&State::get().runtime, id).into(),
            codecs: Mutex::default(),
        }
    })
}

impl Served {
    fn codec(&self, words: &[u32]) -> Arc<RegisteredCodec> {
        let mut codecs = lock(&self.codecs);
        if let Some(known) = codecs.get(words) {
            return Arc::clone(known);
        }
        if codecs.len() >= MAX_CODECS {
            codecs.clear();
        }
        let codec = Arc::new(RegisteredCodec::new(Arc::clone(&self.filter), words));
        codecs.insert(words.into(), Arc::clone(&codec));
        codec
    }

    /// Lets the filter complete the `cd_values` of a new dataset.
    fn prepare(&self, hdf5: &'static Hdf5, creation_list: Id, datatype: Id) -> Result<()> {
        let (id, list) = (self.filter.id(), hdf5.creation_list(creation_list));
        let (filter, (chunk, big_endian)) = (list.filter(id)?, list.chunk(datatype)?);
        if list.filters()?.first().is_some_and(|it| it.id != id) && self.filter.is_lossy()? {
            let message = format_args!(
                "{filter} can be lossy, and would spoil what earlier filters make; remove those"
            );
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let base_size = hdf5.base_size(datatype);
        let words = self.filter.set_local(filter.all_words()?, &chunk, big_endian, base_size)?;
        check_count(words.len())?;
        // These formats can't all hold a chunk as it is, and HDF5 loses one that a mandatory filter
        // fails on.
        list.modify(&filter.optional(), &words)
    }
}

extern "C" fn set_local<const SLOT: usize>(
    creation_list: Id,
    datatype: Id,
    _space: Id,
    caller: *const c_void,
) -> c_int {
    plugin::set_up(caller, &|hdf5| served(SLOT).prepare(hdf5, creation_list, datatype))
}

/// # Safety
///
/// As for [`plugin::transform`].
unsafe extern "C" fn filter<const SLOT: usize>(
    flags: c_uint,
    count: usize,
    values: *const c_uint,
    len: usize,
    capacity: *mut usize,
    buffer: *mut *mut c_void,
    caller: *const c_void,
) -> usize {
    let work = |direction: Direction, input: &[u8], dataset: UnknownDataset| {
        code_for_hdf5(&*served(SLOT).codec(dataset.words), direction, input, dataset)
    };
    // SAFETY: the caller promises this.
    unsafe { plugin::transform(flags, (values, count), (buffer, len, capacity), caller, &work) }
}
