//! HDF5's datatypes, and which element each is.

use std::ffi::c_int;

use h5zwasm::{Buffer, Element, Result};

use super::io::{DEFAULT, Handle};
use super::{Hdf5, Id, Io};
use crate::array::memory::{Input, Output};

const H5T_INTEGER: c_int = 0;
const H5T_FLOAT: c_int = 1;
const H5T_STRING: c_int = 3;
pub(super) const H5T_COMPOUND: c_int = 6;
const H5T_REFERENCE: c_int = 7;
const H5T_VLEN: c_int = 9;
pub(super) const H5T_ARRAY: c_int = 10;
const H5I_DATATYPE: c_int = 3;
const H5T_ORDER_LE: c_int = 0;
const H5T_ORDER_BE: c_int = 1;
const H5T_SGN_NONE: c_int = 0;

impl Hdf5 {
    /// The element, and whether it is a big-endian number.
    ///
    /// Only plain integers and IEEE floats are numbers. Enums, references, bfloat16 and all the
    /// rest are opaque, so that no compressor does arithmetic on them.
    pub fn element(&self, datatype: Id) -> (Element, bool) {
        let size = (self.call.H5Tget_size)(datatype);
        self.number(datatype, size).unwrap_or((Element::Opaque(size), false))
    }

    /// The bytes of one item, if the type is an array.
    pub fn base_size(&'static self, datatype: Id) -> Option<usize> {
        let io = self.io().filter(|_| (self.call.H5Tget_class)(datatype) == H5T_ARRAY)?;
        Some(Datatype::new(io.own((io.call.H5Tget_super)(datatype)).ok()?).size)
    }

    fn number(&self, datatype: Id, size: usize) -> Option<(Element, bool)> {
        let letter = match (self.call.H5Tget_class)(datatype) {
            H5T_INTEGER if (self.call.H5Tget_sign)(datatype) == H5T_SGN_NONE => 'u',
            H5T_INTEGER => 'i',
            H5T_FLOAT if self.is_ieee(datatype, size) => 'f',
            _ => return None,
        };
        let element = Element::from_name(
            &format!("{letter}{}", (self.call.H5Tget_precision)(datatype)),
            size,
        )?;
        match (self.call.H5Tget_order)(datatype) {
            H5T_ORDER_LE => Some((element, false)),
            H5T_ORDER_BE => Some((element, size > 1)),
            _ => None,
        }
    }

    fn is_ieee(&self, datatype: Id, size: usize) -> bool {
        let exponent_bits = match size {
            2 => 5,
            4 => 8,
            8 => 11,
            _ => return false,
        };
        let (sign_at, mantissa_bits) = (8 * size - 1, 8 * size - 1 - exponent_bits);
        let mut fields = [0; 5];
        let [a, b, c, d, e] = fields.each_mut();
        // SAFETY: each pointer is to one number.
        unsafe { (self.call.H5Tget_fields)(datatype, a, b, c, d, e) };
        fields == [sign_at, mantissa_bits, exponent_bits, 0, mantissa_bits]
            && (self.call.H5Tget_ebias)(datatype) == (1 << (exponent_bits - 1)) - 1
    }
}

/// An open datatype.
pub struct Datatype {
    handle: Handle,
    size: usize,
}

impl Datatype {
    pub fn borrow(io: Io, id: Id) -> Result<Self> {
        io.borrow(id, H5I_DATATYPE, "datatype").map(Self::new)
    }

    pub(super) fn new(handle: Handle) -> Self {
        Self { size: (handle.io.hdf5.call.H5Tget_size)(handle.id), handle }
    }

    pub(super) fn id(&self) -> Id {
        self.handle.id
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn is_number(&self) -> bool {
        self.handle.io.hdf5.element(self.id()).0.is_number()
    }

    pub fn equals(&self, other: &Self) -> bool {
        (self.handle.io.call.H5Tequal)(self.id(), other.id()) > 0
    }

    /// Whether an element's bytes are all there is to it, with no pointer or reference among them.
    pub fn is_self_contained(&self) -> bool {
        let Handle { io, id, .. } = self.handle;
        let part = |id| io.own(id).is_ok_and(|part| Self::new(part).is_self_contained());
        match (io.hdf5.call.H5Tget_class)(id) {
            ..0 | H5T_REFERENCE | H5T_VLEN => false,
            H5T_STRING => (io.call.H5Tis_variable_str)(id) == 0,
            H5T_ARRAY => part((io.call.H5Tget_super)(id)),
            H5T_COMPOUND => (0..(io.call.H5Tget_nmembers)(id))
                .all(|member| part((io.call.H5Tget_member_type)(id, member as _))),
            _ => true,
        }
    }

    /// Turns elements of this type into those of `target`, as `H5Dread` and `H5Dwrite` would.
    pub fn convert(&self, data: &Input, target: &Self, out: &mut Output) -> Result<()> {
        let (io, shape) = (self.handle.io, data.shape());
        let count: usize = shape.iter().product();
        let mut bytes = Buffer::stale(count * self.size.max(target.size))?;
        Output::packed(&mut bytes, shape, self.size).copy_from(data);
        // Members that the source lacks come from here.
        let mut background = Buffer::stale(if target.is_number() { 0 } else { bytes.len() })?;
        background.fill(0);
        let background =
            if background.is_empty() { std::ptr::null_mut() } else { background.as_mut_ptr() };
        // SAFETY: both buffers have room for `count` of the larger type, and numbers need no
        // second.
        io.check(unsafe {
            (io.call.H5Tconvert)(
                self.id(),
                target.id(),
                count,
                bytes.as_mut_ptr().cast(),
                background.cast(),
                DEFAULT,
            )
        })?;
        out.copy_from(&Input::packed(&bytes, shape, target.size));
        Ok(())
    }
}
