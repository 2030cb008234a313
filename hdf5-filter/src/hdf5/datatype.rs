//! From an HDF5 datatype to an element.

use std::ffi::c_int;

use h5zwasm::Element;

use super::{Hdf5, Id};

const H5T_INTEGER: c_int = 0;
const H5T_FLOAT: c_int = 1;
const H5T_ORDER_LE: c_int = 0;
const H5T_ORDER_BE: c_int = 1;
const H5T_SGN_NONE: c_int = 0;

impl Hdf5 {
    /// The element, and whether it is a big-endian number.
    ///
    /// Only plain integers and IEEE floats are numbers. Enums, references, bfloat16 and all the rest
    /// are opaque, so that no compressor does arithmetic on them.
    pub(super) fn element(&self, datatype: Id) -> (Element, bool) {
        let size = (self.call.H5Tget_size)(datatype);
        self.number(datatype, size).unwrap_or((Element::Opaque(size), false))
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
