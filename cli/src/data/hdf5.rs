//! The numeric datasets of an HDF5 file, through the command's own copy of HDF5.
#![allow(unsafe_code, reason = "these are calls into libhdf5")]

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use h5zwasm::{Element, Error, Layout, Result, log};
use hdf5_metno_sys::h5::{H5_index_t, H5_iter_order_t};
use hdf5_metno_sys::h5i::{H5Idec_ref, hid_t};
use hdf5_metno_sys::h5p::H5P_DEFAULT;
use hdf5_metno_sys::{h5d, h5e, h5f, h5o, h5p, h5s, h5t, h5z};

use super::{CHUNK_BYTES, Sample, stride};
use crate::output::{problem, shown};

static FILTER_CLASS: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// Keeps the `H5Z_class2_t` of the filter that is linked in, for when a file is opened.
pub fn use_filter(class: *const c_void) {
    FILTER_CLASS.store(class.cast_mut(), Relaxed);
}

/// An open object of any kind.
struct Id(hid_t);

impl Id {
    fn new(id: hid_t) -> Result<Self> {
        if id < 0 { Err(last_error()) } else { Ok(Self(id)) }
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        // SAFETY: the call takes no pointer.
        unsafe { H5Idec_ref(self.0) };
    }
}

fn check(status: c_int) -> Result<c_int> {
    if status < 0 { Err(last_error()) } else { Ok(status) }
}

/// The innermost message on HDF5's error stack, but not one from its search for plugins.
fn last_error() -> Error {
    unsafe extern "C" fn keep(
        _: c_uint,
        entry: *const h5e::H5E_error2_t,
        text: *mut c_void,
    ) -> c_int {
        // SAFETY: HDF5 passes an entry with C strings, and the pointer from below.
        unsafe {
            if !(*entry).desc.is_null()
                && !CStr::from_ptr((*entry).func_name).to_bytes().starts_with(b"H5PL")
            {
                *text.cast::<String>() = CStr::from_ptr((*entry).desc).to_string_lossy().into();
            }
        }
        0
    }
    let mut text = String::from("HDF5 failed");
    let downward = h5e::H5E_direction_t::H5E_WALK_DOWNWARD;
    // SAFETY: `keep` takes a pointer to a `String`.
    unsafe { h5e::H5Ewalk2(h5e::H5E_DEFAULT, downward, Some(keep), (&raw mut text).cast()) };
    problem(text)
}

