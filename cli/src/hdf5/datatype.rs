//! Datatypes, and how their elements lie in memory.

use h5zwasm::{Element, Layout, Result};
use hdf5_metno_sys::h5t::{self, H5T_class_t as Class};

use super::object::info;
use super::{Address, Id, io, last_error};

/// What an element is made of, once HDF5 has read it.
pub(super) enum Form {
    /// So many bytes with no pointer among them.
    Plain(usize),
    /// A pointer to a C string.
    Text,
    /// A length and a pointer to so many items, each of this size.
    Sequence(usize, Box<Form>),
    /// A count of items, and the size of each.
    Array(usize, usize, Box<Form>),
    /// Each with its offset.
    Members(Vec<(usize, Form)>),
    /// Of this size, which tells its kind.
    Reference(usize),
}

impl Form {
    fn of(id: &Id) -> Result<Self> {
        let size = call!(h5t::H5Tget_size, id)?;
        let item = || -> Result<_> {
            let item = Id::own(call!(h5t::H5Tget_super, id)?);
            Ok((call!(h5t::H5Tget_size, &item)?.max(1), Box::new(Self::of(&item)?)))
        };
        let member = |index: i32| {
            let member = Id::own(call!(h5t::H5Tget_member_type, id, index as u32)?);
            Ok((call!(h5t::H5Tget_member_offset, id, index as u32)?, Self::of(&member)?))
        };
        Ok(match class(id) {
            Class::H5T_NO_CLASS => return Err(last_error()),
            Class::H5T_STRING if call!(h5t::H5Tis_variable_str, id)? > 0 => Self::Text,
            Class::H5T_VLEN => item().map(|(size, form)| Self::Sequence(size, form))?,
            Class::H5T_ARRAY => item().map(|(each, form)| Self::Array(size / each, each, form))?,
            Class::H5T_COMPOUND => Self::Members(
                (0..call!(h5t::H5Tget_nmembers, id)?).map(member).collect::<Result<_>>()?,
            ),
            Class::H5T_REFERENCE => Self::Reference(size),
            _ => Self::Plain(size),
        })
    }

    /// Whether it or any of its parts passes the test.
    fn has(&self, test: fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Sequence(_, item) | Self::Array(_, _, item) => item.has(test),
                Self::Members(members) => members.iter().any(|(_, member)| member.has(test)),
                _ => false,
            }
    }
}

fn class(id: &Id) -> Class {
    // SAFETY: the call takes no pointer.
    unsafe { h5t::H5Tget_class(id.0) }
}

pub struct Datatype {
    pub(super) id: Id,
    pub(super) form: Form,
    /// The bytes of an element in memory.
    pub size: usize,
}

impl Datatype {
    pub(super) fn new(id: Id) -> Result<Self> {
        Ok(Self { form: Form::of(&id)?, size: call!(h5t::H5Tget_size, &id)?, id })
    }

    /// The same type, but not tied to a file.
    pub fn copy(&self) -> Result<Self> {
        Self::new(Id::own(call!(h5t::H5Tcopy, &self.id)?))
    }

    /// The same kind of number, in the byte order that compressors use.
    pub fn little_endian(&self) -> Result<Self> {
        let copy = self.copy()?;
        call!(h5t::H5Tset_order, &copy.id, h5t::H5T_ORDER_LE).map(|_| copy)
    }

    /// Where it lies in its file, if it is a committed type.
    pub fn committed(&self) -> Result<Option<Address>> {
        let is_committed = call!(h5t::H5Tcommitted, &self.id)? > 0;
        is_committed.then(|| Ok(Address::of(info(&self.id)?.token))).transpose()
    }

    pub fn equals(&self, other: &Self) -> bool {
        call!(h5t::H5Tequal, &self.id, &other.id).is_ok_and(|answer| answer > 0)
    }

    /// Whether an element's bytes are all there is to it, with no pointer or reference among them.
    pub fn is_self_contained(&self) -> bool {
        !self.form.has(|form| matches!(form, Form::Text | Form::Sequence(..) | Form::Reference(_)))
    }

    pub fn has_references(&self) -> bool {
        self.form.has(|form| matches!(form, Form::Reference(_)))
    }

    pub fn is_text(&self) -> bool {
        class(&self.id) == Class::H5T_STRING
    }

    /// Which number it is, if it is a plain integer or an IEEE float.
    pub fn number(&self) -> Option<Element> {
        let (element, _) = io().ok()?.hdf5().element(self.id.0);
        element.is_number().then_some(element)
    }

    /// The float of its two parts, if it is a complex number.
    pub fn complex_part(&self) -> Option<Element> {
        io().ok()?.complex_part(self.id.0).map(|(part, _)| part)
    }

    /// Which number it is, or which its two parts are.
    pub fn number_or_part(&self) -> Option<Element> {
        self.number().or_else(|| self.complex_part())
    }

    /// An array of it, as the filter describes that to compressors.
    pub fn layout(&self, shape: &[u64]) -> Result<Layout> {
        let shape: Vec<_> = shape.iter().map(|extent| *extent as usize).collect();
        if self.size > Element::MAX_SIZE {
            return Layout::new(Element::Opaque(1), [&shape[..], &[self.size]].concat());
        }
        Layout::new(self.number().unwrap_or(Element::Opaque(self.size)), shape)
    }

    /// One word for people.
    pub fn name(&self) -> &'static str {
        self.number().map(Element::name).unwrap_or_else(|| match class(&self.id) {
            Class::H5T_INTEGER => "integer",
            Class::H5T_FLOAT => "float",
            Class::H5T_STRING => "string",
            Class::H5T_BITFIELD => "bitfield",
            Class::H5T_COMPOUND => "compound",
            Class::H5T_REFERENCE => "reference",
            Class::H5T_ENUM => "enum",
            Class::H5T_VLEN => "sequence",
            Class::H5T_ARRAY => "array",
            Class::H5T_COMPLEX => "complex",
            _ => "opaque",
        })
    }
}
