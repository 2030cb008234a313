//! The attributes of an object.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use h5zwasm::Result;
use h5zwasm_format::number::{self, Number};
use h5zwasm_format::with_number;
use hdf5_metno_sys::h5i::hid_t;
use hdf5_metno_sys::{h5a, h5p};

use super::link::order;
use super::space::Space;
use super::{DEFAULT, Datatype, Id, Object, Part, Values, check};

pub struct Attribute {
    id: Id,
    space: Space,
    pub datatype: Datatype,
}

impl Object {
    /// In the order in which they must be made again.
    pub fn attribute_names(&self) -> Result<Vec<CString>> {
        unsafe extern "C" fn keep(
            _: hid_t,
            name: *const c_char,
            _: *const h5a::H5A_info_t,
            names: *mut c_void,
        ) -> c_int {
            // SAFETY: HDF5 passes a C string, and the pointer from below.
            unsafe { (*names.cast::<Vec<CString>>()).push(CStr::from_ptr(name).into()) };
            0
        }
        let (mut flags, mut names) = (0, Vec::<CString>::new());
        call!(h5p::H5Pget_attr_creation_order, &self.creation_list()?, &mut flags)?;
        let ((index, order), context) = (order(flags), (&raw mut names).cast());
        // SAFETY: `keep` takes a pointer to such a vector.
        check(unsafe { h5a::H5Aiterate2(self.0.0, index, order, &mut 0, Some(keep), context) })?;
        Ok(names)
    }

    pub fn has_attribute(&self, name: &CStr) -> Result<bool> {
        Ok(call!(h5a::H5Aexists, &self.0, name)? > 0)
    }

    pub fn attribute(&self, name: &CStr) -> Result<Attribute> {
        let id = Id::own(call!(h5a::H5Aopen, &self.0, name, DEFAULT)?);
        Ok(Attribute {
            space: Space::own(call!(h5a::H5Aget_space, &id)?),
            datatype: Datatype::new(Id::own(call!(h5a::H5Aget_type, &id)?))?,
            id,
        })
    }

    /// Adds an attribute with the shape and settings of `model`.
    pub fn add_attribute(
        &self,
        name: &CStr,
        model: &Attribute,
        datatype: &Datatype,
        values: &Values,
    ) -> Result<()> {
        assert_eq!(values.len, model.space.len());
        let (space, list) = (&model.space.0, Id::own(call!(h5a::H5Aget_create_plist, &model.id)?));
        let id =
            Id::own(call!(h5a::H5Acreate2, &self.0, name, &datatype.id, space, &list, DEFAULT)?);
        if values.len > 0 {
            // SAFETY: there are as many valid elements as the attribute has.
            check(unsafe {
                h5a::H5Awrite(id.0, values.datatype.id.0, values.bytes.as_ptr().cast())
            })?;
        }
        Ok(())
    }
}

impl Attribute {
    pub fn shape(&self) -> Result<Vec<u64>> {
        self.space.extents().map(|[shape, _]| shape)
    }

    pub fn values(&self) -> Result<Values> {
        self.values_as(&self.datatype)
    }

    fn values_as(&self, datatype: &Datatype) -> Result<Values> {
        // SAFETY: there is room for all its elements.
        let read = |datatype, start| unsafe { h5a::H5Aread(self.id.0, datatype, start) };
        Values::read(datatype, self.space.len(), read)
    }

    /// Its strings, or its numbers or their parts as text. Any other type gives none.
    pub fn texts(&self) -> Result<Vec<String>> {
        if let Some(element) = self.datatype.number_or_part() {
            let values = self.values_as(&self.datatype.little_endian()?)?;
            let text = |bytes: &[u8]| match element.is_float() {
                true => format!("{:?}", number::value(element, bytes)),
                false => with_number!(element, T => T::read(bytes).to_string(), else String::new()),
            };
            return Ok(values.bytes.chunks(element.size()).map(text).collect());
        }
        if !self.datatype.is_text() {
            return Ok(Vec::new());
        }
        let (mut words, is_fixed) = (Vec::new(), self.datatype.is_self_contained());
        self.values()?.walk(|part| {
            if let Part::Bytes(bytes) = part {
                let each = if is_fixed { self.datatype.size } else { bytes.len() };
                let strings =
                    bytes.chunks(each.max(1)).filter_map(|it| it.split(|c| *c == 0).next());
                words.extend(strings.map(|it| String::from_utf8_lossy(it).trim().to_owned()));
            }
            Ok(())
        })?;
        Ok(words)
    }
}