pub(super) fn samples(path: &Path, only: Option<&str>) -> Result<Vec<Sample>> {
    let c_string = |bytes: &[u8]| CString::new(bytes).map_err(problem);
    let path = c_string(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: the class is static, and the path is a C string.
    let file = unsafe {
        h5e::H5Eset_auto2(h5e::H5E_DEFAULT, None, null_mut());
        check(h5z::H5Zregister(FILTER_CLASS.load(Relaxed)))?;
        if h5f::H5Fis_accessible(path.as_ptr(), H5P_DEFAULT) == 0 {
            return Err(problem("it is neither a .npy file nor an HDF5 or netCDF-4 file"));
        }
        Id::new(h5f::H5Fopen(path.as_ptr(), h5f::H5F_ACC_RDONLY, H5P_DEFAULT))?
    };
    if let Some(name) = only {
        let dataset = Dataset::open(&file, &c_string(name.as_bytes())?)?;
        let dataset = dataset.ok_or_else(|| problem(format_args!("{name} holds no numbers")))?;
        return Ok(vec![dataset.sample(stride(dataset.byte_len()))?]);
    }

    let skip = |name: &str, error| log::warn_once(name, format_args!("skipping {name}: {error}"));
    let open = |name: CString| {
        Dataset::open(&file, &name).map_err(|error| skip(&display(&name), error)).ok().flatten()
    };
    let datasets: Vec<_> = dataset_names(&file)?.into_iter().filter_map(open).collect();
    let stride = stride(datasets.iter().map(Dataset::byte_len).fold(0, usize::saturating_add));
    let read =
        |dataset: &Dataset| dataset.sample(stride).map_err(|error| skip(&dataset.name, error)).ok();
    let samples: Vec<_> = datasets.iter().filter_map(read).collect();
    if samples.is_empty() {
        Err(problem("it has no array of numbers that can be read"))
    } else {
        Ok(samples)
    }
}

fn display(name: &CStr) -> String {
    shown(format!("/{}", name.to_string_lossy().trim_start_matches('/')).as_ref())
}

fn dataset_names(file: &Id) -> Result<Vec<CString>> {
    extern "C" fn keep(
        _: hid_t,
        name: *const c_char,
        info: *const h5o::H5O_info2_t,
        names: *mut c_void,
    ) -> c_int {
        // SAFETY: HDF5 passes a C string and the object's description, and the pointer from below.
        unsafe {
            if (*info).type_ == h5o::H5O_type_t::H5O_TYPE_DATASET {
                (*names.cast::<Vec<CString>>()).push(CStr::from_ptr(name).into());
            }
        }
        0
    }
    let mut names = Vec::<CString>::new();
    let (index, order) = (H5_index_t::H5_INDEX_NAME, H5_iter_order_t::H5_ITER_INC);
    // SAFETY: `keep` takes a pointer to such a vector.
    check(unsafe {
        h5o::H5Ovisit3(
            file.0,
            index,
            order,
            Some(keep),
            (&raw mut names).cast(),
            h5o::H5O_INFO_BASIC,
        )
    })?;
    Ok(names)
}

struct Dataset {
    id: Id,
    name: String,
    /// Its own type, but little-endian.
    datatype: Id,
    element: Element,
    shape: Vec<u64>,
    chunk: Vec<u64>,
    fill: Option<Vec<u8>>,
}

impl Dataset {
    /// None if it is no array of numbers.
    fn open(file: &Id, name: &CStr) -> Result<Option<Self>> {
        // SAFETY: the name is a C string, and each other pointer has room for what HDF5 puts there:
        // 32 extents, one status, or one element.
        unsafe {
            let id = Id::new(h5d::H5Dopen2(file.0, name.as_ptr(), H5P_DEFAULT))?;
            let datatype = Id::new(h5t::H5Tcopy(id.0))?;
            let letter = match h5t::H5Tget_class(datatype.0) {
                h5t::H5T_FLOAT => 'f',
                h5t::H5T_INTEGER if h5t::H5Tget_sign(datatype.0) == h5t::H5T_SGN_NONE => 'u',
                h5t::H5T_INTEGER => 'i',
                _ => return Ok(None),
            };
            let size = h5t::H5Tget_size(datatype.0);
            let (space, list) =
                (Id::new(h5d::H5Dget_space(id.0))?, Id::new(h5d::H5Dget_create_plist(id.0))?);
            let mut shape = vec![0; Layout::MAX_RANK];
            let rank =
                check(h5s::H5Sget_simple_extent_dims(space.0, shape.as_mut_ptr(), null_mut()))?;
            shape.truncate(rank as usize);
            let element = Element::from_name(&format!("{letter}{}", 8 * size), size);
            let Some(element) = element.filter(|_| rank > 0 && !shape.contains(&0)) else {
                return Ok(None);
            };
            check(h5t::H5Tset_order(datatype.0, h5t::H5T_ORDER_LE))?;

            let mut chunk = shape.clone();
            if h5p::H5Pget_chunk(list.0, rank, chunk.as_mut_ptr()) < 0 {
                let mut room = (CHUNK_BYTES / size) as u64;
                for extent in chunk.iter_mut().rev() {
                    *extent = room.clamp(1, *extent);
                    room /= *extent;
                }
            }
            let (mut status, mut fill) = (h5d::H5D_FILL_VALUE_UNDEFINED, vec![0_u8; size]);
            check(h5p::H5Pfill_value_defined(list.0, &raw mut status))?;
            let has_fill = status == h5d::H5D_FILL_VALUE_USER_DEFINED
                && h5p::H5Pget_fill_value(list.0, datatype.0, fill.as_mut_ptr().cast()) >= 0;
            let fill = has_fill.then_some(fill);
            Ok(Some(Self { id, name: display(name), datatype, element, shape, chunk, fill }))
        }
    }

    fn byte_len(&self) -> usize {
        self.shape
            .iter()
            .fold(self.element.size(), |len, extent| len.saturating_mul(*extent as usize))
    }

    /// Reads every `stride`th chunk.
    fn sample(&self, stride: usize) -> Result<Sample> {
        let grid: Vec<_> =
            self.shape.iter().zip(&self.chunk).map(|(all, one)| all.div_ceil(*one)).collect();
        let read = |mut index: u64| {
            let (mut start, mut count) = (self.chunk.clone(), self.chunk.clone());
            for axis in (0..grid.len()).rev() {
                start[axis] *= index % grid[axis];
                count[axis] = count[axis].min(self.shape[axis] - start[axis]);
                index /= grid[axis];
            }
            self.read(&start, &count)
        };
        let total = grid.iter().fold(1_u64, |total, count| total.saturating_mul(*count));
        let chunks = (0..total).step_by(stride).map(read).collect::<Result<_>>()?;
        Ok(Sample { name: self.name.clone(), chunks, fill: self.fill.clone() })
    }

    fn read(&self, start: &[u64], count: &[u64]) -> Result<(Layout, Vec<u8>)> {
        let layout =
            Layout::new(self.element, count.iter().map(|it| *it as usize).collect::<Vec<_>>())?;
        let mut data = vec![0_u8; layout.byte_len()];
        // SAFETY: `start` and `count` have the dataset's rank, and `data` has room for that box.
        unsafe {
            let memory =
                Id::new(h5s::H5Screate_simple(count.len() as c_int, count.as_ptr(), null()))?;
            let file = Id::new(h5d::H5Dget_space(self.id.0))?;
            check(h5s::H5Sselect_hyperslab(
                file.0,
                h5s::H5S_SELECT_SET,
                start.as_ptr(),
                null(),
                count.as_ptr(),
                null(),
            ))?;
            check(h5d::H5Dread(
                self.id.0,
                self.datatype.0,
                memory.0,
                file.0,
                H5P_DEFAULT,
                data.as_mut_ptr().cast(),
            ))?;
        }
        Ok((layout, data))
    }
}
