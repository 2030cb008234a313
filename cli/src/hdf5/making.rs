//! Making types, datasets and attributes that have no model in another file.

use std::ffi::{CStr, c_void};

use h5zwasm::{Element, Result};
use hdf5_metno_sys::{h5a, h5d, h5p, h5s, h5t};

use super::space::Space;
use super::{Address, CreationList, DEFAULT, Datatype, Id, Object, Values, c_string, check};

impl Datatype {
    /// A little-endian number, or else text of that size.
    pub fn of(element: Element) -> Result<Self> {
        let model = match element {
            Element::I8 => *h5t::H5T_STD_I8LE,
            Element::I16 => *h5t::H5T_STD_I16LE,
            Element::I32 => *h5t::H5T_STD_I32LE,
            Element::I64 => *h5t::H5T_STD_I64LE,
            Element::U8 => *h5t::H5T_STD_U8LE,
            Element::U16 => *h5t::H5T_STD_U16LE,
            Element::U32 => *h5t::H5T_STD_U32LE,
            Element::U64 => *h5t::H5T_STD_U64LE,
            Element::F32 => *h5t::H5T_IEEE_F32LE,
            Element::F64 => *h5t::H5T_IEEE_F64LE,
            _ => {
                return Self::new(Id::own(call!(h5t::H5Tcopy, *h5t::H5T_C_S1)?))?
                    .sized(element.size());
            }
        };
        Self::new(Id::own(call!(h5t::H5Tcopy, model)?))
    }

    /// The same kind of fixed text, with another length.
    pub(super) fn sized(&self, size: usize) -> Result<Self> {
        let id = Id::own(call!(h5t::H5Tcopy, &self.id)?);
        call!(h5t::H5Tset_size, &id, size.max(1))?;
        Self::new(id)
    }
}

/// What netCDF asks of each object: that it keeps the order of its attributes.
pub(super) fn ordered_list(class: i64) -> Result<Id> {
    let list = Id::own(call!(h5p::H5Pcreate, class)?);
    let order = h5p::H5P_CRT_ORDER_TRACKED | h5p::H5P_CRT_ORDER_INDEXED;
    call!(h5p::H5Pset_attr_creation_order, &list, order)?;
    call!(h5p::H5Pset_obj_track_times, &list, 0_u8).map(|_| list)
}

impl Object {
    /// Gives this group a dataset that has no values yet. With a `chunk`, its first axis is unlimited.
    pub fn add_dataset(
        &self,
        name: &str,
        element: Element,
        shape: &[u64],
        chunk: Option<&[u64]>,
        fill: Option<&[u8]>,
    ) -> Result<Self> {
        let list = CreationList(ordered_list(*h5p::H5P_CLS_DATASET_CREATE)?);
        let (datatype, mut greatest) = (Datatype::of(element)?, shape.to_vec());
        if let Some(fill) = fill {
            list.set_fill_value(&Values::of_bytes(&datatype, fill.into())?)?;
        }
        if let Some(chunk) = chunk {
            list.set_chunk(chunk)?;
            greatest[0] = u64::MAX;
        }
        let (name, space) = (c_string(name)?, Space::up_to(shape, &greatest)?);
        call!(h5d::H5Dcreate2, &self.0, &*name, &datatype.id, &space.0, DEFAULT, &list.0, DEFAULT)
            .map(Self::own)
    }

    /// Adds an attribute as netCDF stores it: numbers as a list, and characters as one string.
    pub fn add_plain(&self, name: &CStr, element: Element, bytes: &[u8]) -> Result<()> {
        let datatype = Datatype::of(element)?;
        let (datatype, space) = match (element.is_number(), bytes.len()) {
            (_, 0) => (datatype, Space::own(call!(h5s::H5Screate, h5s::H5S_NULL)?)),
            (true, len) => (datatype, Space::of_shape(&[(len / element.size()) as u64])?),
            (false, len) => (datatype.sized(len)?, Space::of_shape(&[])?),
        };
        // SAFETY: the bytes are all elements of the space.
        unsafe { self.add_raw(name, &datatype.id, &space, bytes.as_ptr().cast()) }
    }

    pub fn add_text(&self, name: &CStr, text: impl AsRef<[u8]>) -> Result<()> {
        self.add_plain(name, Element::Opaque(1), text.as_ref())
    }

    pub(super) fn add_scalar(&self, name: &CStr, number: i32) -> Result<()> {
        let (datatype, bytes) = (Datatype::of(Element::I32)?, number.to_le_bytes());
        // SAFETY: the bytes are one element.
        unsafe { self.add_raw(name, &datatype.id, &Space::of_shape(&[])?, bytes.as_ptr().cast()) }
    }

    /// Names the dimension scale of each of a dataset's axes.
    pub(super) fn add_dimension_list(&self, scales: &[Address]) -> Result<()> {
        let datatype = Id::own(call!(h5t::H5Tvlen_create, *h5t::H5T_STD_REF_OBJ)?);
        let sequence = |it: &Address| h5t::hvl_t { len: 1, p: (&raw const it.0).cast_mut().cast() };
        let sequences: Vec<_> = scales.iter().map(sequence).collect();
        let space = Space::of_shape(&[scales.len() as u64])?;
        // SAFETY: each sequence has one address, which is what such a reference is.
        unsafe { self.add_raw(c"DIMENSION_LIST", &datatype, &space, sequences.as_ptr().cast()) }
    }

    /// Names the datasets that use a dimension scale, each with the axis.
    pub(super) fn add_reference_list(&self, users: &[(Address, usize)]) -> Result<()> {
        let datatype = Id::own(call!(h5t::H5Tcreate, h5t::H5T_COMPOUND, 16_usize)?);
        call!(h5t::H5Tinsert, &datatype, c"dataset", 0_usize, *h5t::H5T_STD_REF_OBJ)?;
        call!(h5t::H5Tinsert, &datatype, c"dimension", 8_usize, *h5t::H5T_STD_U32LE)?;
        let pairs: Vec<_> = users.iter().map(|(user, axis)| [user.0, *axis as u64]).collect();
        let space = Space::of_shape(&[users.len() as u64])?;
        // SAFETY: each pair is one element, since all platforms are little-endian.
        unsafe { self.add_raw(c"REFERENCE_LIST", &datatype, &space, pairs.as_ptr().cast()) }
    }

    /// # Safety
    ///
    /// `start` must point to as many valid elements of the type as the space has.
    pub(super) unsafe fn add_raw(
        &self,
        name: &CStr,
        datatype: &Id,
        space: &Space,
        start: *const c_void,
    ) -> Result<()> {
        let id =
            Id::own(call!(h5a::H5Acreate2, &self.0, name, datatype, &space.0, DEFAULT, DEFAULT)?);
        if space.len() > 0 {
            // SAFETY: the caller promises this.
            check(unsafe { h5a::H5Awrite(id.0, datatype.0, start) })?;
        }
        Ok(())
    }
}
