//! Elements of any type in memory, with all that their pointers lead to.

use std::ffi::{CStr, c_char, c_void};
use std::slice;

use h5zwasm::{Error, Result};
use hdf5_metno_sys::h5t;

use super::datatype::Form;
use super::space::Space;
use super::{DEFAULT, Datatype, Reference, check, zeros};

pub struct Values {
    pub(super) datatype: Datatype,
    /// The pointers in here are null, or else from HDF5.
    pub(super) bytes: Vec<u8>,
    pub(super) len: u64,
}

/// A piece of an element.
pub enum Part<'a> {
    Bytes(&'a [u8]),
    /// The length of the sequence or string that follows. A null string has none.
    Length(Option<usize>),
    Reference(Reference<'a>),
}

type Visit<'a> = &'a mut dyn FnMut(Part) -> Result<()>;

impl Values {
    /// `read` is given the type's id and room for `len` elements, and returns HDF5's status.
    pub(super) fn read(
        datatype: &Datatype,
        len: u64,
        read: impl FnOnce(i64, *mut c_void) -> i32,
    ) -> Result<Self> {
        let datatype = datatype.copy()?;
        let size = datatype.size.checked_mul(len as usize).ok_or(Error::no_memory(usize::MAX))?;
        let mut bytes = zeros(size)?;
        // After a failure the bytes may hold anything, so nothing in them is freed.
        if len > 0 {
            check(read(datatype.id.0, bytes.as_mut_ptr().cast()))?;
        }
        Ok(Self { datatype, bytes, len })
    }

    /// Elements of a self-contained type.
    pub(super) fn of_bytes(datatype: &Datatype, bytes: Vec<u8>) -> Result<Self> {
        assert!(datatype.is_self_contained());
        Ok(Self { datatype: datatype.copy()?, len: (bytes.len() / datatype.size) as u64, bytes })
    }

    /// The elements themselves, without what they point to.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The memory that they take.
    pub(super) fn byte_len(&mut self) -> u64 {
        let mut len = self.bytes.len();
        _ = self.walk(|part| {
            len += if let Part::Bytes(bytes) = part { bytes.len() } else { 0 };
            Ok(())
        });
        len as u64
    }

    /// Shows `visit` all parts in order. The gaps between a compound's members are left out.
    pub fn walk(&mut self, mut visit: impl FnMut(Part) -> Result<()>) -> Result<()> {
        // SAFETY: HDF5 has put elements of this form there.
        unsafe { items(&self.datatype.form, self.datatype.size, &mut self.bytes, &mut visit) }
    }
}

/// # Safety
///
/// `bytes` must hold items of this form and size, whose pointers are valid and used by nothing
/// else.
unsafe fn items(form: &Form, size: usize, bytes: &mut [u8], visit: Visit) -> Result<()> {
    if let Form::Plain(_) = form {
        return visit(Part::Bytes(bytes));
    }
    // SAFETY: the caller promises this.
    bytes.chunks_exact_mut(size.max(1)).try_for_each(|it| unsafe { item(form, it, visit) })
}

/// # Safety
///
/// As for [`items`], with one item at the start of `bytes`.
unsafe fn item(form: &Form, bytes: &mut [u8], visit: Visit) -> Result<()> {
    // SAFETY: the caller promises this. Members of a compound need not be aligned.
    unsafe {
        match form {
            Form::Plain(size) => visit(Part::Bytes(&bytes[..*size])),
            Form::Reference(size) => visit(Part::Reference(Reference(&mut bytes[..*size]))),
            Form::Array(count, size, form) => items(form, *size, &mut bytes[..count * size], visit),
            Form::Members(members) => {
                members.iter().try_for_each(|(at, form)| item(form, &mut bytes[*at..], visit))
            }
            Form::Text => {
                let start = bytes.as_ptr().cast::<*const c_char>().read_unaligned();
                let text = (!start.is_null()).then(|| CStr::from_ptr(start).to_bytes());
                visit(Part::Length(text.map(<[u8]>::len)))?;
                visit(Part::Bytes(text.unwrap_or_default()))
            }
            Form::Sequence(size, form) => {
                let h5t::hvl_t { len, p } = bytes.as_ptr().cast::<h5t::hvl_t>().read_unaligned();
                visit(Part::Length(Some(len)))?;
                if p.is_null() {
                    return Ok(());
                }
                items(form, *size, slice::from_raw_parts_mut(p.cast(), len * size), visit)
            }
        }
    }
}

impl Drop for Values {
    fn drop(&mut self) {
        if self.datatype.is_self_contained() || self.len == 0 {
            return;
        }
        // HDF5 would miss those within compounds, and each keeps its file open.
        if self.datatype.has_references() {
            _ = self.walk(|part| {
                if let Part::Reference(mut reference) = part {
                    reference.clear();
                }
                Ok(())
            });
        }
        if let Ok(space) = Space::of_shape(&[self.len]) {
            let start = self.bytes.as_mut_ptr().cast();
            // SAFETY: the bytes hold so many elements, whose pointers are HDF5's.
            unsafe { h5t::H5Treclaim(self.datatype.id.0, space.0.0, DEFAULT, start) };
        }
    }
}
