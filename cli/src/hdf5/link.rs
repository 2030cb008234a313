//! The links of a group.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use h5zwasm::Result;
use hdf5_metno_sys::h5::{H5_index_t, H5_iter_order_t};
use hdf5_metno_sys::h5i::hid_t;
use hdf5_metno_sys::h5t::{H5T_CSET_ASCII, H5T_CSET_UTF8};
use hdf5_metno_sys::{h5l, h5o, h5p};

use super::{Address, DEFAULT, Id, Object, check};
use crate::output::problem;

const HARD: c_int = 0;
const SOFT: c_int = 1;
const EXTERNAL: c_int = 64;

/// `H5L_info2_t`, with numbers in place of enums that a file can overstep.
#[derive(Clone, Copy)]
#[repr(C)]
struct Info {
    kind: c_int,
    has_order: u8,
    order: i64,
    encoding: c_int,
    /// The address of a hard link's object, or else the length of the link's value.
    value: [u64; 2],
}

#[derive(Clone)]
pub struct Link {
    pub name: CString,
    pub target: Target,
    is_utf8: bool,
}

#[derive(Clone, PartialEq)]
pub enum Target {
    Hard(Address),
    Soft(CString),
    /// A byte of flags, and two C strings: the file and the path in it.
    External(Vec<u8>),
    /// Of a kind that some program has defined.
    Custom(c_int),
}

impl Link {
    /// The same external link, into another file.
    pub fn with_file(&self, file: &CStr) -> Self {
        let path = self.target.path_in_file().unwrap_or_default();
        let value = [&[0], file.to_bytes_with_nul(), path.to_bytes_with_nul()].concat();
        Self { target: Target::External(value), ..self.clone() }
    }
}

impl Target {
    /// The name of the other file that it leads to.
    pub fn file(&self) -> Option<&CStr> {
        let Self::External(value) = self else { return None };
        CStr::from_bytes_until_nul(value.get(1..)?).ok()
    }

    /// The path that it leads to in that file.
    pub fn path_in_file(&self) -> Option<&CStr> {
        let Self::External(value) = self else { return None };
        CStr::from_bytes_until_nul(value.get(2 + self.file()?.count_bytes()..)?).ok()
    }
}

/// The order of creation if `flags` say that it is tracked, or else that of storage.
pub(super) fn order(flags: u32) -> (H5_index_t, H5_iter_order_t) {
    match flags & h5p::H5P_CRT_ORDER_TRACKED {
        0 => (H5_index_t::H5_INDEX_NAME, H5_iter_order_t::H5_ITER_NATIVE),
        _ => (H5_index_t::H5_INDEX_CRT_ORDER, H5_iter_order_t::H5_ITER_INC),
    }
}

impl Object {
    /// A group's links, in the order in which they must be made again.
    pub fn links(&self) -> Result<Vec<Link>> {
        unsafe extern "C" fn keep(
            _: hid_t,
            name: *const c_char,
            info: *const h5l::H5L_info2_t,
            found: *mut c_void,
        ) -> c_int {
            // SAFETY: HDF5 passes a C string and the link's description, and the pointer from
            // below.
            unsafe {
                let entry = (CStr::from_ptr(name).into(), *info.cast::<Info>());
                (*found.cast::<Vec<(CString, Info)>>()).push(entry);
            }
            0
        }
        let (mut flags, mut found) = (0, Vec::<(CString, Info)>::new());
        call!(h5p::H5Pget_link_creation_order, &self.creation_list()?, &mut flags)?;
        let ((index, order), context) = (order(flags), (&raw mut found).cast());
        // SAFETY: `keep` takes a pointer to such a vector.
        check(unsafe { h5l::H5Literate2(self.0.0, index, order, &mut 0, Some(keep), context) })?;
        let link = |(name, info): (CString, Info)| {
            let target = self.target(&name, &info)?;
            Ok(Link { name, target, is_utf8: info.encoding == H5T_CSET_UTF8 as c_int })
        };
        found.into_iter().map(link).collect()
    }

    pub fn has_link(&self, name: &CStr) -> Result<bool> {
        Ok(call!(h5l::H5Lexists, &self.0, name, DEFAULT)? > 0)
    }

    fn target(&self, name: &CStr, info: &Info) -> Result<Target> {
        let value = || {
            let mut value = super::zeros(info.value[0] as usize)?;
            let (start, room) = (value.as_mut_ptr().cast(), value.len());
            // SAFETY: the name is a C string, and the buffer comes with its size.
            check(unsafe { h5l::H5Lget_val(self.0.0, name.as_ptr(), start, room, DEFAULT) })
                .map(|_| value)
        };
        Ok(match info.kind {
            HARD => Target::Hard(Address(info.value[0])),
            SOFT => Target::Soft(CStr::from_bytes_until_nul(&value()?).map_err(problem)?.into()),
            EXTERNAL => Target::External(value()?),
            kind => Target::Custom(kind),
        })
    }

    /// Gives this group a link like `link`. For a hard one, `resolve` opens the object to link to.
    pub fn add_link(
        &self,
        link: &Link,
        resolve: impl FnOnce(Address) -> Result<Self>,
    ) -> Result<()> {
        let (name, list) =
            (&*link.name, Id::own(call!(h5p::H5Pcreate, *h5p::H5P_CLS_LINK_CREATE)?));
        let encoding = if link.is_utf8 { H5T_CSET_UTF8 } else { H5T_CSET_ASCII };
        call!(h5p::H5Pset_char_encoding, &list, encoding)?;
        match &link.target {
            Target::Hard(address) => {
                call!(h5o::H5Olink, &resolve(*address)?.0, &self.0, name, &list, DEFAULT)
            }
            Target::Soft(path) => {
                call!(h5l::H5Lcreate_soft, &**path, &self.0, name, &list, DEFAULT)
            }
            Target::External(value) => {
                let (kind, start, len) =
                    (h5l::H5L_TYPE_EXTERNAL, value.as_ptr().cast(), value.len());
                // SAFETY: the name is a C string, and the value comes with its length.
                check(unsafe {
                    h5l::H5Lcreate_ud(self.0.0, name.as_ptr(), kind, start, len, list.0, DEFAULT)
                })
            }
            Target::Custom(kind) => Err(problem(format_args!(
                "it is a user-defined link, of class {kind}, which only its own program can make"
            ))),
        }
        .map(drop)
    }
}
