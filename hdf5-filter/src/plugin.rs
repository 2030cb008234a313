//! The functions that HDF5 calls.
#![allow(unsafe_code, reason = "HDF5 calls in with raw pointers")]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use h5zwasm::{Array, Contents, Direction, Element, Error, ErrorKind, Result, Spec, log};
use h5zwasm_format::spec::{Argument, items};
use h5zwasm_platform::heap::Heap;
use h5zwasm_platform::pass_return_address;

use crate::boundary::{CBuffer, borrow, without_panic};
use crate::codec::code_for_hdf5;
use crate::embedded::decode_for_caller;
use crate::hdf5::{Hdf5, Id, Io};
use crate::scopes::with_grant;
use crate::state::{State, library_folder};
use crate::unknown_dataset::UnknownDataset;
use crate::{FILTER_ID, Params};

const H5PL_TYPE_FILTER: c_int = 0;
const H5Z_FLAG_REVERSE: c_uint = 0x100;

const PLAIN_BYTES: &str = "other HDF5 filters come first, so h5zwasm gets plain bytes; remove them";

pub type SetLocalEntry = unsafe extern "C" fn(Id, Id, Id) -> c_int;
pub type FilterEntry = unsafe extern "C" fn(
    c_uint,
    usize,
    *const c_uint,
    usize,
    *mut usize,
    *mut *mut c_void,
) -> usize;

/// `H5Z_class2_t`.
#[repr(C)]
pub struct Class {
    version: c_int,
    id: c_int,
    encoder_present: c_uint,
    decoder_present: c_uint,
    name: *const c_char,
    can_apply: Option<SetLocalEntry>,
    set_local: SetLocalEntry,
    filter: FilterEntry,
}

// SAFETY: the one pointer to data leads to a constant string.
unsafe impl Sync for Class {}
// SAFETY: likewise.
unsafe impl Send for Class {}

impl Class {
    pub const fn new(
        id: u16,
        name: &'static CStr,
        set_local: SetLocalEntry,
        filter: FilterEntry,
    ) -> Self {
        Self {
            version: 1,
            id: id as c_int,
            encoder_present: 1,
            decoder_present: 1,
            name: name.as_ptr(),
            // A refusal from here would not stop an optional filter. One from `set_local` does.
            can_apply: None,
            set_local,
            filter,
        }
    }

    pub fn id(&self) -> u16 {
        self.id as u16
    }
}

/// Files store this, and it is all that a reader without the filter gets to see.
const NAME: &CStr = c"h5zwasm (to read, install h5zwasm and set HDF5_PLUGIN_PATH)";
static CLASS: Class = Class::new(FILTER_ID, NAME, set_local_entry, filter_entry);

#[unsafe(no_mangle)]
extern "C" fn H5PLget_plugin_type() -> c_int {
    H5PL_TYPE_FILTER
}

/// HDF5 calls this in each search for any filter, so it must start nothing.
#[unsafe(no_mangle)]
pub extern "C" fn H5PLget_plugin_info() -> *const c_void {
    library_folder();
    (&raw const CLASS).cast()
}

/// Gives an HDF5 our filter. It looks for no plugin before it writes, and would store chunks
/// unfiltered.
pub fn register(io: Io) -> Result<()> {
    io.register(H5PLget_plugin_info())
}

// The return address tells which copy of libhdf5 is calling.
pass_return_address!(fn set_local_entry(Id, Id, Id) -> c_int = set_local);
pass_return_address!(
    fn filter_entry(c_uint, usize, *const c_uint, usize, *mut usize, *mut *mut c_void) -> usize = filter
);

extern "C" fn set_local(
    creation_list: Id,
    datatype: Id,
    _space: Id,
    caller: *const c_void,
) -> c_int {
    set_up(caller, &|hdf5| prepare(hdf5, creation_list, datatype))
}

/// The body of a `set_local` callback.
pub fn set_up(caller: *const c_void, prepare: &dyn Fn(&'static Hdf5) -> Result<()>) -> c_int {
    let result = without_panic(|| match Hdf5::calling_from(caller) {
        Some(hdf5) => with_grant(|| prepare(hdf5)),
        // The filter then makes do with the `cd_values` that it gets.
        None => Ok(()),
    });
    let Err(error) = result else { return 1 };
    // h5repack drops a filter that refuses, and says nothing.
    log::error(&error);
    Hdf5::report(caller, &error);
    -1
}

/// Adds the description of a chunk to the `cd_values`, in place of any earlier one.
fn prepare(hdf5: &'static Hdf5, creation_list: Id, datatype: Id) -> Result<()> {
    let list = hdf5.creation_list(creation_list);
    let (flags, words) = list.our_filter()?;
    let mut params = Params::from_words(&words)?;
    let (contents, altered) = list.contents(datatype)?;
    let state = State::get();
    let spec = state.runtime.spec_for(params.spec, hdf5.element(datatype).0);
    if altered && state.runtime.spec_for(spec.clone(), Element::U8) != spec {
        return Err(Error::invalid(format_args!("\"{spec}\" is for floats")).within(PLAIN_BYTES));
    }
    params.spec = state.runtime.complete(&spec)?;
    let contents = state.runtime.contents_for(&params.spec, contents);
    if let Contents::Array(parts @ Array { is_complex: true, .. }) = &contents {
        keep_exact(&mut params.spec, &list.complex_fill(datatype, parts)?);
    }
    params.contents = Some(contents.clone());
    let words = params.to_words().or_else(|_| {
        // A long spec may leave no room for the members.
        params.contents = Some(contents.without_members());
        params.to_words()
    })?;
    let codec = state.checked_codec(&words).map_err(|error| {
        if altered && state.runtime.check(&params.spec).is_ok() {
            return error.within(PLAIN_BYTES);
        }
        error
    })?;
    if altered && codec.pipeline()?.is_lossy()? {
        let message = format_args!("\"{}\" is lossy, and would spoil them", params.spec);
        return Err(Error::new(ErrorKind::Invalid, message).within(PLAIN_BYTES));
    }
    list.modify(&(FILTER_ID, flags), &words)
}

/// Adds fill values to a spec, but for those that stay exact anyway.
fn keep_exact(spec: &mut Spec, fills: &[f64]) {
    let first = &mut spec.stages[0];
    let mut list: Vec<String> =
        first.word("host-fill").into_iter().flat_map(items).map(Into::into).collect();
    for fill in fills.iter().filter(|fill| fill.is_finite() && **fill != 0.0) {
        let text = format!("{fill:?}");
        if !list.contains(&text) {
            list.push(text);
            first.set("host-fill", Argument::Word(list.join(",")));
        }
    }
}

/// # Safety
///
/// As for [`transform`].
unsafe extern "C" fn filter(
    flags: c_uint,
    count: usize,
    values: *const c_uint,
    len: usize,
    capacity: *mut usize,
    buffer: *mut *mut c_void,
    caller: *const c_void,
) -> usize {
    let work = |direction: Direction, input: &[u8], dataset: UnknownDataset| {
        let state = State::get();
        let codec = state.codec(dataset.words);
        // A filter that failed over this would cost the chunk.
        if let Ok(Err(error)) =
            codec.pipeline().map(|it| state.runtime.grant_in_force().check(it.spec()))
        {
            log::warn_once(&error.to_string(), format_args!("ignoring a resource: {error}"));
        }
        match direction {
            Direction::Encode => code_for_hdf5(&*codec, direction, input, dataset),
            Direction::Decode => decode_for_caller(&codec, input, dataset),
        }
    };
    // SAFETY: the caller promises this.
    unsafe { transform(flags, (values, count), (buffer, len, capacity), caller, &work) }
}

/// Makes a chunk's new bytes from its old ones.
type Transform<'a> = &'a dyn Fn(Direction, &[u8], UnknownDataset) -> Result<CBuffer>;

/// The body of a filter callback.
///
/// # Safety
///
/// The arguments must be as HDF5 passes them: `count` values, and a buffer from its heap that holds
/// `len` bytes.
pub unsafe fn transform(
    flags: c_uint,
    (values, count): (*const c_uint, usize),
    (buffer, len, capacity): (*mut *mut c_void, usize, *mut usize),
    caller: *const c_void,
    work: Transform,
) -> usize {
    // SAFETY: the caller promises this, and the buffer is freed only after the last use of `input`.
    let (words, input) = unsafe { (borrow(values, count), borrow((*buffer).cast::<u8>(), len)) };
    let direction =
        if flags & H5Z_FLAG_REVERSE == 0 { Direction::Encode } else { Direction::Decode };
    let result = without_panic(|| {
        // A caller that shows no functions is a static HDF5 or NCZarr, and uses `malloc`.
        let heap = Hdf5::calling_from(caller).and_then(|hdf5| hdf5.heap).unwrap_or(Heap::OURS);
        let dataset = UnknownDataset { caller, heap, words };
        Ok((heap, with_grant(|| work(direction, input, dataset))?))
    });
    match result {
        // SAFETY: a filter that succeeds owns the old buffer, and replaces it.
        Ok((heap, output)) => unsafe {
            heap.free(*buffer);
            (*buffer, *capacity) = output.into_raw();
            *capacity
        },
        Err(error) => {
            // h5dump and netCDF hide HDF5's error stack.
            log::error_once(&error);
            Hdf5::report(caller, &error);
            0
        }
    }
}
